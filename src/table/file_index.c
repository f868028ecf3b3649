#include "table/file_index.h"

#include "table/usage.h"

#include <xxhash.h>

#define SIGN_BIT ((uint64_t)1 << 63)

enum {
    VALUE_IN_KEY_BYTES = 32
};

struct key index_spec_prefix(const struct table *table, const struct partition_spec *spec)
{
    struct key key = key_of_uuid(KEY_INDEXED_FILE, table->id);
    key_add(&key, MAP_KEY((uint32_t){htobe32((uint32_t)spec->id)}));
    return key;
}

void index_add_value(struct key *key, const struct partition_field *field, struct view value)
{
    enum field_type type = partition_type(field).type;
    uint8_t bytes[1 + VALUE_IN_KEY_BYTES] = {value.data != NULL};
    if (field->transform == TRANSFORM_VOID) {
        key_add(key, view_of(bytes, 1));
        return;
    }
    if (value.data != NULL && type_is_integer(type)) {
        store_u64(bytes + 1, (uint64_t)value_integer(value) ^ SIGN_BIT);
    } else if (value.data != NULL && type == TYPE_DECIMAL) {
        store_u64(bytes + 1, (uint64_t)(value_decimal(value) >> 64) ^ SIGN_BIT);
        store_u64(bytes + 1 + sizeof(uint64_t), (uint64_t)value_decimal(value));
    } else if (value.data != NULL) {
        memcpy(bytes + 1, value.data, MIN(value.size, VALUE_IN_KEY_BYTES));
    }
    key_add(key, view_of(bytes, type_is_integer(type) ? 1 + sizeof(uint64_t) : sizeof bytes));
}

struct key index_partition_prefix(const struct table *table, const struct partition_spec *spec,
                                  struct view partition)
{
    struct key key = index_spec_prefix(table, spec);
    struct cursor in = cursor_of(partition);
    for (size_t i = 0; i < MIN(spec->count, INDEXED_FIELDS_MAX); i++)
        index_add_value(&key, &spec->items[i], cursor_sized(&in));
    /* With its first bit clear, so that 0xff comes after whatever follows a field. */
    key_add_u64(&key, XXH3_64bits(partition.data, partition.size) >> 1);
    return key;
}

struct key index_key(const struct table *table, const struct partition_spec *spec,
                     const struct data_file *file)
{
    struct key key = index_partition_prefix(table, spec, file->partition);
    key_add(&key, MAP_KEY((uint8_t){file->content == CONTENT_DATA}));
    key_add_u64(&key, (uint64_t)file->sequence);
    key_add_hash(&key, file->path);
    return key;
}

static void add_to(int64_t *total, int64_t amount)
{
    *total = (int64_t)((uint64_t)*total + (uint64_t)amount); /* absurd claims wrap, harmlessly */
}

static enum status count(const struct meta_batch *batch, struct table *table,
                         const struct data_file *file, int sign, struct error *err)
{
    bool is_data = file->content == CONTENT_DATA;
    add_to(is_data ? &table->files : &table->delete_files, sign);
    add_to(is_data ? &table->size_bytes : &table->delete_bytes, sign * file->size_bytes);
    add_to(is_data                                     ? &table->rows
           : file->content == CONTENT_POSITION_DELETES ? &table->position_deletes
                                                       : &table->equality_deletes,
           sign * file->rows);
    if (batch->writes.count > COMMIT_KEYS_MAX)
        return error_set(err, ERR_TOO_LARGE,
                         "a commit changes too many files; about 400,000 always fit");
    return OK;
}

enum status index_add(struct meta_batch *batch, struct table *table,
                      const struct partition_spec *spec, const struct data_file *file,
                      struct error *err)
{
    struct key key = index_key(table, spec, file);
    bool found;
    TRY(batch_find(batch, key, NULL, &found, err));
    if (found)
        return error_set(err, ERR_INVALID, "%.*s is listed twice", VIEW_ARGS(file->path));
    struct data_file entry = *file;
    entry.since_version = table->version;
    OWNED(buf_free) struct buf value = {0};
    data_file_encode(&entry, &value);
    batch_put(batch, key, buf_view(&value));
    TRY(usage_change(batch, table, file->path, USAGE_HOLD, NULL, err));
    return count(batch, table, file, 1, err);
}

enum status index_replace(struct meta_batch *batch, struct table *table,
                          const struct partition_spec *spec, const struct data_file *old,
                          const struct data_file *file, struct key *key, struct error *err)
{
    struct key stored = *key;
    struct view until = view_from(key_view(&stored), index_key(table, spec, old).size);
    batch_delete(batch, stored);
    if (until.size > 0)
        add_to(&table->history_bytes, (file ? file->size_bytes : 0) - old->size_bytes);
    else
        TRY(count(batch, table, old, -1, err));
    if (file == NULL)
        return OK;
    OWNED(buf_free) struct buf value = {0};
    data_file_encode(file, &value);
    *key = index_key(table, spec, file);
    key_add(key, until);
    batch_put(batch, *key, buf_view(&value));
    return until.size > 0 ? OK : count(batch, table, file, 1, err);
}

enum status index_remove(struct meta_batch *batch, struct table *table, struct key key,
                         struct buf *entry, struct error *err)
{
    bool found;
    TRY(batch_find(batch, key, entry, &found, err));
    if (!found)
        return error_set(err, ERR_CONFLICT, "another commit has removed a file that this one does");
    struct data_file file;
    if (!data_file_decode(buf_view(entry), NULL, &file))
        return meta_damaged(err, "a table's file");
    batch_delete(batch, key);
    key_add_u64(&key, (uint64_t)table->version);
    batch_put(batch, key, buf_view(entry));
    add_to(&table->history_bytes, file.size_bytes);
    struct retired retired = {file.since_version, table->version, file.size_bytes, file.path,
                              key_view(&key)};
    TRY(usage_retire(batch, table, &retired, err));
    return count(batch, table, &file, -1, err);
}
