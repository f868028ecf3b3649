#include "sql/row_record.h"

#include <arrow-adbc/adbc.h>

enum role {
    ROLE_MEMBER,
    ROLE_NONE,
    ROLE_PARTITION,
    ROLE_TIMESTAMP,
    ROLE_KEY,
    ROLE_HEADERS,
    ROLE_WHOLE_VALUE,
    ROLE_EXTRA,
};

/* The columns that conversion adds, each with the start of its Arrow format. */
static const struct {
    const char *name;
    const char *format;
    enum role role;
} own_columns[] = {
    {"_kafka_partition", "i", ROLE_PARTITION},
    {"_kafka_offset", "l", ROLE_NONE},
    {"_kafka_timestamp", "tsu", ROLE_TIMESTAMP},
    {"_ingested", "tsu", ROLE_NONE},
    {"_kafka_key", "z", ROLE_KEY},
    {"_kafka_headers", "+l", ROLE_HEADERS},
    {"_text", "u", ROLE_WHOLE_VALUE},
    {"_raw", "z", ROLE_WHOLE_VALUE},
    {"_error", "u", ROLE_NONE},
    {"_extra", "u", ROLE_EXTRA},
};

static enum role role_of(struct cell cell)
{
    for (size_t i = 0; i < COUNT_OF(own_columns); i++)
        if (strcmp(cell_name(cell), own_columns[i].name) == 0 &&
            view_starts_with(view_text(cell.type->format), view_text(own_columns[i].format)) &&
            (own_columns[i].role != ROLE_HEADERS || cell.type->children[0]->n_children == 2))
            return own_columns[i].role;
    return ROLE_MEMBER;
}

static enum status learn_columns(struct row_encoder *encoder, const struct feed_row *row,
                                 struct error *err)
{
    size_t own = 0;
    encoder->roles.count = 0;
    encoder->key_position = SIZE_MAX;
    for (size_t i = 0; i < row->columns; i++) {
        struct cell cell = cell_member(row->cells, i);
        vec_push(&encoder->roles, (uint8_t)role_of(cell));
        own += *vec_last(&encoder->roles) != ROLE_MEMBER;
        if (encoder->key_column != NULL && strcasecmp(cell_name(cell), encoder->key_column) == 0)
            encoder->key_position = i;
    }
    encoder->is_from_topic = own == COUNT_OF(own_columns);
    if (encoder->key_column != NULL && encoder->key_position == SIZE_MAX)
        return error_set(err, ERR_INVALID, "the key's column %s has left the table",
                         encoder->key_column);
    return OK;
}

static struct view encode_headers(struct cell list, struct buf *out)
{
    struct cell_range headers = cell_items(list);
    out->size = 0;
    buf_put_varint(out, headers.left);
    for (struct cell header; cell_next(&headers, &header);)
        for (size_t i = 0; i < 2; i++)
            buf_put_sized(out, cell_bytes(cell_member(header, i)));
    return buf_view(out);
}

/* `object` is open. */
static void put_extra(struct view extra, struct buf *object)
{
    if (extra.size <= 2 || extra.data[0] != '{' || extra.data[extra.size - 1] != '}')
        return;
    buf_put_text(object, object->size > 1 ? "," : "");
    buf_put(object, extra.data + 1, extra.size - 2);
}

/* A topic's table has a column for every field that any record had, so its NULLs are left out. */
static void put_topic_cell(struct row_encoder *encoder, enum role role, struct cell cell,
                           struct record *out, int32_t *partition)
{
    if (cell_is_null(cell))
        return;
    if (role == ROLE_MEMBER)
        cell_put_member(cell, NULLS_LEFT_OUT, &encoder->value);
    else if (role == ROLE_EXTRA)
        put_extra(cell_bytes(cell), &encoder->value);
    else if (role == ROLE_PARTITION)
        *partition = (int32_t)cell_integer(cell);
    else if (role == ROLE_TIMESTAMP)
        out->timestamp = cell_integer(cell) / 1000;
    else if (role == ROLE_KEY)
        out->key = cell_bytes(cell);
    else if (role == ROLE_HEADERS)
        out->headers = encode_headers(cell, &encoder->headers);
    else if (role == ROLE_WHOLE_VALUE)
        out->value = cell_bytes(cell);
}

static struct view key_of(struct row_encoder *encoder, struct cell cell)
{
    if (cell_is_null(cell))
        return (struct view){0};
    encoder->key.size = 0;
    cell_put_plain(cell, &encoder->key);
    return buf_view(&encoder->key);
}

enum status row_encode(struct row_encoder *encoder, const struct feed_row *row, struct record *out,
                       int32_t *partition, struct error *err)
{
    if (row->has_new_columns)
        TRY(learn_columns(encoder, row, err));
    *out = (struct record){.timestamp = NO_TIMESTAMP};
    *partition = -1;
    encoder->value.size = 0;
    buf_put_u8(&encoder->value, '{');
    for (size_t i = 0; i < row->columns; i++) {
        struct cell cell = cell_member(row->cells, i);
        if (encoder->is_from_topic)
            put_topic_cell(encoder, encoder->roles.items[i], cell, out, partition);
        else
            cell_put_member(cell, NULLS_WRITTEN, &encoder->value);
    }
    buf_put_u8(&encoder->value, '}');
    if (out->value.data == NULL)
        out->value = buf_view(&encoder->value);
    if (encoder->key_column != NULL)
        out->key = key_of(encoder, cell_member(row->cells, encoder->key_position));
    return OK;
}

void row_encoder_free(struct row_encoder *encoder)
{
    vec_free(&encoder->roles);
    buf_free(&encoder->key);
    buf_free(&encoder->value);
    buf_free(&encoder->headers);
}
