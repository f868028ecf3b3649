#include "table_rig.h"

json_t *json_of(const char *text)
{
    OWNED(mem_release) char *copy = mem_text(text);
    for (char *at = copy; (at = strchr(at, '\'')) != NULL;)
        *at = '"';
    json_t *json = json_from_view(view_text(copy));
    assert_non_null(json);
    return json;
}

enum status rig_create_table(struct rig *rig, const char *name, const char *spec_fields,
                             struct error *err)
{
    json_auto_t *creation =
        json_of("{'properties': {'commit.check-files': 'false'}, 'schema': {'fields': ["
                "{'id': 1, 'name': 'n', 'type': 'long'}, {'id': 2, 'name': 's', 'type': 'string'},"
                "{'id': 3, 'name': 'at', 'type': 'timestamptz'}]}}");
    json_object_set_new(creation, "partition-spec", json_of(spec_fields));
    struct table_request request = {table_name_for_topic(name), .creation = creation};
    return transaction_commit(rig->lake.tables, &(struct transaction){&request, 1}, err);
}

struct view rig_file_path(const struct table *table, int number, struct arena *arena)
{
    return view_text(arena_printf(arena, "s3://%s/data/%06d", table->prefix, number));
}

int rig_file_number(const struct data_file *file)
{
    int64_t number = 0;
    assert_true(view_to_integer(view_from(file->path, file->path.size - 6), &number));
    return (int)number;
}
