#include "table/file_keys.h"

#include "table/keys.h"
#include "table/memo.h"

#include <xxhash.h>

enum {
    ENTRY_BYTES = 16,
    PAGE_ROWS = 4096, /* which is one of a blob's chunks */
    RUN_ROWS = 1024 * PAGE_ROWS,
    /* Each page has a Bloom filter, which passes one absent key in 200. */
    FILTER_ROWS_PER_WORD = 4,
    FILTER_PROBES = 5,
};

struct stored {
    struct view value; /* the blob, and for each run its rows and its pages' first hashes */
    bool is_wanted;
};

struct keyed_row keyed_row_of(struct uuid table, int32_t partition, struct view key, uint32_t row)
{
    struct cursor id = cursor_of(MAP_KEY(table));
    XXH128_hash_t hash =
        XXH3_128bits_withSeed(key.data, key.size, cursor_u64(&id) + (uint32_t)partition);
    return (struct keyed_row){hash.high64, (uint32_t)hash.low64, row};
}

int keyed_row_compare(const void *a, const void *b)
{
    const struct keyed_row *left = a;
    const struct keyed_row *right = b;
    if (left->hash != right->hash)
        return left->hash < right->hash ? -1 : 1;
    return (left->check > right->check) - (left->check < right->check);
}

/* A path can be used again for other bytes, but not in the same snapshot. */
static struct key key_of_file(struct uuid table, const struct data_file *file)
{
    struct key key = table_key(KEY_FILE_KEYS, table, (uint64_t)file->snapshot_id);
    key_add_hash(&key, file->path);
    return key;
}

static bool remember(void *context, struct view key, struct view value)
{
    struct file_keys *keys = context;
    struct stored *stored = arena_alloc(&keys->arena, sizeof *stored);
    stored->value = arena_copy(&keys->arena, value);
    map_put(&keys->stored, key, stored);
    return true;
}

enum status file_keys_load(struct file_keys *keys, struct error *err)
{
    return meta_scan(keys->tables->meta, key_of_uuid(KEY_FILE_KEYS, keys->table), remember, keys,
                     err);
}

void file_keys_free(struct file_keys *keys)
{
    map_free(&keys->stored);
    arena_free(&keys->arena);
}

static struct stored *want(struct file_keys *keys, const struct data_file *file)
{
    struct key key = key_of_file(keys->table, file);
    struct stored *stored = map_get(&keys->stored, key_view(&key));
    if (stored != NULL)
        stored->is_wanted = true;
    return stored;
}

bool file_keys_has(struct file_keys *keys, const struct data_file *file)
{
    return want(keys, file) != NULL;
}

static struct uuid read_blob_id(struct cursor *in)
{
    struct uuid blob;
    cursor_copy(in, &blob, sizeof blob);
    return blob;
}

enum status file_keys_release(struct meta_batch *batch, struct view value, struct error *err)
{
    struct cursor in = cursor_of(value);
    return blob_release(batch, read_blob_id(&in), err);
}

enum status file_keys_stage_trim(struct file_keys *keys, struct meta_batch *batch,
                                 struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    for (struct map_walk walk = {0}; map_next(&keys->stored, &walk);) {
        struct key key = key_of_bytes(KEY_FILE_KEYS, view_from(walk.key, 1));
        bool found = false;
        if (!((struct stored *)walk.value)->is_wanted)
            TRY(batch_find(batch, key, &value, &found, err));
        if (!found)
            continue;
        batch_delete(batch, key);
        TRY(file_keys_release(batch, buf_view(&value), err));
    }
    return OK;
}

struct search {
    struct tables *tables;
    struct uuid blob;
    struct blob_reader *reader; /* opened only if a filter does not answer */
    struct keyed_rows page;
    struct buf bytes;
    struct keyed_rows *out;
};

static void search_free(struct search *search)
{
    blob_close(&search->reader);
    vec_free(&search->page);
    buf_free(&search->bytes);
}

static enum status read_page(struct search *search, uint64_t first, size_t rows, struct error *err)
{
    if (search->reader == NULL)
        TRY(blob_open(search->tables->blobs, search->blob, &search->reader, err));
    search->bytes.size = search->page.count = 0;
    TRY(blob_read(search->reader, first * ENTRY_BYTES, rows * ENTRY_BYTES,
                  buf_extend(&search->bytes, rows * ENTRY_BYTES), err));
    for (struct cursor in = cursor_of(buf_view(&search->bytes)); cursor_left(&in) > 0;) {
        struct keyed_row row = {cursor_u64(&in)};
        row.check = cursor_u32(&in);
        row.row = cursor_u32(&in);
        vec_push(&search->page, row);
    }
    return OK;
}

static uint64_t filter_bits(const struct keyed_row *row)
{
    uint64_t bits = 0;
    for (int i = 0; i < FILTER_PROBES; i++)
        bits |= (uint64_t)1 << (row->check >> 6 * i & 63);
    return bits;
}

/* The filters are made from the pages as they are read, and live only in memory. */
static enum status search_page(struct search *search, uint64_t first, size_t rows,
                               const struct keyed_rows *wanted, struct error *err)
{
    struct key name = table_key(KEY_FILE_KEYS, search->blob, first);
    uint64_t filter[PAGE_ROWS / FILTER_ROWS_PER_WORD];
    size_t words = (rows - 1) / FILTER_ROWS_PER_WORD + 1;
    bool is_known = memo_get(search->tables->memo, key_view(&name), filter, words * sizeof *filter);
    bool may_have = !is_known;
    for (const struct keyed_row *key = wanted->items; !may_have && key <= vec_last(wanted); key++)
        may_have = (filter_bits(key) & ~filter[key->hash % words]) == 0;
    if (!may_have)
        return OK;
    TRY(read_page(search, first, rows, err));
    const struct keyed_row *key = wanted->items;
    vec_each(row, &search->page) {
        while (key < vec_last(wanted) && keyed_row_compare(key, row) < 0)
            key++;
        if (keyed_row_compare(key, row) == 0)
            vec_push(search->out, *row);
    }
    if (is_known)
        return OK;
    memset(filter, 0, sizeof filter);
    vec_each(row, &search->page)
        filter[row->hash % words] |= filter_bits(row);
    memo_put(search->tables->memo, key_view(&name), view_of(filter, words * sizeof *filter));
    return OK;
}

/* The first at or after `hash`. */
static size_t find_hash(const struct keyed_rows *rows, uint64_t hash)
{
    size_t low = 0;
    for (size_t high = rows->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (rows->items[middle].hash < hash)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A key with many rows may span pages, so each page reaches to the next one's first hash. */
static enum status search_run(struct search *search, struct cursor *in, uint64_t *first,
                              const struct keyed_rows *wanted, struct error *err)
{
    size_t left = cursor_u32(in);
    for (uint64_t low = cursor_u64(in), high; left > 0 && !in->failed; low = high) {
        size_t rows = MIN(left, PAGE_ROWS);
        left -= rows;
        high = left > 0 ? cursor_u64(in) : UINT64_MAX;
        size_t from = find_hash(wanted, low);
        size_t to = high == UINT64_MAX ? wanted->count : find_hash(wanted, high + 1);
        if (from < to)
            TRY(search_page(search, *first, rows,
                            &(struct keyed_rows){wanted->items + from, to - from}, err));
        *first += rows;
    }
    return in->failed ? meta_damaged(err, "the index of a file's keys") : OK;
}

enum status file_keys_find(struct file_keys *keys, const struct data_file *file,
                           const struct keyed_rows *wanted, struct keyed_rows *out,
                           struct error *err)
{
    const struct stored *stored = want(keys, file);
    ASSERT(stored != NULL);
    struct cursor in = cursor_of(stored->value);
    OWNED(search_free) struct search search = {keys->tables, read_blob_id(&in), .out = out};
    for (uint64_t first = 0; cursor_left(&in) > 0;)
        TRY(search_run(&search, &in, &first, wanted, err));
    return OK;
}

static enum status write_run(struct file_keys_writer *writer, struct error *err)
{
    struct keyed_rows *run = &writer->run;
    if (writer->blob == NULL)
        writer->blob = blob_writer_new(writer->keys->tables->blobs);
    if (run->count == 0)
        return OK;
    qsort(run->items, run->count, sizeof *run->items, keyed_row_compare);
    buf_put_u32(&writer->runs, (uint32_t)run->count);
    OWNED(buf_free) struct buf page = {0};
    for (size_t first = 0; first < run->count; first += PAGE_ROWS, page.size = 0) {
        buf_put_u64(&writer->runs, run->items[first].hash);
        for (size_t i = first; i < MIN(first + PAGE_ROWS, run->count); i++) {
            buf_put_u64(&page, run->items[i].hash);
            buf_put_u32(&page, run->items[i].check);
            buf_put_u32(&page, run->items[i].row);
        }
        TRY(blob_write(writer->blob, buf_view(&page), err));
    }
    run->count = 0;
    return OK;
}

enum status file_keys_add(struct file_keys_writer *writer, struct keyed_row row, struct error *err)
{
    vec_push(&writer->run, row);
    return writer->run.count == RUN_ROWS ? write_run(writer, err) : OK;
}

enum status file_keys_commit(struct file_keys_writer *writer, const struct data_file *file,
                             struct error *err)
{
    struct file_keys *keys = writer->keys;
    struct key key = key_of_file(keys->table, file);
    TRY(write_run(writer, err));
    TRY(blob_finish(writer->blob, err));
    OWNED(batch_free) struct meta_batch batch = {.meta = keys->tables->meta};
    OWNED(buf_free) struct buf value = {0};
    bool found;
    /* Nothing would release it after a purge. */
    struct table table;
    TRY(table_get(&batch, keys->table, &table, err));
    TRY(batch_find(&batch, key, NULL, &found, err));
    if (found || table.purging)
        return error_set(err, ERR_CONFLICT, "the table has changed");
    struct uuid blob = blob_stage(writer->blob, &batch);
    buf_put(&value, &blob, sizeof blob);
    buf_put_view(&value, buf_view(&writer->runs));
    batch_put(&batch, key, buf_view(&value));
    TRY(blob_retain(&batch, blob, err));
    TRY(batch_commit(&batch, err));
    remember(keys, key_view(&key), buf_view(&value));
    return OK;
}

void file_keys_writer_free(struct file_keys_writer *writer)
{
    blob_writer_free(&writer->blob);
    vec_free(&writer->run);
    buf_free(&writer->runs);
}
