/* The calls that only read. */
#include "schema/internal.h"

static bool is_shown(const struct registry_call *call, const json_t *version)
{
    return call->deleted_only ? version_is_deleted(version)
                              : call->deleted || !version_is_deleted(version);
}

enum status registry_get_schema(struct registry_call *call)
{
    TRY(call->id < 0 ? content_load(call, call->guid, &call->result)
                     : content_of_id(call, call->id, &call->result));
    content_show(call, call->result, NULL, NULL);
    return OK;
}

enum status registry_get_version(struct registry_call *call)
{
    json_auto_t *record = NULL;
    json_t *version;
    TRY(subject_load_existing(call, &record));
    TRY(subject_require(call, record, call->deleted, &version));
    TRY(content_of_id(call, json_get_integer(version, "id"), &call->result));
    content_show(call, call->result, call->subject, version);
    return OK;
}

enum status registry_list_versions(struct registry_call *call)
{
    json_auto_t *record = NULL;
    TRY(subject_load_existing(call, &record));
    call->result = json_array();
    size_t i;
    const json_t *version;
    json_array_foreach(subject_versions(record), i, version)
        if (is_shown(call, version))
            json_array_append(call->result, json_object_get(version, "version"));
    return OK;
}

enum status registry_list_referrers(struct registry_call *call)
{
    json_auto_t *record = NULL;
    json_auto_t *all = NULL;
    json_t *version;
    TRY(subject_load_existing(call, &record));
    TRY(subject_require(call, record, true, &version));
    call->result = json_array();
    TRY(referrers_list(call, call->subject, json_get_integer(version, "version"), call->result));
    TRY(registry_all_versions(call, &all));
    json_auto_t *live = ids_in_use(all, false);
    for (size_t i = json_array_size(call->result); i-- > 0;)
        if (!ids_contain(live, json_integer_value(json_array_get(call->result, i))))
            json_array_remove(call->result, i);
    return OK;
}

static bool add_subject(void *context, struct view key, struct view value)
{
    struct registry_call *call = context;
    json_auto_t *record = json_from_view(value);
    bool is_live = subject_find(record, VERSION_LATEST, false) != NULL;
    if (json_array_size(subject_versions(record)) > 0 &&
        (call->deleted_only ? !is_live : call->deleted || is_live))
        json_array_append_new(call->result, json_lossy_string(view_from(key, 1)));
    return true;
}

enum status registry_list_subjects(struct registry_call *call)
{
    call->result = json_array();
    return meta_scan(call->batch.meta, key_of(KEY_SUBJECT), add_subject, call, call->err);
}

static enum status list_versions_of_all(struct registry_call *call, const char *guid)
{
    json_auto_t *all = NULL;
    TRY(registry_all_versions(call, &all));
    call->result = json_array();
    size_t i;
    json_t *version;
    json_array_foreach(all, i, version)
        if (is_shown(call, version) && (guid == NULL || json_text_is(version, "guid", guid)) &&
            (call->id < 0 || call->id == json_get_integer(version, "id")))
            json_array_append(call->result, version);
    return OK;
}

enum status registry_list_uses(struct registry_call *call)
{
    if (call->id >= 0)
        TRY(content_guid(call, call->id, &call->guid));
    return list_versions_of_all(call, uuid_format(call->guid).text);
}

enum status registry_list_schemas(struct registry_call *call)
{
    return list_versions_of_all(call, NULL);
}
