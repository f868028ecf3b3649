/* What a handler reads of its request, and how it words its reply. Runs on the connection's thread.
 */
#include "access/http/http.h"

#include <ctype.h>
#include <microhttpd.h>
#include <stdarg.h>
#include <stdio.h>
#include <uv.h>

struct view http_decode(struct arena *arena, struct view encoded)
{
    char *text = (char *)arena_text(arena, encoded);
    return view_of(text, MHD_http_unescape(text));
}

struct view http_decode_form(struct arena *arena, struct view encoded)
{
    char *text = (char *)arena_text(arena, encoded);
    for (char *plus = strchr(text, '+'); plus != NULL; plus = strchr(plus, '+'))
        *plus = ' ';
    return view_of(text, MHD_http_unescape(text));
}

static void encode(struct view text, const char *kept, struct buf *out)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (isalnum(byte) || (byte && strchr(kept, byte)))
            buf_put_u8(out, byte);
        else
            buf_printf(out, "%%%02X", byte);
    }
}

void http_encode(struct view text, struct buf *out)
{
    encode(text, "/-_.~", out);
}

void http_encode_segment(struct view text, struct buf *out)
{
    encode(text, "-_.~", out);
}

const char *http_header(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

struct header_walk {
    http_header_visit *visit;
    void *context;
};

static enum MHD_Result visit_header(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    (void)kind;
    struct header_walk *walk = context;
    walk->visit(walk->context, name, value ? value : "");
    return MHD_YES;
}

void http_each_header(const struct http_request *request, http_header_visit *visit, void *context)
{
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, visit_header,
                              &(struct header_walk){visit, context});
}

void http_each_parameter(const struct http_request *request, http_header_visit *visit,
                         void *context)
{
    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, visit_header,
                              &(struct header_walk){visit, context});
}

const char *http_peer(struct http_request *request)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
    char *host = arena_alloc(&request->arena, INET6_ADDRSTRLEN);
    uv_ip_name(info->client_addr, host, INET6_ADDRSTRLEN);
    return host;
}

int64_t http_body_size(const struct http_request *request)
{
    int64_t size;
    return view_to_integer(view_text(http_header(request, "Content-Length")), &size) ? size : -1;
}

struct view http_query(struct http_request *request, const char *name)
{
    const char *value;
    if (MHD_lookup_connection_value_n(request->connection, MHD_GET_ARGUMENT_KIND, name,
                                      strlen(name), &value, NULL) != MHD_YES)
        return (struct view){0};
    return http_decode(&request->arena, view_text(value ? value : ""));
}

struct query_check {
    const char *known;
    const char *unknown;
};

static enum MHD_Result check_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                       const char *value)
{
    (void)kind, (void)value;
    struct query_check *check = context;
    for (struct view rest = view_text(check->known); rest.data != NULL;)
        if (view_is(view_split(&rest, ' '), name))
            return MHD_YES;
    if (strncasecmp(name, "x-", 2) != 0)
        check->unknown = name;
    return MHD_YES;
}

const char *http_unknown_query(const struct http_request *request, const char *known)
{
    struct query_check check = {known, NULL};
    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, check_parameter, &check);
    return check.unknown;
}

enum status http_json_body(struct http_request *request, json_t **out, struct error *err)
{
    /* A page in a browser cannot send this type to another site without asking first. */
    if (!view_starts_with(view_text(http_header(request, "Content-Type")),
                          view_text("application/json")))
        return error_set(err, ERR_INVALID, "the Content-Type must be application/json");
    *out = json_from_view(buf_view(&request->body));
    return json_is_object(*out) ? OK : error_set(err, ERR_INVALID, "the body is not a JSON object");
}

void http_set_header(struct http_request *request, const char *name, const char *format, ...)
{
    OWNED(mem_release) char *value = NULL;
    va_list args;
    va_start(args, format);
    int size = vasprintf(&value, format, args);
    va_end(args);
    ASSERT(size >= 0);
    vec_push(&request->headers, name);
    /* libmicrohttpd would drop a header that is empty. */
    vec_push(&request->headers, size > 0 ? arena_text(&request->arena, view_text(value)) : " ");
}

enum status http_reply_json(struct http_request *request, json_t *json)
{
    json_to_buf(json, &request->reply);
    json_decref(json);
    http_set_header(request, "Content-Type", "application/json");
    return OK;
}

unsigned http_status_of(enum status status)
{
    static const unsigned codes[ERR_UNKNOWN_OUTCOME + 1] = {
        [ERR_INVALID] = 400,      [ERR_TOO_LARGE] = 413, [ERR_UNSUPPORTED] = 400,
        [ERR_NOT_FOUND] = 404,    [ERR_EXISTS] = 409,    [ERR_CONFLICT] = 409,
        [ERR_OUT_OF_RANGE] = 400, [ERR_FULL] = 503,      [ERR_UNAVAILABLE] = 503,
        [ERR_FENCED] = 403,
    };
    return codes[status] ? codes[status] : 500;
}

void http_explain_as_json(struct http_request *request, const char *type, const struct error *err)
{
    http_reply_json(request, json_pack("{s{so ss si}}", "error", "message",
                                       json_lossy_string(view_text(err->message)), "type", type,
                                       "code", (int)request->status));
}
