#include "sql/scan_former.h"

#include "format/schema_rules.h"
#include "sql/duckdb.h"
#include "sql/types.h"

#include <ctype.h>
#include <stdio.h>

static const json_t *by_id(const json_t *object, const struct field *field)
{
    char id[12];
    snprintf(id, sizeof id, "%d", field->id);
    return json_object_get(object, id);
}

static bool has_child(const struct field *parent, int32_t id)
{
    vec_each(child, &parent->children)
        if ((*child)->id == id)
            return true;
    return false;
}

/* NULL unless a retype folded `old` into `wanted`. False if it spelt the values anew. */
static const json_t *origin(const json_t *plan, const struct field *wanted, const struct field *old)
{
    return by_id(by_id(json_object_get(plan, "origins"), wanted), old);
}

/* An object's keys. Rewritten files have dropped columns under other names. */
static json_t *names_of(const json_t *plan, const struct field *field)
{
    return (json_t *)by_id(json_object_get(plan, "names"), field);
}

static bool is_number(const struct field *field)
{
    return field->type == TYPE_INT || field->type == TYPE_LONG || field->type == TYPE_DOUBLE ||
           field->type == TYPE_DECIMAL;
}

/* The name without the suffix of a sibling. */
static struct view key_of(const struct field *field, const char *name)
{
    char suffix[24];
    size_t size = strlen(name);
    size_t cut = (size_t)snprintf(suffix, sizeof suffix, "__%s", type_name(field->type));
    return view_of(name, size > cut && strcmp(name + size - cut, suffix) == 0 ? size - cut : size);
}

/* Another table may have taken the key's types in another order. */
static bool is_namesake(const struct field *wanted, const struct field *old, const char *name)
{
    return strcasecmp(wanted->name, name) == 0 ||
           (view_equal(key_of(wanted, wanted->name), key_of(old, name)) &&
            (wanted->type == old->type || (is_number(wanted) && is_number(old))));
}

bool former_is_alike(const struct field *wanted, const struct field *stored)
{
    if (wanted->type != stored->type)
        return !type_is_nested(stored->type) && type_promotes(stored, wanted);
    for (size_t i = 0; wanted->type != TYPE_STRUCT && i < wanted->children.count; i++)
        if (!former_is_alike(wanted->children.items[i], stored->children.items[i]))
            return false;
    return true;
}

static bool is_former(const json_t *plan, const struct field *wanted, const struct field *old)
{
    if (old->id == wanted->id)
        return !former_is_alike(wanted, old);
    if (origin(plan, wanted, old) != NULL)
        return !has_child(old->parent, wanted->id);
    const char *name;
    const json_t *value;
    bool is_named = is_namesake(wanted, old, old->name);
    json_object_foreach(names_of(plan, old), name, value)
        is_named |= is_namesake(wanted, old, name);
    return is_named && !has_child(wanted->parent, old->id);
}

/* Whether DuckDB's cast agrees with conversion. It prints times and fractions in other ways. */
static bool casts_alike(const struct field *wanted, const struct field *old)
{
    if (wanted->type == TYPE_MAP && old->type == TYPE_STRUCT) {
        vec_each(member, &old->children)
            if (!casts_alike(wanted->children.items[1], *member))
                return false;
        return wanted->children.items[0]->type == TYPE_STRING;
    }
    if (type_is_nested(wanted->type) || type_is_nested(old->type))
        return wanted->type == old->type && wanted->type != TYPE_STRUCT &&
               (*vec_last(&old->children))->type != TYPE_STRUCT &&
               casts_alike(*vec_last(&wanted->children), *vec_last(&old->children));
    if (wanted->type == TYPE_STRING && old->type != TYPE_STRING)
        return old->type == TYPE_INT || old->type == TYPE_LONG || old->type == TYPE_BOOLEAN;
    return wanted->type == old->type ||
           (is_number(wanted) && (is_number(old) || old->type == TYPE_STRING));
}

static bool is_readable(const json_t *plan, const struct field *wanted, const struct field *old)
{
    return !json_is_false(origin(plan, wanted, old)) && casts_alike(wanted, old);
}

/* As conversion does, it leaves NULL for a value that does not fit, and never rounds. */
static void put_cast(const struct field *wanted, const struct field *old, const char *source,
                     struct buf *out)
{
    OWNED(buf_free) struct buf cast = {0};
    buf_printf(&cast, "TRY_CAST(%s AS ", source);
    types_put_duckdb(wanted, &cast);
    buf_put_text(&cast, ")");
    if (is_number(wanted) && wanted->type != TYPE_DOUBLE && wanted->type != old->type)
        buf_printf(out,
                   "CASE WHEN %s::VARCHAR::DOUBLE = TRY_CAST(%s::VARCHAR AS DOUBLE) THEN %s END",
                   buf_text(&cast), source, buf_text(&cast));
    else
        buf_put_view(out, buf_view(&cast));
}

static void put_struct_as_map(const json_t *plan, const struct field *wanted,
                              const struct field *old, const char *source, struct buf *out)
{
    buf_printf(out, "CASE WHEN %s IS NOT NULL THEN map_from_entries(list_filter([", source);
    vec_each(member, &old->children) {
        const char *first_name = json_object_iter_key(json_object_iter(names_of(plan, *member)));
        OWNED(buf_free) struct buf value = {0};
        buf_printf(&value, "(%s).", source);
        sql_put_name(&value, (*member)->name);
        buf_put_text(out, member == old->children.items ? "{key: " : ", {key: ");
        sql_put_string(out, key_of(*member, first_name ? first_name : (*member)->name));
        buf_put_text(out, ", value: ");
        put_cast(wanted->children.items[1], *member, buf_text(&value), out);
        buf_put_text(out, "}");
    }
    buf_put_text(out, "], lambda _streamlake_entry: _streamlake_entry.value IS NOT NULL)) END");
}

void former_put_values(const json_t *plan, const struct field *wanted,
                       const struct field *stored_parent, const char *parent, struct buf *out)
{
    vec_each(old, &stored_parent->children) {
        if (!is_former(plan, wanted, *old) || !is_readable(plan, wanted, *old))
            continue;
        OWNED(buf_free) struct buf source = {0};
        buf_printf(&source, "%s.", parent);
        sql_put_name(&source, (*old)->name);
        buf_put_text(out, ", ");
        if ((*old)->type == TYPE_STRUCT)
            put_struct_as_map(plan, wanted, *old, buf_text(&source), out);
        else
            put_cast(wanted, *old, buf_text(&source), out);
    }
}

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* Errs towards yes. With `whole`, it does not count where a member's name follows. */
static bool mentions(const char *condition, const char *name, bool whole)
{
    size_t size = strlen(name);
    if (size == 0 || strpbrk(name, "\"'`") != NULL)
        return true;
    for (const char *at = condition; (at = strcasestr(at, name)) != NULL; at++)
        if ((at == condition || !is_in_word(at[-1])) && !is_in_word(at[size]) &&
            (!whole || at[size] != '.' || at[size + 1] == '*'))
            return true;
    return false;
}

/* `whole` says that the condition may use every member. */
static enum reading read_members(const json_t *plan, const struct field *wanted,
                                 const struct field *stored, const char *condition, bool whole)
{
    if (wanted->type != TYPE_STRUCT)
        return wanted->children.count == 0
                   ? READ_AS_USUAL
                   : read_members(plan, *vec_last(&wanted->children), *vec_last(&stored->children),
                                  condition, whole);
    enum reading worst = READ_AS_USUAL;
    vec_each(child, &wanted->children) {
        if (!whole && !mentions(condition, (*child)->name, false))
            continue;
        vec_each(old, &stored->children) {
            enum reading reading = READ_AS_USUAL;
            if (is_former(plan, *child, *old))
                reading = is_readable(plan, *child, *old) ? READ_FORMER : READ_IN_DOUBT;
            else if ((*old)->id == (*child)->id)
                reading = read_members(plan, *child, *old, condition,
                                       whole || mentions(condition, (*child)->name, true));
            worst = MAX(worst, reading);
        }
    }
    return worst;
}

enum reading former_reading(const json_t *plan, const struct schema *wanted,
                            const struct schema *stored, const char *table, const char *condition)
{
    return read_members(plan, wanted->root, stored->root, condition,
                        mentions(condition, table, true) || mentions(condition, "columns", true));
}
