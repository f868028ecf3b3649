/* Delete files are read in groups: all that hold positions, and those with the same equality
 * columns. A group yields candidates, each a place and the delete file that names it, and those
 * stay for which the plan says that this delete file applies to that data file. */
#include "sql/deletes.h"

#include "sql/duckdb.h"

struct group {
    const json_t *equality_ids; /* NULL for positions */
    file_indexes deletes;
    file_indexes data; /* that any of them applies to */
};

struct groups {
    VEC(struct group) all;
    file_indexes pair_data; /* these two list what applies to what */
    file_indexes pair_deletes;
};

static void groups_free(struct groups *groups)
{
    vec_each(group, &groups->all) {
        vec_free(&group->deletes);
        vec_free(&group->data);
    }
    vec_free(&groups->all);
    vec_free(&groups->pair_data);
    vec_free(&groups->pair_deletes);
}

static struct group *group_of(struct groups *groups, const json_t *delete_file)
{
    const json_t *ids = json_text_is(delete_file, "content", "equality")
                            ? json_object_get(delete_file, "equality-ids")
                            : NULL;
    vec_each(group, &groups->all)
        if (group->equality_ids == ids || json_equal(group->equality_ids, ids))
            return group;
    vec_push(&groups->all, (struct group){ids});
    return vec_last(&groups->all);
}

static void collect(const json_t *plan, const file_indexes *files, struct groups *groups)
{
    const json_t *listed = json_object_get(plan, "delete-files");
    OWNED(mem_release) bool *seen = mem_zeroed(json_array_size(listed) + 1);
    vec_each(index, files) {
        const json_t *file = json_array_get(json_object_get(plan, "files"), *index);
        size_t i;
        json_t *number;
        json_array_foreach(json_object_get(file, "deletes"), i, number) {
            size_t at = MIN((size_t)json_integer_value(number), json_array_size(listed));
            struct group *group = group_of(groups, json_array_get(listed, at));
            if (!seen[at])
                vec_push(&group->deletes, at);
            seen[at] = true;
            if (group->data.count == 0 || *vec_last(&group->data) != *index)
                vec_push(&group->data, *index);
            vec_push(&groups->pair_data, *index);
            vec_push(&groups->pair_deletes, at);
        }
    }
}

static void put_positions(const json_t *plan, const struct group *group, struct buf *out)
{
    buf_put_text(out,
                 "SELECT data.number, deletes.pos, deletes.number FROM (SELECT file_path, pos, ");
    scan_put_indexes(&group->deletes, out);
    buf_put_text(out, "[file_index::BIGINT + 1] AS number FROM read_parquet(");
    scan_put_paths(json_object_get(plan, "delete-files"), &group->deletes, out);
    buf_put_text(out, ", hive_partitioning = false)) deletes JOIN (SELECT path: unnest(");
    scan_put_paths(json_object_get(plan, "files"), &group->data, out);
    buf_put_text(out, "), number: unnest(");
    scan_put_indexes(&group->data, out);
    buf_put_text(out, ")) data ON data.path = deletes.file_path");
}

/* Adds the field to `keys`, in the structs that hold it, and appends its path there. */
static struct field *add_key(struct schema *keys, const struct field *field, struct buf *path)
{
    if (field->parent == NULL)
        return keys->root;
    struct field *parent = add_key(keys, field->parent, path);
    char name[24];
    snprintf(name, sizeof name, "k%d", field->id);
    buf_printf(path, ".%s", name);
    vec_each(child, &parent->children)
        if ((*child)->id == field->id)
            return *child;
    struct field *key = schema_add(parent, parent->children.count, field->id, name, field->type);
    key->precision = field->precision;
    key->scale = field->scale;
    return key;
}

/* A column that the table has since dropped still deletes, so its type is the delete file's. */
static enum status choose_keys(struct scan scan, const struct group *group, struct schema *keys,
                               struct buf *condition, struct error *err)
{
    const json_t *first =
        json_array_get(json_object_get(scan.plan, "delete-files"), *vec_last(&group->deletes));
    OWNED(schema_free) struct schema stored = {0};
    TRY(scan_stored_schema(scan.plan, json_get_integer(first, "schema-id"), &stored, err));
    size_t i;
    json_t *number;
    json_array_foreach(group->equality_ids, i, number) {
        int32_t id = (int32_t)json_integer_value(number);
        const struct field *field = schema_field(scan.schema, id);
        field = field ? field : schema_field(&stored, id);
        if (field == NULL || field->children.count > 0 || field->repetition > 0)
            return error_set(err, ERR_CORRUPT, "%s deletes by the field %d, which cannot be a key",
                             json_get_text(first, "path"), id);
        OWNED(buf_free) struct buf path = {0};
        add_key(keys, field, &path);
        buf_printf(condition, "%sdata%s IS NOT DISTINCT FROM deletes%s", i > 0 ? " AND " : "",
                   buf_text(&path), buf_text(&path));
    }
    return OK;
}

static enum status put_equalities(struct scan scan, const struct group *group, struct buf *out,
                                  struct error *err)
{
    OWNED(schema_free) struct schema keys = {0};
    OWNED(buf_free) struct buf condition = {0};
    schema_init(&keys);
    TRY(choose_keys(scan, group, &keys, &condition, err));
    scan.schema = &keys;
    buf_put_text(out,
                 "SELECT data." PLACE_FILE ", data." PLACE_ROW ", deletes." PLACE_FILE " FROM (");
    TRY(scan_put_stored(scan, "files", &group->data, out, err));
    buf_put_text(out, ") data JOIN (");
    TRY(scan_put_stored(scan, "delete-files", &group->deletes, out, err));
    buf_printf(out, ") deletes ON %s", buf_text(&condition));
    return OK;
}

enum status deletes_put(struct scan scan, const file_indexes *files, struct buf *out,
                        struct error *err)
{
    OWNED(groups_free) struct groups groups = {0};
    collect(scan.plan, files, &groups);
    buf_put_text(out, "SELECT " PLACE_FILE ", " PLACE_ROW " FROM (");
    vec_each(group, &groups.all) {
        buf_put_text(out, group == groups.all.items ? "" : " UNION ALL ");
        if (group->equality_ids == NULL)
            put_positions(scan.plan, group, out);
        else
            TRY(put_equalities(scan, group, out, err));
    }
    buf_put_text(out, ") candidates(" PLACE_FILE ", " PLACE_ROW
                      ", named_by) SEMI JOIN (SELECT " PLACE_FILE ": unnest(");
    scan_put_indexes(&groups.pair_data, out);
    buf_put_text(out, "), named_by: unnest(");
    scan_put_indexes(&groups.pair_deletes, out);
    buf_put_text(out, ")) USING (" PLACE_FILE ", named_by)");
    return OK;
}
