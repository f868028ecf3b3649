#include "convert/layout.h"

enum {
    HEADERS_FIELD_ID = 6,
    HEADER_FIELD_ID = 11,
    LAST_OWN_FIELD_ID = 13,
    FIRST_HIDDEN_FIELD_ID = 2147483000,
};

static const struct own_field {
    const char *name;
    int32_t id;
    enum field_type type;
    bool required;
} fields[OWN_COLUMNS] = {
    [COLUMN_PARTITION] = {"_kafka_partition", KAFKA_PARTITION_FIELD_ID, TYPE_INT},
    [COLUMN_OFFSET] = {"_kafka_offset", 2, TYPE_LONG},
    [COLUMN_TIMESTAMP] = {"_kafka_timestamp", 3, TYPE_TIMESTAMPTZ},
    [COLUMN_INGESTED] = {"_ingested", INGESTED_FIELD_ID, TYPE_TIMESTAMPTZ},
    [COLUMN_KEY] = {"_kafka_key", KAFKA_KEY_FIELD_ID, TYPE_BINARY},
    [COLUMN_HEADER_KEY] = {"key", 12, TYPE_STRING, true},
    [COLUMN_HEADER_VALUE] = {"value", LAST_OWN_FIELD_ID, TYPE_BINARY},
    [COLUMN_TEXT] = {"_text", 7, TYPE_STRING},
    [COLUMN_RAW] = {"_raw", 8, TYPE_BINARY},
    [COLUMN_ERROR] = {"_error", 9, TYPE_STRING},
    [COLUMN_EXTRA] = {"_extra", 10, TYPE_STRING},
    [COLUMN_SHAPE] = {"_streamlake_shape", FIRST_HIDDEN_FIELD_ID, TYPE_INT},
    [COLUMN_SHAPE_TEXT] = {"_streamlake_shape_text", FIRST_HIDDEN_FIELD_ID + 1, TYPE_BINARY},
    [COLUMN_RESIDUE] = {"_streamlake_residue", FIRST_HIDDEN_FIELD_ID + 2, TYPE_BINARY},
};

/* The rest of ours, the partition fields', and those that Iceberg's engines add to any table. */
static const char *const reserved_names[] = {
    "_kafka_headers",
    "_ingested_year",
    "_ingested_month",
    "_ingested_day",
    "_ingested_hour",
    "_partition",
    "_file",
    "_pos",
    "_deleted",
    "_spec_id",
    "_row_id",
    "_last_updated_sequence_number",
    "_change_type",
    "_change_ordinal",
    "_commit_snapshot_id",
};

static bool is_in_header(enum own_column column)
{
    return column == COLUMN_HEADER_KEY || column == COLUMN_HEADER_VALUE;
}

static void add_fields(struct field *parent, enum own_column first, enum own_column last)
{
    for (const struct own_field *field = &fields[first]; field <= &fields[last]; field++)
        schema_add(parent, parent->children.count, field->id, field->name, field->type)->required =
            field->required;
}

void layout_new_schema(struct schema *out)
{
    schema_init(out);
    struct field *root = out->root;
    add_fields(root, COLUMN_PARTITION, COLUMN_KEY);
    struct field *list =
        schema_add(root, root->children.count, HEADERS_FIELD_ID, "_kafka_headers", TYPE_LIST);
    add_fields(schema_add(list, 0, HEADER_FIELD_ID, "element", TYPE_STRUCT), COLUMN_HEADER_KEY,
               COLUMN_HEADER_VALUE);
    add_fields(root, COLUMN_TEXT, COLUMN_EXTRA);
    out->last_id = LAST_OWN_FIELD_ID;
}

void layout_add_hidden(struct schema *schema)
{
    add_fields(schema->root, COLUMN_SHAPE, COLUMN_RESIDUE);
    schema_index(schema);
}

bool layout_owns(int32_t field_id)
{
    return field_id <= LAST_OWN_FIELD_ID || layout_hides(field_id);
}

bool layout_hides(int32_t field_id)
{
    return field_id >= FIRST_HIDDEN_FIELD_ID;
}

bool layout_reserves(struct view lower_case_name)
{
    for (enum own_column i = 0; i < OWN_COLUMNS; i++)
        if (!is_in_header(i) && view_is(lower_case_name, fields[i].name))
            return true;
    for (size_t i = 0; i < COUNT_OF(reserved_names); i++)
        if (view_is(lower_case_name, reserved_names[i]))
            return true;
    return false;
}

bool layout_find(const struct columns *columns, size_t positions[OWN_COLUMNS])
{
    for (enum own_column i = 0; i < OWN_COLUMNS; i++) {
        size_t at = 0;
        while (at < columns->count && columns->items[at].field_id != fields[i].id)
            at++;
        if (at == columns->count ||
            columns->items[at].holds_bytes != type_is_bytes(fields[i].type) ||
            columns->items[at].max_repetition != is_in_header(i))
            return false;
        positions[i] = at;
    }
    return true;
}
