/* OAuth2's token endpoint, and the S3 credentials that come with a table. */
#include "access/auth/folders.h"
#include "access/auth/objects.h"
#include "access/auth/token.h"
#include "access/http/gate.h"
#include "access/http/guard.h"
#include "access/iceberg/rest_access.h"
#include "base/hex.h"

#include <inttypes.h>

#define ACCESS_TOKEN "urn:ietf:params:oauth:token-type:access_token"
#define TOKEN_EXCHANGE "urn:ietf:params:oauth:grant-type:token-exchange"
#define RENEWAL_MAX_MS DAY_MS /* so that a stolen token cannot be kept alive for ever */

static struct view form_field(struct http_request *request, const char *name)
{
    for (struct view rest = buf_view(&request->body); rest.data != NULL;) {
        struct view value = view_split(&rest, '&');
        if (view_is(view_split(&value, '='), name) && value.data != NULL)
            return http_decode_form(&request->arena, value);
    }
    return (struct view){0};
}

static enum status reply_token(struct http_request *request, const char *token, int64_t lifetime_ms)
{
    json_t *reply = json_pack("{ss ss ss}", "access_token", token, "token_type", "bearer",
                              "issued_token_type", ACCESS_TOKEN);
    if (lifetime_ms > 0)
        json_set_integer(reply, "expires_in", lifetime_ms / SECOND_MS);
    http_set_header(request, "Cache-Control", "no-store");
    return http_reply_json(request, reply);
}

/* OAuth2 has a form of its own for errors. */
static enum status reply_refusal(struct http_request *request, unsigned status, const char *code,
                                 const char *why)
{
    request->status = status;
    return http_reply_json(request, json_pack("{ss ss}", "error", code, "error_description", why));
}

/* Java's client renews its token with the token itself, and only if that fails with its secret. */
static enum status log_in_for_token(struct http_request *request, bool may_renew, int64_t *login_ms,
                                    struct error *err)
{
    struct view secret = form_field(request, "client_secret");
    struct view bearer = gate_credentials(request, "Bearer");
    if (secret.data != NULL)
        return gate_check_secret(request, form_field(request, "client_id"), secret, err);
    TRY(gate_log_in(request, err));
    if (bearer.data == NULL)
        return OK;
    struct token old;
    if (token_read(request->caller, bearer, &request->arena, &old, err) != OK || !may_renew ||
        *login_ms - old.login_ms > RENEWAL_MAX_MS) {
        error_set(err, ERR_INVALID, "a new token needs the client's secret");
        caller_audit_failed_login(request->caller, old.user, err->message);
        return ERR_INVALID;
    }
    *login_ms = old.login_ms;
    return OK;
}

enum status rest_get_token(struct http_request *request, struct error *err)
{
    const struct caller *caller = request->caller;
    /* A client that was given a credential must get a token for it, even if none is needed. */
    if (caller == NULL)
        return reply_token(request, "streamlake", 0);
    struct view grant = form_field(request, "grant_type");
    if (!view_is(grant, "client_credentials") && !view_is(grant, TOKEN_EXCHANGE))
        return reply_refusal(request, 400, "unsupported_grant_type",
                             "grant_type must be client_credentials");
    int64_t login_ms = clock_now_ms(caller->auth->options.clock);
    if (log_in_for_token(request, view_is(grant, TOKEN_EXCHANGE), &login_ms, err) != OK)
        return reply_refusal(request, 401, "invalid_client", err->message);
    struct token token = token_for(caller, TOKEN_BEARER);
    token.login_ms = login_ms;
    return reply_token(request, token_sign(caller->directory, &token, &request->arena),
                       caller->auth->options.token_lifetime_ms);
}

static void put_segment(struct buf *out, const char *before, const char *text)
{
    buf_put_text(out, before);
    http_encode_segment(view_text(text), out);
}

json_t *rest_table_config(struct http_request *request, const struct table *table)
{
    const struct rest_service *service = request->service;
    const struct caller *caller = request->caller;
    json_t *config = json_deep_copy(service->s3_config);
    if (caller == NULL)
        return config;
    struct token token = token_for(caller, TOKEN_S3);
    token.table = table->id;
    token.detail = view_text(arena_printf(&request->arena, "%s/", table->prefix));
    const char *session = token_sign(caller->directory, &token, &request->arena);
    OWNED(buf_free) struct buf refresh = {0};
    put_segment(&refresh, "/v1/namespaces/", table->name.space);
    put_segment(&refresh, "/tables/", table->name.name);
    buf_put_text(&refresh, "/credentials");
    json_set_text(config, "s3.access-key-id", caller->user->name);
    json_set_text(config, "s3.secret-access-key",
                  s3_secret_of(caller->directory, caller->user, view_text(session)).text);
    json_set_text(config, "s3.session-token", session);
    json_object_set_new(config, "s3.session-token-expires-at-ms",
                        json_sprintf("%" PRId64, token.expires_ms));
    json_set_text(config, "client.refresh-credentials-endpoint", buf_text(&refresh));
    return config;
}

enum status rest_staged_config(struct http_request *request, const struct table_name *name,
                               const json_t *metadata, json_t **out, struct error *err)
{
    struct table table = {.name = *name};
    struct view prefix = location_object(view_text(json_get_text(metadata, "location")));
    snprintf(table.prefix, sizeof table.prefix, "%.*s", VIEW_ARGS(prefix));
    if (request->caller != NULL) {
        if (!uuid_parse(view_text(json_get_text(metadata, "table-uuid")), &table.uuid))
            return meta_damaged(err, "a staged table");
        TRY(http_refuse_if(request, object_require_location(request->caller, &table, true, err)));
        TRY(folders_claim(request->caller->auth->folders, name, prefix, err));
    }
    *out = rest_table_config(request, &table);
    return OK;
}

enum status rest_get_credentials(struct http_request *request, struct error *err)
{
    struct table_name name;
    struct table table = {0};
    TRY(rest_table_name(request, &name, err));
    enum status status = table_find(rest_tables(request)->meta, &name, &table, err);
    OWNED(buf_free) struct buf claimed = {0};
    if (status == ERR_NOT_FOUND && request->caller != NULL)
        TRY(folders_find_claim(request->caller->auth->folders, &name, &claimed, err));
    if (claimed.size > 0) {
        table.name = name;
        snprintf(table.prefix, sizeof table.prefix, "%s", buf_text(&claimed));
    } else if (status != OK) {
        return status;
    }
    return http_reply_json(request, json_pack("{s[{ss so}]}", "storage-credentials", "prefix", "s3",
                                              "config", rest_table_config(request, &table)));
}
