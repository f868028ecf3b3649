#include "stream/owners.h"

#include "stream/internal.h"

struct cluster *streams_cluster(const struct streams *streams)
{
    return streams->shared.cluster;
}

const struct node *stream_owner(const struct stream *stream, const struct roster *roster)
{
    return roster_stream_owner(roster, stream->id);
}

bool stream_is_ours(const struct stream *stream)
{
    const struct shared_state *shared = &stream->topic->owner->shared;
    return shared->cluster == NULL ||
           (shared->roster &&
            cluster_is_self(shared->cluster, stream_owner(stream, shared->roster)));
}

bool name_is_ours(const struct streams *streams, struct view name)
{
    const struct shared_state *shared = &streams->shared;
    return shared->cluster == NULL ||
           (shared->roster &&
            cluster_is_self(shared->cluster, roster_name_owner(shared->roster, name)));
}

bool topic_is_tended_here(struct topic *topic)
{
    struct cluster *cluster = streams_cluster(topic->owner);
    if (cluster == NULL)
        return true;
    struct table_name table = topic_options(topic).table_name;
    return cluster_owns_table(cluster, &table);
}
