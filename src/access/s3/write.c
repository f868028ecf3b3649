/* PutObject and CopyObject. A copy shares its source's blob. */
#include "access/s3/call.h"
#include "table/usage.h"

enum status s3_prepare_put(struct s3_call *call, struct error *err)
{
    TRY(s3_take_metadata(call, err));
    TRY(s3_take_tags(call, err));
    TRY(s3_take_lock(call, err));
    if (call->payload.checksum != DIGEST_NONE)
        attribute_put_text(&call->attributes, CHECKSUM_TYPE, "FULL_OBJECT");
    TRY(s3_check_write_conditions(call, err));
    /* Before the body is sent, and so that a mount can refuse to open the file. */
    return s3_blame(call, table_check_overwrite(&call->batch, call->name, err), ERR_FENCED,
                    S3_ACCESS_DENIED);
}

enum status s3_put_object(struct s3_call *call, struct error *err)
{
    TRY(s3_check_write_conditions(call, err));
    struct named_blob target = s3_payload_stage(call);
    return s3_stage_object(call, &target, err);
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
    TRY(s3_take_lock(call, err));
    TRY(s3_read_source(call, &object, err));
    TRY(s3_check_write_conditions(call, err));
    TRY(copy_attributes(call, &object, err));
    object.attributes = buf_view(&call->attributes);
    object.modified_ms = call->now_ms;
    s3_reply_copied(call, "CopyObjectResult", &object);
    return s3_stage_object(call, &object, err);
}
