/* The schema registry: subjects, their versions, and schemas by id, with Confluent's rules and
 * error codes. Any thread may call it, except an event loop.
 *
 * 1. All of it is in metadata. A change is one commit, which also moves a counter, so that of two
 *    at once one fails and is run again.
 * 2. A schema's content never changes, and is stored once, under its GUID.
 * 3. A version that a schema refers to is not removed before that schema is.
 *
 * Requests and results are JSON in the form of Confluent's REST API.
 */
#pragma once

#include "meta/meta.h"

enum registry_code {
    REGISTRY_INCOMPATIBLE = 409,
    REGISTRY_NO_SUBJECT = 40401,
    REGISTRY_NO_VERSION = 40402,
    REGISTRY_NO_SCHEMA = 40403,
    REGISTRY_SUBJECT_DELETED = 40404,
    REGISTRY_SUBJECT_NOT_DELETED = 40405,
    REGISTRY_VERSION_DELETED = 40406,
    REGISTRY_VERSION_NOT_DELETED = 40407,
    REGISTRY_NO_CONFIG = 40408,
    REGISTRY_NO_MODE = 40409,
    REGISTRY_BAD_SCHEMA = 42201,
    REGISTRY_BAD_VERSION = 42202,
    REGISTRY_BAD_COMPATIBILITY = 42203,
    REGISTRY_BAD_MODE = 42204,
    REGISTRY_NOT_PERMITTED = 42205,
    REGISTRY_REFERENCED = 42206,
    REGISTRY_BAD_SUBJECT = 42208,
    REGISTRY_TOO_LARGE = 42209,
};

enum {
    SUBJECT_MAX_BYTES = 480,
    VERSION_LATEST = -1,
    VERSION_ALL = 0,
};

/* Start one as {.batch.meta = meta, .err = err}, with what the operation needs. */
struct registry_call {
    struct meta_batch batch;
    struct error *err;

    const char *subject; /* NULL for the registry as a whole */
    int64_t version;
    int64_t id; /* of a schema; -1 to go by `guid` */
    struct uuid guid;
    const json_t *body;
    bool deleted; /* soft-deleted versions count too */
    bool deleted_only;
    bool normalize;
    bool serialized; /* Protobuf is wanted in base64 */
    bool permanent;
    bool force;
    bool inherit; /* a subject with no setting of its own gives the registry's */

    json_t *result;
    enum registry_code code; /* of a refusal; 0 for any other failure */
};

typedef enum status registry_operation(struct registry_call *call);

/* Runs an operation, and commits what it changed. */
MUST_USE enum status registry_run(struct registry_call *call, registry_operation *operation);
void registry_call_free(struct registry_call *call);

/* In register.c. Their body is a schema. */
registry_operation registry_register, registry_look_up, registry_test_compatibility;
/* In browse.c. The last two give objects of subject, version and id. */
registry_operation registry_get_schema, registry_get_version, registry_list_versions,
    registry_list_referrers, registry_list_subjects, registry_list_uses, registry_list_schemas;
/* In removal.c. */
registry_operation registry_delete;
/* In policy.c. */
registry_operation registry_get_config, registry_set_config, registry_delete_config,
    registry_get_mode, registry_set_mode, registry_delete_mode;
