/* The config and the mode, of the registry and of each subject. A subject's own come first. */
#include "schema/internal.h"

#define LEVEL "compatibilityLevel"

static const struct policy levels[] = {
    {.level = "BACKWARD", .backward = true},
    {.level = "BACKWARD_TRANSITIVE", .backward = true, .transitive = true},
    {.level = "FORWARD", .forward = true},
    {.level = "FORWARD_TRANSITIVE", .forward = true, .transitive = true},
    {.level = "FULL", .backward = true, .forward = true},
    {.level = "FULL_TRANSITIVE", .backward = true, .forward = true, .transitive = true},
    {.level = "NONE"},
};

static const char *const modes[] = {"READWRITE", "READONLY", "READONLY_OVERRIDE", "IMPORT"};

/* Parts of Confluent's config that would change what calls do, so they are not silently dropped. */
static const char *const unsupported[] = {
    "alias",          "compatibilityGroup", "defaultMetadata", "overrideMetadata",
    "defaultRuleSet", "overrideRuleSet",
};

static const struct policy *find_level(const char *name)
{
    for (size_t i = 0; name != NULL && i < COUNT_OF(levels); i++)
        if (strcasecmp(levels[i].level, name) == 0)
            return &levels[i];
    return NULL;
}

/* A record of the config and the mode that hold for `subject`, which may be NULL. */
static enum status load_effective(struct registry_call *call, const char *subject, json_t **out)
{
    const char *const owners[] = {NULL, subject};
    *out = json_pack("{s{ss} ss}", "config", LEVEL, levels[0].level, "mode", modes[0]);
    for (size_t i = 0; i < (subject ? 2 : 1); i++) {
        json_auto_t *record = NULL;
        TRY(subject_load(call, owners[i], &record));
        if (json_text_is(*out, "mode", "READONLY_OVERRIDE"))
            json_object_del(record, "mode");
        json_object_update_recursive(*out, record);
    }
    return OK;
}

enum status policy_load(struct registry_call *call, struct policy *out)
{
    json_auto_t *record = NULL;
    TRY(load_effective(call, call->subject, &record));
    const json_t *config = json_object_get(record, "config");
    const struct policy *level = find_level(json_get_text(config, LEVEL));
    if (level == NULL)
        return meta_damaged(call->err, "a subject");
    *out = *level;
    out->normalize = json_is_true(json_object_get(config, "normalize"));
    out->importing = json_text_is(record, "mode", "IMPORT");
    out->read_only = !out->importing && !json_text_is(record, "mode", modes[0]);
    return OK;
}

enum status policy_load_writable(struct registry_call *call, struct policy *out)
{
    TRY(policy_load(call, out));
    if (out->read_only)
        return registry_refuse(call, REGISTRY_NOT_PERMITTED, "%s%s is in read-only mode",
                               call->subject ? "Subject " : "The registry",
                               call->subject ? call->subject : "");
    return OK;
}

/* `part` is "config" or "mode". */
static enum status get_part(struct registry_call *call, const char *part, enum registry_code unset)
{
    json_auto_t *own = NULL;
    json_auto_t *effective = NULL;
    TRY(subject_load(call, call->subject, &own));
    if (call->subject != NULL && !call->inherit && json_object_get(own, part) == NULL)
        return registry_refuse(call, unset, "Subject '%s' does not have a subject-level %s",
                               call->subject, part);
    TRY(load_effective(call, call->subject, &effective));
    json_t *value = json_object_get(effective, part);
    call->result = json_is_object(value) ? json_incref(value) : json_pack("{sO}", part, value);
    return OK;
}

/* Gives what it was. */
static enum status delete_part(struct registry_call *call, const char *part)
{
    json_auto_t *record = NULL;
    TRY(get_part(call, part, REGISTRY_NO_SUBJECT));
    TRY(subject_load(call, call->subject, &record));
    json_object_del(record, part);
    subject_store(call, call->subject, record);
    return OK;
}

enum status registry_get_config(struct registry_call *call)
{
    return get_part(call, "config", REGISTRY_NO_CONFIG);
}

enum status registry_get_mode(struct registry_call *call)
{
    return get_part(call, "mode", REGISTRY_NO_MODE);
}

enum status registry_delete_config(struct registry_call *call)
{
    TRY(policy_load_writable(call, &(struct policy){0}));
    return delete_part(call, "config");
}

enum status registry_delete_mode(struct registry_call *call)
{
    return delete_part(call, "mode");
}

static json_t *given(const struct registry_call *call, const char *name)
{
    json_t *value = json_object_get(call->body, name);
    return json_is_null(value) ? NULL : value;
}

enum status registry_set_config(struct registry_call *call)
{
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (given(call, unsupported[i]) != NULL)
            return registry_refuse(call, REGISTRY_NOT_PERMITTED, "'%s' is not supported",
                                   unsupported[i]);
    const json_t *name = given(call, given(call, "compatibility") ? "compatibility" : LEVEL);
    const struct policy *level = find_level(json_string_value(name));
    json_t *normalize = given(call, "normalize");
    if (name ? level == NULL : normalize == NULL)
        return registry_refuse(call, REGISTRY_BAD_COMPATIBILITY,
                               "Invalid compatibility level. Valid values are none, backward, "
                               "forward, full, and the last three with _transitive");
    if (normalize != NULL && !json_is_boolean(normalize))
        return registry_refuse(call, REGISTRY_BAD_COMPATIBILITY, "'normalize' must be a boolean");
    TRY(policy_load_writable(call, &(struct policy){0}));
    json_auto_t *record = NULL;
    TRY(subject_load(call, call->subject, &record));
    const char *text = level ? level->level : NULL;
    json_auto_t *change = json_pack("{s{ss* sO*}}", "config", LEVEL, text, "normalize", normalize);
    json_object_update_recursive(record, change);
    subject_store(call, call->subject, record);
    call->result = json_pack("{ss* sO*}", "compatibility", text, "normalize", normalize);
    return OK;
}

/* Imported ids could clash with those that are there. */
static enum status require_empty(struct registry_call *call, const json_t *record)
{
    json_auto_t *all = NULL;
    if (call->subject == NULL)
        TRY(registry_all_versions(call, &all));
    json_auto_t *live = ids_in_use(all ? all : subject_versions(record), false);
    if (json_object_size(live) > 0)
        return registry_refuse(call, REGISTRY_NOT_PERMITTED,
                               "Cannot import since found existing subjects; use force=true");
    return OK;
}

enum status registry_set_mode(struct registry_call *call)
{
    const char *name = json_get_text(call->body, "mode");
    const char *mode = NULL;
    for (size_t i = 0; name != NULL && i < COUNT_OF(modes); i++)
        mode = strcasecmp(name, modes[i]) == 0 ? modes[i] : mode;
    if (mode == NULL)
        return registry_refuse(call, REGISTRY_BAD_MODE,
                               "Invalid mode. Valid values are READWRITE, READONLY, "
                               "READONLY_OVERRIDE and IMPORT");
    json_auto_t *record = NULL;
    struct policy policy;
    TRY(policy_load(call, &policy));
    TRY(subject_load(call, call->subject, &record));
    if (strcmp(mode, "IMPORT") == 0 && !policy.importing && !call->force)
        TRY(require_empty(call, record));
    json_set_text(record, "mode", mode);
    subject_store(call, call->subject, record);
    call->result = json_pack("{ss}", "mode", mode);
    return OK;
}
