/* A page of a partition's committed records, as JSON. Runs on the connection's thread.
 *
 * 1. A page leaves out no record between its `previous` and its `next`.
 * 2. Its size, and the work for it, are bounded whatever the records and the gaps between them.
 */
#include "access/admin/topics.h"
#include "access/console/handlers.h"
#include "base/hex.h"
#include "format/text.h"
#include "stream/isolation.h"

#include <inttypes.h>

#define PAGE_MAX_BYTES ((int64_t)(4 * MIB)) /* of values; keys and headers each have as much */
#define FETCH_BYTES (256 * KIB)
#define READ_MAX_BYTES (256 * MIB) /* a page ends early after this, as in a long aborted run */

enum {
    RECORDS_USUAL = 50,
    RECORDS_MAX = 1000,
    SHOWN_USUAL_BYTES = 1024,
    HEADERS_MAX = 100,
    WINDOWS_MAX = 256,
};

struct browsing {
    struct stream *stream;
    size_t shown_bytes;
    size_t read_bytes;
    struct buf memory;
    struct aborted_list aborted;
    struct batch_reader reader;
};

/* Up to `limit` of the records from `next` to `end`. Reading moves `next`. */
struct window {
    int64_t next;
    int64_t end;
    size_t limit;
    json_t *records;
};

static void browsing_free(struct browsing *browsing)
{
    buf_free(&browsing->memory);
    vec_free(&browsing->aborted);
    batch_reader_free(&browsing->reader);
}

/* Shows as much as `*room` allows, and takes that from it. */
static json_t *show_bytes(struct view bytes, size_t *room)
{
    if (bytes.data == NULL)
        return json_null();
    bool is_text = utf8_is_valid(bytes);
    size_t size = MIN(bytes.size, *room);
    while (is_text && size > 0 && size < bytes.size && (bytes.data[size] & 0xc0) == 0x80)
        size--;
    *room -= size;
    OWNED(buf_free) struct buf hex = {0};
    if (!is_text)
        hex_encode(view_of(bytes.data, size), &hex);
    return json_pack("{sI sb so}", "size", (json_int_t)bytes.size, "cut", size < bytes.size,
                     is_text ? "text" : "hex",
                     is_text ? json_stringn_nocheck((const char *)bytes.data, size)
                             : json_string(buf_text(&hex)));
}

static json_t *show_record(const struct record *record, size_t shown_bytes)
{
    struct cursor in = cursor_of(record->headers);
    int64_t count = cursor_varint(&in);
    json_t *headers = json_array();
    size_t room = shown_bytes;
    for (int64_t i = 0; i < MIN(count, HEADERS_MAX) && room > 0; i++) {
        json_t *key = show_bytes(cursor_sized(&in), &room);
        json_t *value = show_bytes(cursor_sized(&in), &room);
        json_array_append_new(headers, json_pack("{so so}", "key", key, "value", value));
    }
    return json_pack("{sI sI so so so sI}", "offset", (json_int_t)record->offset, "timestamp_ms",
                     (json_int_t)record->timestamp, "key",
                     show_bytes(record->key, &(size_t){shown_bytes}), "value",
                     show_bytes(record->value, &(size_t){shown_bytes}), "headers", headers,
                     "header_count", (json_int_t)count);
}

static bool is_hidden(const struct browsing *browsing, const struct batch_header *header)
{
    bool is_aborted = false;
    vec_each(aborted, &browsing->aborted)
        is_aborted |= aborted->producer_id == header->producer_id &&
                      aborted->first_offset <= header->first_offset &&
                      header->first_offset < aborted->marker_offset;
    return is_aborted || header->count == 0 || (header->attributes & BATCH_CONTROL);
}

static bool is_open(const struct window *window)
{
    return window->next < window->end && json_array_size(window->records) < window->limit;
}

static enum status take_batch(struct browsing *browsing, struct view batch, struct window *window,
                              struct error *err)
{
    TRY(batch_reader_open(&browsing->reader, batch, err));
    browsing->read_bytes += browsing->reader.decompressed.size;
    struct record record;
    while (is_open(window) && batch_reader_next(&browsing->reader, &record)) {
        if (record.offset >= window->next && record.offset < window->end)
            json_array_append_new(window->records, show_record(&record, browsing->shown_bytes));
        window->next = MAX(window->next, record.offset + 1);
    }
    return browsing->reader.records.failed ? error_set(err, ERR_CORRUPT, "a record is malformed")
                                           : OK;
}

static enum status read_window(struct browsing *browsing, struct window *window, struct error *err)
{
    while (is_open(window) && browsing->read_bytes < READ_MAX_BYTES) {
        struct fetched fetched = {0};
        TRY(stream_fetch_committed(browsing->stream,
                                   (struct stream_read){window->next, FETCH_BYTES, true},
                                   &browsing->memory, &fetched, &browsing->aborted, err));
        if (fetched.batches.size == 0)
            break;
        browsing->read_bytes += fetched.batches.size;
        struct batch_header header;
        for (struct view rest = fetched.batches;
             is_open(window) && batch_parse_header(rest, &header);
             rest = view_from(rest, header.size)) {
            if (!is_hidden(browsing, &header))
                TRY(take_batch(browsing, view_of(rest.data, header.size), window, err));
            if (is_open(window))
                window->next = MAX(window->next, header.last_offset + 1);
        }
    }
    return OK;
}

/* Streams are read only forwards, and offsets may have gaps. So it steps back from `*first` by
 * windows, which grow while they have too few records, and shrink when one has too many. */
static enum status read_backwards(struct browsing *browsing, int64_t start, int64_t *first,
                                  size_t limit, json_t **records, struct error *err)
{
    int64_t span = (int64_t)limit;
    for (int i = 0; i < WINDOWS_MAX && *first > start && json_array_size(*records) < limit; i++) {
        size_t wanted = limit - json_array_size(*records);
        span = MIN(MAX(span, (int64_t)wanted), *first - start);
        json_auto_t *found = json_array();
        struct window window = {*first - span, *first, wanted + 1, found};
        TRY(read_window(browsing, &window, err));
        if (is_open(&window))
            break;
        if (json_array_size(found) > wanted) {
            span /= 2;
            continue;
        }
        json_array_extend(found, *records);
        json_decref(*records);
        *records = json_incref(found);
        *first -= span;
        span = MIN(span, OFFSET_MAX / 2) * 2;
    }
    return OK;
}

/* Leaves `*out` alone if the parameter is absent. */
static enum status get_number(struct http_request *request, const char *name, int64_t min,
                              int64_t max, int64_t *out, struct error *err)
{
    struct view text = http_query(request, name);
    if (text.data == NULL || (view_to_integer(text, out) && *out >= min && *out <= max))
        return OK;
    return error_set(err, ERR_INVALID, "%s must be a whole number from %" PRId64 " to %" PRId64,
                     name, min, max);
}

/* Of the first three, those that were not given are -1. */
struct asked {
    int64_t offset;
    int64_t time_ms;
    int64_t before;
    int64_t limit;
    int64_t max_bytes;
};

static enum status read_query(struct http_request *request, struct asked *out, struct error *err)
{
    *out = (struct asked){-1, -1, -1, RECORDS_USUAL, SHOWN_USUAL_BYTES};
    const char *unknown = http_unknown_query(request, "offset time_ms before limit max_bytes");
    if (unknown != NULL)
        return error_set(err, ERR_INVALID, "unknown parameter '%.100s'", unknown);
    TRY(get_number(request, "offset", 0, INT64_MAX, &out->offset, err));
    TRY(get_number(request, "time_ms", 0, INT64_MAX, &out->time_ms, err));
    TRY(get_number(request, "before", 0, INT64_MAX, &out->before, err));
    TRY(get_number(request, "limit", 1, RECORDS_MAX, &out->limit, err));
    TRY(get_number(request, "max_bytes", 1, PAGE_MAX_BYTES / out->limit, &out->max_bytes, err));
    if ((out->offset >= 0) + (out->time_ms >= 0) + (out->before >= 0) > 1)
        return error_set(err, ERR_INVALID, "give only one of offset, time_ms and before");
    return OK;
}

static enum status reply_page(struct http_request *request, struct stream *stream,
                              struct asked asked, struct error *err)
{
    struct stream_bounds bounds = stream_bounds(stream);
    int64_t end = MAX(bounds.stable, bounds.start);
    if (asked.time_ms >= 0) {
        struct timed_offset found;
        TRY(stream_find_time(stream, asked.time_ms, &found, err));
        asked.offset = found.offset < 0 ? end : found.offset;
    }
    int64_t place = MAX(asked.offset, asked.before);
    int64_t first = place < 0 ? end : MAX(bounds.start, MIN(place, end));
    OWNED(browsing_free) struct browsing browsing = {stream, (size_t)asked.max_bytes};
    json_auto_t *records = json_array();
    struct window window = {first, end, (size_t)asked.limit, records};
    TRY(asked.offset >= 0
            ? read_window(&browsing, &window, err)
            : read_backwards(&browsing, bounds.start, &first, window.limit, &records, err));
    return http_reply_json(request,
                           json_pack("{sI sI sI sI sO}", "start", (json_int_t)bounds.start, "end",
                                     (json_int_t)end, "previous", (json_int_t)first, "next",
                                     (json_int_t)MIN(window.next, end), "records", records));
}

enum status console_get_records(struct http_request *request, struct error *err)
{
    const struct console_service *service = request->service;
    struct asked asked;
    TRY(read_query(request, &asked, err));
    OWNED(topic_release) struct topic *topic = NULL;
    TRY(admin_find_topic(service->admin->streams, request->parts[0], &topic, err));
    int64_t partition;
    if (!view_to_integer(request->parts[1], &partition) || partition < 0 ||
        partition >= topic_partitions(topic))
        return error_set(err, ERR_NOT_FOUND, "topic %s has no partition %.*s", topic_name(topic),
                         VIEW_ARGS(request->parts[1]));
    http_set_header(request, "Cache-Control", "no-store");
    return reply_page(request, topic_stream(topic, (int32_t)partition), asked, err);
}
