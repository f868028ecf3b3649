#include "disk/s3_client.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/random.h"
#include "base/thread.h"
#include "base/trust.h"
#include "format/xml.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <unistd.h>

#define URL_FORM "s3://BUCKET/PREFIX?endpoint=URL"
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._/"
#define REPLY_MAX_BYTES (16 * MIB) /* of anything but an object's bytes */

enum {
    ATTEMPTS = 5,
    FIRST_PAUSE_MS = 100,
    TIMEOUT_MS = 10000,
    SLOWEST_BYTES_A_MS = 256, /* a transfer has the time-out, and time for its size at this rate */
};

struct s3_client {
    struct arena arena;
    const char *bucket_url;
    const char *prefix; /* empty, or with a slash at its end */
    const char *signing;
    const char *key_id;
    const char *secret;
    const char *token_header; /* or NULL */
    int64_t timeout_ms;
    pthread_mutex_t lock;
    VEC(CURL *) idle; /* they keep their connections */
};

struct call {
    const char *method;
    struct buf url;
    struct view body;
    char range[48];
    size_t expected_bytes;
    struct buf *reply;
};

static enum status parse_options(struct s3_client *client, struct view query, struct view bucket,
                                 struct error *err)
{
    const char *region = getenv("AWS_REGION");
    while (query.data != NULL) {
        struct view value = view_split(&query, '&');
        struct view name = view_split(&value, '=');
        while (value.size > 0 && value.data[value.size - 1] == '/')
            value.size--;
        bool is_http = view_starts_with(value, view_text("http://")) ||
                       view_starts_with(value, view_text("https://"));
        if (view_is(name, "endpoint") && is_http && memchr(value.data, '@', value.size) == NULL)
            client->bucket_url =
                arena_printf(&client->arena, "%.*s/%.*s", VIEW_ARGS(value), VIEW_ARGS(bucket));
        else if (view_is(name, "region") && value.size > 0)
            region = arena_text(&client->arena, value);
        else if (!view_is(name, "timeout_ms") || !view_to_integer(value, &client->timeout_ms) ||
                 client->timeout_ms < 1 || client->timeout_ms > HOUR_MS)
            return error_set(err, ERR_INVALID,
                             "an S3 disk takes endpoint=http(s)://HOST, region=NAME and "
                             "timeout_ms=N, but its '%.*s' is none of these",
                             VIEW_ARGS(name));
    }
    client->signing = arena_printf(&client->arena, "aws:amz:%s:s3", region ? region : "us-east-1");
    return client->bucket_url ? OK : error_set(err, ERR_INVALID, "an S3 disk is written " URL_FORM);
}

static enum status parse_url(struct s3_client *client, const char *url, struct error *err)
{
    struct view query = view_text(url + strlen("s3://"));
    struct view prefix = view_split(&query, '?');
    if (strspn((const char *)prefix.data, PLAIN_CHARACTERS) != prefix.size)
        return error_set(err, ERR_INVALID,
                         "an S3 disk's bucket and prefix take letters, digits and - . _ / only");
    struct view bucket = view_split(&prefix, '/');
    while (prefix.size > 0 && prefix.data[prefix.size - 1] == '/')
        prefix.size--;
    client->prefix =
        arena_printf(&client->arena, "%.*s%s", VIEW_ARGS(prefix), prefix.size > 0 ? "/" : "");
    if (bucket.size == 0)
        return error_set(err, ERR_INVALID, "an S3 disk is written " URL_FORM);
    return parse_options(client, query, bucket, err);
}

static enum status read_keys(struct s3_client *client, struct error *err)
{
    client->key_id = getenv("AWS_ACCESS_KEY_ID");
    client->secret = getenv("AWS_SECRET_ACCESS_KEY");
    const char *token = getenv("AWS_SESSION_TOKEN");
    if (token != NULL)
        client->token_header = arena_printf(&client->arena, "x-amz-security-token: %s", token);
    if (client->key_id == NULL || client->secret == NULL)
        return error_set(err, ERR_INVALID,
                         "an S3 disk needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to be set");
    return OK;
}

enum status s3_client_new(const char *url, struct s3_client **out, struct error *err)
{
    struct s3_client *client = mem_zeroed(sizeof *client);
    client->timeout_ms = TIMEOUT_MS;
    pthread_mutex_init(&client->lock, NULL);
    if (parse_url(client, url, err) != OK || read_keys(client, err) != OK) {
        s3_client_free(client);
        return err->code;
    }
    *out = client;
    return OK;
}

void s3_client_free(struct s3_client *client)
{
    if (client == NULL)
        return;
    vec_each(curl, &client->idle)
        curl_easy_cleanup(*curl);
    vec_free(&client->idle);
    arena_free(&client->arena);
    free(client);
}

static CURL *take_handle(struct s3_client *client)
{
    LOCKED(&client->lock);
    CURL *curl =
        client->idle.count > 0 ? client->idle.items[--client->idle.count] : curl_easy_init();
    ASSERT(curl != NULL);
    return curl;
}

static void return_handle(struct s3_client *client, CURL *curl)
{
    curl_easy_reset(curl);
    LOCKED(&client->lock);
    vec_push(&client->idle, curl);
}

static size_t collect(char *bytes, size_t size, size_t count, void *context)
{
    struct call *call = context;
    buf_put(call->reply, bytes, size * count);
    return call->reply->size <= call->expected_bytes + REPLY_MAX_BYTES ? size * count : 0;
}

/* The store checks the body against the hash that is signed, so a damaged upload is refused. */
static struct curl_slist *make_headers(const struct s3_client *client, struct view body)
{
    OWNED(digester_free) struct digester digester = {0};
    OWNED(buf_free) struct buf line = {0};
    digester_want(&digester, DIGEST_SHA256);
    digester_add(&digester, body);
    buf_printf(&line, "x-amz-content-sha256: %s",
               digest_hex(digester_get(&digester, DIGEST_SHA256)).text);
    struct curl_slist *headers = curl_slist_append(NULL, buf_text(&line));
    headers = curl_slist_append(headers, "Content-Type: application/octet-stream");
    headers = curl_slist_append(headers, "Expect:");
    return client->token_header ? curl_slist_append(headers, client->token_header) : headers;
}

static CURLcode transfer(struct s3_client *client, struct call *call, struct curl_slist *headers,
                         long *code)
{
    CURL *curl = take_handle(client);
    size_t bytes = call->body.size + call->expected_bytes;
    curl_easy_setopt(curl, CURLOPT_URL, buf_text(&call->url));
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CAINFO, system_ca_file());
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, client->signing);
    curl_easy_setopt(curl, CURLOPT_USERNAME, client->key_id);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, client->secret);
    if (call->body.data != NULL) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)call->body.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call->body.data);
    }
    if (call->range[0] != 0)
        curl_easy_setopt(curl, CURLOPT_RANGE, call->range);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
                     (long)(client->timeout_ms + bytes / SLOWEST_BYTES_A_MS));
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)client->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)((client->timeout_ms + 999) / 1000));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, call);
    call->reply->size = 0;
    CURLcode result = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, code);
    return_handle(client, curl);
    return result;
}

static enum status judge(struct call *call, CURLcode result, long code, struct error *err)
{
    const char *url = buf_text(&call->url);
    if (result != CURLE_OK)
        return error_set(err, ERR_UNAVAILABLE, "%s %s: %s", call->method, url,
                         curl_easy_strerror(result));
    if (code >= 200 && code < 300)
        return OK;
    OWNED(arena_free) struct arena arena = {0};
    struct view cause = xml_text(xml_parse(&arena, buf_view(call->reply), "Error"), "Code");
    /* Only the loss of the object itself says anything about the data. */
    enum status status = ERR_UNAVAILABLE;
    if (code == 404 && !view_is(cause, "NoSuchBucket"))
        status = ERR_NOT_FOUND;
    if (code == 416)
        status = ERR_CORRUPT;
    return error_set(err, status, "%s %s: status %ld %.*s", call->method, url, code,
                     VIEW_ARGS(cause));
}

/* Every request here can be repeated: a key is only ever given the same bytes. */
static enum status perform(struct s3_client *client, struct call *call, struct error *err)
{
    struct curl_slist *headers = make_headers(client, call->body);
    enum status status;
    for (int attempt = 0;; attempt++) {
        long code = 0;
        CURLcode result = transfer(client, call, headers, &code);
        status = judge(call, result, code, err);
        bool passing = result != CURLE_OK || code >= 500 || code == 429 || code == 408 ||
                       code == 409 || code == 400;
        if (status == OK || !passing || attempt + 1 == ATTEMPTS)
            break;
        uint64_t pause_ms = (uint64_t)FIRST_PAUSE_MS << attempt;
        usleep((useconds_t)((pause_ms / 2 + random_u64() % pause_ms) * 1000));
    }
    curl_slist_free_all(headers);
    buf_free(&call->url);
    return status;
}

static enum status call_on_key(struct s3_client *client, struct call call, const char *key,
                               struct error *err)
{
    OWNED(buf_free) struct buf unused = {0};
    call.reply = call.reply ? call.reply : &unused;
    buf_printf(&call.url, "%s/%s%s", client->bucket_url, client->prefix, key);
    return perform(client, &call, err);
}

enum status s3_put(struct s3_client *client, const char *key, struct view bytes, struct error *err)
{
    return call_on_key(client, (struct call){"PUT", .body = bytes}, key, err);
}

enum status s3_get(struct s3_client *client, const char *key, uint64_t position, size_t size,
                   struct buf *out, struct error *err)
{
    struct call call = {"GET", .expected_bytes = size, .reply = out};
    snprintf(call.range, sizeof call.range, "%" PRIu64 "-%" PRIu64, position, position + size - 1);
    TRY(call_on_key(client, call, key, err));
    return out->size == size ? OK : error_set(err, ERR_CORRUPT, "%s is not of its size", key);
}

enum status s3_delete(struct s3_client *client, const char *key, struct error *err)
{
    enum status status = call_on_key(client, (struct call){"DELETE"}, key, err);
    return status == ERR_NOT_FOUND ? OK : status;
}

static void put_escaped(struct buf *url, const char *name, const char *value)
{
    char *escaped = curl_easy_escape(NULL, value, 0);
    buf_printf(url, "&%s=%s", name, escaped);
    curl_free(escaped);
}

/* Leaves in `token` where the next page starts, or nothing after the last. */
static enum status list_page(struct s3_client *client, const char *after, struct buf *token,
                             disk_visit *visit, void *context, struct error *err)
{
    OWNED(buf_free) struct buf reply = {0};
    OWNED(arena_free) struct arena arena = {0};
    struct call call = {"GET", .reply = &reply};
    buf_printf(&call.url, "%s?list-type=2", client->bucket_url);
    put_escaped(&call.url, "prefix", client->prefix);
    if (token->size > 0)
        put_escaped(&call.url, "continuation-token", buf_text(token));
    else if (after[0] != 0)
        put_escaped(&call.url, "start-after", arena_printf(&arena, "%s%s", client->prefix, after));
    if (perform(client, &call, err) != OK)
        return err->code = ERR_UNAVAILABLE;
    const struct xml_node *page = xml_parse(&arena, buf_view(&reply), "ListBucketResult");
    bool truncated = view_is(xml_text(page, "IsTruncated"), "true");
    struct view next = xml_text(page, "NextContinuationToken");
    if (page == NULL || (truncated && (next.size == 0 || view_equal(next, buf_view(token)))))
        return error_set(err, ERR_UNAVAILABLE, "%s does not list as S3 does", client->bucket_url);
    for (const struct xml_node *item = xml_child(page, "Contents"); item; item = xml_next(item)) {
        struct view key = xml_text(item, "Key");
        int64_t size;
        if (view_to_integer(xml_text(item, "Size"), &size) && size >= 0 && key.data != NULL &&
            view_starts_with(key, view_text(client->prefix)))
            visit(context, (const char *)key.data + strlen(client->prefix), (uint64_t)size);
    }
    token->size = 0;
    buf_put_view(token, truncated ? next : view_text(""));
    return OK;
}

enum status s3_list_after(struct s3_client *client, const char *after, disk_visit *visit,
                          void *context, struct error *err)
{
    OWNED(buf_free) struct buf token = {0};
    do
        TRY(list_page(client, after, &token, visit, context, err));
    while (token.size > 0);
    return OK;
}

enum status s3_measure(struct disk *disk, struct disk_space *out, struct error *err)
{
    (void)disk, (void)err;
    *out = (struct disk_space){REMOTE_CAPACITY_BYTES, REMOTE_CAPACITY_BYTES};
    return OK;
}
