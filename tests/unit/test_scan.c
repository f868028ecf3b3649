/* The SQL that stands in for a table, run by DuckDB over files that DuckDB wrote. */
#include "base/memory.h"
#include "sql/duckdb.h"
#include "sql/scan.h"
#include "support.h"

static json_t *field(int id, const char *name, json_t *type)
{
    return json_pack("{si ss sb so}", "id", id, "name", name, "required", false, "type", type);
}

static json_t *long_field(int id, const char *name)
{
    return field(id, name, json_string("long"));
}

static json_t *struct_of(json_t *fields)
{
    return json_pack("{ss so}", "type", "struct", "fields", fields);
}

static json_t *schema_with(json_t *user_fields, json_t *item_field)
{
    json_t *items = json_pack("{ss si sb so}", "type", "list", "element-id", 4, "element-required",
                              false, "element", struct_of(json_pack("[o]", item_field)));
    return struct_of(json_pack("[ooo]", long_field(1, "id"),
                               field(2, "user", struct_of(user_fields)), field(3, "items", items)));
}

static void add_file(struct duckdb *db, json_t *plan, const char *path, int schema_id,
                     const char *rows, const char *field_ids)
{
    OWNED(buf_free) struct buf sql = {0};
    buf_printf(&sql, "COPY (FROM (VALUES %s) t(id, \"user\", items)) TO ", rows);
    sql_put_string(&sql, view_text(path));
    buf_printf(&sql, " (FORMAT parquet, FIELD_IDS {%s})", field_ids);
    assert_ok(duckdb_run(db, buf_text(&sql), NULL, &err));
    json_array_append_new(json_object_get(plan, "files"),
                          json_pack("{ss si}", "path", path, "schema-id", schema_id));
}

/* user.age became user.years and a new field took its name; items.n became items.count. */
static void renamed_nested_fields_are_matched_by_id(void **state)
{
    (void)state;
    struct scratch scratch;
    scratch_create(&scratch);
    struct duckdb *db = NULL;
    assert_ok(duckdb_start(&db, &err));
    json_auto_t *plan =
        json_pack("{si s[] s{so so}}", "schema-id", 1, "files", "schemas", "0",
                  schema_with(json_pack("[o]", long_field(5, "age")), long_field(6, "n")), "1",
                  schema_with(json_pack("[oo]", long_field(5, "years"), long_field(7, "age")),
                              long_field(6, "count")));
    add_file(db, plan, scratch_path(&scratch, "old.parquet"), 0,
             "(1::BIGINT, {age: 30::BIGINT}, [{n: 5::BIGINT}, NULL]), (2, NULL, NULL)",
             "id: 1, \"user\": {__duckdb_field_id: 2, age: 5}, "
             "items: {__duckdb_field_id: 3, element: {__duckdb_field_id: 4, n: 6}}");
    add_file(db, plan, scratch_path(&scratch, "new.parquet"), 1,
             "(3::BIGINT, {years: 40::BIGINT, age: 41::BIGINT}, [{count: 6::BIGINT}])",
             "id: 1, \"user\": {__duckdb_field_id: 2, years: 5, age: 7}, "
             "items: {__duckdb_field_id: 3, element: {__duckdb_field_id: 4, count: 6}}");

    OWNED(buf_free) struct buf sql = {0};
    OWNED(buf_free) struct buf rows = {0};
    buf_put_text(&sql, "SELECT to_json(t)::VARCHAR FROM (");
    OWNED(schema_free) struct schema wanted = {0};
    assert_ok(scan_stored_schema(plan, 1, &wanted, &err));
    assert_ok(
        scan_put((struct scan){plan, &wanted}, &(file_indexes){(size_t[]){0, 1}, 2}, &sql, &err));
    buf_put_text(&sql, ") t ORDER BY id");
    assert_ok(duckdb_get_text(db, buf_text(&sql), &rows, &err));
    assert_string_equal(
        buf_text(&rows),
        "{\"id\":1,\"user\":{\"years\":30,\"age\":null},\"items\":[{\"count\":5},null]}"
        "{\"id\":2,\"user\":null,\"items\":null}"
        "{\"id\":3,\"user\":{\"years\":40,\"age\":41},\"items\":[{\"count\":6}]}");
    duckdb_stop(db);
    scratch_remove(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(renamed_nested_fields_are_matched_by_id),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
