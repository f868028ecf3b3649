#include "sql/types.h"

#include "sql/duckdb.h"

void types_put_name(const char *name, struct buf *out)
{
    struct parser word = {view_text(name)};
    if (name[0] != '"' && parser_sees_name(&word) && parser_peek(&word).size == word.rest.size &&
        !types_sees_constraint(&word))
        buf_put_text(out, name);
    else
        sql_put_name(out, name);
}

static void put_required(const json_t *holder, const char *key, struct buf *out)
{
    buf_put_text(out, json_is_true(json_object_get(holder, key)) ? " NOT NULL" : "");
}

void types_put_field(const json_t *field, struct buf *out)
{
    types_put_name(json_get_text(field, "name"), out);
    buf_put_u8(out, ' ');
    types_put(json_object_get(field, "type"), out);
    put_required(field, "required", out);
    if (json_get_text(field, "doc") != NULL) {
        buf_put_text(out, " COMMENT ");
        sql_put_string(out, json_view(json_object_get(field, "doc")));
    }
}

void types_put(const json_t *type, struct buf *out)
{
    if (!json_is_object(type)) {
        buf_put_view(out, json_view(type));
        return;
    }
    buf_printf(out, "%.*s<", VIEW_ARGS(json_view(json_object_get(type, "type"))));
    size_t i;
    json_t *field;
    json_array_foreach(json_object_get(type, "fields"), i, field) {
        buf_put_text(out, i > 0 ? ", " : "");
        types_put_field(field, out);
    }
    if (json_text_is(type, "type", "list")) {
        types_put(json_object_get(type, "element"), out);
        put_required(type, "element-required", out);
    } else if (json_text_is(type, "type", "map")) {
        types_put(json_object_get(type, "key"), out);
        buf_put_text(out, ", ");
        types_put(json_object_get(type, "value"), out);
        put_required(type, "value-required", out);
    }
    buf_put_u8(out, '>');
}

void types_put_duckdb(const struct field *field, struct buf *out)
{
    static const char *const names[] = {
        [TYPE_BOOLEAN] = "BOOLEAN",
        [TYPE_INT] = "INTEGER",
        [TYPE_LONG] = "BIGINT",
        [TYPE_FLOAT] = "FLOAT",
        [TYPE_DOUBLE] = "DOUBLE",
        [TYPE_DECIMAL] = "DECIMAL",
        [TYPE_DATE] = "DATE",
        [TYPE_TIME] = "TIME",
        [TYPE_TIMESTAMP] = "TIMESTAMP",
        [TYPE_TIMESTAMPTZ] = "TIMESTAMPTZ",
        [TYPE_STRING] = "VARCHAR",
        [TYPE_UUID] = "UUID",
        [TYPE_FIXED] = "BLOB",
        [TYPE_BINARY] = "BLOB",
        [TYPE_STRUCT] = "STRUCT(",
        [TYPE_LIST] = "",
        [TYPE_MAP] = "MAP(",
    };
    buf_put_text(out, names[field->type]);
    if (field->type == TYPE_DECIMAL)
        buf_printf(out, "(%d, %d)", (int)field->precision, (int)field->scale);
    vec_each(child, &field->children) {
        if (field->type == TYPE_STRUCT) {
            sql_put_name(out, (*child)->name);
            buf_put_u8(out, ' ');
        }
        types_put_duckdb(*child, out);
        const char *closer = field->type == TYPE_LIST ? "[]" : ")";
        buf_put_text(out, child == vec_last(&field->children) ? closer : ", ");
    }
}

static bool find_child(json_t *type, const char *name, struct column_place *out)
{
    static const char *const parts[][3] = {{"element", "element-required", "element-id"},
                                           {"key", NULL, "key-id"},
                                           {"value", "value-required", "value-id"}};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (strcasecmp(name, parts[i][0]) == 0 && json_object_get(type, parts[i][0]) != NULL) {
            *out = (struct column_place){type, parts[i][0], parts[i][1],
                                         json_get_integer(type, parts[i][2])};
            return true;
        }
    }
    if (json_text_is(type, "type", "list"))
        return find_child(json_object_get(type, "element"), name, out);
    json_t *fields = json_object_get(type, "fields");
    size_t at = types_member(fields, name);
    json_t *field = json_array_get(fields, at);
    *out =
        (struct column_place){field, "type", "required", json_get_integer(field, "id"), fields, at};
    return field != NULL;
}

enum status types_find(json_t *schema, const struct path *path, size_t parts,
                       struct column_place *out, struct error *err)
{
    OWNED(buf_free) struct buf name = {0};
    json_t *type = schema;
    *out = (struct column_place){0};
    for (size_t i = 0; i < parts; i++) {
        buf_printf(&name, "%s%s", i > 0 ? "." : "", path->items[i]);
        if (!find_child(type, path->items[i], out))
            return error_set(err, ERR_NOT_FOUND, "there is no column %s", buf_text(&name));
        type = json_object_get(out->holder, out->type_key);
    }
    return OK;
}
