#include "access/http/gate.h"

#include "access/auth/token.h"
#include "access/http/guard.h"

#include <arpa/inet.h>
#include <openssl/evp.h>

static bool equal_but_for_case(struct view a, struct view b)
{
    return a.size == b.size &&
           (a.size == 0 || strncasecmp((const char *)a.data, (const char *)b.data, a.size) == 0);
}

static bool has_ending(struct view name, const char *ending)
{
    return name.size > strlen(ending) &&
           equal_but_for_case(view_from(name, name.size - strlen(ending)), view_text(ending));
}

/* A page reaches us under its own name by having DNS point that at our address. Nobody can do so
 * with an address, or with a name that public DNS never serves. */
bool host_is_safe(struct view host, const char *allowed)
{
    static const char *const private_endings[] = {".localhost", ".local", ".internal", ".svc"};
    if (view_starts_with(host, view_text("[")))
        return true;
    struct view name = view_split(&host, ':');
    OWNED(mem_release) char *text = view_to_text(name);
    bool is_safe = strchr(text, '.') == NULL || inet_pton(AF_INET, text, &(struct in_addr){0}) == 1;
    for (size_t i = 0; i < COUNT_OF(private_endings); i++)
        is_safe |= has_ending(name, private_endings[i]);
    for (struct view rest = view_text(allowed); rest.data != NULL;) {
        struct view listed = view_trim(view_split(&rest, ','));
        is_safe |= view_is(listed, "*") || equal_but_for_case(listed, name);
    }
    return is_safe;
}

/* A page's request has an Origin, unless it is a plain GET such as for a script or an image. */
static bool is_from_other_site(const struct http_request *request)
{
    struct view origin = view_text(http_header(request, "Origin"));
    struct view site = view_text(http_header(request, "Sec-Fetch-Site"));
    if (origin.data == NULL)
        return (view_is(site, "cross-site") || view_is(site, "same-site")) &&
               !view_is(view_text(http_header(request, "Sec-Fetch-Dest")), "document");
    view_split(&origin, '/');
    view_split(&origin, '/');
    return origin.size == 0 || !equal_but_for_case(origin, view_text(http_header(request, "Host")));
}

static enum status keep_pages_out(struct http_request *request, const struct http_options *options,
                                  struct error *err)
{
    const char *host = http_header(request, "Host");
    bool has_safe_host = host == NULL || host_is_safe(view_text(host), options->allowed_hosts);
    if (has_safe_host && !is_from_other_site(request))
        return OK;
    request->status = 403;
    if (has_safe_host)
        return error_set(err, ERR_INVALID, "requests from web pages are not allowed");
    return error_set(err, ERR_INVALID,
                     "authentication is off, so the name '%.100s' must be in http.allowed.hosts",
                     host);
}

struct view gate_credentials(const struct http_request *request, const char *scheme)
{
    struct view header = view_text(http_header(request, "Authorization"));
    return equal_but_for_case(view_split(&header, ' '), view_text(scheme)) ? view_trim(header)
                                                                           : (struct view){0};
}

void gate_decode_basic(struct http_request *request, struct view encoded, struct view *name,
                       struct view *secret)
{
    *name = *secret = (struct view){0};
    uint8_t *bytes = arena_alloc(&request->arena, encoded.size + 1);
    if (encoded.size == 0 || EVP_DecodeBlock(bytes, encoded.data, (int)encoded.size) < 0)
        return;
    *secret = view_text((const char *)bytes); /* which leaves out the padding */
    *name = view_split(secret, ':');
}

static enum status turn_away(struct http_request *request, struct view name, struct error *err)
{
    caller_audit_failed_login(request->caller, name, err->message);
    request->status = 401;
    return err->code = ERR_INVALID;
}

enum status gate_check_secret(struct http_request *request, struct view name, struct view secret,
                              struct error *err)
{
    struct caller *caller = request->caller;
    caller->user = directory_check_secret(caller->directory, name, secret);
    caller->gave_secret = true;
    if (caller->user != NULL)
        return OK;
    error_set(err, ERR_INVALID, "wrong user or secret");
    return turn_away(request, name, err);
}

static enum status check_bearer(struct http_request *request, struct view text, struct token *token,
                                struct error *err)
{
    TRY(token_read(request->caller, text, &request->arena, token, err));
    if (token->kind == TOKEN_S3)
        return error_set(err, ERR_INVALID, "that token is only for S3");
    return token_log_in(request->caller, token, err);
}

enum status gate_log_in(struct http_request *request, struct error *err)
{
    struct view bearer = gate_credentials(request, "Bearer");
    struct view basic = gate_credentials(request, "Basic");
    struct token token = {0};
    if (basic.data != NULL) {
        struct view secret;
        gate_decode_basic(request, basic, &token.user, &secret);
        return gate_check_secret(request, token.user, secret, err);
    }
    if (bearer.data == NULL)
        error_set(err, ERR_INVALID, "authentication is on, and the request has no credentials");
    else if (check_bearer(request, bearer, &token, err) == OK)
        return OK;
    return turn_away(request, token.user, err);
}

/* The other node may know of a change that this one has yet to see, and its client would then be
 * refused what it was just granted. */
static enum status follow_relay(struct http_request *request, struct error *err)
{
    struct caller *caller = request->caller;
    struct view text = view_text(http_header(request, RELAY_HEADER));
    struct token token;
    if (text.data == NULL || token_read(caller, text, &request->arena, &token, err) != OK ||
        token.kind != TOKEN_RELAY)
        return OK;
    if (token.detail.size > 0)
        caller_set_host(caller, arena_text(&request->arena, token.detail));
    if (token.stamp == caller->directory->revision)
        return OK;
    TRY(auth_refresh(caller->auth, err));
    directory_release(&caller->directory);
    caller->directory = auth_directory(caller->auth);
    return OK;
}

static enum status meet_need(struct http_request *request, struct http_need need, struct error *err)
{
    if (need.audience == FOR_ADMINS)
        return http_require_admin(request, err);
    if (need.audience == FOR_USERS)
        return OK;
    if (need.resource != RESOURCE_TABLE)
        return http_require(request, need.right, need.resource, request->parts[0], err);
    struct table_name name;
    if (table_name_of(request->parts[0], request->parts[1], &name))
        return http_require_table(request, need.right, &name, err);
    return http_require_admin(request, err); /* no ACL is about a name that nothing can have */
}

enum status gate_admit(struct http_request *request, const struct http_options *options,
                       struct error *err)
{
    if (!options->auth->options.enabled)
        return keep_pages_out(request, options, err);
    /* The query is left out, as it may hold a signature. */
    const char *call =
        arena_printf(&request->arena, "%.16s %.300s", request->method, request->path);
    request->caller = caller_new(options->auth, http_peer(request), call, &request->arena);
    TRY(follow_relay(request, err));
    if (request->route->need.audience == FOR_ANYONE)
        return OK;
    TRY(gate_log_in(request, err));
    return meet_need(request, request->route->need, err);
}
