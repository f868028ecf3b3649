/* The nodes, as Kafka's brokers. A machine by itself is broker 0, and owns everything. */
#pragma once

#include "access/kafka/request.h"

/* Its id and port are -1 if there is none at the moment. */
struct broker {
    int32_t id;
    struct view host; /* at the listener that the request came to */
    int32_t port;
};

struct brokers {
    struct broker *items;
    size_t count;
};

/* One request sees one roster throughout. */
struct brokers brokers_list(struct request *request);
struct broker broker_of_stream(struct request *request, struct stream *stream, int32_t *epoch);
/* For a group or a transactional id. */
struct broker broker_of_name(struct request *request, struct view name);
/* Any node takes any admin call, so each names itself. */
int32_t broker_own_id(struct request *request);
/* KAFKA_NOT_COORDINATOR if the group or transactional id is another node's. */
int16_t broker_check_coordinator(struct request *request, struct view name);

/* Whether the call must first learn of all that other nodes have committed. */
bool request_needs_sync(struct request *request);
/* It blocks. On a failure the request is set to hang up, so that the client tries another node. */
bool request_sync(struct request *request);
