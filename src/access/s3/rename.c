/* RenameObject: one commit gives an object another key in its bucket, or changes nothing.
 * With versioning, the old key keeps its versions under a delete marker. */
#include "access/s3/call.h"

static enum status find_source(struct s3_call *call, struct view *out, struct error *err)
{
    const char *given = s3_header(call, "x-amz-rename-source");
    *out = http_decode(call->arena, view_text(given ? given : ""));
    if (view_starts_with(*out, view_text("/")))
        *out = view_from(*out, 1);
    struct view key = *out;
    if (!view_equal(view_split(&key, '/'), call->bucket) || key.size == 0)
        return s3_fail(call, err, S3_INVALID_ARGUMENT,
                       "x-amz-rename-source must be BUCKET/KEY, in the same bucket");
    TRY(s3_require(call, RIGHT_READ, *out, err));
    return s3_require(call, RIGHT_DELETE, *out, err);
}

enum status s3_rename_object(struct s3_call *call, struct error *err)
{
    struct view source;
    struct named_blob object;
    TRY(find_source(call, &source, err));
    TRY(s3_read_object(call, source, &object, err));
    if (s3_judge(call, "x-amz-rename-source-", &object) != S3_PASSES)
        return s3_fail(call, err, S3_PRECONDITION_FAILED, "the source does not meet the condition");
    TRY(s3_check_write_conditions(call, err));
    if (view_equal(source, call->name))
        return OK;
    /* A new version's default retention counts from its time. */
    if (call->record.versioning != VERSIONING_OFF)
        object.modified_ms = call->now_ms;
    TRY(s3_stage_object(call, &object, err));
    struct object_version marker = {.is_marker = true, .target.modified_ms = call->now_ms};
    return s3_stage_version(call, source, &marker, err);
}
