// The sender, receiver and conductor, called from one thread. Aeron's native resource agent, which
// resolves names and maps and frees log buffers, keeps its own thread and sleeps until it is needed.
#include <poll.h>
#include <sys/eventfd.h>

#include "aeron_publication_image.h"
#include "hook.h"

// Bounds one Send, so that a fast publisher on another thread cannot hold the loop.
#define MAX_SEND_ROUNDS 32
#define MAX_CONDUCT_ROUNDS 8

static void rest_resource_agent(void *state, int work)
{
    skein_hook_t *hook = state;
    if (work > 0)
    {
        eventfd_write(hook->loop_wake_fd, 1);
    }
    else if (!__atomic_load_n(&hook->closing, __ATOMIC_ACQUIRE))
    {
        // Only the resolver that gossips with other drivers has work of its own.
        const int timeout_ms = NULL != hook->driver->context->resolver_interface ? 5 : 1000;
        struct pollfd wake = { .fd = hook->resource_wake_fd, .events = POLLIN };
        eventfd_t ignored;
        if (poll(&wake, 1, timeout_ms) > 0)
        {
            eventfd_read(hook->resource_wake_fd, &ignored);
        }
    }
}

// The driver was set up for a thread per agent. Agents marked manual get none.
int skein_start_loop(skein_hook_t *hook)
{
    aeron_agent_runner_t *runners = hook->driver->runners;
    runners[AERON_AGENT_RUNNER_SENDER].state = AERON_AGENT_STATE_MANUAL;
    runners[AERON_AGENT_RUNNER_RECEIVER].state = AERON_AGENT_STATE_MANUAL;
    runners[AERON_AGENT_RUNNER_NATIVE_RESOURCE_AGENT].idle_strategy = rest_resource_agent;
    runners[AERON_AGENT_RUNNER_NATIVE_RESOURCE_AGENT].idle_strategy_state = hook;
    skein_attach_pollers(hook->driver);
    return aeron_driver_start(hook->driver, true);
}

void skein_stop_loop(skein_hook_t *hook)
{
    __atomic_store_n(&hook->closing, true, __ATOMIC_RELEASE);
    eventfd_write(hook->resource_wake_fd, 1);
}

int skein_receive(skein_hook_t *hook)
{
    return aeron_driver_receiver_do_work(&hook->driver->receiver);
}

// A round sends one batch of each publication and then reads status messages, which may open a window.
int skein_send(skein_hook_t *hook)
{
    aeron_driver_sender_t *sender = &hook->driver->sender;
    const int64_t short_sends = *sender->short_sends_counter;
    int rounds = 0;
    while (rounds < MAX_SEND_ROUNDS && aeron_driver_sender_do_work(sender) > 0)
    {
        rounds++;
        if (short_sends != *sender->short_sends_counter)
        {
            break; // the socket is full, and another round would repeat what did fit
        }
    }
    hook->has_unsent |= short_sends != *sender->short_sends_counter;
    return rounds;
}

// The conductor claims work for as long as a command waits on the resource agent. That agent wakes
// the loop when it is done, so there is no need to spin.
static int discount_waiting(skein_hook_t *hook, int work, const void *client_command, const void *driver_command)
{
    aeron_driver_conductor_t *conductor = &hook->driver->conductor;
    aeron_spsc_rb_t *queue = &conductor->context->native_resource_agent_command_queue;
    const int64_t queued = aeron_spsc_rb_producer_position(queue);
    if (queued != hook->resource_commands_seen)
    {
        hook->resource_commands_seen = queued;
        eventfd_write(hook->resource_wake_fd, 1);
    }
    if (aeron_spsc_rb_size(queue) > 0)
    {
        work -= NULL != client_command && client_command == conductor->client_command;
        work -= NULL != driver_command && driver_command == conductor->driver_command;
    }
    return work;
}

// The conductor schedules status messages and NAKs without counting them as work. Send them now.
static int send_feedback(skein_hook_t *hook)
{
    aeron_driver_receiver_t *receiver = &hook->driver->receiver;
    bool is_due = false;
    hook->has_gap = false;
    for (size_t i = 0; i < receiver->images.length; i++)
    {
        aeron_publication_image_t *image = receiver->images.array[i].image;
        is_due |= image->end_sm_change != image->last_sm_change_number ||
            image->end_loss_change != image->last_loss_change_number;
        hook->has_gap |= *image->rcv_pos_position.value_addr < *image->rcv_hwm_position.value_addr &&
            aeron_driver_subscribable_has_working_positions(&image->conductor_fields.subscribable);
    }
    return is_due ? aeron_driver_receiver_do_work(receiver) : 0;
}

// A command takes the conductor several cycles. With many streams, a whole pass for each would be slow.
static bool has_command_to_run(aeron_driver_conductor_t *conductor)
{
    const bool has_command = NULL != conductor->client_command || NULL != conductor->driver_command ||
        aeron_mpsc_rb_size(&conductor->to_driver_commands) > 0;
    return has_command && 0 == aeron_spsc_rb_size(&conductor->context->native_resource_agent_command_queue);
}

int skein_conduct(skein_hook_t *hook)
{
    aeron_driver_conductor_t *conductor = &hook->driver->conductor;
    int work = 0, rounds = 0;
    do
    {
        const void *client_command = conductor->client_command, *driver_command = conductor->driver_command;
        work += discount_waiting(hook, aeron_driver_conductor_do_work(conductor), client_command, driver_command);
    }
    while (work > 0 && ++rounds < MAX_CONDUCT_ROUNDS && has_command_to_run(conductor));
    return work + send_feedback(hook);
}
