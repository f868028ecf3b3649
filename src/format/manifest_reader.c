/* Reads any engine's manifests and manifest lists. Unknown fields are skipped. */
#include "format/manifest_fields.h"

#define COUNT_MAX ((int64_t)1 << 50) /* of rows or bytes, so that totals do not overflow */

enum {
    STATS_MAX = 20000,
    LISTED_MAX = 1000000,
};

struct reading {
    const struct manifest *manifest;
    const struct partition_spec *spec;
    entry_visit *visit;
    void *context;
    enum entry_status *status; /* if set, deleted entries are visited too */

    struct data_file file;
    struct stats_room stats;
    struct buf partition;
    struct buf value;
    struct buf equality_ids;
    struct buf split_offsets;
    struct buf sort_order;
};

static void reading_free(struct reading *reading)
{
    vec_free(&reading->stats);
    buf_free(&reading->partition);
    buf_free(&reading->value);
    buf_free(&reading->equality_ids);
    buf_free(&reading->split_offsets);
    buf_free(&reading->sort_order);
}

/* An empty record stands in for what is not one. */
static const struct avro_type *record_of(struct cursor *in, const struct avro_type *type)
{
    static const struct avro_type empty = {AVRO_RECORD};
    type = avro_resolve(in, type);
    if (type != NULL && type->kind == AVRO_RECORD)
        return type;
    cursor_fail(in);
    return &empty;
}

/* The maps usually list their columns in one order, so the search starts after the last find. */
static struct column_stats *stats_for(struct stats_room *room, int32_t id, size_t *next)
{
    for (size_t tried = 0; tried < room->count; tried++) {
        size_t at = *next < room->count ? *next : 0;
        *next = at + 1;
        if (room->items[at].field_id == id)
            return &room->items[at];
    }
    vec_push(room, (struct column_stats){id, -1, -1, -1});
    return vec_last(room);
}

static void read_metric(struct reading *reading, struct cursor *in, const struct avro_type *field)
{
    size_t next = 0;
    for (struct avro_items pairs = avro_array(in, field); avro_next_item(in, &pairs);) {
        const struct avro_type *pair = record_of(in, pairs.type);
        if (pair->count != 2 || reading->stats.count > STATS_MAX) {
            cursor_fail(in);
            return;
        }
        int32_t id = (int32_t)avro_integer(in, &pair->items[0], 0);
        struct column_stats *stats = stats_for(&reading->stats, id, &next);
        if (field->field_id == ID_LOWER_BOUNDS)
            stats->lower = avro_bytes(in, &pair->items[1]);
        else if (field->field_id == ID_UPPER_BOUNDS)
            stats->upper = avro_bytes(in, &pair->items[1]);
        else
            *(field->field_id == ID_COLUMN_SIZES   ? &stats->size_bytes
              : field->field_id == ID_VALUE_COUNTS ? &stats->values
              : field->field_id == ID_NULL_COUNTS  ? &stats->nulls
                                                   : &stats->nans) =
                avro_integer(in, &pair->items[1], -1);
    }
}

static struct view read_list(struct cursor *in, const struct avro_type *field, struct buf *room)
{
    room->size = 0;
    struct avro_items items = avro_array(in, field);
    while (avro_next_item(in, &items))
        buf_put_varint(room, avro_integer(in, items.type, 0));
    return items.type ? buf_view(room) : (struct view){0};
}

static struct view read_value(struct cursor *in, const struct avro_type *avro, enum field_type type,
                              struct buf *room)
{
    avro = avro_resolve(in, avro);
    if (avro == NULL)
        return (struct view){0};
    room->size = 0;
    if (type_is_integer(type))
        value_put_integer(room, avro_integer(in, avro, 0));
    else if (type == TYPE_BOOLEAN)
        buf_put_u8(room, avro_integer(in, avro, 0) != 0);
    else if (type_is_real(type))
        value_put_real(room, value_real(avro_bytes(in, avro)));
    else if (type == TYPE_DECIMAL)
        value_put_decimal(room, value_decimal(avro_bytes(in, avro)));
    else
        return avro_bytes(in, avro);
    return buf_view(room);
}

static struct view read_partition(struct reading *reading, struct cursor *in,
                                  const struct avro_type *type)
{
    type = record_of(in, type);
    reading->partition.size = 0;
    vec_each(wanted, reading->spec) {
        struct cursor at = *in;
        size_t i = 0;
        for (; i < type->count && type->items[i].field_id != wanted->id; i++)
            avro_skip(&at, &type->items[i]);
        struct view value = {0};
        if (i < type->count)
            value = read_value(&at, &type->items[i], partition_type(wanted).type, &reading->value);
        if (at.failed || (i == type->count && wanted->transform != TRANSFORM_VOID))
            cursor_fail(in);
        buf_put_sized(&reading->partition, value);
    }
    avro_skip(in, type);
    return buf_view(&reading->partition);
}

static struct view read_sort_order(struct cursor *in, const struct avro_type *field,
                                   struct buf *room)
{
    int64_t id = avro_integer(in, field, -1);
    room->size = 0;
    buf_put_varint(room, id);
    return id < 0 ? (struct view){0} : buf_view(room);
}

static void read_file_field(struct reading *reading, struct cursor *in,
                            const struct avro_type *field)
{
    struct data_file *file = &reading->file;
    switch (field->field_id) {
    case ID_CONTENT:
        file->content = (enum file_content)avro_integer(in, field, CONTENT_DATA);
        break;
    case ID_PATH:
        file->path = avro_bytes(in, field);
        break;
    case ID_FORMAT:
        file->format = avro_bytes(in, field);
        break;
    case ID_PARTITION:
        file->partition = read_partition(reading, in, field);
        break;
    case ID_ROWS:
        file->rows = avro_integer(in, field, -1);
        break;
    case ID_SIZE:
        file->size_bytes = avro_integer(in, field, -1);
        break;
    case ID_COLUMN_SIZES:
    case ID_VALUE_COUNTS:
    case ID_NULL_COUNTS:
    case ID_NAN_COUNTS:
    case ID_LOWER_BOUNDS:
    case ID_UPPER_BOUNDS:
        read_metric(reading, in, field);
        break;
    case ID_KEY_METADATA:
        file->key_metadata = avro_bytes(in, field);
        break;
    case ID_SPLIT_OFFSETS:
        file->split_offsets = read_list(in, field, &reading->split_offsets);
        break;
    case ID_EQUALITY_IDS:
        file->equality_ids = read_list(in, field, &reading->equality_ids);
        break;
    case ID_SORT_ORDER:
        file->sort_order = read_sort_order(in, field, &reading->sort_order);
        break;
    case ID_REFERENCED_PATH:
        file->referenced_path = avro_bytes(in, field);
        break;
    default:
        avro_skip(in, field);
    }
}

static bool is_sound(const struct data_file *file, const struct manifest *manifest)
{
    return file->path.size > 0 && memchr(file->path.data, 0, file->path.size) == NULL &&
           file->format.size > 0 && file->partition.data != NULL && file->rows >= 0 &&
           file->rows <= COUNT_MAX && file->size_bytes >= 0 && file->size_bytes <= COUNT_MAX &&
           file->sequence >= 0 && file->content <= CONTENT_EQUALITY_DELETES &&
           (file->content != CONTENT_DATA) == manifest->of_deletes &&
           (file->content != CONTENT_EQUALITY_DELETES || file->equality_ids.size > 0);
}

static enum status read_entry(void *context, const struct avro_type *type, struct cursor *in,
                              struct error *err)
{
    struct reading *reading = context;
    const struct manifest *manifest = reading->manifest;
    struct data_file *file = &reading->file;
    *file = (struct data_file){.rows = -1,
                               .spec_id = reading->spec->id,
                               .schema_id = -1,
                               .sequence = manifest->sequence,
                               .file_sequence = manifest->sequence};
    reading->stats.count = 0;
    int64_t status = -1;
    vec_each(field, type) {
        if (field->field_id == ID_STATUS) {
            status = avro_integer(in, field, -1);
        } else if (field->field_id == ID_SNAPSHOT) {
            file->snapshot_id = avro_integer(in, field, manifest->snapshot_id);
        } else if (field->field_id == ID_SEQUENCE) {
            file->sequence = avro_integer(in, field, manifest->sequence);
        } else if (field->field_id == ID_FILE_SEQUENCE) {
            file->file_sequence = avro_integer(in, field, manifest->sequence);
        } else if (field->field_id == ID_DATA_FILE) {
            const struct avro_type *fields = record_of(in, field);
            vec_each(inner, fields)
                read_file_field(reading, in, inner);
        } else {
            avro_skip(in, field);
        }
    }
    if (in->failed || status < 0 || status >= ENTRY_STATUSES || !is_sound(file, manifest))
        return error_set(err, ERR_INVALID, "an entry is malformed, or does not suit its spec");
    file->stats = (struct column_stats_list){reading->stats.items, reading->stats.count};
    if (file->format.size == strlen("parquet") &&
        strncasecmp((const char *)file->format.data, "parquet", file->format.size) == 0)
        file->format = (struct view){0};
    if (reading->status != NULL)
        *reading->status = (enum entry_status)status;
    else if (status == ENTRY_DELETED)
        return OK;
    return reading->visit(reading->context, file, err);
}

enum status manifest_read(struct view bytes, const struct manifest *manifest,
                          const struct partition_spec *spec, entry_visit *visit, void *context,
                          struct error *err)
{
    return manifest_read_all(bytes, manifest, spec, visit, context, NULL, err);
}

enum status manifest_read_all(struct view bytes, const struct manifest *manifest,
                              const struct partition_spec *spec, entry_visit *visit, void *context,
                              enum entry_status *status, struct error *err)
{
    OWNED(reading_free) struct reading reading = {manifest, spec, visit, context, status};
    return avro_read(bytes, read_entry, &reading, err);
}

struct listing {
    struct arena *arena;
    struct manifests *manifests;
};

static struct field_summary read_summary(struct cursor *in, const struct avro_type *type,
                                         struct arena *arena)
{
    struct field_summary summary = {.may_have_nan = true};
    type = record_of(in, type);
    vec_each(field, type) {
        if (field->field_id == ID_HAS_NULL)
            summary.has_null = avro_integer(in, field, true);
        else if (field->field_id == ID_HAS_NAN)
            summary.may_have_nan = avro_integer(in, field, true);
        else if (field->field_id == ID_SUMMARY_LOWER)
            summary.lower = arena_copy(arena, avro_bytes(in, field));
        else if (field->field_id == ID_SUMMARY_UPPER)
            summary.upper = arena_copy(arena, avro_bytes(in, field));
        else
            avro_skip(in, field);
    }
    return summary;
}

static void read_summaries(struct cursor *in, const struct avro_type *field, struct arena *arena,
                           struct manifest *out)
{
    struct field_summary found[PARTITION_FIELDS_MAX];
    size_t count = 0;
    struct avro_items items = avro_array(in, field);
    while (avro_next_item(in, &items) && count < COUNT_OF(found))
        found[count++] = read_summary(in, items.type, arena);
    if (items.type == NULL)
        return;
    arena_array(arena, &out->summaries, count);
    memcpy(out->summaries.items, found, count * sizeof *found);
}

static enum status read_listed(void *context, const struct avro_type *type, struct cursor *in,
                               struct error *err)
{
    struct listing *listing = context;
    struct manifest manifest = {.files = {-1, -1, -1}};
    vec_each(field, type) {
        const struct list_number *number = list_numbers;
        while (number < list_numbers + COUNT_OF(list_numbers) && number->id != field->field_id)
            number++;
        if (number < list_numbers + COUNT_OF(list_numbers))
            *number_of(&manifest, number) = avro_integer(in, field, -1);
        else if (field->field_id == ID_MANIFEST_PATH)
            manifest.path = arena_copy(listing->arena, avro_bytes(in, field));
        else if (field->field_id == ID_SUMMARIES)
            read_summaries(in, field, listing->arena, &manifest);
        else if (field->field_id == ID_MANIFEST_KEY_METADATA)
            manifest.key_metadata = arena_copy(listing->arena, avro_bytes(in, field));
        else
            avro_skip(in, field);
    }
    bool counted = true;
    for (size_t i = 0; i < ENTRY_STATUSES; i++)
        counted &= manifest.files[i] >= 0 && manifest.files[i] <= INT32_MAX;
    if (manifest.path.size == 0 || !counted || (uint64_t)manifest.of_deletes > 1)
        return error_set(err, ERR_INVALID, "it is not a manifest list, or lacks the files' counts");
    if (listing->manifests->count == LISTED_MAX)
        return error_set(err, ERR_INVALID, "it lists more than %d manifests", LISTED_MAX);
    vec_push(listing->manifests, manifest);
    return OK;
}

enum status manifest_list_read(struct view bytes, struct arena *arena, struct manifests *out,
                               struct error *err)
{
    return avro_read(bytes, read_listed, &(struct listing){arena, out}, err);
}
