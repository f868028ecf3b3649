#include "access/kafka/brokers.h"

#include "cluster/feed.h"
#include "stream/owners.h"

static struct cluster *cluster_for(const struct request *request)
{
    return streams_cluster(request->options->streams);
}

/* NULL on a machine by itself. */
static const struct roster *roster_for(struct request *request)
{
    if (request->roster == NULL)
        request->roster = cluster_roster(cluster_for(request));
    return request->roster;
}

static struct broker broker_at(int32_t id, const struct address *address)
{
    return (struct broker){id, view_text(address->host), address->port};
}

static struct broker only_broker(const struct request *request)
{
    return broker_at(0, &request->options->listeners[request->listener].advertised);
}

static struct broker broker_of(const struct request *request, const struct node *node)
{
    if (node == NULL)
        return (struct broker){-1, view_text(""), -1};
    return broker_at(node->id, &node->kafka.items[MIN(request->listener, node->kafka.count - 1)]);
}

struct brokers brokers_list(struct request *request)
{
    const struct roster *roster = roster_for(request);
    struct brokers all = {
        arena_alloc(&request->arena, (roster ? roster->nodes.count : 1) * sizeof *all.items)};
    if (roster == NULL)
        all.items[all.count++] = only_broker(request);
    /* Those that stand by too: librdkafka can hang once its coordinator has left the list. */
    for (size_t i = 0; roster != NULL && i < roster->nodes.count; i++) {
        const struct node *node = &roster->nodes.items[i];
        bool is_listed = false;
        vec_each(broker, &all)
            is_listed |= broker->id == node->id;
        if (!is_listed)
            all.items[all.count++] = broker_of(request, node);
    }
    return all;
}

struct broker broker_of_stream(struct request *request, struct stream *stream, int32_t *epoch)
{
    const struct roster *roster = roster_for(request);
    *epoch = roster ? roster->epoch : stream_bounds(stream).epoch;
    return roster ? broker_of(request, stream_owner(stream, roster)) : only_broker(request);
}

struct broker broker_of_name(struct request *request, struct view name)
{
    const struct roster *roster = roster_for(request);
    return roster ? broker_of(request, roster_name_owner(roster, name)) : only_broker(request);
}

int32_t broker_own_id(struct request *request)
{
    const struct roster *roster = roster_for(request);
    if (roster == NULL)
        return 0;
    const struct node *self = roster_find(roster, cluster_life(cluster_for(request)));
    return broker_of(request, self->serving ? self : roster_steward(roster)).id;
}

int16_t broker_check_coordinator(struct request *request, struct view name)
{
    const struct roster *roster = roster_for(request);
    return roster == NULL || cluster_is_self(cluster_for(request), roster_name_owner(roster, name))
               ? KAFKA_NONE
               : KAFKA_NOT_COORDINATOR;
}

static bool leads_all(const struct request *request)
{
    const struct kafka_produce_request *body = request->body;
    vec_each(sent, &body->topics) {
        OWNED(topic_release) struct topic *topic = topic_find(request->options->streams, sent->name);
        vec_each(partition, &sent->partitions) {
            struct stream *stream = topic_stream(topic, partition->index);
            if (stream == NULL || stream_bounds(stream).elsewhere)
                return false;
        }
    }
    return true;
}

bool request_needs_sync(struct request *request)
{
    /* These go to an owner, which needs to hear from nobody, or come before any state matters. */
    static const char *const spared[] = {"Fetch", "Heartbeat", "ApiVersions", "SaslHandshake",
                                         "SaslAuthenticate"};
    if (cluster_for(request) == NULL)
        return false;
    for (size_t i = 0; i < COUNT_OF(spared); i++)
        if (strcmp(request->api->name, spared[i]) == 0)
            return false;
    if (strcmp(request->api->name, "Produce") != 0)
        return true;
    /* The producer may know of a new topic or owner first. Its next batch must not overtake. */
    bool is_behind = !leads_all(request);
    request->alone |= is_behind;
    return is_behind;
}

bool request_sync(struct request *request)
{
    request->hang_up = feed_sync(cluster_for(request), &(struct error){0}) != OK;
    return !request->hang_up;
}
