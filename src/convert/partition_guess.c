/* Finds a JSON record's partition by searching for its keys, at a small part of the cost of
 * shredding it. A key that also occurs elsewhere can mislead it, so a guess is always checked. */
#include "convert/spread.h"
#include "format/json_token.h"

static const uint8_t *skip_space(const uint8_t *at, const uint8_t *end)
{
    while (at < end && *at <= ' ')
        at++;
    return at;
}

/* Where the field's value starts, or NULL. */
static const uint8_t *find_value(const struct partition_keys *keys, struct view text)
{
    const uint8_t *at = text.data;
    const uint8_t *end = at + text.size;
    for (struct cursor in = cursor_of(keys->quoted); at != NULL && cursor_left(&in) > 0;) {
        struct view key = cursor_sized(&in);
        INVARIANT(key.data != NULL);
        at = memmem(at, (size_t)(end - at), key.data, key.size);
        at = at ? skip_space(at + key.size, end) : end;
        at = at < end && *at == ':' ? skip_space(at + 1, end) : NULL;
    }
    return at;
}

static void put_keys(const struct inference *inference, const struct field *field, struct buf *out)
{
    if (field->parent == NULL)
        return;
    put_keys(inference, field->parent, out);
    OWNED(buf_free) struct buf quoted = {0};
    buf_printf(&quoted, "\"%s\"", inference_key_of(inference, field));
    buf_put_sized(out, buf_view(&quoted));
}

static void prepare(struct spread *spread, size_t at)
{
    const struct inference *inference = spread->probe.inference;
    struct partition_keys *keys = &spread->keys[at];
    keys->field = schema_field(&inference->schema, spread->partitioner->spec->items[at].source_id);
    OWNED(buf_free) struct buf quoted = {0};
    if (keys->field != NULL)
        put_keys(inference, keys->field, &quoted);
    keys->quoted = arena_copy(&spread->arena, buf_view(&quoted));
}

static bool read_value(const struct field *field, struct view text, struct buf *room,
                       struct typed_value *out)
{
    const uint8_t *end = text.data + text.size;
    struct view contents =
        text.data[0] == '"' ? view_of(text.data + 1, text.size - 2) : (struct view){0};
    struct json_number number;
    room->size = 0;
    if (field_is_typed(field))
        return typed_parse(field, text, room, out);
    if (field->type == TYPE_TIMESTAMPTZ)
        return timestamp_parse(contents, &out->number, &(struct time_style){0}, &(bool){0});
    if (field->type == TYPE_LONG && json_number_scan(text.data, end, &number) == end) {
        out->number = number.integer;
        return number.kind == NUMBER_LONG;
    }
    out->bytes = contents;
    return field->type == TYPE_STRING && field->form == FORM_USUAL && contents.data != NULL &&
           memchr(contents.data, '\\', contents.size) == NULL;
}

static bool guess_value(struct spread *spread, const struct partition_keys *keys, struct view text,
                        struct typed_value *out)
{
    const uint8_t *start = layout_owns(keys->field->id) ? NULL : find_value(keys, text);
    const uint8_t *end = start ? json_value_end(start, text.data + text.size) : NULL;
    return end != NULL &&
           read_value(keys->field, view_of(start, (size_t)(end - start)), &spread->room, out);
}

bool partition_guess(struct spread *spread, const struct record *record, int64_t arrival_ms)
{
    struct partitioner *partitioner = spread->partitioner;
    partitioner->partition.size = 0;
    for (size_t i = 0; i < partitioner->spec->count; i++) {
        const struct partition_field *field = &partitioner->spec->items[i];
        const struct partition_keys *keys = &spread->keys[i];
        if (keys->quoted.data == NULL)
            prepare(spread, i);
        struct typed_value value = {arrival_ms * 1000};
        if (keys->field == NULL || field->transform == TRANSFORM_VOID ||
            (field->source_id != INGESTED_FIELD_ID &&
             !guess_value(spread, keys, record->value, &value)))
            return false;
        partitioner_put(partitioner, field, value);
    }
    return true;
}
