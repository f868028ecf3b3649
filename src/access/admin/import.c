/* The route through which `topic import` appends records that keep their offsets. */
#include "access/admin/topics.h"
#include "access/http/guard.h"
#include "access/http/large_body.h"
#include "stream/stream.h"
#include "stream/topic_lock.h"

/* One record may be larger than other routes' bodies. */
#define IMPORT_BODY_MAX_BYTES ((size_t)MESSAGE_MAX_BYTES + MIB)

enum status admin_begin_import(struct http_request *request, struct error *err)
{
    /* An import may move a partition's start. */
    TRY(http_require(request, RIGHT_DELETE, RESOURCE_TOPIC, request->parts[0], err));
    http_expect_large_body(request, IMPORT_BODY_MAX_BYTES,
                           arena_printf(&request->arena, "an import takes up to %zu MiB at a time",
                                        IMPORT_BODY_MAX_BYTES / MIB));
    return OK;
}

static enum status read_offset(struct http_request *request, const char *name, bool required,
                               int64_t *out, struct error *err)
{
    struct view text = http_query(request, name);
    *out = 0;
    if ((text.data == NULL && !required) || (view_to_integer(text, out) && *out >= 0))
        return OK;
    return error_set(err, ERR_INVALID, "the parameter '%s' must be an offset", name);
}

enum status admin_import(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    OWNED(topic_release) struct topic *topic = topic_find(service->streams, request->parts[0]);
    int64_t partition;
    struct stream *stream = NULL;
    if (view_to_integer(request->parts[1], &partition) && partition == (int32_t)partition)
        stream = topic_stream(topic, (int32_t)partition);
    if (stream == NULL)
        return error_set(err, ERR_NOT_FOUND, "there is no partition %.*s-%.*s",
                         VIEW_ARGS(request->parts[0]), VIEW_ARGS(request->parts[1]));
    int64_t from;
    int64_t start;
    int64_t end;
    TRY(read_offset(request, "from", true, &from, err));
    TRY(read_offset(request, "start", false, &start, err));
    TRY(read_offset(request, "end", false, &end, err));
    TRY(topic_lock_ask_start(stream, MIN(start, stream_bounds(stream).end), err));
    TRY(stream_import(stream, from, http_large_body(request), MAX(start, end), err));
    /* A locked partition that was empty keeps its start, and begins with a gap. */
    if (start > stream_bounds(stream).start &&
        streams_delete_records(service->streams, &(struct deletion){stream, start}, 1, err) != OK &&
        err->code != ERR_LOCKED)
        return err->code;
    struct stream_bounds bounds = stream_bounds(stream);
    return http_reply_json(request, json_pack("{sI sI}", "start", (json_int_t)bounds.start, "end",
                                              (json_int_t)bounds.end));
}
