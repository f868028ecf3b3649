/* Checks the requirements that come with a client's commit. It changes nothing. */
#include "table/updates.h"

#include <inttypes.h>

static enum status require_ref(const struct table_edit *edit, const json_t *requirement,
                               struct error *err)
{
    const char *name = json_get_text(requirement, "ref");
    const json_t *given = json_object_get(requirement, "snapshot-id");
    if (name == NULL || (given != NULL && !json_is_null(given) && !json_is_integer(given)))
        return error_set(err, ERR_INVALID, "a requirement needs a ref, and a snapshot id or null");
    int64_t wanted = json_is_integer(given) ? json_integer_value(given) : NO_SNAPSHOT;
    int64_t found = ref_snapshot(&edit->table, edit->definition, name);
    const json_t *ref = json_object_get(json_object_get(edit->definition, "refs"), name);
    const char *kind = json_text_is(ref, "type", "tag") ? "tag" : "branch";
    if (found == wanted)
        return OK;
    if (wanted == NO_SNAPSHOT)
        return error_set(err, ERR_CONFLICT, "%s %s was created concurrently", kind, name);
    if (found == NO_SNAPSHOT)
        return error_set(err, ERR_CONFLICT, "branch or tag %s is missing, expected %" PRId64, name,
                         wanted);
    return error_set(err, ERR_CONFLICT, "%s %s has changed: expected id %" PRId64 " != %" PRId64,
                     kind, name, wanted, found);
}

/* The errors have the words that Iceberg's compatibility kit looks for. */
static enum status require(const struct table_edit *edit, const json_t *requirement,
                           struct error *err)
{
    const struct table *table = &edit->table;
    if (json_text_is(requirement, "type", "assert-create"))
        return edit->creating ? OK : error_set(err, ERR_CONFLICT, "table already exists");
    if (json_text_is(requirement, "type", "assert-ref-snapshot-id"))
        return require_ref(edit, requirement, err);
    if (json_text_is(requirement, "type", "assert-table-uuid")) {
        const char *wanted = json_get_text(requirement, "uuid");
        if (wanted != NULL && strcasecmp(wanted, uuid_format(table->uuid).text) == 0)
            return OK;
        return error_set(err, wanted ? ERR_CONFLICT : ERR_INVALID,
                         "UUID does not match: expected %s != %s", wanted ? wanted : "null",
                         uuid_format(table->uuid).text);
    }
    const struct {
        const char *key; /* the type is this after "assert-" */
        const char *what;
        int64_t value;
    } numbers[] = {
        {"last-assigned-field-id", "last assigned field id", table->last_column_id},
        {"current-schema-id", "current schema", table->schema_id},
        {"last-assigned-partition-id", "last assigned partition id",
         json_get_integer(edit->definition, "last-partition-id")},
        {"default-spec-id", "default partition spec", table->spec_id},
        {"default-sort-order-id", "default sort order",
         json_get_integer(edit->definition, "default-sort-order-id")},
    };
    const char *given = json_get_text(requirement, "type");
    struct view type = view_text(given ? given : "");
    for (size_t i = 0; view_starts_with(type, view_text("assert-")) && i < COUNT_OF(numbers); i++) {
        if (!view_is(view_from(type, strlen("assert-")), numbers[i].key))
            continue;
        int64_t wanted;
        TRY(need_integer(requirement, numbers[i].key, &wanted, err));
        return wanted == numbers[i].value
                   ? OK
                   : error_set(err, ERR_CONFLICT, "%s changed: expected id %" PRId64 " != %" PRId64,
                               numbers[i].what, wanted, numbers[i].value);
    }
    return error_set(err, ERR_INVALID, "unknown type '%.*s'", VIEW_ARGS(type));
}

enum status edit_require(struct table_edit *edit, const json_t *requirements, struct error *err)
{
    if (requirements != NULL && !json_is_array(requirements))
        return error_set(err, ERR_INVALID, "the requirements must be a list");
    size_t i;
    const json_t *requirement;
    json_array_foreach(requirements, i, requirement)
        if (require(edit, requirement, err) != OK)
            return error_prefix(err, "Requirement failed");
    return OK;
}
