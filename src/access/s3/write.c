/* PutObject, CopyObject, DeleteObject and DeleteObjects. A copy shares its source's blob. */
#include "access/s3/call.h"

enum status s3_prepare_put(struct s3_call *call, struct error *err)
{
    TRY(s3_take_metadata(call, err));
    TRY(s3_take_tags(call, err));
    if (call->payload.checksum != DIGEST_NONE)
        attribute_put_text(&call->attributes, CHECKSUM_TYPE, "FULL_OBJECT");
    return s3_check_write_conditions(call, err);
}

enum status s3_put_object(struct s3_call *call, struct error *err)
{
    TRY(s3_check_write_conditions(call, err));
    struct named_blob target = s3_payload_stage(call);
    return s3_stage_change(call, call->name, &target, err);
}

static enum status read_directive(struct s3_call *call, const char *header, bool *replace,
                                  struct error *err)
{
    struct view value = view_text(s3_header(call, header));
    *replace = view_is(value, "REPLACE");
    if (*replace || value.data == NULL || view_is(value, "COPY"))
        return OK;
    return s3_fail(call, err, S3_INVALID_ARGUMENT, "%s must be COPY or REPLACE", header);
}

/* Keeps the source's checksum, unless another is asked for. */
static enum status copy_checksum(struct s3_call *call, const struct named_blob *source,
                                 struct error *err)
{
    enum digest_kind kind;
    TRY(s3_algorithm(call, view_text(s3_header(call, CHECKSUM_ALGORITHM)), &kind, err));
    if (kind == DIGEST_NONE || attribute_get(source->attributes, s3_checksums[kind].header).data) {
        s3_keep_attributes(call, source->attributes, s3_is_checksum);
        return OK;
    }
    OWNED(digester_free) struct digester digester = {0};
    digester_want(&digester, kind);
    TRY(s3_read_slice(call, (struct s3_slice){source->blob, 0, source->size}, &digester, err));
    attribute_put_text(&call->attributes, s3_checksums[kind].header,
                       digest_base64(digester_get(&digester, kind)).text);
    attribute_put_text(&call->attributes, CHECKSUM_TYPE, "FULL_OBJECT");
    return OK;
}

static enum status copy_attributes(struct s3_call *call, const struct named_blob *source,
                                   struct error *err)
{
    bool new_metadata;
    bool new_tags;
    TRY(read_directive(call, "x-amz-metadata-directive", &new_metadata, err));
    TRY(read_directive(call, "x-amz-tagging-directive", &new_tags, err));
    call->attributes.size = 0;
    if (new_metadata)
        TRY(s3_take_metadata(call, err));
    else
        s3_keep_attributes(call, source->attributes, s3_is_metadata);
    if (new_tags)
        TRY(s3_take_tags(call, err));
    else
        s3_keep_attributes(call, source->attributes, s3_is_tags);
    struct view etag = attribute_get(source->attributes, ATTRIBUTE_ETAG);
    if (etag.data != NULL)
        attribute_put(&call->attributes, view_text(ATTRIBUTE_ETAG), etag);
    return copy_checksum(call, source, err);
}

enum status s3_copy_object(struct s3_call *call, struct error *err)
{
    struct named_blob object;
    TRY(s3_read_source(call, &object, err));
    TRY(s3_check_write_conditions(call, err));
    TRY(copy_attributes(call, &object, err));
    object.attributes = buf_view(&call->attributes);
    object.modified_ms = call->now_ms;
    s3_reply_copied(call, "CopyObjectResult", &object);
    return s3_stage_change(call, call->name, &object, err);
}

enum status s3_delete_object(struct s3_call *call, struct error *err)
{
    TRY(s3_check_write_conditions(call, err));
    call->request->status = 204;
    return s3_stage_change(call, call->name, NULL, err);
}

static enum status delete_listed(struct s3_call *call, const struct xml_node *listed,
                                 struct error *err)
{
    struct view name = s3_name_of(call, call->bucket, xml_text(listed, "Key"));
    TRY(s3_require(call, RIGHT_DELETE, name, err));
    struct view version = xml_text(listed, "VersionId");
    if (version.size > 0 && !view_is(version, "null"))
        return s3_fail(call, err, S3_NOT_IMPLEMENTED, "objects have no versions");
    struct view etag = xml_text(listed, "ETag");
    if (etag.data != NULL) {
        struct named_blob object;
        TRY(s3_read_object(call, name, &object, err));
        if (!s3_etag_matches(etag, &object))
            return s3_fail(call, err, S3_PRECONDITION_FAILED, "the object has another ETag");
    }
    return s3_stage_change(call, name, NULL, err);
}

/* One key's refusal is reported, and the others still go. */
enum status s3_delete_objects(struct s3_call *call, struct error *err)
{
    const struct xml_node *body;
    TRY(s3_xml_body(call, "Delete", &body, err));
    bool quiet = view_is(xml_text(body, "Quiet"), "true");
    struct buf *out = &call->request->reply;
    s3_begin_xml(call->request, "DeleteResult");
    size_t count = 0;
    for (const struct xml_node *item = xml_child(body, "Object"); item; item = xml_next(item)) {
        if (++count > S3_PAGE_MAX || xml_text(item, "Key").size == 0)
            return s3_fail(call, err, S3_MALFORMED_XML, "list at most %d objects, each with a Key",
                           S3_PAGE_MAX);
        enum status status = delete_listed(call, item, err);
        if (status != OK && call->fault == S3_NO_FAULT)
            return status;
        if (status == OK && quiet)
            continue;
        buf_put_text(out, status == OK ? "<Deleted>" : "<Error>");
        xml_element(out, "Key", xml_text(item, "Key"));
        if (status != OK)
            s3_put_fault(out, call->fault, err);
        buf_put_text(out, status == OK ? "</Deleted>" : "</Error>");
        call->fault = S3_NO_FAULT;
    }
    buf_put_text(out, "</DeleteResult>");
    return OK;
}
