// The sender, receiver and conductor, called from one thread. Aeron's native resource agent, which
// resolves names and maps and frees log buffers, keeps its own thread and sleeps until it is needed.
#include <poll.h>
#include <sys/eventfd.h>

#include "aeron_publication_image.h"
#include "hook.h"

// Bounds one Send, so that a fast publisher on another thread cannot hold the loop.
#define MAX_SEND_ROUNDS 32
#define MAX_CONDUCT_ROUNDS 8

// Each of Aeron's agents visits every stream, at about 100 ns a visit. Spacing the visits by the number of
// streams keeps idle ones from slowing the rest. Data, status messages and commands never wait for that.
#define MIN_TICK_NS 1000000
#define MAX_TICK_NS 10000000
#define TICK_NS_PER_STREAM 10000
#define CONDUCT_NS_PER_STREAM 500
#define FEW_STREAMS 64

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

static int64_t next_tick(int64_t now_ns, size_t streams)
{
    return now_ns + MIN(MAX(MIN_TICK_NS, TICK_NS_PER_STREAM * (int64_t)streams), MAX_TICK_NS);
}

int skein_receive(skein_hook_t *hook)
{
    aeron_driver_receiver_t *receiver = &hook->driver->receiver;
    const int64_t now_ns = receiver->context->nano_clock();
    if (now_ns >= hook->receiver_due_ns || aeron_spsc_rb_size(receiver->receiver_proxy.command_queue) > 0)
    {
        hook->receiver_due_ns = next_tick(now_ns, receiver->images.length);
        return aeron_driver_receiver_do_work(receiver);
    }
    aeron_clock_update_cached_nano_time(receiver->context->receiver_cached_clock, now_ns);
    int64_t bytes = 0;
    const int work = skein_read_ready(hook, AERON_UDP_CHANNEL_TRANSPORT_AFFINITY_RECEIVER, &bytes, receiver->data_paths.recv_func, receiver);
    aeron_counter_get_and_add_release(receiver->total_bytes_received_counter, bytes);
    return work;
}

// Reads status messages and NAKs, and runs Aeron's sender if it has a command or a timer to see to.
static bool tend_sender(skein_hook_t *hook, int64_t now_ns)
{
    aeron_driver_sender_t *sender = &hook->driver->sender;
    const bool has_commands = aeron_spsc_rb_size(sender->sender_proxy.command_queue) > 0;
    if (has_commands || now_ns >= hook->sender_due_ns)
    {
        // A command may add a publication, whose SETUP goes out in the next cycle.
        hook->sender_due_ns = has_commands ? 0 : next_tick(now_ns, sender->network_publications.length);
        return aeron_driver_sender_do_work(sender) > 0;
    }
    int64_t bytes = 0;
    return skein_read_ready(hook, AERON_UDP_CHANNEL_TRANSPORT_AFFINITY_SENDER, &bytes, sender->data_paths.recv_func, sender) > 0;
}

// A round sends one batch of each publication and then reads status messages, which may open a window.
int skein_send(skein_hook_t *hook)
{
    aeron_driver_sender_t *sender = &hook->driver->sender;
    const int64_t now_ns = sender->context->nano_clock(), short_sends = *sender->short_sends_counter;
    aeron_clock_update_cached_nano_time(sender->context->sender_cached_clock, now_ns);
    int work = 0;
    bool has_more = true;
    for (int rounds = 0; has_more && rounds < MAX_SEND_ROUNDS; rounds++)
    {
        has_more = skein_send_publications(hook, now_ns, &work);
        if (tend_sender(hook, now_ns))
        {
            work++;
            has_more = true;
        }
        if (short_sends != *sender->short_sends_counter)
        {
            hook->has_unsent = true;
            break; // a socket is full, and another round would repeat what did fit
        }
    }
    return work;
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
        is_due |= image->is_next_sm_deadline_reset_requested || image->end_sm_change != image->last_sm_change_number ||
            image->end_loss_change != image->last_loss_change_number;
        if (*image->rcv_pos_position.value_addr < *image->rcv_hwm_position.value_addr &&
            aeron_driver_subscribable_has_working_positions(&image->conductor_fields.subscribable))
        {
            hook->has_gap = true;
            skein_tend_gap(hook, image);
        }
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

// An adopted client pauses with the driver, so its silence means nothing. Aeron closes a client by timing it out.
static void spare_adopted_client(skein_hook_t *hook)
{
    aeron_driver_conductor_t *conductor = &hook->driver->conductor;
    for (size_t i = 0; hook->has_adopted && i < conductor->clients.length; i++)
    {
        aeron_client_t *client = &conductor->clients.array[i];
        if (hook->adopted_client_id == client->client_id)
        {
            client->client_liveness_timeout_ms = client->closed_by_command ? 0 : INT64_MAX / 2;
            return;
        }
    }
}

int skein_conduct(skein_hook_t *hook)
{
    aeron_driver_conductor_t *conductor = &hook->driver->conductor;
    const size_t streams = conductor->network_publications.length + conductor->publication_images.length;
    if (streams > FEW_STREAMS)
    {
        const int64_t now_ns = conductor->context->nano_clock();
        hook->owes_conduct = now_ns < hook->conducted_ns + CONDUCT_NS_PER_STREAM * (int64_t)streams &&
            !has_command_to_run(conductor) && 0 == aeron_mpsc_rb_size(&conductor->context->conductor_command_queue);
        if (hook->owes_conduct)
        {
            return 0;
        }
        hook->conducted_ns = now_ns;
    }
    hook->owes_conduct = false;
    for (size_t i = 0; i < conductor->publication_images.length; i++)
    {
        skein_rebuild(conductor->publication_images.array[i].image);
    }
    int work = 0, rounds = 0;
    do
    {
        spare_adopted_client(hook);
        const void *client_command = conductor->client_command, *driver_command = conductor->driver_command;
        work += discount_waiting(hook, aeron_driver_conductor_do_work(conductor), client_command, driver_command);
    }
    while (work > 0 && ++rounds < MAX_CONDUCT_ROUNDS && has_command_to_run(conductor));
    return work + send_feedback(hook);
}
