#include "stream/measure.h"

#include "base/metrics.h"
#include "stream/internal.h"

void measure_appended(const struct log_group *group)
{
    for (struct task *task = group->writes.first; task != NULL; task = task->next) {
        const struct log_write *write = CONTAINER_OF(task, struct log_write, done);
        struct frame frame;
        struct batch_header header;
        if (write->stream == NULL || write->entry.size == 0 ||
            frame_parse(plog_group_payload(&group->entries, write->entry), &frame,
                        &(struct error){0}) != OK ||
            !batch_parse_header(frame.body, &header) || header.attributes & BATCH_CONTROL)
            continue;
        write->stream->topic->appended_records += (uint64_t)header.count;
        write->stream->topic->appended_bytes += frame.body.size;
        metric_count(METRIC_APPENDED_RECORDS, (uint64_t)header.count);
        metric_count(METRIC_APPENDED_BYTES, frame.body.size);
    }
}

void stream_count_fetched(struct stream *stream, size_t bytes)
{
    stream->topic->fetched_bytes += bytes;
    metric_count(METRIC_FETCHED_BYTES, bytes);
}

struct topic_figures topic_measure(struct topic *topic)
{
    LOCKED(&topic->owner->lock);
    struct topic_figures figures = {
        {topic->appended_records, topic->appended_bytes, topic->fetched_bytes},
        .has_table = topic->options.table_enable,
    };
    for (int32_t i = 0; i < topic->partitions; i++) {
        figures.partitions += stream_is_ours(topic->table[i]);
        figures.unconverted += stream_unconverted(topic->table[i]->bounds);
    }
    return figures;
}

size_t streams_open_transactions(struct streams *streams)
{
    size_t count = 0;
    LOCKED(&streams->lock);
    for (struct map_walk walk = {0}; map_next(&streams->transactions.open, &walk);)
        count += name_is_ours(streams, ((const struct transaction *)walk.value)->id);
    return count;
}

static int64_t lag_of(struct streams *streams, const struct group_offset *committed)
{
    LOCKED(&streams->lock);
    const struct stream *stream =
        topic_stream(map_get(&streams->topics, committed->topic), committed->partition);
    if (stream == NULL || committed->offset < 0)
        return 0;
    return MAX(stream->bounds.end - MAX(committed->offset, stream->bounds.start), 0);
}

void group_each_lag(struct streams *streams, struct view group,
                    void (*visit)(void *context, struct view topic, int64_t lag), void *context)
{
    OWNED(arena_free) struct arena arena = {0};
    OWNED(vec_free) struct group_offset_list offsets = {0};
    group_offsets_list(streams, group, &arena, &offsets);
    int64_t lag = 0;
    vec_each(offset, &offsets) {
        lag += lag_of(streams, offset);
        if (offset != vec_last(&offsets) && view_equal(offset->topic, offset[1].topic))
            continue;
        visit(context, offset->topic, lag);
        lag = 0;
    }
}
