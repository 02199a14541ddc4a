// The loop sends publications' data itself. Aeron's sender takes at most 64 datagrams at a time, too few to sort
// into runs, and repeats them all if a socket takes only some. It keeps the rest: SETUP, heartbeats and resending.
#include <linux/sock_diag.h>

#include "aeron_network_publication.h"
#include "concurrent/aeron_term_scanner.h"
#include "hook.h"
#include "media/aeron_send_channel_endpoint.h"

// Up to this many bytes are sent without asking the socket for room.
#define SMALL_BATCH_BYTES 8192
// Only a heartbeat tells a receiver that the end of a burst has overrun it, so after a large batch one comes early.
#define TAIL_PROBE_NS 10000000

// Returns how many bytes the socket can take for each destination. The kernel charges up to twice their length.
static int64_t socket_room(const aeron_send_channel_endpoint_t *endpoint)
{
    uint32_t memory[SK_MEMINFO_VARS];
    socklen_t length = sizeof(memory);
    if (getsockopt(endpoint->transport.fd, SOL_SOCKET, SO_MEMINFO, memory, &length) < 0)
    {
        return SKEIN_MAX_BATCH_BYTES;
    }
    const size_t destinations = NULL == endpoint->destination_tracker ? 1 : endpoint->destination_tracker->destinations.length;
    return ((int64_t)memory[SK_MEMINFO_SNDBUF] - memory[SK_MEMINFO_WMEM_ALLOC]) / 2 / (int64_t)MAX(destinations, 1);
}

// Sends one batch, and reports whether there may be another.
static bool send_next_batch(skein_hook_t *hook, aeron_network_publication_t *publication, int64_t now_ns, int *work)
{
    const int64_t position = *publication->snd_pos_position.value_addr;
    const int32_t offset = (int32_t)(position & publication->term_length_mask);
    uint8_t *const start = offset + publication->mapped_raw_log->term_buffers[
        aeron_logbuffer_index_by_position(position, publication->position_bits_to_shift)].addr;
    if (__atomic_load_n((int32_t *)start, __ATOMIC_ACQUIRE) <= 0)
    {
        return false;
    }
    publication->max_messages_per_send = hook->driver->context->network_publication_max_messages_per_send;
    if (!publication->has_initial_connection || publication->is_setup_elicited || publication->is_response)
    {
        hook->sender_due_ns = 0;
        return false;
    }

    struct iovec datagrams[SKEIN_MAX_BATCH];
    const int32_t in_term = publication->term_length_mask + 1 - offset;
    const int64_t window = *publication->snd_lmt_position.value_addr - position;
    int32_t taken = 0, length = 1, padding;
    int count = 0;
    while (count < hook->batch && taken < in_term && taken < window && taken < SKEIN_MAX_BATCH_BYTES &&
        (length = aeron_term_scanner_scan_for_availability(
            start + taken, in_term - taken, (int32_t)MIN(window - taken, (int64_t)publication->mtu_length), &padding)) > 0)
    {
        datagrams[count++] = (struct iovec){ .iov_base = start + taken, .iov_len = (size_t)length };
        taken += length + padding;
        // Finding each frame waits for the one before, and the kernel will read all this anyway.
        for (int32_t ahead = 0; count > 1 && ahead < length; ahead += AERON_CACHE_LINE_LENGTH)
        {
            __builtin_prefetch(start + taken + SKEIN_PREFETCH_DISTANCE + ahead);
        }
    }
    if (0 == count)
    {
        // Aeron counts back pressure. With no receiver, it lets spies move the position.
        if (publication->track_sender_limits || (publication->spies_simulate_connection && !publication->has_receivers))
        {
            hook->sender_due_ns = 0;
        }
        return false;
    }

    const int64_t room = taken > SMALL_BATCH_BYTES ? socket_room(publication->endpoint) : taken;
    int fitting = count;
    while (fitting > 0 && (uint8_t *)datagrams[fitting - 1].iov_base - start >= room)
    {
        fitting--;
    }
    int64_t bytes = 0;
    const int sent = 0 == fitting ? 0 : aeron_send_channel_send(publication->endpoint, datagrams, (size_t)fitting, &bytes);
    if (sent < 0)
    {
        aeron_driver_sender_log_error(&hook->driver->sender);
    }
    else if (sent > 0)
    {
        const int64_t advance = sent == count ? taken : (uint8_t *)datagrams[sent].iov_base - start;
        aeron_counter_set_release(publication->snd_pos_position.value_addr, position + advance);
        aeron_counter_get_and_add_release(hook->driver->sender.total_bytes_sent_counter, bytes);
        publication->time_of_last_data_or_heartbeat_ns =
            taken > SMALL_BATCH_BYTES ? now_ns - AERON_NETWORK_PUBLICATION_HEARTBEAT_TIMEOUT_NS + TAIL_PROBE_NS : now_ns;
        publication->track_sender_limits = true;
        ++*work;
    }
    if (sent >= 0 && sent < fitting)
    {
        aeron_counter_increment(publication->short_sends_counter);
    }
    hook->has_unsent |= sent >= 0 && sent < count;
    publication->max_messages_per_send = 0; // what is left is not for Aeron
    return sent == count && 0 != length;
}

bool skein_send_publications(skein_hook_t *hook, int64_t now_ns, int *work)
{
    const aeron_driver_sender_t *sender = &hook->driver->sender;
    const size_t count = sender->network_publications.length;
    bool has_more = false;
    // Each goes first in turn, since they may share a socket that is full.
    for (size_t i = 0, at = sender->round_robin_index; i < count; i++, at++)
    {
        at = at < count ? at : 0;
        has_more |= send_next_batch(hook, sender->network_publications.array[at].publication, now_ns, work);
    }
    return has_more;
}
