/* Writes a request in the forms that clients sign. */
#include "access/s3/call.h"

#include <ctype.h>

struct pair {
    struct view name;
    struct view value;
    size_t place; /* in the request */
};

struct pairs {
    struct pair *items;
    size_t count;
    size_t capacity;
    struct arena *arena;
};

static int compare_headers(const void *left, const void *right)
{
    const struct pair *a = left;
    const struct pair *b = right;
    int order = view_compare(a->name, b->name);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

static int compare_parameters(const void *left, const void *right)
{
    const struct pair *a = left;
    const struct pair *b = right;
    int order = view_compare(a->name, b->name);
    return order ? order : view_compare(a->value, b->value);
}

static void sort(struct pairs *pairs, int (*compare)(const void *, const void *))
{
    if (pairs->count > 0)
        qsort(pairs->items, pairs->count, sizeof *pairs->items, compare);
}

static void add_header(void *context, const char *name, const char *value)
{
    struct pairs *pairs = context;
    struct view lower = arena_copy(pairs->arena, view_text(name));
    for (size_t i = 0; i < lower.size; i++)
        ((uint8_t *)lower.data)[i] = (uint8_t)tolower(lower.data[i]);
    struct pair pair = {lower, view_trim(view_text(value)), pairs->count};
    vec_push(pairs, pair);
}

static struct view encode_anew(struct arena *arena, const char *sent)
{
    OWNED(buf_free) struct buf text = {0};
    http_encode_segment(http_decode(arena, view_text(sent)), &text);
    return arena_copy(arena, buf_view(&text));
}

static void add_parameter(void *context, const char *name, const char *value)
{
    struct pairs *pairs = context;
    if (strcmp(name, "X-Amz-Signature") != 0 && name[0] != 0)
        vec_push(pairs,
                 (struct pair){encode_anew(pairs->arena, name), encode_anew(pairs->arena, value)});
}

static void put_with_single_spaces(struct view value, struct buf *out)
{
    for (size_t i = 0; i < value.size; i++)
        if (!isblank(value.data[i]) || !isblank(value.data[i + 1])) /* it is trimmed */
            buf_put_u8(out, isblank(value.data[i]) ? ' ' : value.data[i]);
}

static bool is_listed(struct view list, char separator, struct view name)
{
    while (list.data != NULL)
        if (view_equal(view_split(&list, separator), name))
            return true;
    return false;
}

/* A line for each name that is listed or, with a null list, starts with x-amz-. */
static void put_headers(struct pairs *headers, struct view list, struct buf *out)
{
    sort(headers, compare_headers);
    vec_each(header, headers) {
        if (list.data ? !is_listed(list, ';', header->name)
                      : !view_starts_with(header->name, view_text("x-amz-")))
            continue;
        if (header > headers->items && view_equal(header[-1].name, header->name))
            out->data[out->size - 1] = ',';
        else
            buf_printf(out, "%.*s:", VIEW_ARGS(header->name));
        put_with_single_spaces(header->value, out);
        buf_put_u8(out, '\n');
    }
}

const char *s3_find_unsigned_header(struct s3_call *call, struct view signed_headers)
{
    OWNED(vec_free) struct pairs headers = {.arena = call->arena};
    http_each_header(call->request, add_header, &headers);
    vec_each(header, &headers)
        if ((view_is(header->name, "host") ||
             view_starts_with(header->name, view_text("x-amz-"))) &&
            !view_is(header->name, "x-amz-content-sha256") && /* which is signed in any case */
            !is_listed(signed_headers, ';', header->name))
            return (const char *)header->name.data;
    return NULL;
}

void s3_put_canonical_request(struct s3_call *call, struct view signed_headers, const char *payload,
                              bool as_sent, struct buf *out)
{
    const struct http_request *request = call->request;
    buf_printf(out, "%s\n", request->method);
    if (as_sent)
        buf_put_text(out, request->path);
    else
        http_encode(http_decode(call->arena, view_text(request->path)), out);
    buf_put_u8(out, '\n');
    OWNED(vec_free) struct pairs pairs = {.arena = call->arena};
    http_each_parameter(request, add_parameter, &pairs);
    sort(&pairs, compare_parameters);
    vec_each(pair, &pairs)
        buf_printf(out, "%s%.*s=%.*s", pair == pairs.items ? "" : "&", VIEW_ARGS(pair->name),
                   VIEW_ARGS(pair->value));
    buf_put_u8(out, '\n');
    pairs.count = 0;
    http_each_header(request, add_header, &pairs);
    put_headers(&pairs, signed_headers, out);
    buf_printf(out, "\n%.*s\n%s", VIEW_ARGS(signed_headers), payload);
}

/* In this form, the x-amz- headers may also come as parameters. */
static void add_hoisted(void *context, const char *name, const char *value)
{
    struct pairs *pairs = context;
    add_header(pairs, name, (const char *)http_decode(pairs->arena, view_text(value)).data);
}

static const char *header_or_parameter(struct s3_call *call, const char *name)
{
    const char *value = s3_header(call, name);
    value = value ? value : (const char *)http_query(call->request, name).data;
    return value ? value : "";
}

void s3_put_version_2_text(struct s3_call *call, struct buf *out)
{
    /* Sorted, and only those that we serve. */
    static const char *const signed_parameters[] = {"delete",
                                                    "location",
                                                    "partNumber",
                                                    "response-cache-control",
                                                    "response-content-disposition",
                                                    "response-content-encoding",
                                                    "response-content-language",
                                                    "response-content-type",
                                                    "response-expires",
                                                    "tagging",
                                                    "uploadId",
                                                    "uploads",
                                                    "versioning"};
    struct http_request *request = call->request;
    buf_printf(out, "%s\n%s\n%s\n%.*s\n", request->method, header_or_parameter(call, "content-md5"),
               header_or_parameter(call, "content-type"),
               VIEW_ARGS(http_query(request, "Expires")));
    OWNED(vec_free) struct pairs headers = {.arena = call->arena};
    http_each_header(request, add_header, &headers);
    struct pairs hoisted = {.arena = call->arena};
    http_each_parameter(request, add_hoisted, &hoisted);
    vec_each(pair, &hoisted)
        if (s3_header(call, (const char *)pair->name.data) == NULL)
            vec_push(&headers, *pair);
    vec_free(&hoisted);
    put_headers(&headers, (struct view){0}, out);
    buf_put_text(out, request->path);
    buf_put(out, "/", call->bucket.size > 0 && call->key.data == NULL);
    char separator = '?';
    for (size_t i = 0; i < COUNT_OF(signed_parameters); i++) {
        struct view value = http_query(request, signed_parameters[i]);
        if (value.data == NULL)
            continue;
        buf_printf(out, "%c%s%s%.*s", separator, signed_parameters[i], value.size ? "=" : "",
                   VIEW_ARGS(value));
        separator = '&';
    }
}
