/* Which node of a cluster serves a stream, a group or a transactional id. Every node knows the
 * state of them all, and only the owner changes it. A machine by itself owns everything. */
#pragma once

#include "cluster/cluster.h"
#include "stream/dispatcher.h"

/* NULL on a machine by itself. */
struct cluster *streams_cluster(const struct streams *streams);
const struct node *stream_owner(const struct stream *stream, const struct roster *roster);
/* For how long the pool has kept this node's write of the log waiting beyond reason. */
int64_t streams_write_overdue_ms(struct streams *streams);
/* Whether this node converts the topic. It is the one that looks after its table. */
bool topic_is_tended_here(struct topic *topic);
/* Waits until the transactions that have ended by now have their markers in the topic, so that
 * its stable offsets show them. */
void topic_await_markers(struct topic *topic, int64_t deadline_ms);
