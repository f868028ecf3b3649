/* Runs calls, and keeps the subjects' records. */
#include "schema/internal.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    /* Each lost race is another's success, so only a crowd of writers gets this far. */
    ATTEMPTS_MAX = 200
};

struct key content_key(struct uuid guid)
{
    struct key key = key_of_bytes(KEY_REGISTRY, view_of(&(char){REGISTRY_CONTENT}, 1));
    key_add(&key, MAP_KEY(guid));
    return key;
}

static struct key subject_key(const char *subject)
{
    return key_of_bytes(KEY_SUBJECT, view_text(subject));
}

struct key referrer_key(const char *subject, int64_t version)
{
    struct key key = key_of_bytes(KEY_REGISTRY, view_of(&(char){REGISTRY_REFERRER}, 1));
    key_add(&key, view_of(subject, strlen(subject) + 1));
    key_add_u64(&key, (uint64_t)version);
    return key;
}

enum status registry_refuse(struct registry_call *call, enum registry_code code, const char *format,
                            ...)
{
    char text[sizeof call->err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    call->code = code;
    return error_set(call->err, code / 100 == 404 ? ERR_NOT_FOUND : ERR_INVALID, "%s", text);
}

enum status subject_check_name(struct registry_call *call, const char *subject)
{
    json_auto_t *text = json_string(subject);
    bool sound = text != NULL && subject[0] != 0 && strlen(subject) <= SUBJECT_MAX_BYTES;
    for (const char *at = subject; sound && *at != 0; at++)
        sound = !iscntrl((unsigned char)*at);
    return sound ? OK
                 : registry_refuse(call, REGISTRY_BAD_SUBJECT,
                                   "A subject's name must be 1 to %d bytes of UTF-8, with no "
                                   "control characters",
                                   SUBJECT_MAX_BYTES);
}

static enum status attempt(struct registry_call *call, registry_operation *operation)
{
    registry_call_free(call);
    call->code = 0;
    /* Reading the counter first makes every later read a condition of the commit, scans too. */
    uint64_t change;
    TRY(batch_take_ids(&call->batch, "registry", 1, &change, call->err));
    TRY(operation(call));
    return call->batch.writes.count > 1 ? batch_commit(&call->batch, call->err) : OK;
}

enum status registry_run(struct registry_call *call, registry_operation *operation)
{
    if (call->subject != NULL)
        TRY(subject_check_name(call, call->subject));
    for (int left = ATTEMPTS_MAX; left > 0; left--) {
        enum status status = attempt(call, operation);
        if (status != ERR_CONFLICT)
            return status;
    }
    return error_set(call->err, ERR_UNAVAILABLE, "too many others are changing the registry");
}

void registry_call_free(struct registry_call *call)
{
    batch_free(&call->batch);
    json_decref(call->result);
    call->result = NULL;
}

enum status subject_load(struct registry_call *call, const char *subject, json_t **out)
{
    enum status status = batch_get_json(&call->batch, subject_key(subject), out, call->err);
    if (status == ERR_NOT_FOUND)
        *out = json_pack("{s[]}", "versions");
    return status == ERR_NOT_FOUND ? OK : status;
}

enum status subject_load_existing(struct registry_call *call, json_t **out)
{
    TRY(subject_load(call, call->subject, out));
    if (subject_find(*out, VERSION_LATEST, call->deleted || call->deleted_only) == NULL)
        return registry_refuse(call, REGISTRY_NO_SUBJECT, "Subject '%s' not found.", call->subject);
    return OK;
}

void subject_store(struct registry_call *call, const char *subject, const json_t *record)
{
    if (json_object_size(record) == 1 && json_array_size(subject_versions(record)) == 0)
        batch_delete(&call->batch, subject_key(subject));
    else
        batch_put_json(&call->batch, subject_key(subject), record);
}

json_t *subject_find(const json_t *record, int64_t number, bool deleted)
{
    for (size_t i = json_array_size(subject_versions(record)); i-- > 0;) {
        json_t *version = json_array_get(subject_versions(record), i);
        if ((deleted || !version_is_deleted(version)) &&
            (number == VERSION_LATEST || number == json_get_integer(version, "version")))
            return version;
    }
    return NULL;
}

enum status subject_require(struct registry_call *call, const json_t *record, bool deleted,
                            json_t **out)
{
    *out = subject_find(record, call->version, deleted);
    return *out ? OK
                : registry_refuse(call, REGISTRY_NO_VERSION, "Version %" PRId64 " not found.",
                                  call->version);
}

static bool add_versions(void *all, struct view key, struct view value)
{
    json_auto_t *record = json_from_view(value);
    json_auto_t *subject = json_lossy_string(view_from(key, 1));
    size_t i;
    json_t *version;
    json_array_foreach(subject_versions(record), i, version)
        json_object_set(version, "subject", subject);
    json_array_extend(all, subject_versions(record));
    return true;
}

enum status registry_all_versions(struct registry_call *call, json_t **out)
{
    *out = json_array();
    return meta_scan(call->batch.meta, key_of(KEY_SUBJECT), add_versions, *out, call->err);
}

json_t *ids_in_use(const json_t *versions, bool deleted)
{
    json_t *ids = json_object();
    size_t i;
    const json_t *version;
    json_array_foreach(versions, i, version) {
        int64_t id = json_get_integer(version, "id");
        if (deleted || !version_is_deleted(version))
            json_object_setn_nocheck(ids, (const char *)&id, sizeof id, json_true());
    }
    return ids;
}

bool ids_contain(const json_t *ids, int64_t id)
{
    return json_object_getn(ids, (const char *)&id, sizeof id) != NULL;
}

static bool add_referrer(void *ids, struct view key, struct view value)
{
    (void)value;
    struct cursor in = cursor_of(view_from(key, key.size - sizeof(uint64_t)));
    json_array_append_new(ids, json_integer((json_int_t)cursor_u64(&in)));
    return true;
}

enum status referrers_list(struct registry_call *call, const char *subject, int64_t version,
                           json_t *out)
{
    return meta_scan(call->batch.meta, referrer_key(subject, version), add_referrer, out,
                     call->err);
}
