#include "access/auth/token.h"
#include "access/http/gate.h"
#include "access/s3/call.h"

#include <time.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define SIGNED_CHUNKS "STREAMING-" ALGORITHM "-PAYLOAD"
#define UNSIGNED "UNSIGNED-PAYLOAD"
#define SKEW_MAX_MS (15 * MINUTE_MS)
#define PRESIGNED_MAX_MS (7 * DAY_MS)

struct signature_claim signature_claim_parse(struct view fields)
{
    struct signature_claim claim = {0};
    while (fields.data != NULL) {
        struct view value = view_trim(view_split(&fields, ','));
        struct view name = view_split(&value, '=');
        if (view_is(name, "Credential"))
            claim.credential = value;
        else if (view_is(name, "SignedHeaders"))
            claim.headers = value;
        else if (view_is(name, "Signature"))
            claim.signature = value;
    }
    return claim;
}

bool signature_time_parse(struct view text, int64_t *ms)
{
    OWNED(mem_release) char *copy = view_to_text(text);
    struct tm parts = {0};
    const char *end = strptime(copy, "%4Y%2m%2dT%2H%2M%2SZ", &parts);
    *ms = timegm(&parts) * SECOND_MS;
    return text.size == strlen("YYYYMMDDTHHMMSSZ") && end == copy + text.size;
}

static struct digest_text sign(struct digest key, struct buf *text)
{
    return digest_hex(hmac_of(DIGEST_SHA256, digest_view(&key), buf_view(text)));
}

bool signature_chain_step(struct signature_chain *chain, bool is_trailer, struct digest hash,
                          struct view signature)
{
    OWNED(buf_free) struct buf text = {0};
    buf_printf(&text, ALGORITHM "-%s\n%s\n%s\n", is_trailer ? "TRAILER" : "PAYLOAD",
               chain->time_and_scope, chain->last.text);
    if (!is_trailer)
        buf_printf(&text, "%s\n", digest_hex(hash_of(DIGEST_SHA256, view_text(""))).text);
    buf_put_text(&text, digest_hex(hash).text);
    chain->last = sign(chain->key, &text);
    return secrets_equal(view_text(chain->last.text), signature);
}

static enum status mismatch(struct s3_call *call, struct error *err)
{
    return s3_fail(call, err, S3_BAD_SIGNATURE,
                   "the signature is wrong; check the key and its secret");
}

/* Finds the secret of a user's own key, or of a vended one. An unknown user is a wrong signature.
 */
static enum status find_secret(struct s3_call *call, struct view name, struct view session,
                               struct digest_text *out, struct error *err)
{
    struct caller *caller = call->request->caller;
    caller->user = directory_user(caller->directory, name);
    if (caller->user == NULL)
        return mismatch(call, err);
    if (session.size > 0) {
        struct token token;
        enum status status = token_read(caller, session, call->arena, &token, err);
        bool is_for_s3 = token.kind == TOKEN_S3 || token.kind == TOKEN_CHILD;
        if (status == OK && (!is_for_s3 || !view_equal(token.user, name)))
            status = error_set(err, ERR_INVALID, "the token is not this key's");
        if (status == OK)
            status = token_log_in(caller, &token, err);
        TRY(s3_blame(call, s3_blame(call, status, ERR_FENCED, S3_EXPIRED_TOKEN), ERR_INVALID,
                     S3_INVALID_TOKEN));
    }
    *out = s3_secret_of(caller->directory, caller->user, session);
    return OK;
}

static enum status check_time(struct s3_call *call, struct view time, bool is_presigned,
                              struct error *err)
{
    int64_t now_ms = clock_now_ms(call->request->caller->auth->options.clock);
    int64_t signed_ms;
    int64_t seconds;
    if (!signature_time_parse(time, &signed_ms))
        return s3_fail(call, err, S3_ACCESS_DENIED, "x-amz-date must be as in 20260331T080000Z");
    if (signed_ms > now_ms + SKEW_MAX_MS || (!is_presigned && signed_ms < now_ms - SKEW_MAX_MS))
        return s3_fail(call, err, S3_TIME_SKEWED,
                       "the request's time is 15 minutes from the server's");
    if (!is_presigned)
        return OK;
    if (!view_to_integer(http_query(call->request, "X-Amz-Expires"), &seconds) || seconds < 0 ||
        seconds > PRESIGNED_MAX_MS / SECOND_MS)
        return s3_fail(call, err, S3_MALFORMED_AUTHORIZATION, "X-Amz-Expires is at most a week");
    if (now_ms > signed_ms + seconds * SECOND_MS)
        return s3_fail(call, err, S3_ACCESS_DENIED, "Request has expired");
    return OK;
}

static enum status read_payload_form(struct s3_call *call, const char **out, struct error *err)
{
    *out = s3_header(call, "x-amz-content-sha256");
    struct view form = view_text(*out);
    call->payload.chain.is_used =
        view_is(form, SIGNED_CHUNKS) || view_is(form, SIGNED_CHUNKS "-TRAILER");
    if (call->payload.chain.is_used || view_is(form, UNSIGNED) ||
        view_is(form, "STREAMING-" UNSIGNED "-TRAILER") || digest_from_hex(form).size == 32)
        return OK;
    return s3_fail(call, err, S3_INVALID_REQUEST,
                   "x-amz-content-sha256 must be the body's hash, " UNSIGNED
                   ", or a kind of STREAMING");
}

static struct digest signing_key(struct digest_text secret, struct view scope)
{
    OWNED(buf_free) struct buf first = {0};
    buf_printf(&first, "AWS4%s", secret.text);
    struct digest key = hmac_of(DIGEST_SHA256, buf_view(&first), view_split(&scope, '/'));
    while (scope.data != NULL)
        key = hmac_of(DIGEST_SHA256, digest_view(&key), view_split(&scope, '/'));
    return key;
}

static bool is_scope_for(struct view scope, struct view time)
{
    struct view day = view_split(&scope, '/');
    view_split(&scope, '/'); /* any region will do */
    return view_equal(day, view_split(&time, 'T')) && view_is(scope, "s3/aws4_request");
}

/* Clients differ in whether they sign the path as they send it, or in its usual encoding. */
static enum status check_signature(struct s3_call *call, const struct signature_claim *claim,
                                   const char *payload, struct error *err)
{
    struct signature_chain *chain = &call->payload.chain;
    for (int as_sent = 0; as_sent < 2; as_sent++) {
        OWNED(buf_free) struct buf text = {0};
        s3_put_canonical_request(call, claim->headers, payload, as_sent, &text);
        struct digest hash = hash_of(DIGEST_SHA256, buf_view(&text));
        text.size = 0;
        buf_printf(&text, ALGORITHM "\n%s\n%s", chain->time_and_scope, digest_hex(hash).text);
        chain->last = sign(chain->key, &text);
        if (secrets_equal(view_text(chain->last.text), claim->signature))
            return OK;
    }
    return mismatch(call, err);
}

static enum status check_version_4(struct s3_call *call, struct signature_claim claim,
                                   bool is_presigned, struct view *name, struct error *err)
{
    struct http_request *request = call->request;
    struct view time =
        is_presigned ? http_query(request, "X-Amz-Date") : view_text(s3_header(call, "x-amz-date"));
    struct view session = is_presigned ? http_query(request, "X-Amz-Security-Token")
                                       : view_text(s3_header(call, "x-amz-security-token"));
    struct view scope = claim.credential;
    *name = view_split(&scope, '/');
    TRY(check_time(call, time, is_presigned, err));
    if (claim.headers.size == 0 || !is_scope_for(scope, time))
        return s3_fail(
            call, err, S3_MALFORMED_AUTHORIZATION,
            "it needs SignedHeaders, and a Credential of KEY/DAY/REGION/s3/aws4_request");
    const char *header = s3_find_unsigned_header(call, claim.headers);
    if (header != NULL)
        return s3_fail(call, err, S3_ACCESS_DENIED, "the header %.60s must be signed", header);
    const char *payload = UNSIGNED;
    if (!is_presigned)
        TRY(read_payload_form(call, &payload, err));
    struct digest_text secret = {0};
    TRY(find_secret(call, *name, session, &secret, err));
    call->payload.chain.key = signing_key(secret, scope);
    call->payload.chain.time_and_scope =
        arena_printf(call->arena, "%.*s\n%.*s", VIEW_ARGS(time), VIEW_ARGS(scope));
    return check_signature(call, &claim, payload, err);
}

static enum status check_version_2(struct s3_call *call, struct view name, struct error *err)
{
    struct http_request *request = call->request;
    int64_t now = clock_now_ms(request->caller->auth->options.clock) / SECOND_MS;
    int64_t expires;
    if (!view_to_integer(http_query(request, "Expires"), &expires) ||
        expires > now + (PRESIGNED_MAX_MS + SKEW_MAX_MS) / SECOND_MS)
        return s3_fail(call, err, S3_MALFORMED_AUTHORIZATION, "Expires is at most a week away");
    if (now > expires)
        return s3_fail(call, err, S3_ACCESS_DENIED, "Request has expired");
    struct digest_text secret = {0};
    TRY(find_secret(call, name, http_query(request, "x-amz-security-token"), &secret, err));
    OWNED(buf_free) struct buf text = {0};
    s3_put_version_2_text(call, &text);
    struct digest_text wanted =
        digest_base64(hmac_of(DIGEST_SHA1, view_text(secret.text), buf_view(&text)));
    return secrets_equal(view_text(wanted.text), http_query(request, "Signature"))
               ? OK
               : mismatch(call, err);
}

static enum status check_any(struct s3_call *call, struct view *name, struct error *err)
{
    struct http_request *request = call->request;
    struct view fields = gate_credentials(request, ALGORITHM);
    if (fields.data != NULL)
        return check_version_4(call, signature_claim_parse(fields), false, name, err);
    if (view_is(http_query(request, "X-Amz-Algorithm"), ALGORITHM))
        return check_version_4(call,
                               (struct signature_claim){http_query(request, "X-Amz-Credential"),
                                                        http_query(request, "X-Amz-SignedHeaders"),
                                                        http_query(request, "X-Amz-Signature")},
                               true, name, err);
    *name = http_query(request, "AWSAccessKeyId");
    if (name->data != NULL)
        return check_version_2(call, *name, err);
    return s3_fail(call, err, S3_ACCESS_DENIED,
                   "authentication is on, and the request is not signed with " ALGORITHM);
}

enum status s3_log_in(struct s3_call *call, struct error *err)
{
    struct caller *caller = call->request->caller;
    struct view name = {0};
    if (caller == NULL || check_any(call, &name, err) == OK)
        return OK;
    caller->user = NULL;
    caller_audit_failed_login(caller, name, err->message);
    return err->code;
}
