/* Uploads in parts. Completing one joins the parts' blobs, and writes no data. */
#include "access/s3/call.h"
#include "base/hex.h"
#include "object/uploads.h"

#include <inttypes.h>

#define PART_MIN_BYTES (5 * MIB)

enum {
    PARTS_MAX = 10000
};

static enum status read_upload(struct s3_call *call, struct upload *out, struct error *err)
{
    *out = (struct upload){0};
    struct uuid id;
    enum status status = uuid_parse(http_query(call->request, "uploadId"), &id)
                             ? upload_read(&call->batch, call->arena, id, out, err)
                             : ERR_NOT_FOUND;
    if (status == ERR_NOT_FOUND || (status == OK && !view_equal(out->name, call->name)))
        return s3_fail(call, err, S3_NO_SUCH_UPLOAD,
                       "the upload does not exist; it may have been completed, aborted or expired");
    return status;
}

static enum status algorithm_of(struct s3_call *call, const struct upload *upload,
                                enum digest_kind *out, struct error *err)
{
    return s3_algorithm(call, attribute_get(upload->attributes, CHECKSUM_ALGORITHM), out, err);
}

static enum status choose_checksum(struct s3_call *call, struct error *err)
{
    enum digest_kind kind;
    TRY(s3_algorithm(call, view_text(s3_header(call, CHECKSUM_ALGORITHM)), &kind, err));
    if (kind == DIGEST_NONE)
        return OK;
    const char *type = s3_header(call, CHECKSUM_TYPE);
    if (type == NULL)
        type = kind == DIGEST_CRC64NVME ? "FULL_OBJECT" : "COMPOSITE";
    if (strcmp(type, "COMPOSITE") != 0 &&
        (strcmp(type, "FULL_OBJECT") != 0 || !digest_is_crc(kind)))
        return s3_fail(call, err, S3_INVALID_REQUEST,
                       "the checksum type must be COMPOSITE or, for a CRC, FULL_OBJECT");
    attribute_put_text(&call->attributes, CHECKSUM_ALGORITHM, s3_checksums[kind].algorithm);
    attribute_put_text(&call->attributes, CHECKSUM_TYPE, type);
    return OK;
}

static void begin_reply(struct s3_call *call, const char *root)
{
    s3_begin_xml(call->request, root);
    xml_element(&call->request->reply, "Bucket", call->bucket);
    xml_element(&call->request->reply, "Key", call->key);
}

static enum status keep_lock(struct s3_call *call, struct error *err)
{
    OWNED(buf_free) struct buf lock = {0};
    TRY(s3_take_lock(call, err));
    object_lock_encode(call->lock, &lock);
    attribute_put(&call->attributes, view_text(ATTRIBUTE_LOCK), buf_view(&lock));
    return OK;
}

enum status s3_create_upload(struct s3_call *call, struct error *err)
{
    call->attributes.size = 0;
    TRY(s3_take_metadata(call, err));
    TRY(s3_take_tags(call, err));
    TRY(choose_checksum(call, err));
    TRY(keep_lock(call, err));
    struct upload upload = {.name = call->name, .attributes = buf_view(&call->attributes)};
    upload_create(&call->batch, &upload, call->now_ms);
    s3_send_attributes(call, upload.attributes, s3_is_checksum);
    begin_reply(call, "InitiateMultipartUploadResult");
    buf_printf(&call->request->reply, "<UploadId>%s</UploadId></InitiateMultipartUploadResult>",
               uuid_format(upload.id).text);
    return OK;
}

static enum status read_part_number(struct s3_call *call, int64_t *out, struct error *err)
{
    if (view_to_integer(http_query(call->request, "partNumber"), out) && *out >= 1 &&
        *out <= PARTS_MAX)
        return OK;
    return s3_fail(call, err, S3_INVALID_ARGUMENT, "partNumber must be from 1 to %d", PARTS_MAX);
}

/* Every part gets the upload's checksum, whether or not the client states it. */
enum status s3_prepare_part(struct s3_call *call, struct error *err)
{
    struct s3_payload *payload = &call->payload;
    struct upload upload;
    enum digest_kind kind;
    TRY(read_part_number(call, &(int64_t){0}, err));
    TRY(read_upload(call, &upload, err));
    TRY(algorithm_of(call, &upload, &kind, err));
    if (kind != DIGEST_NONE && payload->checksum != DIGEST_NONE && payload->checksum != kind)
        return s3_fail(call, err, S3_INVALID_REQUEST, "this upload's checksum is %s",
                       s3_checksums[kind].algorithm);
    if (kind != DIGEST_NONE)
        payload->checksum = kind;
    digester_want(&payload->digests, kind);
    digester_want(&payload->digests, DIGEST_MD5);
    return OK;
}

static enum status stage_part(struct s3_call *call, struct named_blob target, struct error *err)
{
    struct upload upload;
    struct upload_part part = {.target = target};
    TRY(read_part_number(call, &part.number, err));
    TRY(read_upload(call, &upload, err));
    return upload_put_part(&call->batch, &upload, part, err);
}

enum status s3_put_part(struct s3_call *call, struct error *err)
{
    return stage_part(call, s3_payload_stage(call), err);
}

static enum status read_copy_range(struct s3_call *call, struct s3_slice *slice, struct error *err)
{
    struct view rest = view_text(s3_header(call, "x-amz-copy-source-range"));
    if (rest.data == NULL)
        return OK;
    int64_t first;
    int64_t last;
    if (!view_is(view_split(&rest, '='), "bytes") || rest.data == NULL ||
        !view_to_integer(view_split(&rest, '-'), &first) || !view_to_integer(rest, &last) ||
        last < first || (uint64_t)last >= slice->size)
        return s3_fail(call, err, S3_INVALID_ARGUMENT,
                       "x-amz-copy-source-range must be bytes=FIRST-LAST, within the source's "
                       "%" PRIu64 " bytes",
                       slice->size);
    slice->start = (uint64_t)first;
    slice->size = (uint64_t)(last - first + 1);
    return OK;
}

/* The bytes are read once, for the part's MD5 and checksum. Only a range is also written. */
enum status s3_prepare_part_copy(struct s3_call *call, struct error *err)
{
    struct named_blob source;
    TRY(s3_prepare_part(call, err));
    TRY(s3_read_source(call, &source, err));
    call->copied = (struct s3_slice){source.blob, 0, source.size};
    TRY(read_copy_range(call, &call->copied, err));
    if (call->copied.size > S3_PUT_MAX_BYTES)
        return s3_fail(call, err, S3_TOO_LARGE, "a part is limited to 5 GiB");
    if (call->copied.size < source.size)
        TRY(s3_payload_store(call, err));
    TRY(s3_read_slice(call, call->copied, &call->payload.digests, err));
    s3_payload_describe(call);
    return call->payload.writer ? blob_finish(call->payload.writer, err) : OK;
}

enum status s3_copy_part(struct s3_call *call, struct error *err)
{
    struct named_blob part = {call->copied.blob, call->copied.size, call->now_ms,
                              .attributes = buf_view(&call->attributes)};
    if (call->payload.writer != NULL)
        part.blob = blob_stage(call->payload.writer, &call->batch);
    s3_reply_copied(call, "CopyPartResult", &part);
    return stage_part(call, part, err);
}

enum status s3_list_parts(struct s3_call *call, struct error *err)
{
    int64_t room = S3_PAGE_MAX;
    int64_t last = 0;
    TRY(s3_query_count(call, "max-parts", &room, err));
    TRY(s3_query_count(call, "part-number-marker", &last, err));
    room = MIN(room, S3_PAGE_MAX);
    struct upload upload;
    OWNED(vec_free) struct upload_parts parts = {0};
    TRY(read_upload(call, &upload, err));
    TRY(upload_read_parts(&call->batch, call->arena, &upload, &parts, err));

    struct buf *out = &call->request->reply;
    begin_reply(call, "ListPartsResult");
    xml_element(out, "UploadId", http_query(call->request, "uploadId"));
    xml_integer(out, "MaxParts", room);
    xml_integer(out, "PartNumberMarker", last);
    vec_each(part, &parts) {
        if (part->number <= last || room-- <= 0)
            continue;
        last = part->number;
        buf_put_text(out, "<Part>");
        xml_integer(out, "PartNumber", part->number);
        xml_time(out, "LastModified", part->target.modified_ms);
        xml_element(out, "ETag", view_text(s3_etag(&part->target).text));
        xml_integer(out, "Size", (int64_t)part->target.size);
        s3_put_checksums(out, part->target.attributes);
        buf_put_text(out, "</Part>");
    }
    xml_integer(out, "NextPartNumberMarker", last);
    xml_boolean(out, "IsTruncated", room < 0);
    buf_put_text(out, "<StorageClass>STANDARD</StorageClass></ListPartsResult>");
    return OK;
}

enum status s3_abort_upload(struct s3_call *call, struct error *err)
{
    struct upload upload;
    TRY(read_upload(call, &upload, err));
    call->request->status = 204;
    return upload_end(&call->batch, &upload, err);
}

/* The object that the chosen parts make. */
struct assembly {
    struct upload_parts parts;
    size_t next; /* the first of them that may still be chosen */
    VEC(struct uuid) chosen;
    uint64_t last_size;
    bool has_short_part; /* before the last */
    uint64_t size;
    enum digest_kind checksum;
    bool composite;
    struct digester etags;
    struct digester checksums;
};

static void assembly_free(struct assembly *assembly)
{
    vec_free(&assembly->parts);
    vec_free(&assembly->chosen);
    digester_free(&assembly->etags);
    digester_free(&assembly->checksums);
}

static bool is_as_listed(const struct named_blob *part, const struct xml_node *listed)
{
    for (size_t kind = DIGEST_NONE + 1; kind < DIGEST_KINDS; kind++) {
        struct view stated = xml_text(listed, s3_checksums[kind].element);
        if (stated.size > 0 &&
            !view_equal(stated, attribute_get(part->attributes, s3_checksums[kind].header)))
            return false;
    }
    return s3_etag_matches(xml_text(listed, "ETag"), part);
}

static void add_part(struct assembly *assembly, const struct named_blob *part)
{
    assembly->has_short_part |= assembly->chosen.count > 0 && assembly->last_size < PART_MIN_BYTES;
    assembly->last_size = part->size;
    vec_push(&assembly->chosen, part->blob);
    assembly->size += part->size;
    struct digest md5 = digest_from_hex(attribute_get(part->attributes, ATTRIBUTE_ETAG));
    digester_add(&assembly->etags, digest_view(&md5));
    if (assembly->checksum == DIGEST_NONE)
        return;
    struct digest sum = digest_from_base64(
        attribute_get(part->attributes, s3_checksums[assembly->checksum].header));
    if (assembly->composite)
        digester_add(&assembly->checksums, digest_view(&sum));
    else
        digester_add_crc(&assembly->checksums, assembly->checksum, digest_view(&sum), part->size);
}

static enum status choose_part(struct s3_call *call, struct assembly *assembly,
                               const struct xml_node *listed, struct error *err)
{
    const struct upload_part *parts = assembly->parts.items;
    int64_t number;
    if (!view_to_integer(view_trim(xml_text(listed, "PartNumber")), &number))
        return s3_fail(call, err, S3_MALFORMED_XML, "each Part needs a PartNumber");
    if (assembly->next > 0 && number <= parts[assembly->next - 1].number)
        return s3_fail(call, err, S3_INVALID_PART_ORDER, "parts must be in ascending order");
    while (assembly->next < assembly->parts.count && parts[assembly->next].number < number)
        assembly->next++;
    if (assembly->next == assembly->parts.count || parts[assembly->next].number != number ||
        !is_as_listed(&parts[assembly->next].target, listed))
        return s3_fail(call, err, S3_INVALID_PART,
                       "part %" PRId64 " is missing, or has another ETag or checksum", number);
    add_part(assembly, &parts[assembly->next++].target);
    return OK;
}

static enum status choose_parts(struct s3_call *call, const struct upload *upload,
                                struct assembly *assembly, struct error *err)
{
    const struct xml_node *body;
    TRY(s3_xml_body(call, "CompleteMultipartUpload", &body, err));
    TRY(upload_read_parts(&call->batch, call->arena, upload, &assembly->parts, err));
    TRY(algorithm_of(call, upload, &assembly->checksum, err));
    assembly->composite = view_is(attribute_get(upload->attributes, CHECKSUM_TYPE), "COMPOSITE");
    digester_want(&assembly->etags, DIGEST_MD5);
    digester_want(&assembly->checksums, assembly->checksum);
    for (const struct xml_node *part = xml_child(body, "Part"); part; part = xml_next(part))
        TRY(choose_part(call, assembly, part, err));
    if (assembly->chosen.count == 0)
        return s3_fail(call, err, S3_MALFORMED_XML, "list at least one Part");
    if (assembly->has_short_part)
        return s3_fail(call, err, S3_TOO_SMALL, "every part but the last needs 5 MiB");
    struct view stated = view_text(s3_header(call, "x-amz-mp-object-size"));
    int64_t size;
    if (stated.data != NULL &&
        (!view_to_integer(stated, &size) || (uint64_t)size != assembly->size))
        return s3_fail(call, err, S3_INVALID_REQUEST, "the parts do not have the stated size");
    return OK;
}

/* Checks the checksum that the request states for the whole object, if any, and keeps ours. */
static enum status settle_checksum(struct s3_call *call, const struct assembly *assembly,
                                   struct error *err)
{
    for (size_t kind = DIGEST_NONE + 1; kind < DIGEST_KINDS; kind++)
        if (kind != assembly->checksum && s3_header(call, s3_checksums[kind].header) != NULL)
            return s3_fail(call, err, S3_INVALID_REQUEST, "the upload was not started with %s",
                           s3_checksums[kind].algorithm);
    if (assembly->checksum == DIGEST_NONE)
        return OK;
    const char *header = s3_checksums[assembly->checksum].header;
    struct digest_text sum = digest_base64(digester_get(&assembly->checksums, assembly->checksum));
    const char *kept = sum.text;
    if (assembly->composite)
        kept = arena_printf(call->arena, "%s-%zu", sum.text, assembly->chosen.count);
    const char *stated = s3_header(call, header);
    if (stated != NULL && strcmp(stated, kept) != 0 && strcmp(stated, sum.text) != 0)
        return s3_fail(call, err, S3_BAD_DIGEST, "the parts do not match the object's checksum");
    attribute_put_text(&call->attributes, header, kept);
    attribute_put_text(&call->attributes, CHECKSUM_TYPE,
                       assembly->composite ? "COMPOSITE" : "FULL_OBJECT");
    return OK;
}

static enum status assemble(struct s3_call *call, struct named_blob *out, struct error *err)
{
    struct upload upload;
    OWNED(assembly_free) struct assembly assembly = {0};
    TRY(read_upload(call, &upload, err));
    TRY(choose_parts(call, &upload, &assembly, err));
    TRY(s3_check_write_conditions(call, err));
    call->attributes.size = 0;
    TRY(settle_checksum(call, &assembly, err));
    s3_keep_attributes(call, upload.attributes, s3_is_metadata);
    s3_keep_attributes(call, upload.attributes, s3_is_tags);
    attribute_put(&call->attributes, view_text(ATTRIBUTE_UPLOAD),
                  http_query(call->request, "uploadId"));
    attribute_put_text(&call->attributes, ATTRIBUTE_ETAG,
                       arena_printf(call->arena, "%s-%zu",
                                    digest_hex(digester_get(&assembly.etags, DIGEST_MD5)).text,
                                    assembly.chosen.count));
    *out = (struct named_blob){.size = assembly.size,
                               .modified_ms = call->now_ms,
                               .attributes = buf_view(&call->attributes)};
    TRY(blob_stage_joined(&call->batch, assembly.chosen.items, assembly.chosen.count, &out->blob,
                          err));
    struct cursor lock = cursor_of(attribute_get(upload.attributes, ATTRIBUTE_LOCK));
    call->lock = object_lock_decode(&lock);
    TRY(s3_stage_object(call, out, err));
    return upload_end(&call->batch, &upload, err);
}

enum status s3_complete_upload(struct s3_call *call, struct error *err)
{
    struct object_version newest = {0};
    enum status status =
        version_read(&call->batch, call->arena, call->name, (struct view){0}, &newest, err);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    /* A client that missed the answer asks again, and gets it again. */
    struct named_blob object = newest.target;
    struct view made_by = attribute_get(object.attributes, ATTRIBUTE_UPLOAD);
    if (made_by.data != NULL && view_equal(made_by, http_query(call->request, "uploadId")))
        s3_send_version(call, &newest);
    else
        TRY(assemble(call, &object, err));
    struct buf *out = &call->request->reply;
    begin_reply(call, "CompleteMultipartUploadResult");
    buf_put_text(out, "<Location>/");
    http_encode(call->name, out);
    buf_put_text(out, "</Location>");
    xml_element(out, "ETag", view_text(s3_etag(&object).text));
    s3_put_checksums(out, object.attributes);
    buf_put_text(out, "</CompleteMultipartUploadResult>");
    return OK;
}
