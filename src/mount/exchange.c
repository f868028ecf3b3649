/* Sends requests over a pool of connections, waits for a server that is away, and turns S3's
 * refusals into errnos. */
#include "mount/exchange.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum {
    KEY_MAX_BYTES = 1024,
    FIRST_PAUSE_MS = 20,
    PAUSE_MAX_MS = 500,
};

struct remote {
    struct remote_options options;
    const char *bucket;
    const char *prefix; /* empty, or with a slash at its end */
    struct arena arena;
    pthread_mutex_t lock;
    VEC(struct port_link) idle;
};

struct remote *remote_new(struct remote_options options)
{
    struct remote *remote = mem_zeroed(sizeof *remote);
    remote->options = options;
    pthread_mutex_init(&remote->lock, NULL);
    struct view prefix = view_text(options.place);
    remote->bucket = arena_text(&remote->arena, view_split(&prefix, '/'));
    bool lacks_slash = prefix.size > 0 && prefix.data[prefix.size - 1] != '/';
    remote->prefix =
        arena_printf(&remote->arena, "%.*s%s", VIEW_ARGS(prefix), lacks_slash ? "/" : "");
    return remote;
}

void remote_free(struct remote *remote)
{
    vec_each(link, &remote->idle)
        port_link_close(link);
    vec_free(&remote->idle);
    arena_free(&remote->arena);
    free(remote);
}

bool remote_key_fits(const struct remote *remote, size_t key_bytes)
{
    return strlen(remote->prefix) + key_bytes <= KEY_MAX_BYTES;
}

const char *exchange_whole_key(struct exchange *exchange, const char *key)
{
    return arena_printf(&exchange->arena, "%s%s", exchange->remote->prefix, key);
}

static const char *path_of(struct exchange *exchange, const char *key)
{
    const char *bucket = exchange->remote->bucket;
    return key ? arena_printf(&exchange->arena, "%s/%s", bucket, exchange_whole_key(exchange, key))
               : bucket;
}

void exchange_header(struct exchange *exchange, const char *format, ...)
{
    OWNED(mem_release) char *line = NULL;
    va_list args;
    va_start(args, format);
    int size = vasprintf(&line, format, args);
    va_end(args);
    ASSERT(size >= 0);
    vec_push(&exchange->headers, arena_text(&exchange->arena, view_text(line)));
}

void exchange_source(struct exchange *exchange, const char *header, const char *key)
{
    OWNED(buf_free) struct buf path = {0};
    port_put_path(&path, path_of(exchange, key));
    exchange_header(exchange, "%s: %s", header, buf_text(&path));
}

static enum status send_once(struct remote *remote, const struct port_request *request,
                             struct port_reply *reply, struct error *err)
{
    struct port_link link = {0};
    {
        LOCKED(&remote->lock);
        if (remote->idle.count > 0)
            link = remote->idle.items[--remote->idle.count];
    }
    enum status status = port_send(remote->options.api, &link, request, reply, err);
    LOCKED(&remote->lock);
    vec_push(&remote->idle, link);
    return status;
}

static bool says_full(struct port_reply *reply)
{
    return strcasestr(buf_text(&reply->headers), "x-streamlake-full:") != NULL;
}

static enum status send_patiently(struct remote *remote, const struct port_request *request,
                                  struct port_reply *reply, struct error *err)
{
    const struct remote_options *options = &remote->options;
    int64_t deadline_ms = 0;
    for (int pause_ms = FIRST_PAUSE_MS;; pause_ms = MIN(2 * pause_ms, PAUSE_MAX_MS)) {
        enum status status = send_once(remote, request, reply, err);
        bool is_passing =
            status == ERR_UNAVAILABLE || (status == OK && reply->code == 503 && !says_full(reply));
        deadline_ms = deadline_ms ? deadline_ms : steady_ms() + options->patience_ms;
        if (!is_passing || steady_ms() >= deadline_ms || options->is_ending(options->context))
            return status;
        usleep((useconds_t)pause_ms * 1000);
    }
}

static int errno_of(struct exchange *exchange)
{
    static const struct {
        long code;
        const char *fault; /* NULL for any */
        int number;
    } kinds[] = {
        {400, "KeyTooLongError", ENAMETOOLONG},
        {400, "EntityTooLarge", EFBIG},
        {400, "BadDigest", EBADMSG},
        {403, NULL, EACCES},
        {404, "NoSuchUpload", EIO},
        {404, NULL, ENOENT},
        {412, NULL, ESTALE},
    };
    const char *fault = port_fault(&exchange->reply, "Code", &exchange->arena);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].code == exchange->reply.code &&
            (kinds[i].fault == NULL || strcmp(kinds[i].fault, fault) == 0))
            return kinds[i].number;
    return says_full(&exchange->reply) ? ENOSPC : EIO;
}

int exchange_run(struct exchange *exchange, struct port_request request)
{
    struct error err;
    vec_push(&exchange->headers, "Expect:"); /* it would cost a round trip */
    vec_push(&exchange->headers, NULL);
    request.headers = exchange->headers.items;
    request.path = path_of(exchange, request.path);
    enum status status = send_patiently(exchange->remote, &request, &exchange->reply, &err);
    exchange->headers.count = 0;
    if (status != OK) {
        log_warn("%s %s: %s", request.method, request.path, err.message);
        return EIO;
    }
    long code = exchange->reply.code;
    if (code / 100 == 2)
        return 0;
    /* An errno cannot say why. */
    if (code != 404 && code != exchange->expected_refusal)
        log_warn("%s %s: status %ld: %s", request.method, request.path, code,
                 port_fault(&exchange->reply, "Message", &exchange->arena));
    return errno_of(exchange);
}

enum status remote_check(struct remote *remote, struct error *err)
{
    OWNED(exchange_free) struct exchange exchange = {remote};
    struct port_request request = {"GET", remote->bucket,
                                   WORDS("max-keys", "1", "prefix", remote->prefix)};
    TRY(send_once(remote, &request, &exchange.reply, err));
    if (exchange.reply.code == 200)
        return OK;
    return error_set(err, ERR_INVALID, "cannot list %s: %s", remote->options.place,
                     port_fault(&exchange.reply, "Message", &exchange.arena));
}

struct etag exchange_etag(const struct exchange *exchange)
{
    OWNED(facts_free) struct facts facts = facts_parse(buf_view(&exchange->reply.headers), S_IFREG);
    return facts.etag;
}

void exchange_free(struct exchange *exchange)
{
    vec_free(&exchange->headers);
    port_reply_free(&exchange->reply);
    arena_free(&exchange->arena);
}
