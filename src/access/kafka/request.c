#include "access/kafka/request.h"

#include "access/auth/caller.h"
#include "access/kafka/handlers.h"

#include <unistr.h>

#define RESPONSE_MEMORY_MAX_BYTES (256 * MIB)

enum {
    API_VERSIONS_KEY = 18
};

static void refuse_api_versions(struct request *request)
{
    handle_api_versions(request);
    ((struct kafka_api_versions_response *)request->response)->error = KAFKA_UNSUPPORTED_VERSION;
    request->stage = REQUEST_FINISHED;
}

bool request_decode(struct request *request, struct error *err)
{
    struct cursor in = cursor_of(buf_view(&request->frame));
    int16_t key = (int16_t)cursor_u16(&in);
    int16_t version = (int16_t)cursor_u16(&in);
    request->correlation_id = (int32_t)cursor_u32(&in);
    const struct kafka_api *api = request->api = kafka_api_find(key);
    if (api == NULL || in.failed) {
        error_set(err, ERR_UNSUPPORTED, "it sent a request of the unknown kind %d", key);
        return false;
    }
    request->response = arena_alloc(&request->arena, api->response_type()->size);
    if (version < api->min_version || version > api->max_version) {
        /* This one is answered, in the layout of version 0, so that the client can try again. */
        if (key == API_VERSIONS_KEY)
            refuse_api_versions(request);
        error_set(err, ERR_UNSUPPORTED, "it sent %s at version %d", api->name, version);
        return key == API_VERSIONS_KEY;
    }
    request->format = (struct kafka_format){version, version >= api->flexible_from};
    int16_t client_id_size = (int16_t)cursor_u16(&in);
    request->client_id = cursor_bytes(&in, (size_t)MAX(client_id_size, 0));
    if (request->format.flexible)
        kafka_skip_tags(&in);
    request->body = kafka_decode(api->request_type(), request->format, &in, &request->arena);
    if (in.failed)
        error_set(err, ERR_INVALID, "it sent a malformed %s request", api->name);
    return !in.failed;
}

void request_encode(struct request *request)
{
    struct kafka_output *out = &request->output;
    if (request->is_bare) {
        struct view token = ((struct kafka_sasl_authenticate_response *)request->response)->token;
        buf_put_u32(&out->bytes, (uint32_t)token.size);
        buf_put_view(&out->bytes, token);
        return;
    }
    buf_put_u32(&out->bytes, 0);
    buf_put_u32(&out->bytes, (uint32_t)request->correlation_id);
    if (request->format.flexible && request->api->key != API_VERSIONS_KEY)
        buf_put_u8(&out->bytes, 0);
    kafka_encode(request->api->response_type(), request->format, request->response, out);
    size_t size = out->bytes.size - sizeof(uint32_t);
    vec_each(splice, &out->splices)
        size += splice->bytes.size;
    store_u32(out->bytes.data, (uint32_t)size);
}

void request_free(struct request *request)
{
    caller_release(request->caller);
    topics_release(&request->topics);
    roster_release(&request->roster);
    vec_each(payload, &request->payloads)
        buf_free(payload);
    vec_free(&request->payloads);
    arena_free(&request->arena);
    buf_free(&request->frame);
    buf_free(&request->output.bytes);
    vec_free(&request->output.splices);
    free(request);
}

struct topic *request_topic(struct request *request, struct view name)
{
    struct topic *topic = topic_find(request->options->streams, name);
    if (topic != NULL)
        vec_push(&request->topics, topic);
    return topic;
}

bool request_is_bloated(struct request *request)
{
    request->hang_up |= request->arena.used_bytes > RESPONSE_MEMORY_MAX_BYTES;
    return request->hang_up;
}

struct view request_message(struct request *request, enum status status, const struct error *err)
{
    struct view message =
        arena_copy(&request->arena, view_text(status == OK ? NULL : err->message));
    /* It may quote bad input, or be cut within a character, and clients fail on what is not UTF-8.
     */
    for (const uint8_t *bad; message.size > 0 && (bad = u8_check(message.data, message.size));)
        *(uint8_t *)bad = '?';
    return message;
}

int16_t request_check_stream(struct stream *stream, int16_t missing, int32_t leader_epoch,
                             struct stream_bounds *bounds)
{
    *bounds = stream ? stream_bounds(stream) : (struct stream_bounds){.deleted = true};
    if (bounds->deleted)
        return missing;
    if (bounds->elsewhere)
        return KAFKA_NOT_LEADER;
    if (leader_epoch < 0 || leader_epoch == bounds->epoch)
        return KAFKA_NONE;
    return leader_epoch < bounds->epoch ? KAFKA_FENCED_LEADER_EPOCH : KAFKA_UNKNOWN_LEADER_EPOCH;
}
