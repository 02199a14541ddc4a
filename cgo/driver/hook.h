// The transport hook and the loop that runs Aeron's C driver from one thread.
// It reaches into the driver's internal headers, so it fits exactly one release of Aeron.
#ifndef SKEIN_HOOK_H
#define SKEIN_HOOK_H

#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>

#if __has_include("aeron_staged_version.h")
#include "aeron_staged_version.h"
#endif
#if AERON_STAGED_VERSION != 15400
#error "Aeron 1.54.0 is not staged in third_party/aeron/build: run ./build.sh"
#endif

#include "aeron_driver.h"
#include "aeronmd.h"
#include "media/aeron_udp_channel_transport.h"

// One offloaded send holds at most this many datagrams and bytes: the limits of the oldest
// kernels with UDP_SEGMENT, less room for IP and UDP headers.
#define SKEIN_MAX_SEGMENTS 64
#define SKEIN_MAX_SEGMENTED_BYTES 65000

// One batch of a publication holds at most this many datagrams, and ends once it has this many bytes.
#define SKEIN_MAX_BATCH 512
#define SKEIN_MAX_BATCH_BYTES (512 * 1024)
// Fewer datagrams than this are too varied to sort into runs.
#define SKEIN_MIN_SORTED 8

// How far ahead of a walk over frames their memory is fetched.
#define SKEIN_PREFETCH_DISTANCE 2048

#define SKEIN_MAX_READY 64
#define SKEIN_MAX_WATCHED 256
// Streams that share one of these slots lose some speed, and nothing else.
#define SKEIN_WELCOME_SLOTS 8191
#define SKEIN_ARRIVAL_SLOTS 1024

// An IPv4 address fills the first four bytes.
typedef struct skein_address
{
    uint8_t host[16];
    uint16_t port;
} skein_address_t;

// A remote address whose "port unreachable" answers are counted.
typedef struct skein_watched
{
    skein_address_t address;
    int64_t refused;
} skein_watched_t;

// The order in which a stream's datagrams have arrived, and its first gap.
typedef struct skein_arrivals
{
    int32_t session_id;
    uint32_t next_offset;
    int64_t jumps, jumped_ns, sorted_until_ns;
    int64_t gap;
    size_t gap_length;
    bool has_asked;
} skein_arrivals_t;

typedef struct skein_hook
{
    // First, so that the context's pointer to its bindings leads back to the hook.
    aeron_udp_channel_transport_bindings_t bindings;
    aeron_driver_t *driver;
    bool offload;
    int32_t max_image_term_length;

    // Counted atomically, since the sender and receiver may have threads of their own.
    int64_t segmented_sends, sorted_sends, coalesced_reads, refusals;
    int32_t termination_requested;

    uint64_t welcomes[SKEIN_WELCOME_SLOTS]; // the sender's

    // The rest belongs to the loop, and is unused when the driver runs on Aeron's own threads.
    bool has_loop;
    int epoll_fd;
    int loop_wake_fd;     // ends the loop's sleep
    int resource_wake_fd; // ends the sleep of the thread that maps files and resolves names
    bool closing;
    bool lacks_pwait2;
    int ready_count;
    struct epoll_event ready[SKEIN_MAX_READY]; // data.ptr is a transport, or NULL once dealt with
    int64_t resource_commands_seen;
    int64_t max_sleep_ns;
    bool has_unsent, has_gap, owes_conduct;
    int batch;
    bool has_adopted;
    int64_t adopted_client_id;
    int64_t sender_due_ns, receiver_due_ns, conducted_ns;
    skein_watched_t watched[SKEIN_MAX_WATCHED];
    skein_arrivals_t arrivals[SKEIN_ARRIVAL_SLOTS];
} skein_hook_t;

// What the hook keeps for each socket, as its transport's bindings_clientd.
typedef struct skein_socket
{
    skein_hook_t *hook;
    aeron_udp_channel_transport_affinity_t affinity;
    bool segments, coalesces;
    aeron_udp_transport_recv_func_t deliver;
    int64_t promised_bytes, promised_images; // admitted, and perhaps not yet allocated
} skein_socket_t;

static inline void skein_count(int64_t *counter)
{
    __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

// transport.c
void skein_install_transport(skein_hook_t *hook, aeron_driver_context_t *context);
skein_address_t skein_address(const struct sockaddr_storage *address);
void skein_note_refused(aeron_udp_channel_transport_t *transport, int error);

// send.c
int skein_transport_send(
    aeron_udp_channel_data_paths_t *paths, aeron_udp_channel_transport_t *transport,
    struct sockaddr_storage *address, struct iovec *datagrams, size_t count, int64_t *bytes_sent);

// receive.c
int skein_transport_receive(
    aeron_udp_channel_transport_t *transport, struct mmsghdr *messages, size_t capacity,
    int64_t *bytes_received, aeron_udp_transport_recv_func_t deliver, void *agent);

// sorting.c
void skein_welcome_sorting(aeron_udp_channel_transport_t *transport, void *datagram);
void skein_note_welcome(skein_hook_t *hook, const struct sockaddr_storage *peer, const aeron_status_message_header_t *status);
bool skein_is_welcome(const skein_hook_t *hook, const struct sockaddr_storage *peer, const aeron_data_header_t *data);
void skein_note_arrival(skein_hook_t *hook, const aeron_data_header_t *data, size_t length);
void skein_tend_gap(skein_hook_t *hook, aeron_publication_image_t *image);

// rebuild.c
int32_t skein_follow_frames(uint8_t *term, int32_t term_length, int32_t offset, int32_t limit);
void skein_rebuild(aeron_publication_image_t *image);

// admission.c
aeron_publication_image_t *skein_find_image(aeron_udp_channel_transport_t *transport, int32_t stream_id, int32_t session_id);
bool skein_admit(aeron_udp_channel_transport_t *transport, const aeron_setup_header_t *setup);

// publications.c
bool skein_send_publications(skein_hook_t *hook, int64_t now_ns, int *work);

// poller.c
int skein_open_poller(skein_hook_t *hook);
void skein_close_poller(skein_hook_t *hook);
void skein_attach_pollers(aeron_driver_t *driver);
void skein_forget_ready(skein_hook_t *hook, aeron_udp_channel_transport_t *transport);
int skein_read_ready(
    skein_hook_t *hook, aeron_udp_channel_transport_affinity_t affinity, int64_t *bytes_received,
    aeron_udp_transport_recv_func_t deliver, void *agent);
void skein_wait(skein_hook_t *hook, int64_t timeout_ns);

// loop.c
int skein_start_loop(skein_hook_t *hook);
void skein_stop_loop(skein_hook_t *hook);
int skein_receive(skein_hook_t *hook);
int skein_send(skein_hook_t *hook);
int skein_conduct(skein_hook_t *hook);

// context.c
void skein_allocate_logs(aeron_driver_context_t *context);
void skein_shrink_error_log(aeron_driver_context_t *context, size_t capacity);
void skein_note_termination(skein_hook_t *hook, aeron_driver_context_t *context);
int skein_apply_affinity(aeron_driver_context_t *context);

#endif
