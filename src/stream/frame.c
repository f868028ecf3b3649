/* A frame is one entry of the log. It describes itself, so that recovery needs nothing else. */
#include "stream/internal.h"

enum {
    FORMAT_VERSION = 1,
    HEADER_BYTES = 22,
};

struct extent frame_add(struct plog_group *group, const struct frame *frame)
{
    uint8_t header[HEADER_BYTES] = {FORMAT_VERSION, frame->type};
    store_u64(header + 2, frame->stream);
    store_u32(header + 10, (uint32_t)frame->epoch);
    store_u64(header + 14, (uint64_t)frame->arrival_ms);
    return plog_group_add(group, view_of(header, sizeof header), frame->body);
}

enum status frame_parse(struct view payload, struct frame *out, struct error *err)
{
    struct cursor in = cursor_of(payload);
    uint8_t version = cursor_u8(&in);
    out->type = cursor_u8(&in);
    out->stream = cursor_u64(&in);
    out->epoch = (int32_t)cursor_u32(&in);
    out->arrival_ms = (int64_t)cursor_u64(&in);
    out->body = cursor_rest(&in);
    if (in.failed || version != FORMAT_VERSION || out->type < FRAME_BATCH ||
        out->type > FRAME_TRANSACTION_OFFSETS)
        return error_set(err, ERR_UNSUPPORTED, "the log was written by a newer version");
    return OK;
}
