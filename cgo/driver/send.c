// Sending with UDP_SEGMENT: a run of datagrams crosses the kernel as one, and is cut up again before the wire.
#include <errno.h>
#include <netinet/udp.h>
#include <string.h>

#include "hook.h"

typedef struct run
{
    struct iovec bytes;
    size_t datagrams;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(uint16_t))];
} run_t;

// Takes the longest run from the front: adjacent in memory, and of one size but for a shorter last.
static void take_run(run_t *run, const struct iovec *datagrams, size_t count)
{
    const size_t size = datagrams[0].iov_len;
    run->bytes = datagrams[0];
    for (run->datagrams = 1; run->datagrams < count && run->datagrams < SKEIN_MAX_SEGMENTS; run->datagrams++)
    {
        const struct iovec *next = &datagrams[run->datagrams];
        if (next[-1].iov_len != size || next->iov_len > size ||
            next->iov_base != (char *)run->bytes.iov_base + run->bytes.iov_len ||
            run->bytes.iov_len + next->iov_len > SKEIN_MAX_SEGMENTED_BYTES)
        {
            break;
        }
        run->bytes.iov_len += next->iov_len;
    }
}

static void set_segment_size(struct msghdr *message, run_t *run, uint16_t size)
{
    message->msg_control = run->control;
    message->msg_controllen = sizeof(run->control);
    struct cmsghdr *header = CMSG_FIRSTHDR(message);
    header->cmsg_level = SOL_UDP;
    header->cmsg_type = UDP_SEGMENT;
    header->cmsg_len = CMSG_LEN(sizeof(size));
    memcpy(CMSG_DATA(header), &size, sizeof(size));
}

// Returns the number of datagrams sent, or -1 with errno set if none was.
static int send_runs(
    aeron_udp_channel_transport_t *transport, struct sockaddr_storage *address,
    const struct iovec *datagrams, size_t count, int64_t *bytes_sent)
{
    run_t runs[AERON_NETWORK_PUBLICATION_MAX_MESSAGES_PER_SEND];
    struct mmsghdr messages[AERON_NETWORK_PUBLICATION_MAX_MESSAGES_PER_SEND];
    unsigned int run_count = 0;
    for (size_t at = 0; at < count && run_count < AERON_NETWORK_PUBLICATION_MAX_MESSAGES_PER_SEND; run_count++)
    {
        run_t *run = &runs[run_count];
        take_run(run, datagrams + at, count - at);
        struct msghdr *message = &messages[run_count].msg_hdr;
        *message = (struct msghdr){ .msg_iov = &run->bytes, .msg_iovlen = 1 };
        if (NULL == transport->connected_address)
        {
            message->msg_name = address;
            message->msg_namelen = AERON_ADDR_LEN(address);
        }
        if (run->datagrams > 1)
        {
            set_segment_size(message, run, (uint16_t)datagrams[at].iov_len);
        }
        at += run->datagrams;
    }

    const int runs_sent = sendmmsg(transport->fd, messages, run_count, 0);
    size_t sent = 0;
    for (int i = 0; i < runs_sent; i++)
    {
        sent += runs[i].datagrams;
        *bytes_sent += (int64_t)runs[i].bytes.iov_len;
    }
    if (runs_sent > 0 && sent > (size_t)runs_sent)
    {
        skein_count(&((skein_socket_t *)transport->bindings_clientd)->hook->segmented_sends);
    }
    return runs_sent < 0 ? -1 : (int)sent;
}

static int send_datagrams(
    aeron_udp_channel_data_paths_t *paths, aeron_udp_channel_transport_t *transport,
    struct sockaddr_storage *address, struct iovec *datagrams, size_t count, int64_t *bytes_sent)
{
    skein_socket_t *socket = transport->bindings_clientd;
    if (count < 2 || NULL == socket || !socket->segments)
    {
        return aeron_udp_channel_transport_send(paths, transport, address, datagrams, count, bytes_sent);
    }

    // sendmmsg hides the error of any run but the first, so go on from where it stopped.
    size_t sent = 0;
    int result = 0;
    while (sent < count && (result = send_runs(transport, address, datagrams + sent, count - sent, bytes_sent)) > 0)
    {
        sent += (size_t)result;
    }
    if (result >= 0 || EAGAIN == errno || EINTR == errno || ECONNREFUSED == errno)
    {
        return (int)sent;
    }

    // The offload is to blame only if the same datagrams go out without it. If not, Aeron reports the error.
    const bool may_be_refusal = EINVAL == errno || EIO == errno || EMSGSIZE == errno || EOPNOTSUPP == errno;
    result = aeron_udp_channel_transport_send(paths, transport, address, datagrams + sent, count - sent, bytes_sent);
    if (result > 0 && may_be_refusal)
    {
        socket->segments = false;
        skein_count(&socket->hook->refusals);
    }
    return result < 0 ? result : (int)sent + result;
}

int skein_transport_send(
    aeron_udp_channel_data_paths_t *paths, aeron_udp_channel_transport_t *transport,
    struct sockaddr_storage *address, struct iovec *datagrams, size_t count, int64_t *bytes_sent)
{
    errno = 0; // Aeron's own send reports a refusal only as a short count
    const int result = send_datagrams(paths, transport, address, datagrams, count, bytes_sent);
    skein_note_refused(transport, errno);
    return result;
}
