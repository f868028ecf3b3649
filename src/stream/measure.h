/* The stream service's figures, for metrics. Each covers only what this node of a cluster serves,
 * so that the nodes' add up. Any thread may call these. */
#pragma once

#include "stream/dispatcher.h"

struct topic_traffic {
    uint64_t appended_records;
    uint64_t appended_bytes;
    uint64_t fetched_bytes;
};

struct topic_figures {
    struct topic_traffic traffic; /* since the services started */
    int32_t partitions;
    int64_t unconverted; /* in all partitions, be they this node's or not */
    bool has_table;
};

struct topic_figures topic_measure(struct topic *topic);
void stream_count_fetched(struct stream *stream, size_t bytes);
size_t streams_open_transactions(struct streams *streams);
/* For each topic that the group has committed offsets of. */
void group_each_lag(struct streams *streams, struct view group,
                    void (*visit)(void *context, struct view topic, int64_t lag), void *context);
