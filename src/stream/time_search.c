/* Finding a record by its time, wherever the records are now. */
#include "stream/internal.h"

/* Walks the summaries of a stream's holds, slices and tail, for the first that reaches a time. */
struct time_search {
    int64_t wanted;
    int64_t start;
    int64_t found_offset;
    int64_t latest;    /* of the ranges that lie wholly after the start */
    int64_t split_end; /* of the range that the start lies in, whose summary may be out of date */
};

static bool search_range(struct time_search *search, int64_t first_offset, int64_t last_offset,
                         int64_t max_timestamp)
{
    if (last_offset < search->start)
        return true;
    if (first_offset >= search->start)
        search->latest = MAX(search->latest, max_timestamp);
    else
        search->split_end = MAX(search->split_end, last_offset + 1);
    if (max_timestamp >= search->wanted && search->found_offset > first_offset)
        search->found_offset = first_offset;
    return max_timestamp < search->wanted;
}

static bool search_hold(void *search, const struct hold *hold)
{
    return search_range(search, hold->first_offset, hold->last_offset, hold->max_timestamp);
}

static bool search_slice(void *search, const struct slice *slice)
{
    return search_range(search, slice->first_offset, slice->last_offset, slice->max_timestamp);
}

/* In the order that records move, so that none slips past. */
static enum status search_summaries(struct stream *stream, struct time_search *search,
                                    struct error *err)
{
    struct streams *streams = stream->topic->owner;
    {
        LOCKED(&streams->lock);
        vec_each(frame, &stream->tail)
            search_range(search, frame->first_offset, frame->last_offset, frame->max_timestamp);
    }
    TRY(slices_scan(streams->meta, stream->id, 0, search_slice, search, err));
    return holds_scan(streams->meta, stream->id, 0, search_hold, search, err);
}

/* Walks records until one reaches a time. */
struct record_search {
    int64_t wanted;
    int64_t offset;
    struct timed_offset latest; /* of those walked */
};

static enum status search_batches(struct view batches, struct record_search *search,
                                  struct error *err)
{
    OWNED(batch_reader_free) struct batch_reader reader = {0};
    for (; batches.size > 0; batches = view_from(batches, reader.header.size)) {
        TRY(batch_reader_open(&reader, batches, err));
        for (struct record record; batch_reader_next(&reader, &record);) {
            if (record.offset >= search->offset && record.timestamp > search->latest.timestamp)
                search->latest = (struct timed_offset){record.offset, record.timestamp};
            if (search->latest.timestamp >= search->wanted)
                return OK;
        }
        search->offset = reader.header.last_offset + 1;
    }
    return OK;
}

static enum status search_records(struct stream *stream, int64_t end, struct record_search *search,
                                  struct error *err)
{
    OWNED(buf_free) struct buf batches = {0};
    while (search->latest.timestamp < search->wanted) {
        struct stream_bounds bounds = stream_bounds(stream);
        search->offset = MAX(search->offset, bounds.start);
        if (search->offset >= MIN(end, bounds.end))
            break;
        batches.size = 0;
        enum status status =
            stream_read(stream, (struct stream_read){search->offset, MIB, true}, &batches, err);
        if (status != OK && status != ERR_OUT_OF_RANGE)
            return status;
        TRY(search_batches(buf_view(&batches), search, err));
    }
    return OK;
}

#define NOT_FOUND ((struct timed_offset){-1, NO_TIMESTAMP})

enum status stream_find_time(struct stream *stream, int64_t timestamp, struct timed_offset *out,
                             struct error *err)
{
    ASSERT(timestamp >= 0);
    struct time_search summaries = {timestamp, stream_bounds(stream).start, INT64_MAX};
    TRY(search_summaries(stream, &summaries, err));
    struct record_search records = {timestamp, summaries.found_offset, NOT_FOUND};
    TRY(search_records(stream, INT64_MAX, &records, err));
    *out = records.latest.timestamp >= timestamp ? records.latest : NOT_FOUND;
    return OK;
}

enum status stream_find_latest_time(struct stream *stream, struct timed_offset *out,
                                    struct error *err)
{
    struct time_search summaries = {INT64_MAX, stream_bounds(stream).start, INT64_MAX};
    TRY(search_summaries(stream, &summaries, err));
    struct record_search split = {INT64_MAX, 0, NOT_FOUND};
    TRY(search_records(stream, summaries.split_end, &split, err));
    return stream_find_time(stream, MAX(summaries.latest, split.latest.timestamp), out, err);
}
