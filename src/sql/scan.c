/* DuckDB matches the nested fields of Parquet files by name, and Iceberg by id. Files for which the
 * two agree are read by one scan. The others are grouped by the schema that they were written with,
 * and each group is projected onto the current one, which is far slower to plan. */
#include "sql/scan.h"

#include "format/schema.h"
#include "sql/duckdb.h"

#include <stdio.h>

static void put_type(const struct field *field, struct buf *out)
{
    static const char *const names[] = {"BOOLEAN",     "INTEGER", "BIGINT", "DOUBLE",
                                        "TIMESTAMPTZ", "VARCHAR", "BLOB",   "STRUCT("};
    if (field->type == TYPE_LIST) {
        put_type(field->children.items[0], out);
        buf_put_text(out, "[]");
        return;
    }
    buf_put_text(out, names[field->type]);
    vec_each(child, &field->children) {
        sql_put_name(out, (*child)->name);
        buf_put_u8(out, ' ');
        put_type(*child, out);
        buf_put_text(out, child == vec_last(&field->children) ? ")" : ", ");
    }
}

static const struct field *child_with_id(const struct field *parent, int32_t id)
{
    if (parent != NULL)
        vec_each(child, &parent->children)
            if ((*child)->id == id)
                return *child;
    return NULL;
}

static bool is_same_below(const struct field *wanted, const struct field *stored)
{
    bool same = wanted->children.count == stored->children.count;
    for (size_t i = 0; same && i < wanted->children.count; i++) {
        const struct field *a = wanted->children.items[i];
        const struct field *b = stored->children.items[i];
        same = a->id == b->id && strcmp(a->name, b->name) == 0 && is_same_below(a, b);
    }
    return same;
}

static void put_children(const struct field *wanted, const struct field *stored, const char *source,
                         struct buf *out);

/* `source` is the expression for the stored field. */
static void put_value(const struct field *wanted, const struct field *stored, const char *source,
                      struct buf *out)
{
    if (stored == NULL) {
        buf_put_text(out, "NULL::");
        put_type(wanted, out);
    } else if (is_same_below(wanted, stored)) {
        buf_put_text(out, source);
    } else if (wanted->type == TYPE_LIST) {
        char element[32];
        snprintf(element, sizeof element, "_streamlake_element_%d", wanted->repetition);
        buf_printf(out, "list_transform(%s, lambda %s: ", source, element);
        put_value(wanted->children.items[0], stored->children.items[0], element, out);
        buf_put_text(out, ")");
    } else {
        buf_printf(out, "CASE WHEN %s IS NOT NULL THEN struct_pack(", source);
        put_children(wanted, stored, source, out);
        buf_put_text(out, ") END");
    }
}

/* With no `source`, the children are the columns of a SELECT. */
static void put_children(const struct field *wanted, const struct field *stored, const char *source,
                         struct buf *out)
{
    OWNED(buf_free) struct buf child_source = {0};
    vec_each(child, &wanted->children) {
        const struct field *found = child_with_id(stored, (*child)->id);
        child_source.size = 0;
        if (source != NULL)
            buf_printf(&child_source, "(%s).", source);
        sql_put_name(&child_source, found ? found->name : "");
        if (source != NULL) {
            sql_put_name(out, (*child)->name);
            buf_put_text(out, " := ");
        }
        put_value(*child, found, buf_text(&child_source), out);
        if (source == NULL) {
            buf_put_text(out, " AS ");
            sql_put_name(out, (*child)->name);
        }
        buf_put_text(out, child == vec_last(&wanted->children) ? "" : ", ");
    }
}

static void put_no_rows(const struct schema *schema, struct buf *out)
{
    buf_put_text(out, "SELECT ");
    put_children(schema->root, NULL, NULL, out);
    buf_put_text(out, " WHERE false");
}

enum status scan_put_empty(const json_t *schema, struct buf *out, struct error *err)
{
    OWNED(schema_free) struct schema parsed = {0};
    TRY(schema_from_json(schema, &parsed, err));
    put_no_rows(&parsed, out);
    return OK;
}

/* Whether matching by name gives what matching by id would, as it does if fields were only added.
 */
static bool only_grew(const struct field *wanted, const struct field *stored)
{
    vec_each(child, &stored->children) {
        const struct field *found = child_with_id(wanted, (*child)->id);
        if (found == NULL || strcmp(found->name, (*child)->name) != 0 || !only_grew(found, *child))
            return false;
    }
    return true;
}

static void put_paths(const json_t *files, int schema_id, struct buf *out)
{
    size_t i;
    json_t *file;
    json_array_foreach(files, i, file) {
        if (json_get_integer(file, "schema-id") != schema_id)
            continue;
        buf_put_text(out, out->size ? ", " : "");
        sql_put_string(out, view_text(json_get_text(file, "path")));
    }
}

static void put_projected(const struct schema *wanted, const struct schema *stored,
                          struct buf *paths, struct buf *out)
{
    buf_put_text(out, out->size ? " UNION ALL SELECT " : "SELECT ");
    put_children(wanted->root, stored->root, NULL, out);
    buf_printf(out, " FROM read_parquet([%s], hive_partitioning = false)", buf_text(paths));
}

static void put_matched_by_name(const struct schema *wanted, struct buf *paths, struct buf *out)
{
    buf_printf(out, "%sFROM read_parquet([%s], hive_partitioning = false, schema = MAP {",
               out->size ? " UNION ALL " : "", buf_text(paths));
    OWNED(buf_free) struct buf type = {0};
    vec_each(child, &wanted->root->children) {
        buf_printf(out, "%d: {name: ", (*child)->id);
        sql_put_string(out, view_text((*child)->name));
        buf_put_text(out, ", type: ");
        type.size = 0;
        put_type(*child, &type);
        sql_put_string(out, buf_view(&type));
        buf_put_text(out, ", default_value: NULL}");
        buf_put_text(out, child == vec_last(&wanted->root->children) ? "})" : ", ");
    }
}

static const json_t *schema_numbered(const json_t *plan, int id)
{
    char key[24];
    snprintf(key, sizeof key, "%d", id);
    return json_object_get(json_object_get(plan, "schemas"), key);
}

enum status scan_put_files(const json_t *plan, struct buf *out, struct error *err)
{
    OWNED(schema_free) struct schema current = {0};
    OWNED(buf_free) struct buf query = {0};
    OWNED(buf_free) struct buf plain_paths = {0};
    int last_id = (int)json_get_integer(plan, "schema-id");
    TRY(schema_from_json(schema_numbered(plan, last_id), &current, err));
    for (int id = 0; id <= last_id; id++) {
        if (schema_numbered(plan, id) == NULL)
            continue;
        OWNED(schema_free) struct schema stored = {0};
        OWNED(buf_free) struct buf paths = {0};
        TRY(schema_from_json(schema_numbered(plan, id), &stored, err));
        put_paths(json_object_get(plan, "files"), id,
                  only_grew(current.root, stored.root) ? &plain_paths : &paths);
        if (paths.size > 0)
            put_projected(&current, &stored, &paths, &query);
    }
    if (plain_paths.size > 0)
        put_matched_by_name(&current, &plain_paths, &query);
    if (query.size == 0)
        put_no_rows(&current, &query);
    buf_put_view(out, buf_view(&query));
    return OK;
}
