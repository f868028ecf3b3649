/* The calls that bring a schema: to register it, look it up, or test its compatibility. */
#include "base/digest.h"
#include "schema/compatibility.h"
#include "schema/internal.h"

#include <inttypes.h>

enum {
    VERSIONS_MAX = 10000
};

struct candidate {
    json_t *content;
    struct wire_schema schema;
    struct uuid guid;
    struct policy policy;
};

static void candidate_free(struct candidate *candidate)
{
    json_decref(candidate->content);
    wire_schema_free(&candidate->schema);
}

static int compare_references(const void *a, const void *b)
{
    return strcmp(json_get_text(*(json_t *const *)a, "name"),
                  json_get_text(*(json_t *const *)b, "name"));
}

static enum status copy_references(struct registry_call *call, json_t *content)
{
    const json_t *given = json_object_get(call->body, "references");
    if (given != NULL && !json_is_null(given) && !json_is_array(given))
        return registry_refuse(call, REGISTRY_BAD_SCHEMA, "'references' must be an array");
    if (json_array_size(given) > 0)
        json_object_set_new(content, "references", json_array());
    size_t i;
    json_t *reference;
    json_array_foreach(given, i, reference) {
        const char *name;
        const char *subject;
        int version;
        if (json_unpack(reference, "{ss ss si}", "name", &name, "subject", &subject, "version",
                        &version) != 0 ||
            name[0] == 0)
            return registry_refuse(call, REGISTRY_BAD_SCHEMA,
                                   "A reference must have a name, a subject and a version");
        TRY(subject_check_name(call, subject));
        json_array_append_new(
            json_object_get(content, "references"),
            json_pack("{ss ss si}", "name", name, "subject", subject, "version", version));
    }
    return OK;
}

/* The order of references is no part of what a schema is. */
static struct uuid guid_of(const struct candidate *candidate)
{
    json_auto_t *identity = json_copy(candidate->content);
    json_auto_t *sorted = json_array();
    OWNED(vec_free) VEC(json_t *) references = {0};
    size_t i;
    json_t *reference;
    json_array_foreach(json_object_get(identity, "references"), i, reference)
        vec_push(&references, reference);
    if (references.count > 0)
        qsort((void *)references.items, references.count, sizeof(json_t *), compare_references);
    vec_each(item, &references)
        json_array_append(sorted, *item);
    json_object_set(identity, "references", sorted);
    json_object_del(identity, "schema");
    OWNED(mem_release) char *text = json_dumps(identity, JSON_COMPACT | JSON_SORT_KEYS);

    OWNED(digester_free) struct digester digester = {0};
    digester_want(&digester, DIGEST_SHA256);
    digester_add(&digester, view_text(text));
    digester_add(&digester, candidate->schema.identity);
    struct uuid guid;
    struct digest digest = digester_get(&digester, DIGEST_SHA256);
    memcpy(&guid, digest.bytes, sizeof guid);
    return guid;
}

/* The policy must have been loaded. */
static enum status candidate_read(struct registry_call *call, struct candidate *out)
{
    static const char *const carried[] = {"metadata", "ruleSet"};
    json_t *text = json_object_get(call->body, "schema");
    json_t *type = json_object_get(call->body, "schemaType");
    if (json_string_length(text) == 0)
        return registry_refuse(call, REGISTRY_BAD_SCHEMA, "Invalid schema: 'schema' is empty");
    if (json_string_length(text) > WIRE_SCHEMA_MAX_BYTES)
        return registry_refuse(call, REGISTRY_TOO_LARGE, "A schema is limited to 4 MiB");
    out->content = json_pack("{ss sO}", "schemaType", wire_format_name(WIRE_AVRO), "schema", text);
    if (type != NULL && !json_is_null(type))
        json_object_set(out->content, "schemaType", type);
    for (size_t i = 0; i < COUNT_OF(carried); i++)
        if (json_object_size(json_object_get(call->body, carried[i])) > 0)
            json_object_set(out->content, carried[i], json_object_get(call->body, carried[i]));
    TRY(copy_references(call, out->content));
    TRY(content_compile(call, out->content, call->normalize || out->policy.normalize,
                        &out->schema));
    out->guid = guid_of(out);
    json_object_set_new(out->content, "schema", json_lossy_string(out->schema.text));
    if (out->schema.serialized.data != NULL)
        json_object_set_new(out->content, "serialized", json_lossy_string(out->schema.serialized));
    json_set_text(out->content, "guid", uuid_format(out->guid).text);
    return OK;
}

/* The newest of the subject's versions that is this schema, or NULL. */
static const json_t *find_same(const json_t *record, const struct candidate *candidate,
                               bool deleted)
{
    for (size_t i = json_array_size(subject_versions(record)); i-- > 0;) {
        const json_t *version = json_array_get(subject_versions(record), i);
        if ((deleted || !version_is_deleted(version)) &&
            json_text_is(version, "guid", json_get_text(candidate->content, "guid")))
            return version;
    }
    return NULL;
}

static enum status show(struct registry_call *call, const json_t *version)
{
    TRY(content_of_id(call, json_get_integer(version, "id"), &call->result));
    content_show(call, call->result, call->subject, version);
    return OK;
}

static void explain_faults(json_t *faults, json_t *found, const char *format, const json_t *version)
{
    size_t i;
    const json_t *fault;
    json_array_foreach(found, i, fault)
        json_array_append_new(faults, json_sprintf("%s version %" PRId64 ", at %s", format,
                                                   json_get_integer(version, "version"),
                                                   json_string_value(fault)));
    json_array_clear(found);
}

static enum status compare_with(struct registry_call *call, const struct candidate *candidate,
                                const json_t *version, json_t *faults)
{
    json_auto_t *content = NULL;
    json_auto_t *found = json_array();
    OWNED(wire_schema_free) struct wire_schema old = {0};
    TRY(content_of_id(call, json_get_integer(version, "id"), &content));
    TRY(content_compile(call, content, false, &old));
    if (candidate->policy.backward)
        compatibility_check(&candidate->schema, &old, found);
    explain_faults(faults, found, "as the reader of", version);
    if (candidate->policy.forward)
        compatibility_check(&old, &candidate->schema, found);
    explain_faults(faults, found, "as the writer for", version);
    return OK;
}

/* Against the versions that the level names, up to the first that does not suit. */
static enum status find_faults(struct registry_call *call, const struct candidate *candidate,
                               const json_t *record, json_t *faults)
{
    const struct policy *policy = &candidate->policy;
    bool more = policy->backward || policy->forward;
    for (size_t i = json_array_size(subject_versions(record)); more && i-- > 0;) {
        const json_t *version = json_array_get(subject_versions(record), i);
        if (version_is_deleted(version))
            continue;
        TRY(compare_with(call, candidate, version, faults));
        more = policy->transitive && json_array_size(faults) == 0;
    }
    return OK;
}

static enum status require_compatible(struct registry_call *call, const struct candidate *candidate,
                                      const json_t *record)
{
    json_auto_t *faults = json_array();
    TRY(find_faults(call, candidate, record, faults));
    OWNED(buf_free) struct buf text = {0};
    size_t i;
    const json_t *fault;
    json_array_foreach(faults, i, fault)
        buf_printf(&text, "%s%s", i ? "; " : "", json_string_value(fault));
    if (text.size == 0)
        return OK;
    return registry_refuse(call, REGISTRY_INCOMPATIBLE,
                           "Schema being registered is incompatible with an earlier schema for "
                           "subject \"%s\" (%s): %s",
                           call->subject, candidate->policy.level, buf_text(&text));
}

/* Ids only go up, so that records of a deleted schema are never read with another. With an `*id`
 * that is not -1, it only makes sure that later ones are greater. */
static enum status take_id(struct registry_call *call, int64_t *id)
{
    uint64_t next;
    TRY(batch_take_ids(&call->batch, "schema", 0, &next, call->err));
    if (*id < 0 && next > INT32_MAX)
        return registry_refuse(call, REGISTRY_NOT_PERMITTED, "All schema ids have been used");
    *id = *id < 0 ? (int64_t)next : *id;
    uint64_t count = (uint64_t)*id < next ? 0 : (uint64_t)*id + 1 - next;
    return batch_take_ids(&call->batch, "schema", count, &next, call->err);
}

/* `*id` is the one that was asked for, or -1. */
static enum status store_content(struct registry_call *call, struct candidate *candidate,
                                 int64_t *id)
{
    json_auto_t *stored = NULL;
    struct uuid taken;
    enum status status = *id < 0 ? ERR_NOT_FOUND : content_guid(call, *id, &taken);
    if (status == OK && !view_equal(MAP_KEY(taken), MAP_KEY(candidate->guid)))
        return registry_refuse(call, REGISTRY_NOT_PERMITTED,
                               "Overwrite new schema with id %" PRId64 " is not permitted.", *id);
    if (status == ERR_NOT_FOUND)
        status = content_load(call, candidate->guid, &stored);
    if (status != OK && status != ERR_NOT_FOUND)
        return status;
    call->code = 0;
    if (*id < 0 && stored != NULL)
        *id = json_get_integer(stored, "id");
    TRY(take_id(call, id));
    json_set_integer(candidate->content, "id", *id);
    if (status == ERR_NOT_FOUND)
        batch_put_json(&call->batch, content_key(candidate->guid), candidate->content);
    batch_put(&call->batch, key_of_u64(KEY_SCHEMA_ID, (uint64_t)*id), MAP_KEY(candidate->guid));
    size_t i;
    const json_t *reference;
    json_array_foreach(json_object_get(candidate->content, "references"), i, reference) {
        struct key key = referrer_key(json_get_text(reference, "subject"),
                                      json_get_integer(reference, "version"));
        key_add_u64(&key, (uint64_t)*id);
        batch_put(&call->batch, key, view_text(""));
    }
    return OK;
}

/* -1 if the request does not give it. Java's client sends 0 or -1 for that. */
static enum status given_number(struct registry_call *call, const char *name, int64_t least,
                                int64_t *out)
{
    const json_t *json = json_object_get(call->body, name);
    *out =
        json_is_integer(json) && json_integer_value(json) >= least ? json_integer_value(json) : -1;
    if (*out > INT32_MAX || (json != NULL && !json_is_null(json) && !json_is_integer(json)))
        return registry_refuse(call, REGISTRY_BAD_SCHEMA, "'%s' must be an integer below 2^31",
                               name);
    return OK;
}

static enum status add_version(struct registry_call *call, struct candidate *candidate,
                               json_t *record, int64_t id, int64_t number)
{
    json_t *versions = subject_versions(record);
    int64_t next = json_get_integer(subject_find(record, VERSION_LATEST, true), "version") + 1;
    if (number > 0 &&
        (candidate->policy.importing ? subject_find(record, number, true) != NULL : number != next))
        return registry_refuse(call, REGISTRY_BAD_SCHEMA,
                               "Version %" PRId64 " is taken, or is not the next", number);
    number = number > 0 ? number : next;
    if (json_array_size(versions) >= VERSIONS_MAX || number > INT32_MAX)
        return registry_refuse(call, REGISTRY_NOT_PERMITTED,
                               "A subject may have %d versions, deleted ones included",
                               VERSIONS_MAX);
    TRY(store_content(call, candidate, &id));
    size_t at = json_array_size(versions);
    while (at > 0 && json_get_integer(json_array_get(versions, at - 1), "version") > number)
        at--;
    json_t *version = json_pack("{sI sI sO}", "version", (json_int_t)number, "id", (json_int_t)id,
                                "guid", json_object_get(candidate->content, "guid"));
    json_array_insert_new(versions, at, version);
    subject_store(call, call->subject, record);
    call->result = json_incref(candidate->content);
    content_show(call, call->result, call->subject, version);
    return OK;
}

enum status registry_register(struct registry_call *call)
{
    OWNED(candidate_free) struct candidate candidate = {0};
    json_auto_t *record = NULL;
    int64_t id;
    int64_t number;
    TRY(policy_load(call, &candidate.policy));
    TRY(given_number(call, "id", candidate.policy.importing ? 0 : 1, &id));
    TRY(given_number(call, "version", 1, &number));
    TRY(candidate_read(call, &candidate));
    TRY(subject_load(call, call->subject, &record));
    /* Serializers register at every start, so this works in every mode. */
    const json_t *same =
        number > 0 ? subject_find(record, number, false) : find_same(record, &candidate, false);
    if (json_text_is(same, "guid", uuid_format(candidate.guid).text) &&
        (id < 0 || id == json_get_integer(same, "id")))
        return show(call, same);
    TRY(policy_load_writable(call, &candidate.policy));
    if (candidate.policy.importing != (id >= 0))
        return registry_refuse(call, REGISTRY_NOT_PERMITTED, "Subject %s is not in %s mode",
                               call->subject, id >= 0 ? "import" : "read-write");
    if (!candidate.policy.importing)
        TRY(require_compatible(call, &candidate, record));
    return add_version(call, &candidate, record, id, number);
}

enum status registry_look_up(struct registry_call *call)
{
    OWNED(candidate_free) struct candidate candidate = {0};
    json_auto_t *record = NULL;
    TRY(subject_load_existing(call, &record));
    TRY(policy_load(call, &candidate.policy));
    TRY(candidate_read(call, &candidate));
    const json_t *same = find_same(record, &candidate, call->deleted);
    return same ? show(call, same) : registry_refuse(call, REGISTRY_NO_SCHEMA, "Schema not found");
}

enum status registry_test_compatibility(struct registry_call *call)
{
    OWNED(candidate_free) struct candidate candidate = {0};
    json_auto_t *record = NULL;
    json_auto_t *faults = json_array();
    TRY(subject_load(call, call->subject, &record));
    TRY(policy_load(call, &candidate.policy));
    TRY(candidate_read(call, &candidate));
    /* Anything may be a subject's first version. */
    if (call->version > 0) {
        json_t *version;
        TRY(subject_require(call, record, false, &version));
        TRY(compare_with(call, &candidate, version, faults));
    } else {
        candidate.policy.transitive &= call->version == VERSION_ALL;
        TRY(find_faults(call, &candidate, record, faults));
    }
    call->result =
        json_pack("{sb sO}", "is_compatible", json_array_size(faults) == 0, "messages", faults);
    return OK;
}
