#include "client/api.h"

#include "base/memory.h"

#include <curl/curl.h>

#define REPLY_MAX_BYTES (KIB * MIB)

enum {
    CONNECT_SECONDS = 10,
    SILENCE_SECONDS = 120,
};

enum status api_connect(struct api *api, const char *server, struct error *err)
{
    *api = (struct api){.curl = curl_easy_init()};
    ASSERT(api->curl != NULL);
    const char *scheme_end = strstr(server, "://");
    /* curl would take the next word of the URL for the host. */
    if (strcspn(scheme_end ? scheme_end + strlen("://") : server, "/") == 0)
        return error_set(err, ERR_INVALID, "the server's address '%s' has no host", server);
    buf_printf(&api->url, "%s%s", scheme_end ? "" : "http://", server);
    while (api->url.data[api->url.size - 1] == '/')
        api->url.size--;
    enum status status = api_call(api, "GET", API_PATH("status"), NULL, &api->status, err);
    if (status == ERR_NOT_FOUND || (status == OK && json_get_text(api->status, "kafka") == NULL))
        return error_set(err, ERR_INVALID, "%s is not StreamLake's HTTP address",
                         buf_text(&api->url));
    return status;
}

void api_close(struct api *api)
{
    curl_easy_cleanup(api->curl);
    buf_free(&api->url);
    json_decref(api->status);
}

static size_t collect(char *bytes, size_t size, size_t count, void *context)
{
    struct buf *out = context;
    buf_put(out, bytes, size * count);
    return out->size <= REPLY_MAX_BYTES ? size * count : 0;
}

static CURLcode transfer(CURL *curl, const char *method, const char *url, const char *body,
                         struct buf *reply)
{
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*"); /* the Kafka port cannot be proxied either */
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    if (body != NULL)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)SILENCE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    CURLcode result = curl_easy_perform(curl);
    curl_slist_free_all(headers);
    return result;
}

enum status api_call(struct api *api, const char *method, const char *const *path,
                     const json_t *body, json_t **reply, struct error *err)
{
    OWNED(buf_free) struct buf url = {0};
    OWNED(buf_free) struct buf sent = {0};
    OWNED(buf_free) struct buf received = {0};
    buf_printf(&url, "%s/admin/v1", buf_text(&api->url));
    for (; *path != NULL; path++) {
        char *segment = curl_easy_escape(api->curl, *path, 0);
        buf_printf(&url, "/%s", segment);
        curl_free(segment);
    }
    if (body != NULL)
        json_to_buf(body, &sent);
    CURLcode result =
        transfer(api->curl, method, buf_text(&url), body ? buf_text(&sent) : NULL, &received);
    if (result != CURLE_OK)
        return error_set(err, ERR_UNAVAILABLE, "cannot reach the server at %s: %s",
                         buf_text(&api->url), curl_easy_strerror(result));

    long code = 0;
    curl_easy_getinfo(api->curl, CURLINFO_RESPONSE_CODE, &code);
    json_auto_t *json = json_from_view(buf_view(&received));
    if (code == 200 && json != NULL) {
        if (reply != NULL)
            *reply = json_incref(json);
        return OK;
    }
    const char *message = json_get_text(json_object_get(json, "error"), "message");
    if (message == NULL || code == 404)
        return error_set(err, ERR_NOT_FOUND, "%s",
                         message ? message : "the reply is not StreamLake's");
    return error_set(err, code == 409 ? ERR_EXISTS : ERR_IO, "%s", message);
}
