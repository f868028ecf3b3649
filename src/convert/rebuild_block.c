/* Rebuilds a whole block of a file. */
#include "convert/rebuild.h"

/* Retyping fills a column in rows whose shapes do not name it, so taking its values one after
 * another would go astray. Such a column is followed row by row. */
struct follower {
    size_t position;
    size_t level;
    size_t value;
};

typedef VEC(struct follower) followers;

static void follow(struct rebuilder *rebuilder, struct follower *follower)
{
    const struct column *column = &rebuilder->columns->items[follower->position];
    rebuilder->next_values[follower->position] = follower->value;
    for (size_t end = row_end(column, follower->level); follower->level < end; follower->level++)
        follower->value += !column_is_null(column, follower->level);
}

/* Adds the columns that the rows left values in to `followed`, if that may have misled one. */
static void find_followers(const struct rebuilder *rebuilder, bool sound, followers *followed)
{
    bool misled = !sound;
    vec_each(column, rebuilder->columns) {
        size_t position = (size_t)(column - rebuilder->columns->items);
        if (layout_owns(column->field_id) ||
            rebuilder->next_values[position] == column->values.count)
            continue;
        misled |= rebuilder->next_values[position] > 0;
        vec_push(followed, (struct follower){position});
    }
    followed->count = misled ? followed->count : 0;
}

static bool rebuild_block(struct rebuilder *rebuilder, size_t rows, followers *followed,
                          struct rebuilt_rows *out, uint64_t *checksum)
{
    *checksum = out->rows.count = out->bytes.size = 0;
    bool sound = true;
    for (struct row row; sound && out->rows.count < rows;) {
        vec_each(follower, followed)
            follow(rebuilder, follower);
        sound = rebuild_row(rebuilder, &out->bytes, &row);
        struct record record = row_record(&row, &out->bytes);
        *checksum = record_checksum(*checksum, row.partition, &record);
        vec_push(&out->rows, row);
    }
    return sound;
}

bool rebuild_rows(const struct columns *columns, size_t rows, struct rebuilt_rows *out,
                  uint64_t *checksum)
{
    OWNED(rebuilder_free) struct rebuilder rebuilder = {0};
    OWNED(vec_free) followers followed = {0};
    *checksum = out->rows.count = 0;
    if (!rebuilder_start(&rebuilder, columns))
        return false;
    bool sound = rebuild_block(&rebuilder, rows, &followed, out, checksum);
    find_followers(&rebuilder, sound, &followed);
    if (followed.count == 0)
        return sound;
    return rebuilder_start(&rebuilder, columns) &&
           rebuild_block(&rebuilder, rows, &followed, out, checksum);
}

void rebuilt_rows_free(struct rebuilt_rows *rebuilt)
{
    vec_free(&rebuilt->rows);
    buf_free(&rebuilt->bytes);
}
