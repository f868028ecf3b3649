/* Takes aws-chunked framing off a body as it arrives, digests it, and passes it on.
 *
 * 1. Memory does not grow with the size of an object.
 * 2. Nothing names the bytes until their size and every digest that the client stated are checked.
 */
#include "access/auth/caller.h"
#include "access/s3/call.h"

#include <ctype.h>
#include <inttypes.h>

#define CHECKSUM_PREFIX "x-amz-checksum-"
#define XML_MAX_BYTES (8 * MIB)
#define LINE_MAX_BYTES (4 * KIB)
#define DIGEST_STEP_BYTES MIB

enum {
    BODIES_IN_FLIGHT_MAX = 256 /* each holds a few MiB */
};

enum status s3_payload_store(struct s3_call *call, struct error *err)
{
    call->payload.writer = blob_writer_new(call->service->blobs);
    if (++call->service->bodies_in_flight > BODIES_IN_FLIGHT_MAX)
        return s3_fail(call, err, S3_SLOW_DOWN, "%d bodies are already being received",
                       BODIES_IN_FLIGHT_MAX);
    return OK;
}

void s3_payload_free(struct s3_call *call)
{
    if (call->payload.writer != NULL)
        call->service->bodies_in_flight--;
    blob_writer_free(&call->payload.writer);
    digester_free(&call->payload.digests);
    buf_free(&call->payload.line);
    digester_free(&call->payload.signed_part);
    buf_free(&call->payload.stated_signature);
}

static bool is_framed(const struct s3_call *call)
{
    const char *encoding = s3_header(call, "Content-Encoding");
    return view_starts_with(view_text(s3_header(call, "x-amz-content-sha256")),
                            view_text("STREAMING-")) ||
           (encoding != NULL && strstr(encoding, "aws-chunked") != NULL &&
            (s3_header(call, "x-amz-decoded-content-length") || s3_header(call, "x-amz-trailer")));
}

/* A size of 0 if the header names a way of signing instead. */
static struct digest stated_sha256(const struct s3_call *call)
{
    return digest_from_hex(view_text(s3_header(call, "x-amz-content-sha256")));
}

struct checksum_search {
    const char *name;
    const char *value;
    size_t count;
};

static void find_checksum(void *context, const char *name, const char *value)
{
    struct checksum_search *search = context;
    if (strncasecmp(name, CHECKSUM_PREFIX, strlen(CHECKSUM_PREFIX)) == 0 &&
        strcasecmp(name, CHECKSUM_TYPE) != 0 && strcasecmp(name, CHECKSUM_ALGORITHM) != 0 &&
        strcasecmp(name, "x-amz-checksum-mode") != 0)
        *search = (struct checksum_search){name, value, search->count + 1};
}

static enum status expect_checksum(struct s3_call *call, struct error *err)
{
    struct s3_payload *payload = &call->payload;
    struct checksum_search search = {0};
    http_each_header(call->request, find_checksum, &search);
    const char *trailer = s3_header(call, "x-amz-trailer");
    if (trailer != NULL)
        find_checksum(&search, trailer, NULL);
    if (search.count > 1)
        return s3_fail(call, err, S3_INVALID_REQUEST, "a request may state only one checksum");
    const char *algorithm = search.count ? search.name + strlen(CHECKSUM_PREFIX)
                                         : s3_header(call, "x-amz-sdk-checksum-algorithm");
    TRY(s3_algorithm(call, view_text(algorithm), &payload->checksum, err));
    payload->stated_checksum = search.value;
    payload->checksum_in_trailer = search.count > 0 && search.value == NULL;
    return OK;
}

static enum status too_large(struct s3_call *call, struct error *err)
{
    return s3_fail(call, err, S3_TOO_LARGE, "this call's body is limited to %" PRIu64 " MiB",
                   call->payload.limit_bytes / MIB);
}

enum status s3_payload_begin(struct s3_call *call, bool checksummed, struct error *err)
{
    struct s3_payload *payload = &call->payload;
    payload->limit_bytes = payload->writer ? S3_PUT_MAX_BYTES : XML_MAX_BYTES;
    payload->stated_bytes = http_body_size(call->request);
    if (is_framed(call)) {
        payload->framing = FRAMING_SIZE;
        const char *size = s3_header(call, "x-amz-decoded-content-length");
        payload->stated_bytes = -1;
        if (size != NULL && (!view_to_integer(view_text(size), &payload->stated_bytes) ||
                             payload->stated_bytes < 0))
            return s3_fail(call, err, S3_INVALID_ARGUMENT,
                           "x-amz-decoded-content-length must be a whole number");
    }
    if (payload->stated_bytes > (int64_t)payload->limit_bytes)
        return too_large(call, err);
    const char *md5 = s3_header(call, "Content-MD5");
    if (md5 != NULL && digest_from_base64(view_text(md5)).size != 16)
        return s3_fail(call, err, S3_INVALID_DIGEST, "Content-MD5 is not an MD5 in base64");
    if (checksummed)
        TRY(expect_checksum(call, err));
    digester_want(&payload->digests, payload->checksum);
    digester_want(&payload->signed_part, payload->chain.is_used ? DIGEST_SHA256 : DIGEST_NONE);
    if (md5 != NULL || payload->writer != NULL)
        digester_want(&payload->digests, DIGEST_MD5);
    if (stated_sha256(call).size > 0)
        digester_want(&payload->digests, DIGEST_SHA256);
    return OK;
}

static enum status add_data(struct s3_call *call, struct view bytes, struct error *err)
{
    struct s3_payload *payload = &call->payload;
    payload->size += bytes.size;
    if (payload->size > payload->limit_bytes)
        return too_large(call, err);
    digester_add(&payload->digests, bytes);
    if (payload->chain.is_used)
        digester_add(&payload->signed_part, bytes);
    if (payload->writer != NULL)
        return blob_write(payload->writer, bytes, err);
    buf_put_view(&call->request->body, bytes);
    return OK;
}

static enum status bad_framing(struct s3_call *call, struct error *err)
{
    return s3_fail(call, err, S3_INCOMPLETE_BODY, "the aws-chunked body is malformed or cut short");
}

/* Checks the signature of the chunk or the trailer that has just ended. */
static enum status check_signed_part(struct s3_call *call, bool is_trailer, struct view signature,
                                     struct error *err)
{
    struct s3_payload *payload = &call->payload;
    if (!payload->chain.is_used)
        return OK;
    struct digest hash = digester_get(&payload->signed_part, DIGEST_SHA256);
    digester_free(&payload->signed_part);
    payload->signed_part = (struct digester){0};
    digester_want(&payload->signed_part, DIGEST_SHA256);
    payload->has_unsigned_trailer = false;
    if (signature_chain_step(&payload->chain, is_trailer, hash, signature))
        return OK;
    caller_audit_failed_login(call->request->caller, (struct view){0},
                              "a chunk's signature is wrong");
    return s3_fail(call, err, S3_BAD_SIGNATURE, "a part of the body does not match its signature");
}

static enum status end_chunk(struct s3_call *call, struct error *err)
{
    return check_signed_part(call, false, buf_view(&call->payload.stated_signature), err);
}

static enum status start_chunk(struct s3_call *call, struct view line, struct error *err)
{
    struct s3_payload *payload = &call->payload;
    struct view size = view_split(&line, ';'); /* a signature may follow */
    char *end;
    if (size.size == 0 || !isxdigit(size.data[0]))
        return bad_framing(call, err);
    payload->chunk_left = strtoull((const char *)size.data, &end, 16);
    payload->framing = payload->chunk_left > 0 ? FRAMING_DATA : FRAMING_TRAILER;
    if ((uint8_t *)end != size.data + size.size)
        return bad_framing(call, err);
    view_split(&line, '=');
    payload->stated_signature.size = 0;
    buf_put_view(&payload->stated_signature, line);
    return payload->chunk_left > 0 ? OK : end_chunk(call, err);
}

static enum status take_trailer(struct s3_call *call, struct view line, struct error *err)
{
    struct s3_payload *payload = &call->payload;
    struct view name = view_trim(view_split(&line, ':'));
    if (view_is(name, "x-amz-trailer-signature"))
        return check_signed_part(call, true, view_trim(line), err);
    if (payload->chain.is_used && name.size > 0) {
        OWNED(buf_free) struct buf text = {0};
        buf_printf(&text, "%.*s:%.*s\n", VIEW_ARGS(name), VIEW_ARGS(view_trim(line)));
        digester_add(&payload->signed_part, buf_view(&text));
        payload->has_unsigned_trailer = true;
    }
    const char *wanted = s3_checksums[payload->checksum].header;
    if (wanted != NULL && payload->stated_checksum == NULL && line.data != NULL &&
        name.size == strlen(wanted) && strncasecmp((const char *)name.data, wanted, name.size) == 0)
        payload->stated_checksum = arena_text(call->arena, view_trim(line));
    return OK;
}

static enum status end_line(struct s3_call *call, struct error *err)
{
    struct s3_payload *payload = &call->payload;
    const char *text = buf_text(&payload->line);
    struct view line = view_of(text, payload->line.size);
    while (line.size > 0 && isspace(line.data[line.size - 1]))
        line.size--;
    payload->line.size = 0;
    if (payload->framing == FRAMING_SIZE)
        return start_chunk(call, line, err);
    if (payload->framing == FRAMING_TRAILER)
        return take_trailer(call, line, err);
    payload->framing = FRAMING_SIZE;
    return line.size == 0 ? end_chunk(call, err) : bad_framing(call, err);
}

enum status s3_payload_add(struct s3_call *call, struct view bytes, struct error *err)
{
    struct s3_payload *payload = &call->payload;
    if (payload->framing == FRAMING_NONE)
        return add_data(call, bytes, err);
    while (bytes.size > 0) {
        if (payload->framing == FRAMING_DATA) {
            size_t size = MIN(bytes.size, payload->chunk_left);
            TRY(add_data(call, view_of(bytes.data, size), err));
            bytes = view_from(bytes, size);
            payload->chunk_left -= size;
            payload->framing = payload->chunk_left > 0 ? FRAMING_DATA : FRAMING_DATA_END;
            continue;
        }
        struct view part = view_split(&bytes, '\n');
        if (payload->line.size + part.size > LINE_MAX_BYTES)
            return bad_framing(call, err);
        buf_put_view(&payload->line, part);
        if (bytes.data != NULL)
            TRY(end_line(call, err));
    }
    return OK;
}

static bool has_digest(const struct s3_payload *payload, enum digest_kind kind,
                       struct digest stated)
{
    struct digest found = digester_get(&payload->digests, kind);
    return view_equal(digest_view(&found), digest_view(&stated));
}

static enum status check_digests(struct s3_call *call, struct error *err)
{
    const struct s3_payload *payload = &call->payload;
    struct view md5 = view_text(s3_header(call, "Content-MD5"));
    if (md5.data != NULL && !has_digest(payload, DIGEST_MD5, digest_from_base64(md5)))
        return s3_fail(call, err, S3_BAD_DIGEST, "the body does not match its Content-MD5");
    struct digest sha256 = stated_sha256(call);
    if (sha256.size > 0 && !has_digest(payload, DIGEST_SHA256, sha256))
        return s3_fail(call, err, S3_BAD_SHA256, "the body does not match x-amz-content-sha256");
    struct view checksum = view_text(payload->stated_checksum);
    if (checksum.data == NULL && payload->checksum_in_trailer)
        return s3_fail(call, err, S3_INCOMPLETE_BODY, "the trailer with the checksum is missing");
    if (checksum.data && !has_digest(payload, payload->checksum, digest_from_base64(checksum)))
        return s3_fail(call, err, S3_BAD_DIGEST, "the body does not match its %s",
                       s3_checksums[payload->checksum].algorithm);
    return OK;
}

enum status s3_payload_end(struct s3_call *call, struct error *err)
{
    struct s3_payload *payload = &call->payload;
    if (payload->line.size > 0)
        TRY(end_line(call, err));
    if (payload->framing != FRAMING_NONE && payload->framing != FRAMING_TRAILER)
        return bad_framing(call, err);
    if (payload->has_unsigned_trailer)
        return s3_fail(call, err, S3_BAD_SIGNATURE, "the trailer has no signature");
    if (payload->stated_bytes >= 0 && (uint64_t)payload->stated_bytes != payload->size)
        return s3_fail(call, err, S3_INCOMPLETE_BODY,
                       "the body has %" PRIu64 " bytes, and not the %" PRId64 " that were stated",
                       payload->size, payload->stated_bytes);
    TRY(check_digests(call, err));
    if (payload->writer == NULL)
        return OK;
    s3_payload_describe(call);
    return blob_finish(payload->writer, err);
}

enum status s3_read_slice(struct s3_call *call, struct s3_slice slice, struct digester *digester,
                          struct error *err)
{
    OWNED(blob_close) struct blob_reader *reader = NULL;
    OWNED(mem_release) uint8_t *bytes = mem_resize(NULL, DIGEST_STEP_BYTES);
    TRY(blob_open(call->service->blobs, slice.blob, &reader, err));
    for (uint64_t done = 0; done < slice.size; done += DIGEST_STEP_BYTES) {
        size_t step = MIN(slice.size - done, DIGEST_STEP_BYTES);
        TRY(blob_read(reader, slice.start + done, step, bytes, err));
        digester_add(digester, view_of(bytes, step));
        if (call->payload.writer != NULL)
            TRY(blob_write(call->payload.writer, view_of(bytes, step), err));
    }
    return OK;
}

void s3_payload_describe(struct s3_call *call)
{
    const struct s3_payload *payload = &call->payload;
    attribute_put_text(&call->attributes, ATTRIBUTE_ETAG,
                       digest_hex(digester_get(&payload->digests, DIGEST_MD5)).text);
    if (payload->checksum != DIGEST_NONE)
        attribute_put_text(&call->attributes, s3_checksums[payload->checksum].header,
                           digest_base64(digester_get(&payload->digests, payload->checksum)).text);
}

struct named_blob s3_payload_stage(struct s3_call *call)
{
    struct named_blob target = {blob_stage(call->payload.writer, &call->batch), call->payload.size,
                                call->now_ms, .attributes = buf_view(&call->attributes)};
    http_set_header(call->request, "ETag", "%s", s3_etag(&target).text);
    s3_send_attributes(call, target.attributes, s3_is_checksum);
    return target;
}
