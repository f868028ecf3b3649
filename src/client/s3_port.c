#include "client/s3_port.h"

#include "base/memory.h"
#include "client/api_internal.h"
#include "format/xml.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define REPLY_MAX_BYTES (32 * MIB)
#define TRANSFER_STEP_BYTES (256 * KIB)

struct sending {
    struct file_span span;
    uint64_t sent_bytes;
    int failure; /* an errno */
};

static size_t read_span(char *to, size_t size, size_t count, void *context)
{
    struct sending *sending = context;
    size_t wanted = MIN(size * count, sending->span.size - sending->sent_bytes);
    ssize_t got =
        pread(sending->span.fd, to, wanted, (off_t)(sending->span.start + sending->sent_bytes));
    if (got < 0 || (got == 0 && wanted > 0)) {
        sending->failure = got < 0 ? errno : EIO;
        return CURL_READFUNC_ABORT;
    }
    sending->sent_bytes += (uint64_t)got;
    return (size_t)got;
}

/* curl starts again if a connection that it reused turns out to be dead. */
static int seek_span(void *context, curl_off_t position, int origin)
{
    ((struct sending *)context)->sent_bytes = (uint64_t)position;
    return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
}

static void set_body(CURL *curl, struct view bytes, struct sending *file)
{
    if (file != NULL) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)TRANSFER_STEP_BYTES);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)file->span.size);
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, read_span);
        curl_easy_setopt(curl, CURLOPT_READDATA, file);
        curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, seek_span);
        curl_easy_setopt(curl, CURLOPT_SEEKDATA, file);
    } else if (bytes.data != NULL) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)bytes.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, bytes.data);
    }
}

static size_t collect(char *bytes, size_t size, size_t count, void *context)
{
    struct buf *out = context;
    buf_put(out, bytes, size * count);
    return out->size <= REPLY_MAX_BYTES ? size * count : 0;
}

static void set_reply(CURL *curl, const char *method, struct port_reply *reply)
{
    reply->code = 0;
    reply->headers.size = reply->body.size = 0;
    if (strcmp(method, "HEAD") == 0)
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)TRANSFER_STEP_BYTES);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply->body);
}

static void take_headers(CURL *curl, struct buf *out)
{
    for (struct curl_header *header = NULL;
         (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header)) != NULL;)
        buf_printf(out, "%s:%s\n", header->name, header->value);
}

static void sign(CURL *curl, const json_t *s3)
{
    OWNED(buf_free) struct buf scope = {0};
    buf_printf(&scope, "aws:amz:%.*s:s3", VIEW_ARGS(view_text(json_get_text(s3, "s3.region"))));
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, buf_text(&scope));
    curl_easy_setopt(curl, CURLOPT_USERNAME, json_get_text(s3, "s3.access-key-id"));
    curl_easy_setopt(curl, CURLOPT_PASSWORD, json_get_text(s3, "s3.secret-access-key"));
}

/* curl resolves the parts . and .. of a path that it signs, so it must not see them as parts. */
void port_put_path(struct buf *out, const char *path)
{
    for (struct view rest = view_text(path); rest.data != NULL;) {
        struct view part = view_split(&rest, '/');
        api_put_escaped(out, view_is(part, ".") || view_is(part, "..") ? "%2F" : "/", part);
    }
}

static void put_url(struct buf *url, const char *endpoint, const struct port_request *request)
{
    buf_put_text(url, endpoint);
    port_put_path(url, request->path);
    for (const char *const *word = request->query; word != NULL && *word != NULL; word += 2) {
        api_put_escaped(url, word == request->query ? "?" : "&", view_text(word[0]));
        api_put_escaped(url, "=", view_text(word[1]));
    }
}

enum status port_send(const struct api *api, struct port_link *link,
                      const struct port_request *request, struct port_reply *reply,
                      struct error *err)
{
    const json_t *s3 = json_object_get(api->status, "s3_config");
    const char *endpoint = json_get_text(s3, "s3.endpoint");
    if (endpoint == NULL)
        return error_set(err, ERR_INVALID, "the server names no S3 port");
    OWNED(buf_free) struct buf url = {0};
    put_url(&url, endpoint, request);
    OWNED(vec_free) VEC(const char *) headers = {0};
    vec_push(&headers, "x-amz-content-sha256: UNSIGNED-PAYLOAD");
    OWNED(buf_free) struct buf session = {0};
    if (api->login.token != NULL) {
        buf_printf(&session, "x-amz-security-token: %s", api->login.token);
        vec_push(&headers, buf_text(&session));
    }
    for (const char *const *line = request->headers; line != NULL && *line != NULL; line++)
        vec_push(&headers, *line);
    vec_push(&headers, NULL);

    CURL *curl = link->curl = link->curl ? link->curl : curl_easy_init();
    ASSERT(curl != NULL);
    struct sending sending = {request->file ? *request->file : (struct file_span){0}};
    api_prepare(api, curl, request->method, buf_text(&url));
    sign(curl, s3);
    set_body(curl, request->bytes, request->file ? &sending : NULL);
    set_reply(curl, request->method, reply);
    enum status status = api_transfer(curl, endpoint, headers.items, &reply->code, err);
    if (sending.failure != 0)
        return error_from_errno(err, sending.failure, "cannot read the file for %s", request->path);
    if (status == OK)
        take_headers(curl, &reply->headers);
    return status;
}

const char *port_fault(const struct port_reply *reply, const char *member, struct arena *arena)
{
    struct view text = xml_text(xml_parse(arena, buf_view(&reply->body), "Error"), member);
    return text.data ? (const char *)text.data : "";
}

void port_reply_free(struct port_reply *reply)
{
    buf_free(&reply->headers);
    buf_free(&reply->body);
}

void port_link_close(struct port_link *link)
{
    curl_easy_cleanup(link->curl);
    link->curl = NULL;
}

static enum status call_on_location(struct api *api, const char *method, const char *location,
                                    const struct file_span *file, struct error *err)
{
    const char *scheme_end = strstr(location, "://");
    if (scheme_end == NULL)
        return error_set(err, ERR_INVALID, "%s is not on the server's S3 port", location);
    OWNED(port_reply_free) struct port_reply reply = {0};
    OWNED(arena_free) struct arena arena = {0};
    struct port_request request = {method, scheme_end + strlen("://"), .file = file};
    TRY(port_send(api, &(struct port_link){api->curl}, &request, &reply, err));
    if (reply.code / 100 == 2)
        return OK;
    return error_set(err, ERR_IO, "%s of %s failed with status %ld: %s", method, location,
                     reply.code, port_fault(&reply, "Message", &arena));
}

enum status api_put_object(struct api *api, const char *location, FILE *file, struct error *err)
{
    struct stat about;
    if (fflush(file) != 0 || fstat(fileno(file), &about) != 0)
        return error_from_errno(err, errno, "cannot read the file for %s", location);
    return call_on_location(api, "PUT", location,
                            &(struct file_span){fileno(file), 0, (uint64_t)about.st_size}, err);
}

enum status api_delete_object(struct api *api, const char *location, struct error *err)
{
    return call_on_location(api, "DELETE", location, NULL, err);
}
