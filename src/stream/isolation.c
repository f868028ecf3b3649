/* A stream's open transactions, and its index of the aborted ones.
 *
 * 1. An aborted transaction is listed in memory until a checkpoint has put it into metadata.
 * 2. It stays listed until its marker is before `purged_before`, where the log has no transactional
 *    batches any more. A reader that still has such a batch in hand must read again.
 */
#include "stream/internal.h"

enum {
    ATTEMPTS = 4,
    WINDOW_OFFSETS = 100000, /* what a scan looks up at once */
};

static int64_t stable_offset(const struct stream *stream)
{
    return stream->open.count > 0 ? stream->open.items[0].first_offset : stream->bounds.end;
}

static size_t find_open(const struct stream *stream, int64_t producer_id)
{
    size_t at = 0;
    while (at < stream->open.count && stream->open.items[at].producer_id != producer_id)
        at++;
    return at;
}

static void apply_marker(struct stream *stream, const struct batch_header *header, bool commit)
{
    size_t at = find_open(stream, header->producer_id);
    if (at == stream->open.count)
        return;
    int64_t first_offset = stream->open.items[at].first_offset;
    vec_remove(&stream->open, at, 1);
    if (!commit)
        vec_push(&stream->aborted, (struct aborted){header->producer_id, first_offset,
                                                    header->first_offset, stable_offset(stream)});
}

void isolation_apply(struct stream *stream, const struct batch_header *header, struct view batch)
{
    if (header->attributes & BATCH_CONTROL)
        apply_marker(stream, header, batch_marker_commits(batch));
    else if ((header->attributes & BATCH_TRANSACTIONAL) &&
             find_open(stream, header->producer_id) == stream->open.count)
        vec_push(&stream->open,
                 (struct open_transaction){header->producer_id, header->first_offset});
    stream->bounds.stable = stable_offset(stream);
}

void isolation_stage(struct stream *stream, struct buf *stream_value, struct meta_batch *batch)
{
    vec_each(open, &stream->open) {
        buf_put_varint(stream_value, open->producer_id);
        buf_put_varint(stream_value, open->first_offset);
    }
    OWNED(buf_free) struct buf value = {0};
    vec_each(aborted, &stream->aborted) {
        value.size = 0;
        buf_put_varint(&value, aborted->producer_id);
        buf_put_varint(&value, aborted->first_offset);
        buf_put_varint(&value, aborted->stable_after);
        batch_put(batch, key_of_pair(KEY_ABORTED, stream->id, (uint64_t)aborted->marker_offset),
                  buf_view(&value));
        stream->oldest_abort = MIN(stream->oldest_abort, aborted->marker_offset);
    }
}

void isolation_load(struct stream *stream, struct cursor *stream_value)
{
    while (cursor_left(stream_value) > 0) {
        struct open_transaction open = {cursor_varint(stream_value)};
        open.first_offset = cursor_varint(stream_value);
        vec_push(&stream->open, open);
    }
    stream->bounds.stable = stable_offset(stream);
}

static int64_t purged_before(struct stream *stream)
{
    LOCKED(&stream->topic->owner->lock);
    return MAX(stream->first_logged, stream->cleaning.cleaned_to);
}

static int64_t marker_of(struct view key)
{
    struct cursor parts = key_parts(key);
    cursor_u64(&parts);
    return (int64_t)cursor_u64(&parts);
}

struct purge {
    struct meta_batch *batch;
    int64_t before;
    int64_t oldest;
};

static bool purge_aborted(void *context, struct view key, struct view value)
{
    (void)value;
    struct purge *purge = context;
    purge->oldest = MIN(purge->oldest, marker_of(key));
    if (marker_of(key) >= purge->before || purge->batch->writes.count >= CHANGES_PER_COMMIT)
        return false;
    batch_delete(purge->batch, key_of_bytes(KEY_ABORTED, view_from(key, 1)));
    return true;
}

enum status isolation_purge(struct stream *stream, struct meta_batch *batch, struct error *err)
{
    struct purge purge = {batch, purged_before(stream), INT64_MAX};
    if (stream->oldest_abort >= purge.before)
        return OK;
    TRY(meta_scan(batch->meta, key_of_u64(KEY_ABORTED, stream->id), purge_aborted, &purge, err));
    stream->oldest_abort = purge.oldest; /* the next pass sees whether they went */
    return OK;
}

/* The aborted transactions that overlap a run of offsets. */
struct lookup {
    int64_t first_offset;
    int64_t last_offset;
    struct aborted_list found; /* sorted by producer and marker */
    bool damaged;
};

static void lookup_free(struct lookup *lookup)
{
    vec_free(&lookup->found);
}

static bool consider(struct lookup *lookup, const struct aborted *aborted)
{
    if (aborted->marker_offset >= lookup->first_offset &&
        aborted->first_offset <= lookup->last_offset)
        vec_push(&lookup->found, *aborted);
    return aborted->stable_after <= lookup->last_offset;
}

static bool consider_stored(void *context, struct view key, struct view value)
{
    struct lookup *lookup = context;
    struct cursor in = cursor_of(value);
    struct aborted aborted = {cursor_varint(&in), .marker_offset = marker_of(key)};
    aborted.first_offset = cursor_varint(&in);
    aborted.stable_after = cursor_varint(&in);
    lookup->damaged = !cursor_done(&in);
    return !lookup->damaged && consider(lookup, &aborted);
}

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_producer(const void *left, const void *right)
{
    const struct aborted *a = left;
    const struct aborted *b = right;
    int order = compare_numbers(a->producer_id, b->producer_id);
    return order ? order : compare_numbers(a->marker_offset, b->marker_offset);
}

static int by_first_offset(const void *a, const void *b)
{
    return compare_numbers(((const struct aborted *)a)->first_offset,
                           ((const struct aborted *)b)->first_offset);
}

/* Looks up from a transactional batch that is in hand. One may be found twice, as it moves. */
static enum status look_up(struct stream *stream, const struct batch_header *first,
                           int64_t last_offset, struct lookup *lookup, struct error *err)
{
    struct streams *streams = stream->topic->owner;
    lookup->first_offset = first->first_offset;
    lookup->last_offset = last_offset;
    lookup->found.count = 0;
    {
        LOCKED(&streams->lock);
        vec_each(aborted, &stream->aborted)
            consider(lookup, aborted);
    }
    TRY(meta_scan_from(streams->meta, key_of_u64(KEY_ABORTED, stream->id),
                       key_of_pair(KEY_ABORTED, stream->id, (uint64_t)first->first_offset),
                       consider_stored, lookup, err));
    if (lookup->damaged)
        return meta_damaged(err, "an aborted transaction");
    TRY(feed_sync(streams->shared.cluster, err));
    if (first->last_offset < purged_before(stream) || stream_bounds(stream).deleted)
        return error_set(err, ERR_CONFLICT, "the log of %s-%d changed while it was read",
                         stream->topic->name, stream->partition);
    if (lookup->found.count > 0)
        qsort(lookup->found.items, lookup->found.count, sizeof *lookup->found.items, by_producer);
    return OK;
}

/* The aborted transaction that the batch belongs to or ends, or NULL. */
static const struct aborted *find_aborted(const struct lookup *lookup,
                                          const struct batch_header *header)
{
    struct aborted wanted = {header->producer_id, .marker_offset = header->first_offset};
    size_t low = 0;
    for (size_t high = lookup->found.count; low < high;) {
        if (by_producer(&lookup->found.items[(low + high) / 2], &wanted) < 0)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    if (low == lookup->found.count || !(header->attributes & BATCH_TRANSACTIONAL))
        return NULL;
    const struct aborted *aborted = &lookup->found.items[low];
    bool within = aborted->producer_id == header->producer_id &&
                  aborted->first_offset <= header->first_offset;
    return within ? aborted : NULL;
}

/* Keeps the batches that end before `end`. */
static void cut(struct fetched *fetched, int64_t offset, int64_t end)
{
    struct view rest = fetched->batches;
    fetched->next_offset = offset;
    for (struct batch_header header; batch_parse_header(rest, &header) && header.last_offset < end;
         rest = view_from(rest, header.size))
        fetched->next_offset = header.last_offset + 1;
    fetched->batches.size -= rest.size;
}

/* Lists the aborted transactions that have a batch here, and gives the offset to stop before. That
 * is a marker which compaction took during the read: without it, the consumer would go on to skip
 * the same producer's committed batches. */
static enum status list_aborted(struct stream *stream, const struct fetched *fetched,
                                struct aborted_list *out, int64_t *end, struct error *err)
{
    OWNED(lookup_free) struct lookup lookup = {.last_offset = -1};
    OWNED(map_free) struct map unended = {0}; /* by marker */
    struct view rest = fetched->batches;
    for (struct batch_header header; batch_parse_header(rest, &header);
         rest = view_from(rest, header.size)) {
        if ((header.attributes & BATCH_TRANSACTIONAL) && lookup.last_offset < 0)
            TRY(look_up(stream, &header, fetched->next_offset - 1, &lookup, err));
        const struct aborted *aborted = find_aborted(&lookup, &header);
        if (aborted != NULL && map_put(&unended, MAP_KEY(aborted->marker_offset), out) == NULL)
            vec_push(out, *aborted);
        if (header.attributes & BATCH_CONTROL)
            map_remove(&unended, MAP_KEY(header.first_offset));
    }
    for (struct map_walk walk = {0}; map_next(&unended, &walk);)
        *end = MIN(*end, (int64_t)map_key_u64(walk.key));
    if (out->count > 0)
        qsort(out->items, out->count, sizeof *out->items, by_first_offset);
    return OK;
}

enum status stream_fetch_committed(struct stream *stream, struct stream_read wanted,
                                   struct buf *memory, struct fetched *out,
                                   struct aborted_list *aborted, struct error *err)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        struct stream_bounds bounds = stream_bounds(stream);
        *out = (struct fetched){view_text(""), wanted.offset};
        aborted->count = 0;
        if (bounds.stable < bounds.end && wanted.offset >= MAX(bounds.stable, bounds.start) &&
            wanted.offset <= bounds.end)
            return OK;
        TRY(stream_fetch(stream, wanted, memory, out, err));
        int64_t end = stream_bounds(stream).stable;
        cut(out, wanted.offset, end);
        enum status status = list_aborted(stream, out, aborted, &end, err);
        if (end < out->next_offset)
            cut(out, wanted.offset, end);
        if (status != ERR_CONFLICT)
            return status;
    }
    return err->code = ERR_UNAVAILABLE;
}

struct filter {
    struct stream *stream;
    int64_t end;
    batch_visit *visit;
    void *context;
    struct lookup lookup;
    struct buf gap;
    enum status status;
    struct error *err;
};

static void filter_free(struct filter *filter)
{
    lookup_free(&filter->lookup);
    buf_free(&filter->gap);
}

static bool filter_batch(void *context, struct view batch, int64_t arrival_ms)
{
    struct filter *filter = context;
    struct batch_header header;
    if (!batch_parse_header(batch, &header) || !(header.attributes & BATCH_TRANSACTIONAL))
        return filter->visit(filter->context, batch, arrival_ms);
    if (header.first_offset > filter->lookup.last_offset)
        filter->status = look_up(filter->stream, &header,
                                 MIN(header.first_offset + WINDOW_OFFSETS, filter->end - 1),
                                 &filter->lookup, filter->err);
    if (filter->status != OK)
        return false;
    if ((header.attributes & BATCH_CONTROL) || find_aborted(&filter->lookup, &header) != NULL) {
        filter->gap.size = 0;
        batch_put_gap(&filter->gap, header.first_offset, header.last_offset, 0);
        batch = buf_view(&filter->gap);
    }
    return filter->visit(filter->context, batch, arrival_ms);
}

enum status stream_scan_committed(struct stream *stream, int64_t offset, int64_t end,
                                  batch_visit *visit, void *context, struct error *err)
{
    OWNED(filter_free) struct filter filter = {stream, end, visit, context, {.last_offset = -1}, .err = err};
    TRY(stream_scan_log(stream, offset, end, filter_batch, &filter, err));
    return filter.status;
}
