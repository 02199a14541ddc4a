// Receiving with UDP_GRO: one read may hold a run of datagrams, which Aeron must see one by one.
#include <errno.h>
#include <netinet/udp.h>
#include <string.h>

#include "aeron_publication_image.h"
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

// Aeron reads the place of each datagram before it writes there. Fetching a run's places at once saves a wait for each.
static void prefetch_places(aeron_udp_channel_transport_t *transport, const uint8_t *run, size_t length, size_t size)
{
    const aeron_data_header_t *first = (const aeron_data_header_t *)run;
    const aeron_publication_image_t *image = size >= sizeof(*first) && 0 == size % AERON_FRAME_ALIGNMENT ?
        skein_find_image(transport, first->stream_id, first->session_id) : NULL;
    if (NULL == image)
    {
        return;
    }
    const uint32_t terms = (uint32_t)first->term_id - (uint32_t)image->initial_term_id;
    const uint8_t *term = image->mapped_raw_log->term_buffers[terms % AERON_LOGBUFFER_PARTITION_COUNT].addr;
    for (size_t at = 0; at + sizeof(*first) <= length; at += size)
    {
        __builtin_prefetch(term + (((const aeron_data_header_t *)(run + at))->term_offset & image->term_length_mask), 1);
    }
}

// Looks at a datagram on its way to Aeron, which checks it in full.
static void inspect(
    aeron_udp_channel_data_paths_t *paths, aeron_udp_channel_transport_t *transport, void *agent, void *endpoint,
    void *destination, uint8_t *datagram, size_t length, struct sockaddr_storage *source, struct timespec *timestamp)
{
    skein_socket_t *socket = transport->bindings_clientd;
    const int type = length >= AERON_DATA_HEADER_LENGTH ? ((aeron_frame_header_t *)datagram)->type : AERON_HDR_TYPE_EXT;
    if (AERON_UDP_CHANNEL_TRANSPORT_AFFINITY_SENDER == socket->affinity)
    {
        if (AERON_HDR_TYPE_SM == type && length >= sizeof(aeron_status_message_header_t))
        {
            const aeron_status_message_header_t *status = (aeron_status_message_header_t *)datagram;
            skein_note_welcome(socket->hook, source, status);
            if (status->frame_header.flags & AERON_STATUS_MESSAGE_HEADER_SEND_SETUP_FLAG)
            {
                socket->hook->sender_due_ns = 0;
            }
        }
    }
    else if (AERON_UDP_CHANNEL_TRANSPORT_AFFINITY_RECEIVER == socket->affinity)
    {
        if (AERON_HDR_TYPE_DATA == type && socket->coalesces)
        {
            skein_note_arrival(socket->hook, (aeron_data_header_t *)datagram, length);
        }
        else if (AERON_HDR_TYPE_SETUP == type && length >= sizeof(aeron_setup_header_t) &&
            !skein_admit(transport, (aeron_setup_header_t *)datagram))
        {
            return;
        }
    }
    socket->deliver(paths, transport, agent, endpoint, destination, datagram, length, source, timestamp);
}

int skein_transport_receive(
    aeron_udp_channel_transport_t *transport, struct mmsghdr *messages, size_t capacity,
    int64_t *bytes_received, aeron_udp_transport_recv_func_t deliver, void *agent)
{
    skein_socket_t *socket = transport->bindings_clientd;
    if (NULL == socket)
    {
        return aeron_udp_channel_transport_recvmmsg(transport, messages, capacity, bytes_received, deliver, agent);
    }
    socket->deliver = deliver;
    if (transport->timestamp_flags & AERON_UDP_CHANNEL_TRANSPORT_MEDIA_RCV_TIMESTAMP)
    {
        return aeron_udp_channel_transport_recvmmsg(transport, messages, capacity, bytes_received, inspect, agent);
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
        if (size < length && socket->coalesces)
        {
            skein_count(&socket->hook->coalesced_reads);
            prefetch_places(transport, message->msg_iov->iov_base, length, size);
        }
        for (size_t at = 0; at < length; at += size)
        {
            uint8_t *datagram = (uint8_t *)message->msg_iov->iov_base + at;
            const size_t datagram_length = length - at < size ? length - at : size;
            inspect(
                transport->data_paths, transport, agent, transport->dispatch_clientd, transport->destination_clientd,
                datagram, datagram_length, message->msg_name, NULL);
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
