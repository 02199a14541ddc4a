// Settings of the driver's context that need a C function.
#include <sys/mman.h>
#include <unistd.h>

#include "hook.h"

static int map_allocated(aeron_mapped_raw_log_t *log, const char *path, bool sparse, uint64_t term_length, uint64_t page_size)
{
    return aeron_raw_log_map(log, path, false, term_length, page_size);
}

// Overrides sparse=true in channels: writing to a sparse file on a full file system raises SIGBUS.
void skein_allocate_logs(aeron_driver_context_t *context)
{
    context->raw_log_map_func = map_allocated;
}

// Aeron insists on an error log of 4 MiB. This has it use only the start, and frees the rest.
void skein_shrink_error_log(aeron_driver_context_t *context, size_t capacity)
{
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE), start = (uintptr_t)context->error_buffer;
    // Readers look one entry past the last, so keep a page more.
    const uintptr_t from = (start + capacity + 2 * page) & ~(page - 1);
    const uintptr_t to = (start + context->error_buffer_length) & ~(page - 1);
    if (0 == madvise((void *)from, to - from, MADV_REMOVE))
    {
        context->error_log->buffer_capacity = capacity;
    }
}

static void on_termination(void *hook)
{
    __atomic_store_n(&((skein_hook_t *)hook)->termination_requested, 1, __ATOMIC_RELEASE);
}

void skein_note_termination(skein_hook_t *hook, aeron_driver_context_t *context)
{
    aeron_driver_context_set_driver_termination_hook(context, on_termination, hook);
}

int skein_apply_affinity(aeron_driver_context_t *context)
{
    context->agent_on_start_func_delegate = context->agent_on_start_func;
    context->agent_on_start_state_delegate = context->agent_on_start_state;
    aeron_driver_context_set_agent_on_start_function(context, aeron_set_thread_affinity_on_start, context);
    return aeron_driver_validate_and_apply_affinity_configuration(context);
}
