/* What the event loop and its connections share. All of it belongs to the loop's thread, except
 * the mailbox and what is atomic. */
#pragma once

#include "access/kafka/sasl.h"
#include "access/kafka/tls.h"

#include <stdatomic.h>
#include <uv.h>

struct listening {
    uv_tcp_t handle;
    struct kafka_server *server;
};

struct connection {
    uv_tcp_t socket;
    uv_timer_t alarm;
    uv_timer_t unmute;
    uv_write_t write;
    struct listening *listening;
    struct kafka_server *server;
    char host[64];
    struct tls_stream *tls; /* NULL for plain text */
    struct login login;
    int64_t opened_ms;
    void (*ring)(void *context);
    void *ring_context;

    uint8_t size_bytes[4];
    size_t size_received;
    size_t incoming_size;
    struct buf incoming;

    struct request *first;
    struct request *last;
    size_t queued;
    size_t queued_bytes;
    atomic_size_t response_bytes;
    int64_t active_ms;
    int64_t step_began_ms; /* receiving, serving or sending its first request */
    int open_handles;
    bool reading;
    bool decrypting;
    bool muted; /* it is over a quota */
    bool closed;
};

struct budget {
    size_t request_bytes;
    atomic_size_t response_bytes;
    struct map paused;           /* connections that wait for room to read into */
    size_t paused_share_bytes;   /* the least share that one of them was paused at */
    struct connection *finisher; /* it may read one request to its end, whatever its share */
    struct task_list postponed;  /* fetches that wait for room for their records */
};

struct kafka_server {
    struct kafka_options options;
    uv_loop_t loop;
    pthread_t thread;
    struct executor *pool;
    struct coordinator *coordinator;
    uv_timer_t tick;
    uv_prepare_t before_waiting;
    uint64_t ticks;
    struct listening *listeners;
    struct map connections; /* by their own address */
    struct map hosts;       /* of the number of each one's connections */
    struct budget budget;
    struct map quotas;         /* by partition */
    char ciphertext[64 * KIB]; /* each read from a socket with TLS passes through here */
    bool draining;             /* no more is read */
    struct task drain;
    atomic_bool is_drained;
    bool stopping;
    struct task stop;

    uv_async_t doorbell;
    pthread_mutex_t mailbox_lock;
    struct task_list mailbox;
};

#define CONNECTION_KEY(connection) MAP_KEY((uintptr_t){(uintptr_t)(connection)})

/* server.c */
/* Runs a task on the loop. Any thread may call it. */
void kafka_server_post(struct kafka_server *server, struct task *task);
/* Ends the loop once it is stopping and the last connection has gone. */
void kafka_server_end_if_idle(struct kafka_server *server);

/* connection.c */
void connection_accept(struct listening *listening);
/* Does whatever the connection can now do. That may be to free it. */
void connection_advance(struct connection *connection);
void connection_close(struct connection *connection);
void connection_cut_off(struct connection *connection, const char *reason);
void connection_close_if_idle(struct connection *connection);
/* While draining: cuts its waits short, and closes it once all is answered. */
void connection_wind_up(struct connection *connection);
bool connection_awaits_login(const struct connection *connection);

/* receive.c */
/* Starts or stops reading the socket, by whether there is room for more. */
void connection_pace_reading(struct connection *connection);

/* budget.c */
/* How many bytes of requests a connection may hold just now. */
size_t budget_share(const struct kafka_server *server);
/* If not, the connection is advanced once that may have changed. */
bool budget_may_read(struct connection *connection);
/* Brings the count of a response up to date. The thread that is working on it calls this. */
void budget_count_response(struct request *request);
void budget_release(struct request *request);
void budget_forget(struct connection *connection);
void budget_resume(struct kafka_server *server);
void budget_cut_off_stalled(struct kafka_server *server);

/* quota.c */
void quota_forget_idle(struct kafka_server *server);
