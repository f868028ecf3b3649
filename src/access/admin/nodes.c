#include "access/admin/nodes.h"

#include "access/admin/admin.h"
#include "stream/owners.h"

static void count_partitions(struct streams *streams, const struct roster *roster, int64_t *counts)
{
    OWNED(topics_release) struct topics topics = {0};
    topics_list(streams, &topics);
    vec_each(topic, &topics) {
        for (int32_t i = 0; i < topic_partitions(*topic); i++) {
            const struct node *owner = stream_owner(topic_stream(*topic, i), roster);
            if (owner != NULL)
                counts[owner - roster->nodes.items]++;
        }
    }
}

static enum status list_nodes(struct http_request *request, struct error *err)
{
    OWNED(roster_release) struct roster *roster = cluster_roster(streams_cluster(request->service));
    if (roster == NULL)
        return error_set(err, ERR_INVALID, "this server is not in a cluster; see meta.url");
    int64_t partitions[NODES_MAX] = {0};
    count_partitions(request->service, roster, partitions);
    json_t *nodes = json_array();
    vec_each(node, &roster->nodes) {
        json_t *row = json_pack("{si ss sb sI}", "id", node->id, "state",
                                node->serving ? "serving" : "standing by", "steward",
                                node == roster_steward(roster), "partitions",
                                (json_int_t)partitions[node - roster->nodes.items]);
        json_set_text(row, "kafka", address_format(&node->kafka.items[0]).text);
        json_set_text(row, "http", node->url);
        json_array_append_new(nodes, row);
    }
    return http_reply_json(request, json_pack("{si so}", "epoch", roster->epoch, "nodes", nodes));
}

/* A load balancer should leave out a node that has no work, as it cannot reach the pool. */
static enum status get_health(struct http_request *request, struct error *err)
{
    struct cluster *cluster = streams_cluster(request->service);
    OWNED(roster_release) struct roster *roster = cluster_roster(cluster);
    const struct node *self = roster ? roster_find(roster, cluster_life(cluster)) : NULL;
    if (self != NULL && (!self->serving || !cluster_is_self(cluster, self)))
        return error_set(err, ERR_UNAVAILABLE, "this node is not serving at the moment");
    return http_reply_json(request, json_pack("{ss}", "status", "serving"));
}

struct http_routes node_routes(struct streams *streams)
{
    static const struct http_route routes[] = {
        {"GET", "/admin/v1/cluster", list_nodes, NEEDS(DESCRIBE, CLUSTER)},
        {"GET", "/health", get_health, NEEDS_NOTHING},
    };
    return (struct http_routes){routes, COUNT_OF(routes), streams, admin_explain};
}
