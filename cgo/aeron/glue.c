#include "glue.h"

#include <string.h>

#include "_cgo_export.h"
#include "aeron_cnc_file_descriptor.h"
#include "util/aeron_error.h"

static skein_result failure(int64_t value) {
    skein_result result = {.value = value, .message = strdup(aeron_errmsg()), .code = aeron_errcode()};
    aeron_err_clear();
    return result;
}

static skein_result checked(int status, void *pointer) {
    return status < 0 ? failure(status) : (skein_result){.value = status, .pointer = pointer};
}

static aeron_client_managed_resource_type_t type_of(void *resource) {
    return ((aeron_client_command_base_t *)resource)->type;
}

static void on_error(void *token, int code, const char *message) {
    skeinOnError(token, code, (char *)message);
}

static void on_error_frame(void *token, aeron_publication_error_values_t *error) {
    skeinOnErrorFrame(token, error->registration_id, error->error_code, (char *)error->error_message,
                      error->error_message_length);
}

static void on_image(void *token, aeron_subscription_t *subscription, aeron_image_t *image) {
    skeinOnImage(token, image);
    // C frees an old image list, and the images that left it, only once the list has been looked at.
    aeron_subscription_image_count(subscription);
}

static void on_image_gone(void *token, aeron_subscription_t *subscription, aeron_image_t *image) {
    skeinOnImageGone(token, image);
    aeron_subscription_image_count(subscription);
}

skein_result skein_client_context(const char *dir, const char *name, void *token) {
    aeron_context_t *context = NULL;
    if (aeron_context_init(&context) < 0) {
        return failure(-1);
    }
    if ((*dir && aeron_context_set_dir(context, dir) < 0) || (*name && aeron_context_set_client_name(context, name) < 0)) {
        skein_result result = failure(-1);
        aeron_context_close(context);
        return result;
    }
    aeron_context_set_error_handler(context, on_error, token);
    aeron_context_set_publication_error_frame_handler(context, on_error_frame, token);
    aeron_context_set_use_conductor_agent_invoker(context, true);
    return checked(0, context);
}

// aeron_init cannot be interrupted while it waits for a driver, so Go does the waiting with this.
skein_result skein_probe_driver(aeron_context_t *context) {
    aeron_mapped_file_t file = {0};
    aeron_cnc_metadata_t *metadata;
    aeron_cnc_load_result_t loaded = aeron_cnc_map_existing_file_and_load_metadata(context->aeron_dir, &file, &metadata);
    if (loaded != AERON_CNC_LOAD_SUCCESS) {
        return checked(loaded == AERON_CNC_LOAD_FAILED ? -1 : SKEIN_DRIVER_STARTING, NULL);
    }
    aeron_mpsc_rb_t commands;
    int state = aeron_mpsc_rb_init(&commands, aeron_cnc_to_driver_buffer(metadata), (size_t)metadata->to_driver_buffer_length);
    if (state >= 0) {
        int64_t age = context->epoch_clock() - aeron_mpsc_rb_consumer_heartbeat_time_value(&commands);
        state = age < (int64_t)context->driver_timeout_ms ? SKEIN_DRIVER_READY : SKEIN_DRIVER_SILENT;
    }
    aeron_unmap(&file);
    return checked(state, NULL);
}

skein_result skein_client_connect(aeron_context_t *context) {
    aeron_t *client = NULL;
    if (aeron_init(&client, context) < 0) {
        // A failed init may have unmapped the file, yet leaves its address for the context to unmap again.
        context->cnc_map.addr = NULL;
        return failure(-1);
    }
    return checked(aeron_start(client), client);
}

skein_result skein_client_conduct(aeron_t *client) {
    return checked(aeron_main_do_work(client), NULL);
}

bool skein_driver_has_room(aeron_t *client) {
    aeron_mpsc_rb_t *commands = &client->conductor.to_driver_buffer;
    return (size_t)aeron_mpsc_rb_size(commands) < commands->capacity / 2;
}

aeron_log_buffer_t *skein_find_log(aeron_t *client, int64_t id) {
    return aeron_int64_to_ptr_hash_map_get(&client->conductor.log_buffer_by_id_map, id);
}

// When the driver's buffer is full, an invoked conductor frees the request but leaves it on its list.
#define REQUEST(call)                                                \
    aeron_client_registering_resource_t *request = NULL;             \
    size_t listed = client->conductor.registering_resources.length;  \
    int status = (call);                                             \
    if (status < 0) {                                                \
        client->conductor.registering_resources.length = listed;     \
    }                                                                \
    return checked(status, request)

skein_result skein_add_publication(aeron_t *client, bool exclusive, const char *channel, int32_t stream_id) {
    REQUEST(exclusive ? aeron_async_add_exclusive_publication(&request, client, channel, stream_id)
                      : aeron_async_add_publication(&request, client, channel, stream_id));
}

skein_result skein_add_subscription(aeron_t *client, const char *channel, int32_t stream_id) {
    void *token = client->context->error_handler_clientd;
    REQUEST(aeron_async_add_subscription(&request, client, channel, stream_id, on_image, token, on_image_gone, token));
}

skein_result skein_add_counter(aeron_t *client, int32_t type_id, const uint8_t *key, size_t key_length,
                               const char *label, size_t label_length, const int64_t *static_id) {
    REQUEST(static_id ? aeron_async_add_static_counter(&request, client, type_id, key, key_length, label, label_length, *static_id)
                      : aeron_async_add_counter(&request, client, type_id, key, key_length, label, label_length));
}

skein_result skein_next_session_id(aeron_t *client, int32_t stream_id) {
    REQUEST(aeron_async_next_session_id(&request, client, stream_id));
}

static int destination(aeron_async_destination_t **request, aeron_t *client, void *resource, bool add, const char *channel) {
    switch (type_of(resource)) {
    case AERON_CLIENT_MANAGED_RESOURCE_TYPE_PUBLICATION:
        return (add ? aeron_publication_async_add_destination
                    : aeron_publication_async_remove_destination)(request, client, resource, channel);
    case AERON_CLIENT_MANAGED_RESOURCE_TYPE_EXCLUSIVE_PUBLICATION:
        return (add ? aeron_exclusive_publication_async_add_destination
                    : aeron_exclusive_publication_async_remove_destination)(request, client, resource, channel);
    default:
        return (add ? aeron_subscription_async_add_destination
                    : aeron_subscription_async_remove_destination)(request, client, resource, channel);
    }
}

skein_result skein_destination(aeron_t *client, void *resource, bool add, const char *channel) {
    REQUEST(destination(&request, client, resource, add, channel));
}

// Closes a resource, or withdraws the request for one.
skein_result skein_remove(aeron_t *client, aeron_client_managed_resource_type_t type, int64_t registration_id) {
    return checked(aeron_client_conductor_async_remove_resource(registration_id, type, &client->conductor, NULL, NULL), NULL);
}

skein_result skein_reject_image(aeron_t *client, int64_t image_id, int64_t position, const char *reason) {
    return checked(aeron_client_conductor_reject_image(&client->conductor, image_id, position, reason), NULL);
}

static skein_result written(int64_t position, void *pointer) {
    return position == AERON_PUBLICATION_ERROR ? failure(position) : (skein_result){.value = position, .pointer = pointer};
}

static bool is_exclusive(void *publication) {
    return type_of(publication) == AERON_CLIENT_MANAGED_RESOURCE_TYPE_EXCLUSIVE_PUBLICATION;
}

// An exclusive publication keeps a copy of its tail, which frames written from Go leave behind.
static void *caught_up(uintptr_t handle) {
    aeron_exclusive_publication_t *publication = (void *)handle;
    if (is_exclusive(publication)) {
        uint32_t tail = (uint32_t)publication->log_meta_data->term_tail_counters[publication->active_partition_index];
        if (tail <= (uint32_t)publication->term_buffer_length) {
            publication->term_offset = (int32_t)tail;
        }
    }
    return publication;
}

skein_result skein_offer(uintptr_t publication, const uint8_t *head, size_t head_length,
                         const uint8_t *body, size_t body_length) {
    void *to = caught_up(publication);
    aeron_iovec_t parts[2] = {{(uint8_t *)head, head_length}, {(uint8_t *)body, body_length}};
    aeron_iovec_t *first = head_length > 0 ? parts : parts + 1;
    size_t count = (head_length > 0) + (body_length > 0);
    return written(is_exclusive(to) ? aeron_exclusive_publication_offerv(to, first, count, NULL, NULL)
                                    : aeron_publication_offerv(to, first, count, NULL, NULL), NULL);
}

// Each message follows its length in four bytes. It stops before one that is too long, for Go to explain.
skein_result skein_offer_batch(uintptr_t publication, const uint8_t *packed, size_t length, size_t max_message,
                               size_t *count, size_t *taken) {
    void *to = caught_up(publication);
    const bool exclusive = is_exclusive(to);
    int64_t position = 0;
    for (uint32_t size; *taken < length; *taken += sizeof size + size, ++*count) {
        memcpy(&size, packed + *taken, sizeof size);
        const uint8_t *message = packed + *taken + sizeof size;
        if (size > max_message || (position = exclusive ? aeron_exclusive_publication_offer(to, message, size, NULL, NULL)
                                                        : aeron_publication_offer(to, message, size, NULL, NULL)) < 0) {
            break;
        }
    }
    return written(position, NULL);
}

skein_result skein_claim(uintptr_t publication, size_t length) {
    void *to = caught_up(publication);
    aeron_buffer_claim_t claim = {0};
    int64_t position = is_exclusive(to) ? aeron_exclusive_publication_try_claim(to, length, &claim)
                                        : aeron_publication_try_claim(to, length, &claim);
    return written(position, claim.frame_header);
}

skein_result skein_offer_block(uintptr_t publication, const uint8_t *block, size_t length) {
    return written(aeron_exclusive_publication_offer_block(caught_up(publication), block, length), NULL);
}

skein_result skein_append_padding(uintptr_t publication, size_t length) {
    return written(aeron_exclusive_publication_append_padding(caught_up(publication), length), NULL);
}
