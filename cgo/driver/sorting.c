// Only datagrams of one length form a run, so a batch of mixed lengths is sent sorted by length. The datagrams
// are unchanged, and any driver would put them back in order, but it would take the gaps for loss and send NAKs.
// So a receiver says in each status message that it welcomes sorting, and is then patient with gaps.
#include <string.h>

#include "aeron_publication_image.h"
#include "hook.h"

// The welcome is a window of this remainder. Frames are aligned, so the remainder means nothing else.
#define WELCOME 21

// This many jumps in a stream, each soon after the last, are sorting and not loss.
#define MIN_JUMPS 4
#define BURST_NS 500000
#define SORTED_FOR_NS 100000000
// A gap in a sorted stream waits this long for the rest of its batch.
#define PATIENCE_NS 2000000
#define MAX_NAKS 64

int32_t aeron_static_window_congestion_control_strategy_on_track_rebuild(
    void *, bool *, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, bool);

void skein_welcome_sorting(aeron_udp_channel_transport_t *transport, void *datagram)
{
    const skein_socket_t *socket = transport->bindings_clientd;
    aeron_status_message_header_t *status = datagram;
    if (!socket->hook->has_loop || AERON_HDR_TYPE_SM != status->frame_header.type)
    {
        return;
    }
    // An unreliable stream would skip each gap, and congestion control would slow down for it.
    const aeron_publication_image_t *image = skein_find_image(transport, status->stream_id, status->session_id);
    if (NULL != image && image->conductor_fields.is_reliable && status->receiver_window / SKEIN_MIN_SORTED >= image->mtu_length &&
        aeron_static_window_congestion_control_strategy_on_track_rebuild == image->congestion_control->on_track_rebuild)
    {
        status->receiver_window -= (status->receiver_window - WELCOME) % AERON_FRAME_ALIGNMENT;
    }
}

// Names a stream at a receiver, by FNV-1a. Status messages never come from a group's address, so multicast is never sorted.
static uint64_t welcome_key(const struct sockaddr_storage *peer, int32_t stream_id, int32_t session_id)
{
    struct { int32_t stream_id, session_id; skein_address_t address; } name;
    memset(&name, 0, sizeof(name));
    name.stream_id = stream_id;
    name.session_id = session_id;
    name.address = skein_address(peer);
    uint64_t key = UINT64_C(14695981039346656037);
    for (size_t i = 0; i < sizeof(name); i++)
    {
        key = (key ^ ((const uint8_t *)&name)[i]) * UINT64_C(1099511628211);
    }
    return key;
}

// Any other status message ends a welcome, as does the one with which a new owner of the port asks for a SETUP.
void skein_note_welcome(skein_hook_t *hook, const struct sockaddr_storage *peer, const aeron_status_message_header_t *status)
{
    const uint64_t key = welcome_key(peer, status->stream_id, status->session_id);
    uint64_t *slot = &hook->welcomes[key % SKEIN_WELCOME_SLOTS];
    if (WELCOME == status->receiver_window % AERON_FRAME_ALIGNMENT)
    {
        *slot = key;
    }
    else if (key == *slot)
    {
        *slot = 0;
    }
}

bool skein_is_welcome(const skein_hook_t *hook, const struct sockaddr_storage *peer, const aeron_data_header_t *data)
{
    const uint64_t key = welcome_key(peer, data->stream_id, data->session_id);
    return key == hook->welcomes[key % SKEIN_WELCOME_SLOTS];
}

static skein_arrivals_t *arrivals_of(skein_hook_t *hook, int32_t session_id)
{
    return &hook->arrivals[(uint32_t)session_id % SKEIN_ARRIVAL_SLOTS];
}

void skein_note_arrival(skein_hook_t *hook, const aeron_data_header_t *data, size_t length)
{
    skein_arrivals_t *arrivals = arrivals_of(hook, data->session_id);
    if (arrivals->session_id != data->session_id)
    {
        *arrivals = (skein_arrivals_t){ .session_id = data->session_id };
    }
    else if ((uint32_t)data->term_offset != arrivals->next_offset)
    {
        const int64_t now_ns = aeron_clock_cached_nano_time(hook->driver->context->receiver_cached_clock);
        arrivals->jumps = now_ns - arrivals->jumped_ns < BURST_NS ? arrivals->jumps + 1 : 1;
        arrivals->jumped_ns = now_ns;
        if (arrivals->jumps >= MIN_JUMPS)
        {
            arrivals->sorted_until_ns = now_ns + SORTED_FOR_NS;
        }
    }
    arrivals->next_offset = (uint32_t)data->term_offset + (uint32_t)length;
}

static void keep_length(void *gap_length, int32_t term_id, int32_t term_offset, size_t length)
{
    *(int32_t *)gap_length = (int32_t)length;
}

// Asks for the gaps between the first one and a position. Aeron's NAK for the first follows these, so that gap
// is filled last, and the others are not asked for again while they are on their way.
static void ask_for_later_gaps(aeron_publication_image_t *image, int64_t until)
{
    const int64_t position = *image->rcv_pos_position.value_addr, term_start = position & ~(int64_t)image->term_length_mask;
    const int32_t limit = (int32_t)MIN(until - term_start, (int64_t)image->term_length);
    uint8_t *term = image->mapped_raw_log->term_buffers[
        aeron_logbuffer_index_by_position(position, image->position_bits_to_shift)].addr;
    const aeron_loss_detector_gap_t *first = &image->loss_detector.active_gap;
    int32_t offset = first->term_offset + (int32_t)first->length, length = 0;
    for (int naks = 0; naks < MAX_NAKS && offset < limit; naks++, offset += length)
    {
        length = 0;
        if ((offset = skein_follow_frames(term, image->term_length, offset, limit)) < limit)
        {
            aeron_term_gap_scanner_scan_for_gap(term, first->term_id, offset, limit, keep_length, &length);
        }
        for (size_t i = 0; length > 0 && i < image->connections.length; i++)
        {
            const aeron_publication_image_connection_t *source = &image->connections.array[i];
            if (NULL != source->control_addr && aeron_receive_channel_endpoint_send_nak(image->endpoint, source->destination,
                source->control_addr, image->stream_id, image->session_id, first->term_id, offset, length) > 0)
            {
                aeron_counter_increment_release(image->nak_messages_sent_counter);
                aeron_counter_increment_release(image->rcv_naks_sent.value_addr);
            }
            aeron_err_clear(); // Aeron's own NAK reports the same error
        }
    }
}

// Losing one sorted run leaves dozens of gaps, which Aeron would mend one round trip at a time.
void skein_tend_gap(skein_hook_t *hook, aeron_publication_image_t *image)
{
    skein_arrivals_t *arrivals = arrivals_of(hook, image->session_id);
    const int64_t now_ns = aeron_clock_cached_nano_time(hook->driver->context->cached_clock);
    const int64_t gap = *image->rcv_pos_position.value_addr;
    if (arrivals->session_id != image->session_id || now_ns > arrivals->sorted_until_ns ||
        !image->conductor_fields.is_reliable || NULL == image->endpoint)
    {
        return;
    }
    aeron_loss_detector_t *detector = &image->loss_detector;
    if (gap != arrivals->gap || detector->active_gap.length != arrivals->gap_length)
    {
        arrivals->gap = gap;
        arrivals->gap_length = detector->active_gap.length;
        arrivals->has_asked = false;
        detector->expiry_ns = now_ns + MAX(PATIENCE_NS, (int64_t)hook->driver->context->nak_unicast_delay_ns);
    }
    else if (!arrivals->has_asked && image->end_loss_change != image->last_loss_change_number)
    {
        arrivals->has_asked = true;
        const bool is_arriving = now_ns - arrivals->jumped_ns < BURST_NS;
        ask_for_later_gaps(image, *image->rcv_hwm_position.value_addr - (is_arriving ? SKEIN_MAX_BATCH_BYTES : 0));
    }
}
