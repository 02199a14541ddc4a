// Receiving with UDP_GRO: one read may hold a run of datagrams, which Aeron must see one by one.
#include <errno.h>
#include <netinet/udp.h>
#include <string.h>

#include "hook.h"

typedef struct control
{
    _Alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(int))];
} control_t;

static size_t datagram_size(struct mmsghdr *message)
{
    struct cmsghdr *header = CMSG_FIRSTHDR(&message->msg_hdr);
    int size = 0;
    if (NULL != header && SOL_UDP == header->cmsg_level && UDP_GRO == header->cmsg_type)
    {
        memcpy(&size, CMSG_DATA(header), sizeof(size));
    }
    return size > 0 ? (size_t)size : message->msg_len;
}

// A datagram may queue a command for the conductor, and Aeron spins while that queue is full. On the
// loop's one thread it would spin for ever, so a flood of new streams is dropped, to be sent again.
static bool conductor_is_swamped(skein_hook_t *hook)
{
    if (!hook->has_loop)
    {
        return false;
    }
    aeron_mpsc_rb_t *queue = &hook->driver->context->conductor_command_queue;
    return (size_t)aeron_mpsc_rb_size(queue) > queue->capacity / 2;
}

// A sender chooses its stream's term length, and the driver allocates three terms before anyone can ask who it is.
static bool is_too_large(skein_hook_t *hook, const uint8_t *datagram, size_t length)
{
    const aeron_setup_header_t *setup = (const aeron_setup_header_t *)datagram;
    if (length < sizeof(*setup) || AERON_HDR_TYPE_SETUP != setup->frame_header.type ||
        setup->term_length <= hook->max_image_term_length)
    {
        return false;
    }
    AERON_SET_ERR(
        EINVAL, "refused stream %d, whose term length %d is over skein.driver.max.image.term.length=%d",
        setup->stream_id, setup->term_length, hook->max_image_term_length);
    return true;
}

int skein_transport_receive(
    aeron_udp_channel_transport_t *transport, struct mmsghdr *messages, size_t capacity,
    int64_t *bytes_received, aeron_udp_transport_recv_func_t deliver, void *agent)
{
    skein_socket_t *socket = transport->bindings_clientd;
    if (NULL == socket || (transport->timestamp_flags & AERON_UDP_CHANNEL_TRANSPORT_MEDIA_RCV_TIMESTAMP))
    {
        return aeron_udp_channel_transport_recvmmsg(transport, messages, capacity, bytes_received, deliver, agent);
    }

    control_t controls[AERON_DRIVER_RECEIVER_IO_VECTOR_LENGTH_MAX];
    for (size_t i = 0; i < capacity; i++)
    {
        messages[i].msg_hdr.msg_control = controls[i].bytes;
        messages[i].msg_hdr.msg_controllen = sizeof(controls[i].bytes);
    }
    const int count = recvmmsg(transport->recv_fd, messages, (unsigned int)capacity, 0, NULL);
    const int error = count < 0 ? errno : 0;
    skein_note_refused(transport, error);

    for (int i = 0; i < count && !conductor_is_swamped(socket->hook); i++)
    {
        struct msghdr *message = &messages[i].msg_hdr;
        const size_t length = messages[i].msg_len, size = datagram_size(&messages[i]);
        for (size_t at = 0; at < length; at += size)
        {
            uint8_t *datagram = (uint8_t *)message->msg_iov->iov_base + at;
            const size_t datagram_length = length - at < size ? length - at : size;
            if (is_too_large(socket->hook, datagram, datagram_length))
            {
                aeron_udp_channel_transport_log_error(transport);
                continue;
            }
            deliver(
                transport->data_paths, transport, agent, transport->dispatch_clientd, transport->destination_clientd,
                datagram, datagram_length, message->msg_name, NULL);
        }
        if (size < length)
        {
            skein_count(&socket->hook->coalesced_reads);
        }
        *bytes_received += (int64_t)length;
    }

    // The messages are Aeron's: leave them as it expects.
    for (size_t i = 0; i < capacity; i++)
    {
        messages[i].msg_hdr.msg_namelen = sizeof(struct sockaddr_storage);
        messages[i].msg_hdr.msg_control = NULL;
        messages[i].msg_hdr.msg_controllen = 0;
    }

    // ECONNREFUSED reports that an earlier send found no listener.
    if (count < 0 && EAGAIN != error && EINTR != error && ECONNREFUSED != error)
    {
        AERON_SET_ERR(error, "failed to recvmmsg, fd=%d", transport->recv_fd);
        return -1;
    }
    return count < 0 ? 0 : count;
}
