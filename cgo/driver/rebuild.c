// Aeron checks each datagram alone, so two that overlap can lead a stream's chain of frames into a payload.
// Its search for gaps believes any length that it finds there, and would read outside the term.
// The loop therefore follows the chain first, and leaves Aeron only the gap.
#include "aeron_publication_image.h"
#include "hook.h"

// Returns the offset of the first gap, or of the first frame at or after limit. An impossible length becomes a gap.
int32_t skein_follow_frames(uint8_t *term, int32_t term_length, int32_t offset, int32_t limit)
{
    while (offset < limit)
    {
        int32_t *header = (int32_t *)(term + offset);
        const int32_t length = *header;
        if (length <= 0 || length > term_length - offset)
        {
            if (0 != length)
            {
                __atomic_store_n(header, 0, __ATOMIC_RELEASE);
            }
            break;
        }
        const int32_t end = offset + (int32_t)AERON_ALIGN(length, AERON_FRAME_ALIGNMENT);
        for (int32_t ahead = offset + SKEIN_PREFETCH_DISTANCE; ahead < MIN(end + SKEIN_PREFETCH_DISTANCE, limit) && length < SKEIN_PREFETCH_DISTANCE / 2;
            ahead += AERON_CACHE_LINE_LENGTH)
        {
            __builtin_prefetch(term + ahead);
        }
        offset = end;
    }
    return offset;
}

// Aeron starts from its own position or the furthest subscriber's. It stands still while it has none,
// but an active image may get one just before the search.
void skein_rebuild(aeron_publication_image_t *image)
{
    aeron_subscribable_t *subscribers = &image->conductor_fields.subscribable;
    const int64_t end = *image->rcv_hwm_position.value_addr;
    int64_t position = *image->rcv_pos_position.value_addr;
    const bool is_read = position < end && aeron_driver_subscribable_has_working_positions(subscribers);
    if (position >= end || (!is_read && AERON_PUBLICATION_IMAGE_STATE_ACTIVE != image->conductor_fields.state))
    {
        return;
    }
    for (size_t i = 0; i < subscribers->length; i++)
    {
        if (aeron_driver_subscribable_is_active_state(subscribers->array[i].state))
        {
            position = MAX(position, aeron_counter_get_acquire(subscribers->array[i].value_addr));
        }
    }
    for (int32_t reached = image->term_length; reached == image->term_length && position < end;)
    {
        const int64_t term_start = position & ~(int64_t)image->term_length_mask;
        uint8_t *term = image->mapped_raw_log->term_buffers[aeron_logbuffer_index_by_position(position, image->position_bits_to_shift)].addr;
        reached = skein_follow_frames(term, image->term_length, (int32_t)(position - term_start), (int32_t)MIN(end - term_start, (int64_t)image->term_length));
        position = term_start + reached;
    }
    if (is_read)
    {
        aeron_counter_propose_max_release(image->rcv_pos_position.value_addr, position);
    }
}
