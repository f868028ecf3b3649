/* A request, as its handler sees it. */
#pragma once

#include "access/kafka/errors.h"
#include "access/kafka/messages.h"
#include "access/kafka/server.h"
#include "stream/stream.h"

struct request;

enum kafka_handling {
    ON_LOOP,   /* the handler returns with the response ready, and must not block */
    ON_POOL,   /* the same, on a thread that may block */
    DEFERRED,  /* it starts on the loop, and calls request_finish from any thread */
    PIPELINED, /* the same, and it may start while others of its kind are under way */
};

struct kafka_api {
    const char *name;
    int16_t key;
    int16_t min_version;
    int16_t max_version;
    int16_t flexible_from;
    const struct kafka_type *(*request_type)(void);
    const struct kafka_type *(*response_type)(void);
    void (*handle)(struct request *request);
    enum kafka_handling handling;
};

/* The types and the handler, in a row of a table of calls. */
#define CALL(name) kafka_##name##_request_type, kafka_##name##_response_type, handle_##name

struct request {
    const struct kafka_options *options;
    size_t listener;
    struct roster *roster; /* see brokers.h */
    struct coordinator *coordinator;
    struct kafka_format format;
    struct view client_id;
    const char *client_host;
    struct caller *caller; /* NULL while authentication is off */
    const void *body;
    void *response; /* zeroed */
    struct arena arena;
    struct topics topics;     /* released with the request */
    VEC(struct buf) payloads; /* freed with it */
    bool frugal;              /* the server holds much already, so send the least that is of use */
    bool silent;              /* send no response */
    bool hang_up;             /* close the connection instead */
    bool alone;               /* start no later request until this one is answered */
    int64_t mute_ms;          /* nor for this long after it has finished */
    bool answer_after_mute;

    /* The connection's own. */
    struct connection *connection;
    const struct kafka_api *api;
    struct task task;
    struct request *next;
    int64_t arrived_us;
    int32_t correlation_id;
    bool is_bare; /* a SASL token with no header, as its answer is */
    struct buf frame;
    size_t received_bytes; /* the frame, and what it was decoded into */
    size_t response_bytes;
    struct task on_pool;
    struct task *pool_task;
    bool abandoned; /* its connection closed while it waited for memory */
    struct kafka_output output;
    enum {
        REQUEST_WAITING,
        REQUEST_RUNNING,
        REQUEST_FINISHED,
        REQUEST_SENDING
    } stage;
};

void request_finish(struct request *request);
/* One task at a time. A request with payloads first waits for memory to be free. */
void request_run_on_pool(struct request *request, struct task *task);
void request_run_on_loop(struct request *request, struct task *task);
/* On the loop: calls `ring` after the delay, or at once if the connection closes. A NULL `ring`
 * cancels the alarm. */
void request_set_alarm(struct request *request, int64_t delay_ms, void (*ring)(void *context),
                       void *context);

/* The topic, kept alive as long as the request, or NULL. */
struct topic *request_topic(struct request *request, struct view name);
/* Whether the response has grown past any honest need. If so, the request is set to hang up. */
bool request_is_bloated(struct request *request);
/* A copy of the error's sentence, or null for OK. */
struct view request_message(struct request *request, enum status status, const struct error *err);
/* The error for a partition that is missing, or whose leader epoch the client has wrong. */
int16_t request_check_stream(struct stream *stream, int16_t missing, int32_t leader_epoch,
                             struct stream_bounds *bounds);

/* NULL for a call that we do not offer. */
const struct kafka_api *kafka_api_find(int16_t key);
/* Decodes `request->frame`. False means that the connection must be closed, and `err` says why. */
MUST_USE bool request_decode(struct request *request, struct error *err);
void request_encode(struct request *request);
void request_free(struct request *request);
