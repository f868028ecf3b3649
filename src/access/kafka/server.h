/* The Kafka protocol: one event loop for the sockets, and a pool of threads for what may wait. */
#pragma once

#include "base/address.h"
#include "base/settings.h"
#include "stream/streams.h"

struct converter;

struct kafka_listener {
    int socket; /* listening; the server takes it over */
    struct address advertised;
};

struct kafka_options {
    struct streams *streams;
    struct converter *converter;
    struct auth *auth;
    struct ssl_ctx_st *tls; /* NULL for plain text */
    const struct kafka_listener *listeners;
    size_t listener_count;
    const char *cluster_id;
    bool auto_create_topics;
    int32_t default_partitions;
    int64_t initial_rebalance_delay_ms;
    size_t max_request_bytes;
    size_t max_connections;
    /* What DescribeConfigs reports for the broker. */
    const struct setting_table *server_settings;
    const json_t *given_server_settings;
    /* The server reads these from the settings when it starts. */
    int64_t transaction_max_timeout_ms;
    int64_t max_idle_ms;
    size_t max_connections_per_ip;
    size_t queued_request_bytes;
    size_t queued_response_bytes;
};

struct kafka_server;

struct kafka_server *kafka_server_start(const struct kafka_options *options);
/* Reads no more requests, and answers those that it has without waiting for records or members. */
void kafka_server_drain(struct kafka_server *server);
bool kafka_server_is_drained(const struct kafka_server *server);
/* Closes the connections, and waits for the requests under way. Accepts NULL. */
void kafka_server_stop(struct kafka_server *server);
/* Writes the supported calls and their versions in Markdown. */
void kafka_describe_apis(struct buf *out);
