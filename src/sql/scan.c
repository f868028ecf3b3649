/* Files are grouped by the schema that they were written with, and each group is projected onto the
 * wanted one. Many groups are slow to plan, so DuckDB is left to match up those that it can in one
 * scan: it goes by id for columns, but by name for nested fields. That scan gives its optimizer no
 * statistics, and is not used if all the files have one schema. */
#include "sql/scan.h"

#include "sql/deletes.h"
#include "sql/duckdb.h"
#include "sql/scan_former.h"
#include "sql/types.h"

#include <stdio.h>

/* Parquet's bounds leave out NaN, which SQL sorts above everything. */
#define READ_OPTIONS "hive_partitioning = false, can_have_nan = true"

bool scan_has_name_mapping(const json_t *about)
{
    return json_object_get(json_object_get(about, "properties"), "schema.name-mapping.default") !=
           NULL;
}

static const struct field *child_with_id(const struct field *parent, int32_t id)
{
    if (parent != NULL)
        vec_each(child, &parent->children)
            if ((*child)->id == id)
                return *child;
    return NULL;
}

/* Whether matching by name gives what matching by id would, as it does if fields were only added.
 */
static bool only_grew(const struct field *wanted, const struct field *stored)
{
    for (size_t i = 0; i < stored->children.count; i++) {
        const struct field *child = stored->children.items[i];
        const struct field *found = child_with_id(wanted, child->id);
        if (found == NULL || !former_is_alike(found, child) || !only_grew(found, child) ||
            (stored->type == TYPE_STRUCT && strcmp(found->name, child->name) != 0))
            return false;
    }
    return stored->type != TYPE_STRUCT || stored->children.count > 0;
}

/* DuckDB does match the columns themselves by id. */
static bool columns_only_grew(const struct schema *wanted, const struct schema *stored)
{
    vec_each(column, &stored->root->children) {
        const struct field *found = child_with_id(wanted->root, (*column)->id);
        if (found != NULL && !only_grew(found, *column))
            return false;
    }
    return true;
}

static void put_value(const struct scan *scan, const struct field *wanted,
                      const struct field *stored, const char *source, struct buf *out);

static void put_member(const struct scan *scan, const struct field *wanted,
                       const struct field *stored_parent, const char *parent, struct buf *out)
{
    const struct field *found = child_with_id(stored_parent, wanted->id);
    OWNED(buf_free) struct buf former = {0};
    if (scan->with_former && stored_parent != NULL) {
        former_put_values(scan->plan, wanted, stored_parent, parent, &former);
        found = found != NULL && former_is_alike(wanted, found) ? found : NULL;
    }
    OWNED(buf_free) struct buf source = {0};
    buf_printf(&source, "%s.", parent);
    sql_put_name(&source, found ? found->name : "");
    buf_put_text(out, former.size > 0 ? "coalesce(" : "");
    put_value(scan, wanted, found, buf_text(&source), out);
    if (former.size > 0)
        buf_printf(out, "%s)", buf_text(&former));
}

static void put_struct(const struct scan *scan, const struct field *wanted,
                       const struct field *stored, const char *source, struct buf *out)
{
    OWNED(buf_free) struct buf parent = {0};
    buf_printf(&parent, "(%s)", source);
    buf_printf(out, "CASE WHEN %s IS NOT NULL THEN struct_pack(", source);
    vec_each(child, &wanted->children) {
        sql_put_name(out, (*child)->name);
        buf_put_text(out, " := ");
        put_member(scan, *child, stored, buf_text(&parent), out);
        buf_put_text(out, child == vec_last(&wanted->children) ? ") END" : ", ");
    }
}

static void put_collection(const struct scan *scan, const struct field *wanted,
                           const struct field *stored, const char *source, struct buf *out)
{
    char item[48];
    int size = snprintf(item, sizeof item, "_streamlake_item_%d", wanted->id);
    if (wanted->type == TYPE_LIST) {
        buf_printf(out, "list_transform(%s, lambda %s: ", source, item);
        put_value(scan, wanted->children.items[0], stored->children.items[0], item, out);
        buf_put_text(out, ")");
        return;
    }
    buf_printf(out, "map_from_entries(list_transform(map_entries(%s), lambda %s: ", source, item);
    for (size_t i = 0; i < 2; i++) {
        snprintf(item + size, sizeof item - (size_t)size, i ? ".value" : ".key");
        buf_put_text(out, i ? ", value: " : "{key: ");
        put_value(scan, wanted->children.items[i], stored->children.items[i], item, out);
    }
    buf_put_text(out, "}))");
}

/* `source` is the expression for the stored field. */
static void put_value(const struct scan *scan, const struct field *wanted,
                      const struct field *stored, const char *source, struct buf *out)
{
    if (stored == NULL || stored->type != wanted->type || only_grew(wanted, stored)) {
        buf_printf(out, "CAST(%s AS ", stored ? source : "NULL");
        types_put_duckdb(wanted, out);
        buf_put_text(out, ")");
    } else if (wanted->type == TYPE_STRUCT) {
        put_struct(scan, wanted, stored, source, out);
    } else {
        put_collection(scan, wanted, stored, source, out);
    }
}

void scan_put_paths(const json_t *listed, const file_indexes *files, struct buf *out)
{
    vec_each(index, files) {
        buf_put_text(out, index == files->items ? "[" : ", ");
        sql_put_string(out, view_text(json_get_text(json_array_get(listed, *index), "path")));
    }
    buf_put_text(out, "]");
}

void scan_put_indexes(const file_indexes *files, struct buf *out)
{
    vec_each(index, files)
        buf_printf(out, "%s%zu", index == files->items ? "('[" : ",", *index);
    buf_put_text(out, "]'::INTEGER[])");
}

static const json_t *numbered(const json_t *plan, const char *kind, int64_t id)
{
    char key[24];
    snprintf(key, sizeof key, "%lld", (long long)id);
    return json_object_get(json_object_get(plan, kind), key);
}

/* NULL unless the file is partitioned by the column itself. */
static const json_t *identity_value(const json_t *plan, const json_t *file, int32_t column)
{
    size_t i;
    json_t *field;
    json_array_foreach(numbered(plan, "specs", json_get_integer(file, "spec-id")), i, field)
        if (json_get_integer(field, "source-id") == column &&
            json_text_is(field, "transform", "identity"))
            return json_array_get(json_object_get(file, "partition"), i);
    return NULL;
}

/* Files that came from a Hive table lack the columns that it was partitioned by. */
static bool put_from_partition(const json_t *plan, const json_t *listed, const file_indexes *files,
                               const struct field *column, struct buf *out)
{
    json_auto_t *values = json_array();
    bool has_any = false;
    vec_each(index, files) {
        const json_t *value = identity_value(plan, json_array_get(listed, *index), column->id);
        json_array_append(values, value ? (json_t *)value : json_null());
        has_any |= value != NULL;
    }
    if (!has_any)
        return false;
    OWNED(buf_free) struct buf text = {0};
    json_to_buf(values, &text);
    bool is_hex = column->type == TYPE_BINARY || column->type == TYPE_FIXED;
    buf_printf(out, "CAST(%s(from_json(", is_hex ? "unhex" : "");
    sql_put_string(out, buf_view(&text));
    buf_put_text(out, ", '[\"VARCHAR\"]')[file_index::BIGINT + 1]) AS ");
    types_put_duckdb(column, out);
    buf_put_text(out, ")");
    return true;
}

/* With no `stored` root, and no files, every column is null. */
static void put_columns(struct scan scan, const struct field *stored, const json_t *listed,
                        const file_indexes *files, struct buf *out)
{
    const struct field *root = scan.schema->root;
    vec_each(column, &root->children) {
        if (child_with_id(stored, (*column)->id) != NULL ||
            !put_from_partition(scan.plan, listed, files, *column, out))
            put_member(&scan, *column, stored, "_streamlake_stored", out);
        buf_put_text(out, " AS ");
        sql_put_name(out, (*column)->name);
        buf_put_text(out, column == vec_last(&root->children) ? "" : ", ");
    }
}

static void put_from(struct scan scan, const json_t *listed, const file_indexes *files,
                     struct buf *out)
{
    if (scan.with_places) {
        buf_put_text(out, ", " PLACE_FILE ": ");
        scan_put_indexes(files, out);
        buf_put_text(out, "[file_index::BIGINT + 1], " PLACE_ROW ": file_row_number");
    }
    buf_put_text(out, " FROM read_parquet(");
    scan_put_paths(listed, files, out);
    buf_put_text(out, ", " READ_OPTIONS);
}

/* The stored column that hides one which DuckDB gives a row's place in, or NULL. */
static const char *hides_places(struct scan scan, const struct schema *stored)
{
    vec_each(column, &stored->root->children)
        if (scan.with_places && (strcasecmp((*column)->name, "file_index") == 0 ||
                                 strcasecmp((*column)->name, "file_row_number") == 0))
            return (*column)->name;
    return NULL;
}

static enum status put_projected(struct scan scan, const struct schema *stored,
                                 const json_t *listed, const file_indexes *files, struct buf *out,
                                 struct error *err)
{
    if (hides_places(scan, stored) != NULL)
        return error_set(err, ERR_UNSUPPORTED,
                         "a column named %s hides the places of rows in files with an older schema",
                         hides_places(scan, stored));
    buf_put_text(out, out->size ? " UNION ALL SELECT " : "SELECT ");
    put_columns(scan, stored->root, listed, files, out);
    put_from(scan, listed, files, out);
    /* Files that were not written for Iceberg may hold one of its types in several of Parquet's. */
    buf_printf(out, "%s) _streamlake_stored", scan.may_lack_ids ? ", union_by_name = true" : "");
    return OK;
}

/* The columns are read under names of ours, which cannot hide those of DuckDB's own. */
static void put_matched_by_name(struct scan scan, const json_t *listed, const file_indexes *files,
                                struct buf *out)
{
    const struct field *root = scan.schema->root;
    buf_put_text(out, out->size ? " UNION ALL SELECT " : "SELECT ");
    vec_each(column, &root->children) {
        buf_printf(out, "%s_streamlake_stored.c%d AS ", column == root->children.items ? "" : ", ",
                   (*column)->id);
        sql_put_name(out, (*column)->name);
    }
    put_from(scan, listed, files, out);
    buf_put_text(out, ", schema = MAP {");
    OWNED(buf_free) struct buf type = {0};
    vec_each(column, &root->children) {
        buf_printf(out, "%d: {name: 'c%d', type: ", (*column)->id, (*column)->id);
        type.size = 0;
        types_put_duckdb(*column, &type);
        sql_put_string(out, buf_view(&type));
        buf_put_text(out, ", default_value: NULL}");
        buf_put_text(out, column == vec_last(&root->children) ? "}) _streamlake_stored" : ", ");
    }
}

enum status scan_stored_schema(const json_t *plan, int64_t id, struct schema *out,
                               struct error *err)
{
    return schema_from_json(numbered(plan, "schemas", id), out, err);
}

static int64_t schema_id_of(const json_t *listed, size_t index)
{
    return json_get_integer(json_array_get(listed, index), "schema-id");
}

/* Moves the files that have the first one's schema from `rest` to `group`. */
static void take_group(const json_t *listed, file_indexes *rest, file_indexes *group)
{
    int64_t id = schema_id_of(listed, rest->items[0]);
    size_t left = 0;
    vec_each(index, rest)
        if (schema_id_of(listed, *index) == id)
            vec_push(group, *index);
        else
            rest->items[left++] = *index;
    rest->count = left;
}

static enum status check_format(const json_t *file, struct error *err)
{
    if (json_get_integer(file, "schema-id") >= 0)
        return OK;
    return error_set(err, ERR_UNSUPPORTED,
                     "cannot read %s, which is not a Parquet file in this server",
                     json_get_text(file, "path"));
}

static bool lacks_partition_column(struct scan scan, const struct schema *stored,
                                   const json_t *listed, const file_indexes *files)
{
    vec_each(column, &scan.schema->root->children) {
        if (child_with_id(stored->root, (*column)->id) != NULL)
            continue;
        vec_each(index, files)
            if (identity_value(scan.plan, json_array_get(listed, *index), (*column)->id) != NULL)
                return true;
    }
    return false;
}

enum status scan_put_stored(struct scan scan, const char *kind, const file_indexes *files,
                            struct buf *out, struct error *err)
{
    const json_t *listed = json_object_get(scan.plan, kind);
    OWNED(buf_free) struct buf query = {0};
    OWNED(vec_free) file_indexes rest = {0};
    OWNED(vec_free) file_indexes plain = {0};
    vec_each(index, files) {
        TRY(check_format(json_array_get(listed, *index), err));
        vec_push(&rest, *index);
    }
    while (rest.count > 0) {
        OWNED(schema_free) struct schema stored = {0};
        OWNED(vec_free) file_indexes group = {0};
        TRY(scan_stored_schema(scan.plan, schema_id_of(listed, rest.items[0]), &stored, err));
        take_group(listed, &rest, &group);
        if (scan.may_lack_ids || scan.with_former || !columns_only_grew(scan.schema, &stored) ||
            lacks_partition_column(scan, &stored, listed, &group) ||
            (group.count == files->count && hides_places(scan, &stored) == NULL))
            TRY(put_projected(scan, &stored, listed, &group, &query, err));
        else
            vec_each(index, &group)
                vec_push(&plain, *index);
    }
    if (plain.count > 0)
        put_matched_by_name(scan, listed, &plain, &query);
    if (query.size == 0) {
        buf_put_text(&query, "SELECT ");
        put_columns(scan, NULL, listed, files, &query);
        if (scan.with_places)
            buf_put_text(&query, ", " PLACE_FILE ": 0, " PLACE_ROW ": 0::BIGINT");
        buf_put_text(&query, " WHERE false");
    }
    buf_put_view(out, buf_view(&query));
    return OK;
}

enum status scan_put(struct scan scan, const file_indexes *files, struct buf *out,
                     struct error *err)
{
    OWNED(vec_free) file_indexes whole = {0};
    OWNED(vec_free) file_indexes thinned = {0};
    vec_each(index, files) {
        const json_t *file = json_array_get(json_object_get(scan.plan, "files"), *index);
        file_indexes *kind = json_array_size(json_object_get(file, "deletes")) ? &thinned : &whole;
        vec_push(kind, *index);
    }
    TRY(scan_put_stored(scan, "files", &whole, out, err));
    if (thinned.count == 0)
        return OK;
    buf_printf(out, " UNION ALL SELECT * %s FROM (",
               scan.with_places ? "" : "EXCLUDE (" PLACE_FILE ", " PLACE_ROW ")");
    scan.with_places = true;
    TRY(scan_put_stored(scan, "files", &thinned, out, err));
    buf_put_text(out, ") ANTI JOIN (");
    TRY(deletes_put(scan, &thinned, out, err));
    buf_put_text(out, ") USING (" PLACE_FILE ", " PLACE_ROW ")");
    return OK;
}
