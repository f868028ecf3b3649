/* How the registry lies in metadata. docs/storage-format.md gives the values. */
#pragma once

#include "format/wire_schema.h"
#include "schema/registry.h"

enum {
    KEY_SCHEMA_ID = 'e', /* id */
    KEY_REGISTRY = 'j',  /* one of those below */
    KEY_SUBJECT = '$',   /* subject; none for the registry's own settings */

    REGISTRY_CONTENT = 'c',  /* GUID */
    REGISTRY_REFERRER = 'r', /* subject, NUL, version, the id of a schema that refers to it */
};

struct key content_key(struct uuid guid);
/* The prefix, without the referrer's id. */
struct key referrer_key(const char *subject, int64_t version);

PRINTF_LIKE(3)
enum status registry_refuse(struct registry_call *call, enum registry_code code, const char *format,
                            ...);
MUST_USE enum status subject_check_name(struct registry_call *call, const char *subject);

/* A subject's record, or the registry's own. One that does not exist is empty. */
MUST_USE enum status subject_load(struct registry_call *call, const char *subject, json_t **out);
/* The call's subject, which must have versions that the call can see. */
MUST_USE enum status subject_load_existing(struct registry_call *call, json_t **out);
/* Removes the record if it has become empty. */
void subject_store(struct registry_call *call, const char *subject, const json_t *record);
/* Each is an object of "version", "id", "guid" and perhaps "deleted". They are in order. */
static inline json_t *subject_versions(const json_t *record)
{
    return json_object_get(record, "versions");
}

static inline bool version_is_deleted(const json_t *version)
{
    return json_is_true(json_object_get(version, "deleted"));
}

/* NULL if there is none. The number may be VERSION_LATEST. */
json_t *subject_find(const json_t *record, int64_t number, bool deleted);
/* The call's version, or a refusal. */
MUST_USE enum status subject_require(struct registry_call *call, const json_t *record, bool deleted,
                                     json_t **out);
/* Every version of every subject, each with its "subject" too. */
MUST_USE enum status registry_all_versions(struct registry_call *call, json_t **out);
/* A set of the ids of those of `versions` that `deleted` lets in. */
json_t *ids_in_use(const json_t *versions, bool deleted);
bool ids_contain(const json_t *ids, int64_t id);
/* Appends the ids of the schemas that refer to a version. */
MUST_USE enum status referrers_list(struct registry_call *call, const char *subject,
                                    int64_t version, json_t *out);

/* A content has the members of a request: schemaType, schema, references, metadata and ruleSet; and
 * also id, guid and serialized. */
MUST_USE enum status content_guid(struct registry_call *call, int64_t id, struct uuid *out);
MUST_USE enum status content_load(struct registry_call *call, struct uuid guid, json_t **out);
MUST_USE enum status content_of_id(struct registry_call *call, int64_t id, json_t **out);
/* Free `out` even on failure. References to the latest version get its number. */
MUST_USE enum status content_compile(struct registry_call *call, const json_t *content,
                                     bool normalize, struct wire_schema *out);
/* Makes a content, in place, into what clients are shown for one of the subject's versions. */
void content_show(const struct registry_call *call, json_t *content, const char *subject,
                  const json_t *version);

/* The settings that hold for the call's subject. */
struct policy {
    bool backward;
    bool forward;
    bool transitive;
    bool normalize;
    bool read_only;
    bool importing;
    const char *level;
};

MUST_USE enum status policy_load(struct registry_call *call, struct policy *out);
/* Refuses if the mode allows no changes. */
MUST_USE enum status policy_load_writable(struct registry_call *call, struct policy *out);
