// One epoll set for every socket of the driver. The loop waits on it once a pass, and the sender and
// receiver read only the sockets that it reported.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "hook.h"

#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441 // the same on every 64-bit architecture that Aeron runs on
#endif

// The sleep while a NAK may fall due, a full socket buffer drains, or the conductor has been put off.
#define RETRY_NS 100000

// Gives Aeron's poller the shared set in place of its own. It then adds sockets there itself,
// level-triggered and with the transport as their data.
static int share_epoll(
    aeron_udp_transport_poller_t *poller, aeron_driver_context_t *context, aeron_udp_channel_transport_affinity_t affinity)
{
    const skein_hook_t *hook = (skein_hook_t *)context->udp_channel_transport_bindings;
    if (aeron_udp_transport_poller_init(poller, context, affinity) < 0)
    {
        return -1;
    }
    if (dup3(hook->epoll_fd, poller->fd, O_CLOEXEC) < 0)
    {
        AERON_SET_ERR(errno, "%s", "dup3");
        return -1;
    }
    return 0;
}

void skein_forget_ready(skein_hook_t *hook, aeron_udp_channel_transport_t *transport)
{
    for (int i = 0; i < hook->ready_count; i++)
    {
        if (hook->ready[i].data.ptr == transport)
        {
            hook->ready[i].data.ptr = NULL;
        }
    }
}

static int remove_socket(aeron_udp_transport_poller_t *poller, aeron_udp_channel_transport_t *transport)
{
    const skein_socket_t *socket = transport->bindings_clientd;
    if (NULL != socket)
    {
        skein_forget_ready(socket->hook, transport);
    }
    return aeron_udp_transport_poller_remove(poller, transport);
}

int skein_read_ready(
    skein_hook_t *hook, aeron_udp_channel_transport_affinity_t affinity, int64_t *bytes_received,
    aeron_udp_transport_recv_func_t deliver, void *agent)
{
    // The sender borrows the receiver's buffers, since it offers only one.
    aeron_driver_receiver_t *receiver = &hook->driver->receiver;
    const size_t capacity = receiver->recv_buffers.vector_capacity;
    int work = 0;
    for (int i = 0; i < hook->ready_count; i++)
    {
        aeron_udp_channel_transport_t *transport = hook->ready[i].data.ptr;
        if (NULL == transport || affinity != ((skein_socket_t *)transport->bindings_clientd)->affinity)
        {
            continue;
        }
        hook->ready[i].data.ptr = NULL;

        // A read that leaves room has emptied the socket. What the limit leaves, the next wait reports.
        int count = (int)capacity;
        for (int32_t reads = 0; count == (int)capacity && reads < receiver->poller.socket_poll_limit; reads++)
        {
            count = skein_transport_receive(
                transport, receiver->recv_buffers.mmsghdr, capacity, bytes_received, deliver, agent);
            work += count > 0 ? count : 0;
        }
        if (count < 0)
        {
            aeron_udp_channel_transport_log_error(transport);
        }
    }
    return work;
}

static int poll_for_sender(
    aeron_udp_transport_poller_t *poller, struct mmsghdr *messages, size_t capacity, int64_t *bytes_received,
    aeron_udp_transport_recv_func_t deliver, aeron_udp_channel_transport_recvmmsg_func_t receive, void *agent)
{
    skein_hook_t *hook = (skein_hook_t *)((aeron_driver_sender_t *)agent)->context->udp_channel_transport_bindings;
    return skein_read_ready(hook, AERON_UDP_CHANNEL_TRANSPORT_AFFINITY_SENDER, bytes_received, deliver, agent);
}

static int poll_for_receiver(
    aeron_udp_transport_poller_t *poller, struct mmsghdr *messages, size_t capacity, int64_t *bytes_received,
    aeron_udp_transport_recv_func_t deliver, aeron_udp_channel_transport_recvmmsg_func_t receive, void *agent)
{
    skein_hook_t *hook = (skein_hook_t *)((aeron_driver_receiver_t *)agent)->context->udp_channel_transport_bindings;
    return skein_read_ready(hook, AERON_UDP_CHANNEL_TRANSPORT_AFFINITY_RECEIVER, bytes_received, deliver, agent);
}

void skein_attach_pollers(aeron_driver_t *driver)
{
    driver->sender.poller_poll_func = poll_for_sender;
    driver->receiver.poller_poll_func = poll_for_receiver;
}

int skein_open_poller(skein_hook_t *hook)
{
    hook->has_loop = true;
    hook->bindings.poller_init_func = share_epoll;
    hook->bindings.poller_remove_func = remove_socket;
    hook->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    hook->loop_wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    hook->resource_wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    // Edge-triggered, so that each write wakes the loop once and nothing has to read it.
    struct epoll_event wake = { .events = EPOLLIN | EPOLLET, .data.ptr = NULL };
    if (hook->epoll_fd < 0 || hook->loop_wake_fd < 0 || hook->resource_wake_fd < 0 ||
        epoll_ctl(hook->epoll_fd, EPOLL_CTL_ADD, hook->loop_wake_fd, &wake) < 0)
    {
        AERON_SET_ERR(errno, "%s", "failed to open the epoll set");
        return -1;
    }
    return 0;
}

void skein_close_poller(skein_hook_t *hook)
{
    if (hook->has_loop)
    {
        close(hook->epoll_fd);
        close(hook->loop_wake_fd);
        close(hook->resource_wake_fd);
    }
}

static int sleep_on_sockets(skein_hook_t *hook, int64_t timeout_ns)
{
    const struct timespec timeout = { .tv_sec = timeout_ns / 1000000000, .tv_nsec = timeout_ns % 1000000000 };
    if (!hook->lacks_pwait2)
    {
        const long count = syscall(SYS_epoll_pwait2, hook->epoll_fd, hook->ready, SKEIN_MAX_READY, &timeout, NULL, 0);
        if (count >= 0 || EINTR == errno)
        {
            return (int)count;
        }
        hook->lacks_pwait2 = true; // Linux before 5.11, or a seccomp filter of that age
    }
    struct pollfd set = { .fd = hook->epoll_fd, .events = POLLIN };
    return ppoll(&set, 1, &timeout, NULL) > 0 ? epoll_wait(hook->epoll_fd, hook->ready, SKEIN_MAX_READY, 0) : 0;
}

void skein_wait(skein_hook_t *hook, int64_t timeout_ns)
{
    const int64_t limit_ns = hook->has_unsent || hook->has_gap || hook->owes_conduct ? RETRY_NS : hook->max_sleep_ns;
    hook->has_unsent = false;
    const int count = timeout_ns > 0 ?
        sleep_on_sockets(hook, timeout_ns < limit_ns ? timeout_ns : limit_ns) :
        epoll_wait(hook->epoll_fd, hook->ready, SKEIN_MAX_READY, 0);
    hook->ready_count = count > 0 ? count : 0;
}
