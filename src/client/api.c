#include "client/api.h"

#include "base/memory.h"
#include "base/trust.h"
#include "client/api_internal.h"

#define REPLY_MAX_BYTES (KIB * MIB)

enum {
    CONNECT_SECONDS = 10,
    SILENCE_SECONDS = 120,
};

/* Learns how to log in to the other ports. */
static enum status complete_login(struct api *api, struct error *err)
{
    json_auto_t *self = NULL;
    if (json_is_true(json_object_get(api->status, "auth"))) {
        TRY(api_call(api, "GET", API_PATH("self"), NULL, &self, err));
        json_t *s3 = json_object_get(api->status, "s3_config");
        json_object_set(s3, "s3.access-key-id", json_object_get(self, "user"));
        json_object_set(s3, "s3.secret-access-key", json_object_get(self, "s3_secret"));
    }
    struct view mechanism = json_view(json_array_get(json_object_get(self, "mechanisms"), 0));
    client_login_prepare_kafka(&api->login, json_is_true(json_object_get(api->status, "tls")),
                               arena_text(&api->login.arena, mechanism));
    return OK;
}

enum status api_connect(struct api *api, const char *server, struct error *err)
{
    api->curl = curl_easy_init();
    ASSERT(api->curl != NULL);
    const char *scheme_end = strstr(server, "://");
    /* curl would take the next word of the URL for the host. */
    if (strcspn(scheme_end ? scheme_end + strlen("://") : server, "/") == 0)
        return error_set(err, ERR_INVALID, "the server's address '%s' has no host", server);
    const char *scheme = api->login.ca_file ? "https://" : "http://";
    buf_printf(&api->url, "%s%s", scheme_end ? "" : scheme, server);
    if (api->login.ca_file != NULL && !view_starts_with(buf_view(&api->url), view_text("https://")))
        return error_set(err, ERR_INVALID,
                         "with a CA file, the server's address must start with https://");
    while (api->url.data[api->url.size - 1] == '/')
        api->url.size--;
    enum status status = api_call(api, "GET", API_PATH("status"), NULL, &api->status, err);
    if (status == ERR_NOT_FOUND || (status == OK && json_get_text(api->status, "kafka") == NULL))
        return error_set(err, ERR_INVALID, "%s is not StreamLake's HTTP address",
                         buf_text(&api->url));
    return status == OK ? complete_login(api, err) : status;
}

void api_close(struct api *api)
{
    curl_easy_cleanup(api->curl);
    buf_free(&api->url);
    arena_free(&api->login.arena);
    json_decref(api->status);
}

static size_t collect(char *bytes, size_t size, size_t count, void *context)
{
    struct buf *out = context;
    buf_put(out, bytes, size * count);
    return out->size <= REPLY_MAX_BYTES ? size * count : 0;
}

struct download {
    CURL *curl;
    FILE *file;
    struct buf *failure;
};

static size_t save(char *bytes, size_t size, size_t count, void *context)
{
    struct download *download = context;
    long code = 0;
    curl_easy_getinfo(download->curl, CURLINFO_RESPONSE_CODE, &code);
    return code / 100 == 2 ? fwrite(bytes, 1, size * count, download->file)
                           : collect(bytes, size, count, download->failure);
}

void api_prepare(const struct api *api, CURL *curl, const char *method, const char *url)
{
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*"); /* the Kafka port cannot be proxied either */
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CAINFO,
                     api->login.ca_file ? api->login.ca_file : system_ca_file());
    if (api->login.is_own_server) {
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
    }
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)SILENCE_SECONDS);
}

enum status api_transfer(CURL *curl, const char *server, const char *const *headers, long *code,
                         struct error *err)
{
    struct curl_slist *list = NULL;
    for (; *headers != NULL; headers++)
        list = curl_slist_append(list, *headers);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, list);
    CURLcode result = curl_easy_perform(curl);
    curl_slist_free_all(list);
    if (result == CURLE_PEER_FAILED_VERIFICATION)
        return error_set(
            err, ERR_INVALID,
            "the certificate of %s is not trusted, or is for another name; see --ca-file", server);
    if (result != CURLE_OK)
        return error_set(err, ERR_UNAVAILABLE, "cannot reach the server at %s: %s", server,
                         curl_easy_strerror(result));
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, code);
    return OK;
}

void api_put_escaped(struct buf *url, const char *before, struct view text)
{
    char *escaped =
        curl_easy_escape(NULL, text.size ? (const char *)text.data : "", (int)text.size);
    buf_printf(url, "%s%s", before, escaped);
    curl_free(escaped);
}

static void put_url(struct api *api, const struct api_request *request, struct buf *url)
{
    buf_printf(url, "%s%s", buf_text(&api->url), request->to_catalog ? "/v1" : "/admin/v1");
    for (const char *const *segment = request->path; *segment != NULL; segment++)
        api_put_escaped(url, "/", view_text(*segment));
    const char *separator = "?";
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)request->query, key, value) {
        api_put_escaped(url, separator, view_text(key));
        api_put_escaped(url, "=", json_view(value));
        if (json_is_integer(value))
            json_to_buf(value, url);
        separator = "&";
    }
}

static enum status status_of(long code)
{
    if (code == 404)
        return ERR_NOT_FOUND;
    if (code == 409)
        return ERR_EXISTS;
    return code / 100 == 4 ? ERR_INVALID : ERR_IO;
}

enum status api_send(struct api *api, const struct api_request *request, json_t **reply,
                     struct error *err)
{
    OWNED(buf_free) struct buf url = {0};
    OWNED(buf_free) struct buf sent = {0};
    OWNED(buf_free) struct buf received = {0};
    put_url(api, request, &url);
    api_prepare(api, api->curl, request->method, buf_text(&url));
    curl_easy_setopt(api->curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(api->curl, CURLOPT_WRITEDATA, &received);
    curl_easy_setopt(api->curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(api->curl, CURLOPT_USERNAME, api->login.user);
    curl_easy_setopt(api->curl, CURLOPT_PASSWORD, api->login.secret);
    if (api->login.token != NULL) {
        curl_easy_setopt(api->curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(api->curl, CURLOPT_XOAUTH2_BEARER, api->login.token);
    }
    /* curl repeats a request whose reused connection dies, and a commit must not come twice. */
    if (strcmp(request->method, "GET") != 0)
        curl_easy_setopt(api->curl, CURLOPT_FRESH_CONNECT, 1L);
    if (request->body != NULL) {
        json_to_buf(request->body, &sent);
        curl_easy_setopt(api->curl, CURLOPT_POSTFIELDS, buf_text(&sent));
    } else if (request->bytes.data != NULL) {
        curl_easy_setopt(api->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->bytes.size);
        curl_easy_setopt(api->curl, CURLOPT_POSTFIELDS, request->bytes.data);
    }
    struct download download = {api->curl, request->download, &received};
    if (request->download != NULL) {
        curl_easy_setopt(api->curl, CURLOPT_WRITEFUNCTION, save);
        curl_easy_setopt(api->curl, CURLOPT_WRITEDATA, &download);
    }
    if (request->is_slow)
        curl_easy_setopt(api->curl, CURLOPT_LOW_SPEED_TIME, 0L);
    long code = 0;
    static const char *const headers[] = {"Content-Type: application/json", NULL};
    TRY(api_transfer(api->curl, buf_text(&api->url), headers, &code, err));

    if (code / 100 == 2 && request->download != NULL)
        return OK;
    json_auto_t *json = code == 204 ? json_object() : json_from_view(buf_view(&received));
    if (code / 100 == 2 && json != NULL) {
        if (reply != NULL)
            *reply = json_incref(json);
        return OK;
    }
    const char *message = json_get_text(json_object_get(json, "error"), "message");
    if (message == NULL)
        return error_set(err, code / 100 == 5 ? ERR_IO : ERR_NOT_FOUND,
                         "the reply is not StreamLake's");
    if (code == 401 && api->login.user == NULL)
        return error_set(err, ERR_INVALID, "the server needs a login; give --credentials-file");
    return error_set(err, status_of(code), "%s", message);
}

enum status api_call(struct api *api, const char *method, const char *const *path,
                     const json_t *body, json_t **reply, struct error *err)
{
    return api_send(api, &(struct api_request){method, path, .body = body}, reply, err);
}
