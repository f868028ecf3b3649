/* Deletes a version or a whole subject: softly at first, which keeps its ids readable, and then for
 * good. A schema goes with the last version that has it. */
#include "base/hex.h"
#include "schema/internal.h"

#include <inttypes.h>

static bool is_named(const struct registry_call *call, const json_t *version)
{
    return call->version == VERSION_ALL || call->version == json_get_integer(version, "version");
}

static enum status check_version(struct registry_call *call, const json_t *record)
{
    json_t *version;
    TRY(subject_require(call, record, call->permanent || call->version > 0, &version));
    call->version = json_get_integer(version, "version");
    if (version_is_deleted(version) == call->permanent)
        return OK;
    return registry_refuse(
        call, call->permanent ? REGISTRY_VERSION_NOT_DELETED : REGISTRY_VERSION_DELETED,
        "Subject '%s' Version %" PRId64 " %s", call->subject, call->version,
        call->permanent ? "was not deleted first before being permanently deleted"
                        : "was soft deleted. Set permanent=true to delete permanently");
}

static enum status check_subject(struct registry_call *call, const json_t *record)
{
    if ((subject_find(record, VERSION_LATEST, false) == NULL) == call->permanent)
        return OK;
    return registry_refuse(
        call, call->permanent ? REGISTRY_SUBJECT_NOT_DELETED : REGISTRY_SUBJECT_DELETED,
        "Subject '%s' %s", call->subject,
        call->permanent ? "was not deleted first before being permanently deleted"
                        : "was soft deleted. Set permanent=true to delete permanently");
}

/* The versions of all subjects that this call leaves alone. */
static enum status list_others(struct registry_call *call, json_t **out)
{
    TRY(registry_all_versions(call, out));
    for (size_t i = json_array_size(*out); i-- > 0;) {
        const json_t *version = json_array_get(*out, i);
        if (json_text_is(version, "subject", call->subject) && is_named(call, version))
            json_array_remove(*out, i);
    }
    return OK;
}

static enum status require_unreferenced(struct registry_call *call, const json_t *version,
                                        const json_t *ids)
{
    json_auto_t *referrers = json_array();
    int64_t number = json_get_integer(version, "version");
    TRY(referrers_list(call, call->subject, number, referrers));
    size_t i;
    const json_t *id;
    json_array_foreach(referrers, i, id)
        if (ids_contain(ids, json_integer_value(id)))
            return registry_refuse(call, REGISTRY_REFERENCED,
                                   "One or more references exist to version %" PRId64
                                   " of subject '%s', such as from schema %" PRId64,
                                   number, call->subject, (int64_t)json_integer_value(id));
    return OK;
}

/* Imports can give one content several ids, so another may have to stand for it from now on. */
static enum status remove_schema(struct registry_call *call, const json_t *version,
                                 const json_t *others)
{
    int64_t id = json_get_integer(version, "id");
    json_auto_t *content = NULL;
    struct uuid guid;
    if (!uuid_parse(json_view(json_object_get(version, "guid")), &guid))
        return meta_damaged(call->err, "a subject");
    TRY(content_load(call, guid, &content));
    batch_delete(&call->batch, key_of_u64(KEY_SCHEMA_ID, (uint64_t)id));
    batch_delete(&call->batch, content_key(guid));
    size_t i;
    const json_t *item;
    json_array_foreach(json_object_get(content, "references"), i, item) {
        struct key key =
            referrer_key(json_get_text(item, "subject"), json_get_integer(item, "version"));
        key_add_u64(&key, (uint64_t)id);
        batch_delete(&call->batch, key);
    }
    json_array_foreach(others, i, item) {
        if (json_text_is(item, "guid", json_get_text(version, "guid"))) {
            json_object_set(content, "id", json_object_get(item, "id"));
            batch_put_json(&call->batch, content_key(guid), content);
            break;
        }
    }
    return OK;
}

static enum status delete_named(struct registry_call *call, json_t *versions, json_t *numbers)
{
    json_auto_t *others = NULL;
    TRY(list_others(call, &others));
    json_auto_t *ids = ids_in_use(others, call->permanent);
    for (size_t i = json_array_size(versions); i-- > 0;) {
        json_t *version = json_array_get(versions, i);
        if (!is_named(call, version) || version_is_deleted(version) != call->permanent)
            continue;
        TRY(require_unreferenced(call, version, ids));
        json_array_insert(numbers, 0, json_object_get(version, "version"));
        json_object_set(version, "deleted", json_true());
        if (call->permanent && !ids_contain(ids, json_get_integer(version, "id")))
            TRY(remove_schema(call, version, others));
        if (call->permanent)
            json_array_remove(versions, i);
    }
    return OK;
}

enum status registry_delete(struct registry_call *call)
{
    json_auto_t *record = NULL;
    json_auto_t *numbers = json_array();
    bool is_whole = call->version == VERSION_ALL;
    call->deleted = true;
    TRY(policy_load_writable(call, &(struct policy){0}));
    TRY(subject_load_existing(call, &record));
    TRY(is_whole ? check_subject(call, record) : check_version(call, record));
    TRY(delete_named(call, subject_versions(record), numbers));
    if (subject_find(record, VERSION_LATEST, false) == NULL) {
        json_object_del(record, "config");
        json_object_del(record, "mode");
    }
    subject_store(call, call->subject, record);
    call->result = json_incref(is_whole ? numbers : json_array_get(numbers, 0));
    return OK;
}
