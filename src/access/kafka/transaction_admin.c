/* The calls that show transactions and producers to an administrator. */
#include "access/kafka/brokers.h"
#include "access/kafka/handlers_data.h"
#include "access/kafka/rights.h"
#include "stream/transactions.h"

/* Ours come first, in the order of their numbers. The rest are Kafka's alone, and match nothing. */
static const char *const state_names[] = {"Empty",         "Ongoing",          "CompleteCommit",
                                          "CompleteAbort", "PrepareCommit",    "PrepareAbort",
                                          "Dead",          "PrepareEpochFence"};

static void list_producers(struct request *request, struct stream *stream,
                           struct kafka_active_producer_array *out)
{
    OWNED(vec_free) struct producer_states producers = {0};
    stream_list_producers(stream, &producers);
    out->items = arena_alloc(&request->arena, producers.count * sizeof *out->items);
    vec_each(producer, &producers)
        out->items[out->count++] = (struct kafka_active_producer){producer->id,
                                                                  producer->epoch,
                                                                  producer->last_sequence,
                                                                  producer->last_arrival_ms,
                                                                  0,
                                                                  producer->open_since};
}

void handle_describe_producers(struct request *request)
{
    const struct kafka_describe_producers_request *body = request->body;
    struct kafka_describe_producers_response *response = request->response;
    arena_array(&request->arena, &response->topics, body->topics.count);
    struct kafka_topic_producers *results = response->topics.items;
    vec_each(asked, &body->topics) {
        int16_t missing;
        struct topic *topic =
            request_topic_for(request, results->name = asked->name, RIGHT_READ, &missing);
        arena_array(&request->arena, &results->partitions, asked->partitions.count);
        for (size_t p = 0; p < asked->partitions.count && !request_is_bloated(request); p++) {
            struct kafka_partition_producers *result = &results->partitions.items[p];
            struct stream *stream = topic_stream(topic, result->index = asked->partitions.items[p]);
            if (stream == NULL)
                result->error = missing;
            else
                list_producers(request, stream, &result->producers);
        }
        results++;
    }
}

static void group_by_topic(struct request *request, const struct partition_names *names,
                           struct kafka_topic_partitions_array *out)
{
    struct arena *arena = &request->arena;
    int32_t *next = arena_alloc(arena, names->count * sizeof *next);
    out->items = arena_alloc(arena, names->count * sizeof *out->items);
    vec_each(name, names) {
        if (!request_may(request, RIGHT_DESCRIBE, RESOURCE_TOPIC, name->topic))
            continue;
        if (out->count == 0 || !view_equal(vec_last(out)->name, name->topic))
            out->items[out->count++] = (struct kafka_topic_partitions){name->topic, {next}};
        *next++ = name->partition;
        vec_last(out)->partitions.count++;
    }
}

static struct kafka_described_transaction describe(struct request *request, struct view id)
{
    struct transaction_status status;
    struct partition_names partitions;
    int16_t refusal = request_check(request, RIGHT_DESCRIBE, RESOURCE_TRANSACTIONAL_ID, id);
    if (refusal != KAFKA_NONE)
        return (struct kafka_described_transaction){refusal, id};
    if (!transaction_describe(request->options->streams, id, &request->arena, &status, &partitions))
        return (struct kafka_described_transaction){KAFKA_TRANSACTIONAL_ID_NOT_FOUND, id};
    struct kafka_described_transaction described = {KAFKA_NONE,
                                                    id,
                                                    view_text(state_names[status.state]),
                                                    status.timeout_ms,
                                                    status.started_ms,
                                                    status.producer.id,
                                                    status.producer.epoch};
    group_by_topic(request, &partitions, &described.topics);
    return described;
}

void handle_describe_transactions(struct request *request)
{
    const struct kafka_describe_transactions_request *body = request->body;
    struct kafka_describe_transactions_response *response = request->response;
    arena_array(&request->arena, &response->transactions, body->transactional_ids.count);
    for (size_t i = 0; i < body->transactional_ids.count && !request_is_bloated(request); i++)
        response->transactions.items[i] = describe(request, body->transactional_ids.items[i]);
}

struct listing {
    struct request *request;
    bool wanted_states[COUNT_OF(state_names)];
    struct map wanted_producers;
    VEC(struct kafka_listed_transaction) found;
};

static void listing_free(struct listing *listing)
{
    map_free(&listing->wanted_producers);
    vec_free(&listing->found);
}

static void list_if_wanted(void *context, struct view id, const struct transaction_status *status,
                           int64_t now_ms)
{
    struct listing *listing = context;
    const struct kafka_list_transactions_request *body = listing->request->body;
    if (!request_may(listing->request, RIGHT_DESCRIBE, RESOURCE_TRANSACTIONAL_ID, id) ||
        broker_check_coordinator(listing->request, id) != KAFKA_NONE ||
        (body->states.count > 0 && !listing->wanted_states[status->state]) ||
        (body->producer_ids.count > 0 &&
         map_get(&listing->wanted_producers, MAP_KEY(status->producer.id)) == NULL) ||
        (body->duration_ms >= 0 && now_ms - status->started_ms <= body->duration_ms))
        return;
    vec_push(&listing->found, (struct kafka_listed_transaction){
                                  arena_copy(&listing->request->arena, id), status->producer.id,
                                  view_text(state_names[status->state])});
}

void handle_list_transactions(struct request *request)
{
    const struct kafka_list_transactions_request *body = request->body;
    struct kafka_list_transactions_response *response = request->response;
    OWNED(listing_free) struct listing listing = {request};
    response->unknown_states.items =
        arena_alloc(&request->arena, body->states.count * sizeof(struct view));
    vec_each(name, &body->states) {
        size_t state = 0;
        while (state < COUNT_OF(state_names) && !view_is(*name, state_names[state]))
            state++;
        if (state < COUNT_OF(state_names))
            listing.wanted_states[state] = true;
        else
            response->unknown_states.items[response->unknown_states.count++] = *name;
    }
    vec_each(id, &body->producer_ids)
        map_put(&listing.wanted_producers, MAP_KEY(*id), id);
    transactions_each(request->options->streams, list_if_wanted, &listing);
    arena_array(&request->arena, &response->transactions, listing.found.count);
    for (size_t i = 0; i < listing.found.count; i++)
        response->transactions.items[i] = listing.found.items[i];
}
