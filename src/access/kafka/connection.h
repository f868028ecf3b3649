/* What the event loop and its connections share. All of it belongs to the loop's thread, except
 * the mailbox. */
#pragma once

#include "access/kafka/request.h"

#include <uv.h>

struct listening {
    uv_tcp_t handle;
    struct kafka_server *server;
    struct address advertised;
};

struct kafka_server {
    struct kafka_options options;
    uv_loop_t loop;
    pthread_t thread;
    struct executor *pool;
    struct coordinator *coordinator;
    uv_timer_t tick;
    uint64_t ticks;
    struct listening *listeners;
    struct map connections; /* by their own address */
    size_t received_bytes;  /* of the requests that are still in memory */
    bool stopping;
    struct task stop;

    uv_async_t doorbell;
    pthread_mutex_t mailbox_lock;
    struct task_list mailbox;
};

/* Runs a task on the loop. Any thread may call it. */
void kafka_server_post(struct kafka_server *server, struct task *task);
/* Ends the loop once it is stopping and the last connection has gone. */
void kafka_server_end_if_idle(struct kafka_server *server);

void connection_accept(struct listening *listening);
void connection_close(struct connection *connection);
void connection_close_if_idle(struct connection *connection);
