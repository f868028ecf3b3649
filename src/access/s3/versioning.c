/* A bucket's versioning, and how calls name versions and tell of them. */
#include "access/s3/call.h"

enum status s3_get_versioning(struct s3_call *call, struct error *err)
{
    (void)err;
    struct buf *out = &call->request->reply;
    s3_begin_xml(call->request, "VersioningConfiguration");
    if (call->record.versioning != VERSIONING_OFF)
        xml_element(
            out, "Status",
            view_text(call->record.versioning == VERSIONING_ENABLED ? "Enabled" : "Suspended"));
    buf_put_text(out, "</VersioningConfiguration>");
    return OK;
}

enum status s3_parse_versioning(struct s3_call *call, bool *enabled, struct error *err)
{
    const struct xml_node *body;
    TRY(s3_xml_body(call, "VersioningConfiguration", &body, err));
    TRY(s3_check_elements(call, body, "Status MfaDelete", err));
    struct view mfa = xml_text(body, "MfaDelete");
    if (mfa.data != NULL && !view_is(mfa, "Disabled"))
        return s3_fail(call, err, S3_NOT_IMPLEMENTED, "MFA delete is not supported");
    *enabled = view_is(xml_text(body, "Status"), "Enabled");
    if (!*enabled && !view_is(xml_text(body, "Status"), "Suspended"))
        return s3_fail(call, err, S3_MALFORMED_XML, "Status must be Enabled or Suspended");
    return OK;
}

enum status s3_put_versioning(struct s3_call *call, struct error *err)
{
    bool enabled = false;
    TRY(s3_parse_versioning(call, &enabled, err));
    TRY(s3_blame(call, bucket_set_versioning(&call->batch, call->bucket, enabled, err),
                 ERR_UNSUPPORTED, S3_INVALID_BUCKET_STATE));
    json_set_text(s3_audit(call, "versioning-set", call->name), "status",
                  enabled ? "Enabled" : "Suspended");
    return OK;
}

enum status s3_check_version_id(struct s3_call *call, struct view id, struct error *err)
{
    if (id.data == NULL || version_id_is_valid(id))
        return OK;
    return s3_fail(call, err, S3_INVALID_ARGUMENT, "that is not the id of a version");
}

enum status s3_read_version(struct s3_call *call, struct view name, struct view id,
                            struct object_version *out, struct error *err)
{
    *out = (struct object_version){0};
    TRY(s3_check_version_id(call, id, err));
    enum status status = version_read(&call->batch, call->arena, name, id, out, err);
    if (status == ERR_NOT_FOUND && id.data != NULL)
        return s3_fail(call, err, S3_NO_SUCH_VERSION, "the version does not exist");
    if (status == ERR_NOT_FOUND || (status == OK && out->is_marker && id.data == NULL))
        return s3_fail(call, err, S3_NO_SUCH_KEY, "the key does not exist");
    return status;
}

void s3_send_version(struct s3_call *call, const struct object_version *version)
{
    if (call->record.versioning == VERSIONING_OFF)
        return;
    http_set_header(call->request, "x-amz-version-id", "%s", version->id.text);
    if (version->is_marker)
        http_set_header(call->request, "x-amz-delete-marker", "true");
}

enum status s3_read_addressed(struct s3_call *call, struct object_version *out, struct error *err)
{
    enum status status =
        s3_read_version(call, call->name, http_query(call->request, "versionId"), out, err);
    if (out->is_marker)
        call->marker = *out;
    TRY(status);
    s3_send_version(call, out);
    if (!out->is_marker)
        return OK;
    return s3_fail(call, err, S3_METHOD_NOT_ALLOWED, "the version is a delete marker");
}

void s3_explain_marker(struct s3_call *call)
{
    if (!call->marker.is_marker)
        return;
    s3_send_version(call, &call->marker);
    if (call->fault != S3_METHOD_NOT_ALLOWED)
        return;
    http_set_header(call->request, "Last-Modified", "%s",
                    s3_http_date(call->marker.target.modified_ms).text);
    http_set_header(call->request, "Allow", "DELETE");
}
