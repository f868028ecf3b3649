#include "access/http/large_body.h"

struct large_body {
    struct http_receiver receiver;
    size_t max_bytes;
    const char *refusal;
    struct buf bytes;
};

static struct large_body *body_of(struct http_receiver *receiver)
{
    return CONTAINER_OF(receiver, struct large_body, receiver);
}

static enum status receive(struct http_receiver *receiver, struct view bytes, struct error *err)
{
    struct large_body *body = body_of(receiver);
    if (body->bytes.size + bytes.size > body->max_bytes)
        return error_set(err, ERR_TOO_LARGE, "%s", body->refusal);
    buf_put_view(&body->bytes, bytes);
    return OK;
}

static void release(struct http_receiver *receiver)
{
    buf_free(&body_of(receiver)->bytes);
}

void http_expect_large_body(struct http_request *request, size_t max_bytes, const char *refusal)
{
    struct large_body *body = arena_alloc(&request->arena, sizeof *body);
    *body = (struct large_body){{receive, release, &body->bytes}, max_bytes, refusal};
    request->receiver = &body->receiver;
}

struct buf *http_large_body(const struct http_request *request)
{
    return &body_of(request->receiver)->bytes;
}
