/* Decides which columns to retype, and to what: as a user asks, or as a small table needs. */
#include "convert/binding.h"
#include "convert/declarations.h"
#include "convert/retype.h"

#define SMALL_TABLE_BYTES ((int64_t)(64 * MIB))

enum {
    SMALL_TABLE_FILES = 200
};

static bool is_field_of_records(const struct field *field)
{
    return field != NULL && field->parent->type == TYPE_STRUCT;
}

/* The word "element" or "value" may be left out of the path. */
static const struct field *find_below(const struct field *parent, const char *path)
{
    vec_each(child, &parent->children) {
        size_t size = strlen((*child)->name);
        const struct field *found = NULL;
        if (strncasecmp(path, (*child)->name, size) == 0 && (path[size] == 0 || path[size] == '.'))
            found = path[size] ? find_below(*child, path + size + 1) : *child;
        if (found == NULL && parent->type != TYPE_STRUCT)
            found = find_below(*child, path);
        if (found != NULL)
            return found;
    }
    return NULL;
}

static enum status parse_type(const char *text, struct declared *room, const struct field **out,
                              struct error *err)
{
    TRY(declared_read_columns(room, arena_printf(&room->arena, "`new type` %s", text), err));
    *out = room->columns.root->children.items[0];
    return room->columns.root->children.count == 1 ? OK
                                                   : error_set(err, ERR_INVALID, "name one type");
}

static enum status type_of_sibling(struct inference *inference, const struct field *primary,
                                   const struct field **out, struct error *err)
{
    const char *key = inference_key_of(inference, primary);
    *out = inference_column(inference, primary->parent, key, 1);
    if (*out == NULL || inference_column(inference, primary->parent, key, 2) != NULL)
        return error_set(err, ERR_INVALID, "name the type that it should have, as it has %s",
                         *out ? "several siblings" : "no sibling");
    return OK;
}

static enum status retype_named(struct retyping *retyping, struct inference *inference,
                                const struct declared *declared, const char *column,
                                const char *type, json_t *report, struct error *err)
{
    const struct field *named = find_below(inference->schema.root, column);
    if (!is_field_of_records(named))
        return error_set(err, ERR_NOT_FOUND, "the table has no such column");
    const struct field *primary =
        inference_column(inference, named->parent, inference_key_of(inference, named), 0);
    if (primary == NULL)
        return error_set(err, ERR_INVALID, "it is not a column that records' fields fill");
    OWNED(buf_free) struct buf path = {0};
    field_path(primary, &path);
    OWNED(declared_free) struct declared given = {0};
    const struct field *wanted =
        declared->columns.root ? find_below(declared->columns.root, buf_text(&path)) : NULL;
    retyping->field_id = primary->id;
    retyping->type = named != primary ? named : wanted;
    if (type != NULL)
        TRY(parse_type(type, &given, &retyping->type, err));
    else if (retyping->type == NULL)
        TRY(type_of_sibling(inference, primary, &retyping->type, err));
    /* The declaration may know how its values are spelt. */
    if (wanted != NULL && column_is_as_declared(retyping->type, wanted))
        retyping->type = wanted;
    json_set_text(report, "column", buf_text(&path));
    json_object_set_new(report, "type",
                        type_is_nested(retyping->type->type)
                            ? json_string(type_name(retyping->type->type))
                        : retyping->type->form == FORM_JSON ? json_string("json")
                                                            : type_to_json(retyping->type));
    json_object_set_new(report, "folded", retyping->folded = json_array());
    TRY(retype_column(retyping, err));
    json_set_integer(report, "files_rewritten", retyping->files);
    return OK;
}

enum status retype_as_asked(const struct conversion_options *options, const struct table *table,
                            struct topic *topic, const char *column, const char *type,
                            json_t *report, struct error *err)
{
    struct retyping retyping = {options, table->id, .by_user = true};
    OWNED(inference_free) struct inference inference = {0};
    OWNED(declared_free) struct declared declared = {0};
    bool was_inferred;
    TRY(meta_has_prefix(options->meta, key_of_uuid(KEY_SOURCES, table->id), &was_inferred, err));
    if (topic == NULL && !was_inferred)
        return error_set(err, ERR_INVALID, "only a table that a topic has filled can be retyped");
    TRY(binding_load_inference(options->meta, table, SIZE_MAX, &inference, err));
    if (topic != NULL)
        TRY(declarations_of(topic, &declared, err));
    if (retype_named(&retyping, &inference, &declared, column, type, report, err) != OK)
        return error_prefix(err, "cannot retype %.200s", column);
    return OK;
}

enum status retype_outgrown(const struct conversion_options *options, const struct table *table,
                            const struct inference *inference, bool *retyped, struct error *err)
{
    *retyped = false;
    if (options->streams == NULL || table->size_bytes > SMALL_TABLE_BYTES ||
        table->files > SMALL_TABLE_FILES)
        return OK;
    vec_each(outgrown, &inference->outgrown) {
        if (!inference_may_retype(inference, outgrown->primary))
            continue;
        struct retyping retyping = {options, table->id, outgrown->primary->id, outgrown->sibling};
        enum status status = retype_column(&retyping, err);
        *retyped |= status == OK;
        if (status == ERR_CONFLICT || status == ERR_UNKNOWN_OUTCOME)
            return status;
    }
    return OK;
}
