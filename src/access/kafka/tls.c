#include "access/kafka/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#define SLICE_BYTES (256 * KIB)
#define UNSENT_MAX_BYTES MIB /* a client that makes us answer, and never reads, is cut off */

struct tls_stream {
    SSL *session;
    uv_stream_t *socket;
    VEC(uv_buf_t) parts; /* of the write under way */
    size_t next_part;
    uv_write_t *write;
    uv_write_cb done;
};

struct sending {
    uv_write_t write;
    struct tls_stream *continues; /* NULL for TLS's own messages */
    char bytes[];
};

struct tls_stream *tls_stream_new(SSL_CTX *context, uv_stream_t *socket)
{
    struct tls_stream *tls = mem_zeroed(sizeof *tls);
    *tls = (struct tls_stream){SSL_new(context), socket};
    ASSERT(tls->session != NULL);
    SSL_set_bio(tls->session, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_accept_state(tls->session);
    return tls;
}

void tls_stream_free(struct tls_stream *tls)
{
    if (tls == NULL)
        return;
    SSL_free(tls->session);
    vec_free(&tls->parts);
    free(tls);
}

void tls_stream_feed(struct tls_stream *tls, struct view bytes)
{
    int taken = BIO_write(SSL_get_rbio(tls->session), bytes.data, (int)bytes.size);
    ASSERT(bytes.size == 0 || taken == (int)bytes.size);
}

static int send_slice(struct tls_stream *tls);

static void on_sent(uv_write_t *write, int status)
{
    struct sending *sending = CONTAINER_OF(write, struct sending, write);
    struct tls_stream *tls = sending->continues;
    free(sending);
    if (tls == NULL)
        return;
    bool has_more = status == 0 && tls->next_part < tls->parts.count;
    if (has_more)
        status = send_slice(tls);
    if (!has_more || status != 0)
        tls->done(tls->write, status);
}

/* Sends all that is encrypted, so the bytes go out in their order. */
static int flush(struct tls_stream *tls, bool continues)
{
    BIO *output = SSL_get_wbio(tls->session);
    size_t size = BIO_ctrl_pending(output);
    if (size == 0 && !continues)
        return 0;
    struct sending *sending = mem_resize(NULL, sizeof *sending + size);
    sending->continues = continues ? tls : NULL;
    BIO_read(output, sending->bytes, (int)size);
    int status =
        uv_write(&sending->write, tls->socket, &(uv_buf_t){sending->bytes, size}, 1, on_sent);
    if (status != 0)
        free(sending);
    return status;
}

ssize_t tls_stream_read(struct tls_stream *tls, uv_buf_t space)
{
    size_t count = 0;
    ERR_clear_error();
    int fault =
        SSL_get_error(tls->session, SSL_read_ex(tls->session, space.base, space.len, &count));
    if (flush(tls, false) != 0 || fault == SSL_ERROR_ZERO_RETURN)
        return UV_EOF;
    if ((fault != SSL_ERROR_NONE && fault != SSL_ERROR_WANT_READ) ||
        uv_stream_get_write_queue_size(tls->socket) > UNSENT_MAX_BYTES)
        return UV_EPROTO;
    return (ssize_t)count;
}

static int send_slice(struct tls_stream *tls)
{
    for (size_t room = SLICE_BYTES; room > 0 && tls->next_part < tls->parts.count;) {
        uv_buf_t *part = &tls->parts.items[tls->next_part];
        size_t size = MIN(part->len, room);
        if (size > 0 && SSL_write(tls->session, part->base, (int)size) != (int)size)
            return UV_EPROTO;
        *part = (uv_buf_t){part->base + size, part->len - size};
        tls->next_part += part->len == 0;
        room -= size;
    }
    return flush(tls, true);
}

int tls_stream_write(struct tls_stream *tls, uv_write_t *write, const uv_buf_t *parts, size_t count,
                     uv_write_cb done)
{
    tls->parts.count = tls->next_part = 0;
    for (size_t i = 0; i < count; i++)
        vec_push(&tls->parts, parts[i]);
    tls->write = write;
    tls->done = done;
    return send_slice(tls);
}
