/* Stores a file as an object, at once or in parts.
 *
 * 1. The object changes all at once, and only if it is still the version that the file started as.
 * 2. The server checks each body against the CRC of the file.
 */
#include "base/digest.h"
#include "format/xml.h"
#include "mount/exchange.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define PART_BYTES (32 * MIB)
#define COPIED_PART_MAX_BYTES (5 * KIB * MIB)
#define DIGEST_STEP_BYTES (256 * KIB)

enum {
    SENT_PARTS_MAX = 8000 /* with the copied ones, fewer than S3's 10,000 */
};

struct transfer {
    struct exchange exchange;
    const char *key;
    int fd;
    uint64_t kept_bytes;
    struct facts *facts;
    const char *id;
    int part_count;
    struct buf parts; /* as the XML that completes the upload */
};

static void transfer_free(struct transfer *transfer)
{
    exchange_free(&transfer->exchange);
    buf_free(&transfer->parts);
}

static uint64_t divide_up(uint64_t a, uint64_t b)
{
    return (a + b - 1) / b;
}

static int digest_span(struct file_span span, enum digest_kind kind, struct digest *out)
{
    OWNED(digester_free) struct digester digester = {0};
    OWNED(mem_release) uint8_t *bytes = mem_resize(NULL, DIGEST_STEP_BYTES);
    digester_want(&digester, kind);
    for (uint64_t done = 0; done < span.size;) {
        ssize_t got = pread(span.fd, bytes, MIN(span.size - done, DIGEST_STEP_BYTES),
                            (off_t)(span.start + done));
        if (got <= 0)
            return EIO;
        digester_add(&digester, view_of(bytes, (size_t)got));
        done += (uint64_t)got;
    }
    *out = digester_get(&digester, kind);
    return 0;
}

static int send_span(struct transfer *transfer, const char *const *query, struct file_span span)
{
    struct digest crc;
    PASS(digest_span(span, DIGEST_CRC32C, &crc));
    exchange_header(&transfer->exchange, "x-amz-checksum-crc32c: %s", digest_base64(crc).text);
    return exchange_run(&transfer->exchange,
                        (struct port_request){"PUT", transfer->key, query, .file = &span});
}

static void require_version(struct transfer *transfer)
{
    const char *etag = transfer->facts->etag.text;
    if (etag[0] != 0)
        exchange_header(&transfer->exchange, "If-Match: %s", etag);
    else
        exchange_header(&transfer->exchange, "If-None-Match: *");
}

static int put_once(struct transfer *transfer, struct file_span whole)
{
    struct exchange *exchange = &transfer->exchange;
    facts_put_headers(transfer->facts, &exchange->arena, &exchange->headers);
    require_version(transfer);
    PASS(send_span(transfer, NULL, whole));
    transfer->facts->etag = exchange_etag(exchange);
    return 0;
}

/* If the answer to a write is lost, the repeat finds its own bytes in the way. The time tells them
 * from those of another writer who made the same change, such as adding one to a counter. */
static int put_whole(struct transfer *transfer)
{
    struct file_span whole = {transfer->fd, 0, transfer->facts->size};
    int failure = put_once(transfer, whole);
    if (failure != ESTALE)
        return failure;
    OWNED(facts_free) struct facts found = {0};
    struct digest md5;
    PASS(remote_head(transfer->exchange.remote, transfer->key, S_IFREG, &found));
    if (!time_equal(found.modified, transfer->facts->modified))
        return ESTALE;
    PASS(digest_span(whole, DIGEST_MD5, &md5));
    if (strcmp(found.etag.text,
               arena_printf(&transfer->exchange.arena, "\"%s\"", digest_hex(md5).text)) != 0)
        return ESTALE;
    transfer->facts->etag = found.etag;
    return 0;
}

static struct view reply_member(struct exchange *exchange, const char *root, const char *name)
{
    return xml_text(xml_parse(&exchange->arena, buf_view(&exchange->reply.body), root), name);
}

static const char *next_part_number(struct transfer *transfer)
{
    return arena_printf(&transfer->exchange.arena, "%d", ++transfer->part_count);
}

static void note_part(struct transfer *transfer, struct view etag)
{
    buf_put_text(&transfer->parts, "<Part>");
    xml_integer(&transfer->parts, "PartNumber", transfer->part_count);
    xml_element(&transfer->parts, "ETag", etag);
    buf_put_text(&transfer->parts, "</Part>");
}

/* The parts are of one size, so that none is too small. */
static int copy_kept_parts(struct transfer *transfer)
{
    struct exchange *exchange = &transfer->exchange;
    uint64_t end = transfer->kept_bytes;
    for (uint64_t start = 0; start < end;) {
        uint64_t size = divide_up(end - start, divide_up(end - start, COPIED_PART_MAX_BYTES));
        exchange_source(exchange, "x-amz-copy-source", transfer->key);
        exchange_header(exchange, "x-amz-copy-source-if-match: %s", transfer->facts->etag.text);
        exchange_header(exchange, "x-amz-copy-source-range: bytes=%" PRIu64 "-%" PRIu64, start,
                        start + size - 1);
        const char *const *query =
            WORDS("partNumber", next_part_number(transfer), "uploadId", transfer->id);
        PASS(exchange_run(exchange, (struct port_request){"PUT", transfer->key, query}));
        note_part(transfer, reply_member(exchange, "CopyPartResult", "ETag"));
        start += size;
    }
    return 0;
}

static int send_new_parts(struct transfer *transfer)
{
    uint64_t end = transfer->facts->size;
    uint64_t step = MAX(PART_BYTES, divide_up(end, SENT_PARTS_MAX));
    for (uint64_t start = transfer->kept_bytes; start < end; start += step) {
        PASS(send_span(transfer,
                       WORDS("partNumber", next_part_number(transfer), "uploadId", transfer->id),
                       (struct file_span){transfer->fd, start, MIN(step, end - start)}));
        note_part(transfer, view_text(exchange_etag(&transfer->exchange).text));
    }
    return 0;
}

/* The server answers a repeated completion as it did the first. */
static int fill_and_complete(struct transfer *transfer)
{
    struct exchange *exchange = &transfer->exchange;
    buf_put_text(&transfer->parts, "<CompleteMultipartUpload>");
    PASS(copy_kept_parts(transfer));
    PASS(send_new_parts(transfer));
    buf_put_text(&transfer->parts, "</CompleteMultipartUpload>");
    require_version(transfer);
    exchange_header(exchange, "Content-Type: application/xml");
    PASS(exchange_run(exchange,
                      (struct port_request){"POST", transfer->key, WORDS("uploadId", transfer->id),
                                            .bytes = buf_view(&transfer->parts)}));
    struct etag etag = etag_of(reply_member(exchange, "CompleteMultipartUploadResult", "ETag"));
    if (etag.text[0] == 0)
        return EIO;
    transfer->facts->etag = etag;
    return 0;
}

static int put_in_parts(struct transfer *transfer)
{
    struct exchange *exchange = &transfer->exchange;
    facts_put_headers(transfer->facts, &exchange->arena, &exchange->headers);
    PASS(
        exchange_run(exchange, (struct port_request){"POST", transfer->key, WORDS("uploads", "")}));
    transfer->id =
        (const char *)reply_member(exchange, "InitiateMultipartUploadResult", "UploadId").data;
    int failure = transfer->id ? fill_and_complete(transfer) : EIO;
    /* After EIO the server is likely away. It aborts a forgotten upload by itself. */
    if (failure == 0 || failure == EIO)
        return failure;
    struct port_request abort = {"DELETE", transfer->key, WORDS("uploadId", transfer->id)};
    __attribute__((unused)) int logged = exchange_run(exchange, abort);
    return failure;
}

int remote_upload(struct remote *remote, const char *key, int fd, uint64_t kept_bytes,
                  struct facts *facts)
{
    OWNED(transfer_free) struct transfer transfer = {{remote}, key, fd, kept_bytes, facts};
    bool is_small = kept_bytes == 0 && facts->size <= PART_BYTES;
    int failure = is_small ? put_whole(&transfer) : put_in_parts(&transfer);
    return failure == ENOENT ? ESTALE : failure;
}
