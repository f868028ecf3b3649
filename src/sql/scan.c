/* DuckDB matches the fields of Parquet files by name, and Iceberg by id. So files are grouped by
 * the schema that they were written with, and each group is projected onto the current one. */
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

static enum status put_group(const struct schema *wanted, const json_t *stored_json,
                             const json_t *files, struct buf *out, struct error *err)
{
    OWNED(buf_free) struct buf paths = {0};
    size_t i;
    json_t *file;
    json_array_foreach(files, i, file) {
        if (json_get_integer(file, "schema-id") != json_get_integer(stored_json, "schema-id"))
            continue;
        buf_put_text(&paths, paths.size ? ", " : "");
        sql_put_string(&paths, view_text(json_get_text(file, "path")));
    }
    if (paths.size == 0)
        return OK;
    OWNED(schema_free) struct schema stored = {0};
    TRY(schema_from_json(stored_json, &stored, err));
    buf_put_text(out, out->size ? " UNION ALL SELECT " : "SELECT ");
    put_children(wanted->root, stored.root, NULL, out);
    buf_printf(out, " FROM read_parquet([%s], hive_partitioning = false)", buf_text(&paths));
    return OK;
}

enum status scan_put_files(const json_t *plan, struct buf *out, struct error *err)
{
    const json_t *schemas = json_object_get(plan, "schemas");
    OWNED(schema_free) struct schema current = {0};
    OWNED(buf_free) struct buf query = {0};
    char id[24];
    int last_id = (int)json_get_integer(plan, "schema-id");
    snprintf(id, sizeof id, "%d", last_id);
    TRY(schema_from_json(json_object_get(schemas, id), &current, err));
    for (int i = 0; i <= last_id; i++) {
        snprintf(id, sizeof id, "%d", i);
        if (json_object_get(schemas, id) != NULL)
            TRY(put_group(&current, json_object_get(schemas, id), json_object_get(plan, "files"),
                          &query, err));
    }
    if (query.size == 0)
        put_no_rows(&current, &query);
    buf_put_view(out, buf_view(&query));
    return OK;
}
