#include "access/auth/token.h"

#include "base/hex.h"

#include <inttypes.h>

#define RELAY_TOKEN_MS (15 * MINUTE_MS) /* it outlasts any skew of the nodes' clocks */

enum {
    SIGNATURE_BYTES = 32,
    TOKEN_MAX_BYTES = 2048,
    S3_SECRET_BYTES = 20,
};

struct token token_for(const struct caller *caller, enum token_kind kind)
{
    int64_t now_ms = clock_now_ms(caller->auth->options.clock);
    return (struct token){kind, now_ms + caller->auth->options.token_lifetime_ms, now_ms,
                          view_text(caller->user->name), caller->user->stamp};
}

const char *token_sign(const struct directory *directory, const struct token *token,
                       struct arena *arena)
{
    OWNED(buf_free) struct buf bytes = {0};
    buf_put_u8(&bytes, (uint8_t)token->kind);
    buf_put_varint(&bytes, token->expires_ms);
    buf_put_varint(&bytes, token->login_ms);
    buf_put_sized(&bytes, token->user);
    buf_put_varint(&bytes, token->stamp);
    buf_put(&bytes, &token->table, sizeof token->table);
    buf_put_sized(&bytes, token->detail);
    struct digest signature = directory_derive(directory, "token", buf_view(&bytes));
    buf_put_view(&bytes, digest_view(&signature));
    OWNED(buf_free) struct buf text = {0};
    hex_encode(buf_view(&bytes), &text);
    return arena_text(arena, buf_view(&text));
}

enum status token_read(const struct caller *caller, struct view text, struct arena *arena,
                       struct token *out, struct error *err)
{
    *out = (struct token){0};
    OWNED(buf_free) struct buf bytes = {0};
    if (text.size > TOKEN_MAX_BYTES || !hex_decode(text, &bytes) || bytes.size <= SIGNATURE_BYTES)
        return error_set(err, ERR_INVALID, "the token is not one of this server's");
    struct view body = arena_copy(arena, view_of(bytes.data, bytes.size - SIGNATURE_BYTES));
    struct digest signature = directory_derive(caller->directory, "token", body);
    if (!secrets_equal(digest_view(&signature), view_from(buf_view(&bytes), body.size)))
        return error_set(err, ERR_INVALID, "the token is not one of this server's");
    struct cursor in = cursor_of(body);
    out->kind = cursor_u8(&in);
    out->expires_ms = cursor_varint(&in);
    out->login_ms = cursor_varint(&in);
    out->user = cursor_sized(&in);
    out->stamp = cursor_varint(&in);
    cursor_copy(&in, &out->table, sizeof out->table);
    out->detail = cursor_sized(&in);
    if (clock_now_ms(caller->auth->options.clock) >= out->expires_ms)
        return error_set(err, ERR_FENCED, "the token has expired");
    return OK;
}

enum status token_log_in(struct caller *caller, const struct token *token, struct error *err)
{
    if (token->kind != TOKEN_BEARER && token->kind != TOKEN_S3 && token->kind != TOKEN_CHILD)
        return error_set(err, ERR_INVALID, "that token is not for logging in");
    const struct user *user = directory_user(caller->directory, token->user);
    if (user == NULL || user->stamp != token->stamp)
        return error_set(err, ERR_INVALID, "the token's user is gone, or has a new secret");
    caller->user = user;
    if (token->kind == TOKEN_S3) {
        caller->folder = token->detail;
        caller->table = token->table;
    } else if (token->kind == TOKEN_CHILD) {
        OWNED(mem_release) char *host = view_to_text(token->detail);
        caller_set_host(caller, host);
    }
    return OK;
}

const char *token_of_relay(struct auth *auth, const char *for_host, struct arena *arena)
{
    if (!auth->options.enabled)
        return NULL;
    OWNED(directory_release) struct directory *directory = auth_directory(auth);
    struct token token = {TOKEN_RELAY, clock_now_ms(auth->options.clock) + RELAY_TOKEN_MS,
                          .stamp = directory->revision, .detail = view_text(for_host)};
    return token_sign(directory, &token, arena);
}

struct digest_text s3_secret_of(const struct directory *directory, const struct user *user,
                                struct view session_token)
{
    OWNED(buf_free) struct buf subject = {0};
    buf_printf(&subject, "%s %" PRId64 " ", user->name, user->stamp);
    buf_put_view(&subject, session_token);
    struct digest secret = directory_derive(directory, "s3", buf_view(&subject));
    secret.size = S3_SECRET_BYTES;
    return digest_hex(secret);
}
