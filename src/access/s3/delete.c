/* DeleteObject and DeleteObjects. */
#include "access/s3/call.h"
#include "table/usage.h"

/* Removing the newest version changes the name's bytes, and may bring older ones back. */
static enum status check_tables(struct s3_call *call, struct view name,
                                const struct object_version *version, struct error *err)
{
    enum status status = OK;
    if (version->is_latest && !version->is_marker)
        status = table_check_delete(&call->batch, name, err);
    if (status == OK && version->is_latest && version->has_older)
        status = table_check_overwrite(&call->batch, name, err);
    return s3_blame(call, status, ERR_FENCED, S3_ACCESS_DENIED);
}

/* One that does not exist is no failure. */
static enum status remove_version(struct s3_call *call, struct view name, struct view id,
                                  struct object_version *out, struct error *err)
{
    TRY(s3_check_version_id(call, id, err));
    enum status status = version_read(&call->batch, call->arena, name, id, out, err);
    if (status == ERR_NOT_FOUND) {
        *out = (struct object_version){0};
        memcpy(out->id.text, id.data, id.size);
        return OK;
    }
    TRY(status);
    TRY(check_tables(call, name, out, err));
    struct lock_warrant warrant = s3_warrant(call);
    TRY(s3_blame_lock(call, version_remove(&call->batch, name, id, warrant, err), name, err));
    if (out->lock.mode != RETENTION_NONE && out->lock.until_ms > warrant.now_ms)
        s3_audit_lock(call, "retention-bypassed", name, out);
    return OK;
}

/* `out` is the version that went, or with no `id` the marker that came. */
static enum status delete_one(struct s3_call *call, struct view name, struct view id,
                              struct object_version *out, struct error *err)
{
    *out = (struct object_version){.is_marker = true, .target.modified_ms = call->now_ms};
    if (id.data != NULL)
        return remove_version(call, name, id, out, err);
    if (call->record.versioning != VERSIONING_OFF) /* as a marker makes the key */
        TRY(s3_check_key(call, view_from(name, call->bucket.size + 1), err));
    else if (name.size > NAME_MAX_BYTES)
        return OK;
    return s3_stage_version(call, name, out, err);
}

static enum status check_etag(struct s3_call *call, struct view name, struct view id,
                              struct view etag, struct error *err)
{
    struct object_version version;
    if (etag.data == NULL)
        return OK;
    TRY(s3_read_version(call, name, id, &version, err));
    if (version.is_marker || !s3_etag_matches(etag, &version.target))
        return s3_fail(call, err, S3_PRECONDITION_FAILED, "the object has another ETag");
    return OK;
}

enum status s3_delete_object(struct s3_call *call, struct error *err)
{
    struct view id = http_query(call->request, "versionId");
    struct object_version version;
    if (id.data == NULL || call->record.versioning == VERSIONING_OFF)
        TRY(s3_check_write_conditions(call, err));
    else
        TRY(check_etag(call, call->name, id, view_text(s3_header(call, "If-Match")), err));
    TRY(delete_one(call, call->name, id, &version, err));
    s3_send_version(call, &version);
    call->request->status = 204;
    return OK;
}

static enum status delete_listed(struct s3_call *call, struct view id,
                                 const struct xml_node *listed, struct object_version *out,
                                 struct error *err)
{
    struct view name = s3_name_of(call, call->bucket, xml_text(listed, "Key"));
    TRY(s3_require(call, RIGHT_DELETE, name, err));
    TRY(check_etag(call, name, id, xml_text(listed, "ETag"), err));
    return delete_one(call, name, id, out, err);
}

/* One key's refusal is reported, and the others still go. */
static enum status delete_and_report(struct s3_call *call, const struct xml_node *listed,
                                     bool quiet, struct error *err)
{
    struct view id = xml_text(listed, "VersionId");
    id = id.size > 0 ? id : (struct view){0};
    struct object_version version = {0};
    enum status status = delete_listed(call, id, listed, &version, err);
    if (status == OK ? quiet : call->fault == S3_NO_FAULT)
        return status;
    struct buf *out = &call->request->reply;
    buf_put_text(out, status == OK ? "<Deleted>" : "<Error>");
    xml_element(out, "Key", xml_text(listed, "Key"));
    if (id.data != NULL)
        xml_element(out, "VersionId", id);
    if (status != OK) {
        s3_put_fault(out, call->fault, err);
    } else if (version.is_marker && call->record.versioning != VERSIONING_OFF) {
        xml_boolean(out, "DeleteMarker", true);
        xml_element(out, "DeleteMarkerVersionId", view_text(version.id.text));
    }
    buf_put_text(out, status == OK ? "</Deleted>" : "</Error>");
    call->fault = S3_NO_FAULT;
    return OK;
}

enum status s3_delete_objects(struct s3_call *call, struct error *err)
{
    const struct xml_node *body;
    TRY(s3_xml_body(call, "Delete", &body, err));
    bool quiet = view_is(xml_text(body, "Quiet"), "true");
    s3_begin_xml(call->request, "DeleteResult");
    size_t count = 0;
    for (const struct xml_node *item = xml_child(body, "Object"); item; item = xml_next(item)) {
        if (++count > S3_PAGE_MAX || xml_text(item, "Key").size == 0)
            return s3_fail(call, err, S3_MALFORMED_XML, "list at most %d objects, each with a Key",
                           S3_PAGE_MAX);
        TRY(delete_and_report(call, item, quiet, err));
    }
    buf_put_text(&call->request->reply, "</DeleteResult>");
    return OK;
}
