/* A request is passed on once at most, with its caller's credentials. If its home cannot be
 * reached it is handled here, which is safe, as every commit is guarded by its conditions. */
#include "access/http/relay.h"

#include "access/auth/token.h"
#include "access/http/gate.h"
#include "cluster/feed.h"
#include "stream/owners.h"

#include "base/trust.h"

#include <curl/curl.h>
#include <microhttpd.h>

enum {
    CONNECT_MS = 1000
};

static const struct node *home_of_table(struct http_request *request, const struct roster *roster)
{
    struct table_name name;
    return table_name_of(request->parts[0], request->parts[1], &name)
               ? roster_table_owner(roster, &name)
               : NULL;
}

static const struct node *home_of_first_table(struct http_request *request,
                                              const struct roster *roster)
{
    json_auto_t *body = json_from_view(buf_view(&request->body));
    const json_t *table =
        json_object_get(json_array_get(json_object_get(body, "table-changes"), 0), "identifier");
    struct table_name name;
    /* Engines that commit this way use namespaces of one level. */
    struct view space = json_view(json_array_get(json_object_get(table, "namespace"), 0));
    return space.data != NULL && json_is_string(json_object_get(table, "name")) &&
                   table_name_of(space, json_view(json_object_get(table, "name")), &name)
               ? roster_table_owner(roster, &name)
               : NULL;
}

static struct topic *topic_named(struct http_request *request)
{
    return topic_find(request->options->streams, request->parts[0]);
}

static const struct node *home_of_partition(struct http_request *request,
                                            const struct roster *roster)
{
    OWNED(topic_release) struct topic *topic = topic_named(request);
    int64_t partition;
    if (!view_to_integer(request->parts[1], &partition) || partition != (int32_t)partition)
        return NULL;
    const struct stream *stream = topic_stream(topic, (int32_t)partition);
    return stream ? stream_owner(stream, roster) : NULL;
}

static const struct node *home_of_topic(struct http_request *request, const struct roster *roster)
{
    OWNED(topic_release) struct topic *topic = topic_named(request);
    if (topic == NULL)
        return NULL;
    struct table_name name = topic_options(topic).table_name;
    return roster_table_owner(roster, &name);
}

static const struct node *home_of_group(struct http_request *request, const struct roster *roster)
{
    return roster_name_owner(roster, request->parts[0]);
}

static const struct node *home_of_pool(struct http_request *request, const struct roster *roster)
{
    (void)request;
    return roster_steward(roster);
}

/* NULL if any node will do. */
static const struct node *find_home(struct http_request *request, const struct roster *roster)
{
    static const struct {
        const char *route_start;
        const struct node *(*find)(struct http_request *request, const struct roster *roster);
    } homes[] = {
        {"/v1/namespaces/*/tables/*", home_of_table},
        {"/v1/transactions/commit", home_of_first_table},
        {"/admin/v1/tables/*/*", home_of_table},
        {"/admin/v1/topics/*/partitions/*", home_of_partition},
        {"/admin/v1/topics/*", home_of_topic},
        {"/admin/v1/groups/*", home_of_group},
        {"/admin/v1/pool", home_of_pool},
    };
    for (size_t i = 0; i < COUNT_OF(homes); i++)
        if (view_starts_with(view_text(request->route->path), view_text(homes[i].route_start)))
            return homes[i].find(request, roster);
    return NULL;
}

struct relaying {
    struct http_request *request;
    struct cluster *cluster;
    const struct node *home;
    CURL *curl;
    struct curl_slist *headers;
    struct buf url;
    bool has_query;
};

static void relaying_free(struct relaying *relaying)
{
    curl_easy_cleanup(relaying->curl);
    curl_slist_free_all(relaying->headers);
    buf_free(&relaying->url);
}

/* Those that are about one connection, or about where a page came from. */
static bool stays_behind(const char *name)
{
    static const char *const names[] = {
        "Connection", "Content-Length",    "Date",   "Expect",
        "Host",       "Keep-Alive",        "Origin", "Sec-Fetch-Site",
        "TE",         "Transfer-Encoding", "Upgrade"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return true;
    return false;
}

static void add_header(void *context, const char *name, const char *value)
{
    struct relaying *relaying = context;
    relaying->headers = curl_slist_append(
        relaying->headers, arena_printf(&relaying->request->arena, "%s: %s", name, value));
}

static void copy_header(void *context, const char *name, const char *value)
{
    if (!stays_behind(name) && strpbrk(name, "\r\n") == NULL && strpbrk(value, "\r\n") == NULL)
        add_header(context, name, value);
}

/* The HTTP library has turned each '+' into a space, and left the rest as it came. */
static void put_as_sent(struct buf *url, const char *text)
{
    for (; *text != 0; text++)
        buf_put_u8(url, *text == ' ' ? '+' : (uint8_t)*text);
}

static enum MHD_Result copy_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                      const char *value)
{
    (void)kind;
    struct relaying *relaying = context;
    buf_put_u8(&relaying->url, relaying->has_query ? '&' : '?');
    relaying->has_query = true;
    put_as_sent(&relaying->url, name);
    if (value != NULL) {
        buf_put_u8(&relaying->url, '=');
        put_as_sent(&relaying->url, value);
    }
    return MHD_YES;
}

static size_t collect(char *bytes, size_t size, size_t count, void *reply)
{
    buf_put(reply, bytes, size * count);
    return size * count;
}

/* A node that has stopped dead keeps the connection open, so its lease is what is watched. */
static int is_in_vain(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    const struct relaying *relaying = context;
    OWNED(roster_release) struct roster *roster = cluster_roster(relaying->cluster);
    return roster_find(roster, relaying->home->life) == NULL ||
           !cluster_is_self(relaying->cluster,
                            roster_find(roster, cluster_life(relaying->cluster)));
}

static void prepare(struct relaying *relaying)
{
    struct http_request *request = relaying->request;
    const struct http_options *options = request->options;
    const struct buf *body = request->receiver ? request->receiver->kept : &request->body;
    const char *token = token_of_relay(options->auth, http_peer(request), &request->arena);
    CURL *curl = relaying->curl = curl_easy_init();
    http_each_header(request, copy_header, relaying);
    add_header(relaying, RELAY_HEADER, token ? token : "-");
    relaying->headers = curl_slist_append(relaying->headers, "Expect:");
    buf_put_text(&relaying->url, request->path);
    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, copy_parameter, relaying);
    curl_easy_setopt(curl, CURLOPT_URL, relaying->home->url);
    curl_easy_setopt(curl, CURLOPT_REQUEST_TARGET, buf_text(&relaying->url));
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CAINFO,
                     options->tls_ca_file ? options->tls_ca_file : system_ca_file());
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
    if (body->size > 0) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body->data);
    }
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, relaying->headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &request->reply);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_in_vain);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, relaying);
}

static void take_answer(struct relaying *relaying)
{
    struct http_request *request = relaying->request;
    long status;
    curl_easy_getinfo(relaying->curl, CURLINFO_RESPONSE_CODE, &status);
    request->status = (unsigned)status;
    for (struct curl_header *header = NULL;
         (header = curl_easy_nextheader(relaying->curl, CURLH_HEADER, -1, header)) != NULL;)
        if (!stays_behind(header->name))
            http_set_header(request, arena_text(&request->arena, view_text(header->name)), "%s",
                            header->value);
}

static struct cluster *cluster_for(const struct http_request *request)
{
    return request->options->streams ? streams_cluster(request->options->streams) : NULL;
}

enum status relay_prepare(struct http_request *request, struct error *err)
{
    return feed_sync(cluster_for(request), err);
}

enum status relay_pass_on(struct http_request *request, bool *answered, struct error *err)
{
    OWNED(relaying_free) struct relaying relaying = {request, cluster_for(request)};
    OWNED(roster_release) struct roster *roster = cluster_roster(relaying.cluster);
    *answered = false;
    if (roster == NULL || http_header(request, RELAY_HEADER) != NULL ||
        (request->receiver != NULL && request->receiver->kept == NULL))
        return OK;
    relaying.home = find_home(request, roster);
    if (relaying.home == NULL || relaying.home->life == cluster_life(relaying.cluster))
        return OK;
    prepare(&relaying);
    CURLcode result = curl_easy_perform(relaying.curl);
    *answered = result == CURLE_OK;
    if (*answered) {
        take_answer(&relaying);
        return OK;
    }
    long sent_bytes = 0;
    curl_easy_getinfo(relaying.curl, CURLINFO_REQUEST_SIZE, &sent_bytes);
    request->reply.size = 0;
    if (sent_bytes == 0 || strcmp(request->method, "GET") == 0 ||
        strcmp(request->method, "HEAD") == 0)
        return relay_prepare(request, err);
    return error_set(err, ERR_UNKNOWN_OUTCOME, "node %s took the request, and did not answer: %s",
                     relaying.home->url, curl_easy_strerror(result));
}
