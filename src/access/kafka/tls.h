/* TLS over a libuv stream. Runs on the event loop. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

#include <uv.h>

struct ssl_ctx_st;
struct tls_stream;

struct tls_stream *tls_stream_new(struct ssl_ctx_st *context, uv_stream_t *socket);
/* Once the socket has closed. Accepts NULL. */
void tls_stream_free(struct tls_stream *tls);
/* Takes bytes that were read from the socket. */
void tls_stream_feed(struct tls_stream *tls, struct view bytes);
/* How many bytes it put into `space`: 0 if it needs to be fed, or else UV_EOF or UV_EPROTO. */
ssize_t tls_stream_read(struct tls_stream *tls, uv_buf_t space);
/* As uv_write, one at a time. It encrypts a slice at a time, as the socket takes them. */
int tls_stream_write(struct tls_stream *tls, uv_write_t *write, const uv_buf_t *parts, size_t count,
                     uv_write_cb done);
