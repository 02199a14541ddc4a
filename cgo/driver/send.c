// Sending with UDP_SEGMENT: a run of datagrams crosses the kernel as one, and is cut up again before the wire.
#include <errno.h>
#include <netinet/udp.h>
#include <string.h>

#include "hook.h"

#define MAX_RUNS_PER_CALL 64

typedef struct control
{
    _Alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(uint16_t))];
} control_t;

// Returns how many datagrams form a run at the front: they are of one length, but for a shorter last.
static size_t run_length(const struct iovec *datagrams, size_t count)
{
    const size_t size = datagrams[0].iov_len;
    size_t taken = 1;
    while (taken < count && taken < SKEIN_MAX_SEGMENTS && datagrams[taken - 1].iov_len == size &&
        datagrams[taken].iov_len <= size && taken * size + datagrams[taken].iov_len <= SKEIN_MAX_SEGMENTED_BYTES)
    {
        taken++;
    }
    return taken;
}

static size_t count_runs(const struct iovec *datagrams, size_t count)
{
    size_t runs = 0;
    for (size_t at = 0; at < count; at += run_length(datagrams + at, count - at))
    {
        runs++;
    }
    return runs;
}

// Sorts by length, longest first, and reports whether that saves a third of the runs. It counts, since
// a datagram is a whole number of 32-byte units and under 64 KiB.
static bool sort_pays(const struct iovec *datagrams, size_t count, struct iovec *sorted)
{
    const size_t runs_in_order = count_runs(datagrams, count);
    uint16_t starts[65536 / AERON_FRAME_ALIGNMENT] = { 0 };
    size_t longest = 0;
    for (size_t i = 0; i < count; i++)
    {
        starts[datagrams[i].iov_len / AERON_FRAME_ALIGNMENT]++;
        longest = MAX(longest, datagrams[i].iov_len / AERON_FRAME_ALIGNMENT);
    }
    for (size_t units = longest + 1, at = 0; units-- > 0;)
    {
        const size_t of_this_length = starts[units];
        starts[units] = (uint16_t)at;
        at += of_this_length;
    }
    for (size_t i = 0; i < count; i++)
    {
        sorted[starts[datagrams[i].iov_len / AERON_FRAME_ALIGNMENT]++] = datagrams[i];
    }
    return 3 * count_runs(sorted, count) <= 2 * runs_in_order;
}

// Joins the datagrams that are adjacent in memory, so that the kernel copies them at once.
static size_t join(const struct iovec *datagrams, size_t count, struct iovec *pieces)
{
    struct iovec *last = pieces;
    *last = datagrams[0];
    for (size_t i = 1; i < count; i++)
    {
        if (datagrams[i].iov_base == (char *)last->iov_base + last->iov_len)
        {
            last->iov_len += datagrams[i].iov_len;
        }
        else
        {
            *++last = datagrams[i];
        }
    }
    return (size_t)(last - pieces) + 1;
}

static void set_segment_size(struct msghdr *message, control_t *control, uint16_t size)
{
    message->msg_control = control->bytes;
    message->msg_controllen = sizeof(control->bytes);
    struct cmsghdr *header = CMSG_FIRSTHDR(message);
    header->cmsg_level = SOL_UDP;
    header->cmsg_type = UDP_SEGMENT;
    header->cmsg_len = CMSG_LEN(sizeof(size));
    memcpy(CMSG_DATA(header), &size, sizeof(size));
}

// Makes one system call. Returns the number of datagrams sent, or -1 with errno set if none was.
static int send_some(
    aeron_udp_channel_transport_t *transport, struct sockaddr_storage *address, bool segments,
    const struct iovec *datagrams, size_t count, int64_t *bytes_sent)
{
    struct mmsghdr messages[MAX_RUNS_PER_CALL];
    control_t controls[MAX_RUNS_PER_CALL];
    size_t ends[MAX_RUNS_PER_CALL];
    struct iovec pieces[SKEIN_MAX_BATCH];
    unsigned int runs = 0;
    for (size_t at = 0; at < count && runs < MAX_RUNS_PER_CALL; at = ends[runs++])
    {
        const size_t length = segments ? run_length(datagrams + at, count - at) : 1;
        struct msghdr *message = &messages[runs].msg_hdr;
        *message = (struct msghdr){ .msg_iov = pieces + at, .msg_iovlen = join(datagrams + at, length, pieces + at) };
        if (NULL == transport->connected_address)
        {
            message->msg_name = address;
            message->msg_namelen = AERON_ADDR_LEN(address);
        }
        if (length > 1)
        {
            set_segment_size(message, &controls[runs], (uint16_t)datagrams[at].iov_len);
        }
        ends[runs] = at + length;
    }

    const int runs_sent = sendmmsg(transport->fd, messages, runs, 0);
    if (runs_sent <= 0)
    {
        return -1;
    }
    for (int i = 0; i < runs_sent; i++)
    {
        *bytes_sent += messages[i].msg_len;
    }
    if (ends[runs_sent - 1] > (size_t)runs_sent)
    {
        skein_count(&((skein_socket_t *)transport->bindings_clientd)->hook->segmented_sends);
    }
    return (int)ends[runs_sent - 1];
}

// Returns the number of datagrams sent, with errno set if that is not all. sendmmsg hides the error of any run
// but the first, so this goes on from where it stopped.
static size_t send_all(
    aeron_udp_channel_transport_t *transport, struct sockaddr_storage *address, bool segments,
    const struct iovec *datagrams, size_t count, int64_t *bytes_sent)
{
    size_t sent = 0;
    int more;
    while (sent < count && (more = send_some(transport, address, segments, datagrams + sent, count - sent, bytes_sent)) > 0)
    {
        sent += (size_t)more;
    }
    return sent;
}

// Returns how many datagrams from the front have been sent.
static int send_batch(
    aeron_udp_channel_transport_t *transport, struct sockaddr_storage *address,
    const struct iovec *datagrams, size_t count, int64_t *bytes_sent)
{
    skein_socket_t *socket = transport->bindings_clientd;
    struct iovec sorted[SKEIN_MAX_BATCH];
    const bool sorts = socket->segments && count >= SKEIN_MIN_SORTED &&
        skein_is_welcome(socket->hook, address, datagrams[0].iov_base) && sort_pays(datagrams, count, sorted);
    const struct iovec *order = sorts ? sorted : datagrams;

    size_t sent = send_all(transport, address, socket->segments, order, count, bytes_sent);
    if (sent < count && socket->segments && (EINVAL == errno || EIO == errno || EMSGSIZE == errno || EOPNOTSUPP == errno))
    {
        // The offload is to blame only if the same datagrams go out without it.
        const size_t singly = send_all(transport, address, false, order + sent, count - sent, bytes_sent);
        if (singly > 0)
        {
            socket->segments = false;
            skein_count(&socket->hook->refusals);
        }
        sent += singly;
    }
    if (sent < count && EAGAIN != errno && EINTR != errno && ECONNREFUSED != errno)
    {
        const int error = errno;
        char name[AERON_NETUTIL_FORMATTED_MAX_LENGTH];
        aeron_format_source_identity(name, sizeof(name), address);
        AERON_SET_ERR(error, "failed to sendmmsg: address=%s", name);
        return -1;
    }
    if (sorts)
    {
        skein_count(&socket->hook->sorted_sends);
    }
    return sorts && sent < count ? 0 : (int)sent;
}

int skein_transport_send(
    aeron_udp_channel_data_paths_t *paths, aeron_udp_channel_transport_t *transport,
    struct sockaddr_storage *address, struct iovec *datagrams, size_t count, int64_t *bytes_sent)
{
    const skein_socket_t *socket = transport->bindings_clientd;
    if (NULL != socket && socket->coalesces)
    {
        skein_welcome_sorting(transport, datagrams[0].iov_base);
    }
    errno = 0; // a refusal shows only as a short count
    const int result = count > 1 && NULL != socket ?
        send_batch(transport, address, datagrams, count, bytes_sent) :
        aeron_udp_channel_transport_send(paths, transport, address, datagrams, count, bytes_sent);
    skein_note_refused(transport, errno);
    return result;
}
