// Thin glue between Go and the Aeron C client. It uses the library's internal headers, so the version is pinned.
#ifndef SKEIN_AERON_GLUE_H
#define SKEIN_AERON_GLUE_H

#if __has_include("aeron_staged_version.h")
#include "aeron_staged_version.h"
#endif
#if AERON_STAGED_VERSION != 15400
#error "Aeron 1.54.0 is not staged in third_party/aeron/build: run ./build.sh"
#endif

#include <stdlib.h>

#include "aeron_client.h"
#include "aeron_counter.h"
#include "aeron_counters.h"
#include "aeron_exclusive_publication.h"
#include "aeron_image.h"
#include "aeron_log_buffer.h"
#include "aeron_publication.h"
#include "aeron_subscription.h"

// Aeron keeps its last error per thread and goroutines change threads, so a call brings its error back with it.
typedef struct {
    int64_t value;
    void *pointer;
    // Set on failure; the caller frees it.
    char *message;
    int code;
} skein_result;

enum {
    SKEIN_DRIVER_READY,
    SKEIN_DRIVER_STARTING,
    SKEIN_DRIVER_SILENT
};

skein_result skein_client_context(const char *dir, const char *name, void *token);
skein_result skein_probe_driver(aeron_context_t *context);
skein_result skein_client_connect(aeron_context_t *context);
skein_result skein_client_conduct(aeron_t *client);
bool skein_driver_has_room(aeron_t *client);
aeron_log_buffer_t *skein_find_log(aeron_t *client, int64_t id);

// Each of these gives the request in its result's pointer.
skein_result skein_add_publication(aeron_t *client, bool exclusive, const char *channel, int32_t stream_id);
skein_result skein_add_subscription(aeron_t *client, const char *channel, int32_t stream_id);
skein_result skein_add_counter(aeron_t *client, int32_t type_id, const uint8_t *key, size_t key_length,
                               const char *label, size_t label_length, const int64_t *static_id);
skein_result skein_next_session_id(aeron_t *client, int32_t stream_id);
skein_result skein_destination(aeron_t *client, void *resource, bool add, const char *channel);

skein_result skein_remove(aeron_t *client, aeron_client_managed_resource_type_t type, int64_t registration_id);
skein_result skein_reject_image(aeron_t *client, int64_t image_id, int64_t position, const char *reason);

// Writes take the publication as an integer, which spares them cgo's pointer check.
skein_result skein_offer_batch(uintptr_t publication, const uint8_t *packed, size_t length, size_t max_message,
                               size_t *count, size_t *taken);
skein_result skein_offer(uintptr_t publication, const uint8_t *head, size_t head_length,
                         const uint8_t *body, size_t body_length);
skein_result skein_claim(uintptr_t publication, size_t length);
skein_result skein_offer_block(uintptr_t publication, const uint8_t *block, size_t length);
skein_result skein_append_padding(uintptr_t publication, size_t length);

#endif
