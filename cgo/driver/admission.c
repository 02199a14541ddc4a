// Which incoming streams get an image. A sender chooses its term length, and the driver allocates three terms
// before anyone can ask who it is.
#include "aeron_publication_image.h"
#include "hook.h"

// An image takes four counters or more.
#define COUNTERS_PER_IMAGE 4

static aeron_data_packet_dispatcher_stream_interest_t *find_stream(aeron_udp_channel_transport_t *transport, int32_t stream_id)
{
    aeron_receive_channel_endpoint_t *endpoint = transport->dispatch_clientd;
    return aeron_int64_to_ptr_hash_map_get(&endpoint->dispatcher.session_by_stream_id_map, stream_id);
}

aeron_publication_image_t *skein_find_image(aeron_udp_channel_transport_t *transport, int32_t stream_id, int32_t session_id)
{
    aeron_data_packet_dispatcher_stream_interest_t *stream = find_stream(transport, stream_id);
    return NULL == stream ? NULL : aeron_int64_to_ptr_hash_map_get(&stream->image_by_session_id_map, session_id);
}

// Reports that every stream admitted so far has its image, or has failed.
static bool is_settled(aeron_driver_t *driver)
{
    return 0 == aeron_mpsc_rb_size(&driver->context->conductor_command_queue) &&
        NULL == __atomic_load_n(&driver->conductor.driver_command, __ATOMIC_ACQUIRE) &&
        0 == aeron_spsc_rb_size(driver->receiver.receiver_proxy.command_queue);
}

// An endpoint's images may take about half of the memory that others leave, and half of the counters.
// So a flood at one port leaves room for the driver's own publications and for its other ports.
static bool take_share(skein_socket_t *socket, const void *endpoint, int64_t wanted)
{
    aeron_driver_t *driver = socket->hook->driver;
    if (is_settled(driver))
    {
        socket->promised_bytes = socket->promised_images = 0;
    }
    int64_t bytes = socket->promised_bytes, images = socket->promised_images;
    for (size_t i = 0; i < driver->receiver.images.length; i++)
    {
        const aeron_publication_image_t *image = driver->receiver.images.array[i].image;
        if (endpoint == image->endpoint)
        {
            bytes += AERON_LOGBUFFER_PARTITION_COUNT * (int64_t)image->term_length;
            images++;
        }
    }
    // Aeron says why a first image does not fit.
    const uint64_t free_bytes = driver->context->usable_fs_space_func(driver->context->aeron_dir);
    if (images > 0 && ((uint64_t)(bytes + socket->promised_bytes + wanted) > free_bytes ||
        2 * COUNTERS_PER_IMAGE * images > driver->conductor.counters_manager.max_counter_id))
    {
        return false;
    }
    socket->promised_bytes += wanted;
    socket->promised_images++;
    return true;
}

bool skein_admit(aeron_udp_channel_transport_t *transport, const aeron_setup_header_t *setup)
{
    skein_socket_t *socket = transport->bindings_clientd;
    if (setup->term_length < AERON_LOGBUFFER_TERM_MIN_LENGTH || NULL == find_stream(transport, setup->stream_id) ||
        NULL != skein_find_image(transport, setup->stream_id, setup->session_id))
    {
        return true; // it will allocate nothing
    }
    if (setup->term_length > socket->hook->max_image_term_length)
    {
        AERON_SET_ERR(
            EINVAL, "refused stream %d, whose term length %d is over skein.driver.max.image.term.length=%d",
            setup->stream_id, setup->term_length, socket->hook->max_image_term_length);
    }
    else if (!take_share(socket, transport->dispatch_clientd, AERON_LOGBUFFER_PARTITION_COUNT * (int64_t)setup->term_length))
    {
        const aeron_receive_channel_endpoint_t *endpoint = transport->dispatch_clientd;
        AERON_SET_ERR(
            ENOSPC, "refused a new session of stream %d, since the images of %s have their share of aeron.dir or of the counters",
            setup->stream_id, endpoint->conductor_fields.udp_channel->original_uri);
    }
    else
    {
        return true;
    }
    aeron_udp_channel_transport_log_error(transport);
    return false;
}
