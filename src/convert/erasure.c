/* Removes the rows and the records that an erasure's client has found. */
#include "convert/erasure.h"

#include "convert/compaction_turn.h"
#include "convert/position_deletes.h"
#include "object/names.h"
#include "stream/erase.h"
#include "stream/hold.h"
#include "stream/topic_tables.h"
#include "table/deletes.h"
#include "table/history.h"

enum {
    FILES_MAX = 1000, /* in one call */
    ATTEMPTS = 8,     /* retention and reclaim take no turn */
};

/* A file without some of its rows. */
struct thinned {
    struct view path;
    struct ranges rows;
    struct uuid old_blob;
    struct blob_writer *blob; /* NULL if no row is left */
    struct data_file file;
};

struct removal {
    const struct eraser *eraser;
    struct table table;
    struct topics topics;
    struct map holders; /* the topic that holds each blob */
    struct topic *scanning;
    VEC(struct thinned) files;
    struct map by_path;
    struct arena arena;
};

static void removal_free(struct removal *removal)
{
    topics_release(&removal->topics);
    map_free(&removal->holders);
    vec_each(thinned, &removal->files) {
        vec_free(&thinned->rows);
        blob_writer_free(&thinned->blob);
    }
    vec_free(&removal->files);
    map_free(&removal->by_path);
    arena_free(&removal->arena);
}

static bool note_holder(void *context, const struct hold *hold)
{
    struct removal *removal = context;
    for (size_t i = 0; i < hold->file_count; i++)
        map_put(&removal->holders, MAP_KEY(hold->files[i]), removal->scanning);
    return true;
}

static enum status find_holders(struct removal *removal, struct error *err)
{
    TRY(topics_bound_to(removal->eraser->streams, removal->table.id, &removal->topics, err));
    vec_each(topic, &removal->topics) {
        removal->scanning = *topic;
        for (int32_t i = 0; i < topic_partitions(*topic); i++)
            TRY(stream_scan_holds(topic_stream(*topic, i), note_holder, removal, err));
    }
    return OK;
}

/* `file` is the table's entry for it, if it has one. */
static enum status thin(struct removal *removal, const struct data_file *file,
                        struct thinned *thinned, struct error *err)
{
    const struct eraser *eraser = removal->eraser;
    struct rewrite_input input = {file ? *file
                                       : (struct data_file){thinned->path, .schema_id = -1}};
    OWNED(rewrite_free) struct rewrite rewrite = compactor_rewrite(eraser->compactor, &removal->table, false);
    OWNED(table_file_close) struct open_table_file open = {0};
    TRY(table_file_open(&rewrite, &input.file, &open, err));
    thinned->old_blob = input.blob = open.id;
    input.holder = map_get(&removal->holders, MAP_KEY(open.id));
    input.file.rows = parquet_reader_rows(open.reader.parquet);
    if (file == NULL && input.holder == NULL)
        return error_set(err, ERR_NOT_FOUND, "the table and its topics no longer have the file");
    if (vec_last(&thinned->rows)->end > input.file.rows || input.file.rows > INT32_MAX)
        return error_set(err, ERR_INVALID, "%.*s does not have those rows, or has too many",
                         VIEW_ARGS(thinned->path));
    vec_each(range, &thinned->rows)
        for (int64_t row = range->first; row < range->end; row++)
            input_delete(&input, &rewrite.arena, (uint64_t)row);
    vec_push(&rewrite.inputs, &input);
    TRY(rewrite_thin(&rewrite, err));
    thinned->file = data_file_copy(&rewrite.written, &removal->arena);
    parquet_writer_free(&rewrite.writer);
    thinned->blob = rewrite.blob;
    rewrite.blob = NULL;
    return OK;
}

static enum status open_history(struct removal *removal, struct history *out, struct error *err)
{
    struct tables *tables = out->objects.tables = removal->eraser->options->tables;
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(tables, removal->table.id, WRITER_USER);
    return history_open(out, removal->table.id, err);
}

/* A file that has gone meanwhile is passed over. The client's next listing shows what came of it.
 */
static enum status thin_all(struct removal *removal, const json_t *files, struct error *err)
{
    OWNED(history_free) struct history history = {0};
    TRY(open_history(removal, &history, err));
    removal->table = history.table;
    TRY(find_holders(removal, err));
    vec_reserve(&removal->files, json_array_size(files));
    size_t i;
    const json_t *item;
    json_array_foreach(files, i, item) {
        struct view path = json_view(json_object_get(item, "path"));
        const struct history_file *known = map_get(&history.by_path, path);
        struct view folder = view_text(
            arena_printf(&removal->arena, "s3://%s/" ERASURE_FOLDER, history.table.prefix));
        if (path.size == 0 || map_get(&removal->by_path, path) != NULL ||
            (known != NULL && known->file.content != CONTENT_DATA))
            return error_set(err, ERR_INVALID, "each path must be a data file's, and come once");
        if (known == NULL && !view_starts_with(path, folder))
            continue;
        vec_push(&removal->files, (struct thinned){path});
        struct thinned *thinned = vec_last(&removal->files);
        TRY(ranges_from_json(json_object_get(item, "rows"), &thinned->rows, err));
        enum status status = thin(removal, known ? &known->file : NULL, thinned, err);
        if (status == OK)
            map_put(&removal->by_path, path, thinned);
        else if (status != ERR_NOT_FOUND)
            return status;
    }
    return OK;
}

/* One attempt at the commit. */
struct swap {
    struct removal *removal;
    struct history history;
    struct delete_set deletes;
    struct map affected;   /* the position delete files that may name a thinned file, by path */
    struct map successors; /* of the thinned files' blobs, as holds_swap takes them */
    VEC(struct uuid) pinned;
    json_t *reply;

    struct deleted_rows rows; /* of one delete file, as they will be */
    struct map targets;       /* the files that they are in, by old path */
    bool has_moved;
};

static void swap_free(struct swap *swap)
{
    history_free(&swap->history);
    delete_set_free(&swap->deletes);
    map_free(&swap->affected);
    map_free(&swap->successors);
    vec_free(&swap->pinned);
    json_decref(swap->reply);
    vec_free(&swap->rows);
    map_free(&swap->targets);
}

static enum status stage_in_table(struct swap *swap, const struct thinned *thinned,
                                  const struct data_file *old, struct uuid blob, struct error *err)
{
    struct history *history = &swap->history;
    struct meta_batch *batch = &history->objects.batch;
    OWNED(vec_free) struct file_refs deletes = {0};
    delete_set_match(
        &swap->deletes,
        &(struct data_file){old->path, .spec_id = old->spec_id, .partition = old->partition},
        &deletes);
    vec_each(file, &deletes)
        map_put(&swap->affected, (*file)->path, (void *)*file);
    if (thinned->blob == NULL) {
        history_replace(history, old->path, NULL);
        return OK;
    }
    OWNED(buf_free) struct buf path = {0};
    buf_put_text(&path, "s3://");
    TRY(table_put_data_folder(batch->meta, &history->table, old, &path, err));
    buf_printf(&path, "rewritten-%s.parquet", uuid_format(blob).text);
    struct data_file file = thinned->file;
    file.path = buf_view(&path);
    history_replace(history, old->path, &file);
    json_array_append_new(json_object_get(swap->reply, "written"), json_lossy_string(file.path));
    return name_put(batch, buf_text(&path) + strlen("s3://"),
                    (struct named_blob){blob, (uint64_t)file.size_bytes,
                                        clock_now_ms(history->objects.tables->clock)},
                    err);
}

static enum status stage_file(struct swap *swap, const struct thinned *thinned, struct error *err)
{
    struct meta_batch *batch = &swap->history.objects.batch;
    struct uuid *blob = arena_alloc(&swap->history.arena, sizeof *blob);
    map_put(&swap->successors, MAP_KEY(thinned->old_blob), blob);
    if (thinned->blob != NULL) {
        *blob = blob_stage(thinned->blob, batch);
        /* For the moment, so that it goes if neither the table nor a stream wants it any more. */
        TRY(blob_retain(batch, *blob, err));
        vec_push(&swap->pinned, *blob);
    }
    const struct history_file *known = map_get(&swap->history.by_path, thinned->path);
    return known ? stage_in_table(swap, thinned, &known->file, *blob, err) : OK;
}

static enum status stage_files(struct swap *swap, struct error *err)
{
    struct meta_batch *batch = &swap->history.objects.batch;
    for (struct map_walk walk = {0}; map_next(&swap->removal->by_path, &walk);)
        TRY(stage_file(swap, walk.value, err));
    OWNED(map_free) struct map held = {0};
    vec_each(topic, &swap->removal->topics) {
        map_free(&held);
        for (struct map_walk walk = {0}; map_next(&swap->successors, &walk);)
            if (map_get(&swap->removal->holders, walk.key) == *topic)
                map_put(&held, walk.key, walk.value);
        for (int32_t i = 0; held.count > 0 && i < topic_partitions(*topic); i++)
            TRY(holds_swap(topic_stream(*topic, i), batch, &held, err));
    }
    vec_each(blob, &swap->pinned)
        TRY(blob_release(batch, *blob, err));
    return OK;
}

static void move_position(void *context, struct view path, uint64_t row)
{
    struct swap *swap = context;
    const struct history_file *known = map_get(&swap->history.by_path, path);
    if (known == NULL || row >= (uint64_t)known->file.rows)
        return;
    const struct thinned *thinned = map_get(&swap->removal->by_path, path);
    int64_t position = (int64_t)row;
    swap->has_moved |= thinned != NULL;
    if (thinned != NULL && ranges_overlap(&thinned->rows, position, position))
        return;
    struct data_file *target = map_get(&swap->targets, path);
    if (target == NULL) {
        target = arena_alloc(&swap->history.arena, sizeof *target);
        *target = known->file;
        history_apply(&swap->history, target);
        map_put(&swap->targets, path, target);
    }
    position -= thinned ? ranges_below(&thinned->rows, position) : 0;
    vec_push(&swap->rows, (struct deleted_row){target, position});
}

static enum status stage_deletes(struct swap *swap, const struct data_file *old, struct error *err)
{
    const struct eraser *eraser = swap->removal->eraser;
    struct history *history = &swap->history;
    struct rewrite reading = compactor_rewrite(eraser->compactor, &history->table, false);
    swap->rows.count = 0;
    swap->has_moved = false;
    enum status status = position_deletes_read(&reading, old, move_position, swap, err);
    if (status != OK)
        return status == ERR_NOT_FOUND ? OK : status;
    if (swap->rows.count == 0)
        history_replace(history, old->path, NULL);
    if (swap->rows.count == 0 || !swap->has_moved)
        return OK;
    struct data_file file;
    vec_push(&history->objects.writers, blob_writer_new(eraser->options->blobs));
    TRY(position_deletes_stage(
        &history->objects.batch, &history->table, *vec_last(&history->objects.writers),
        clock_now_ms(eraser->options->clock), &swap->rows, &history->arena, &file, err));
    history_replace(history, old->path, &file);
    return OK;
}

static enum status commit_once(struct removal *removal, json_t **out, struct error *err)
{
    struct tables *tables = removal->eraser->options->tables;
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(tables, removal->table.id, WRITER_USER);
    OWNED(swap_free) struct swap swap = {
        removal, {.objects.tables = tables}, .reply = json_pack("{s[] s[]}", "written", "shared")};
    struct history *history = &swap.history;
    TRY(history_open(history, removal->table.id, err));
    vec_each(known, &history->files) {
        const struct partition_spec *spec;
        TRY(specs_find(&history->specs, (*known)->file.spec_id, &spec, err));
        if ((*known)->file.content == CONTENT_POSITION_DELETES)
            delete_set_add(&swap.deletes, spec, &(*known)->file);
    }
    TRY(stage_files(&swap, err));
    for (struct map_walk walk = {0}; map_next(&swap.affected, &walk);)
        TRY(stage_deletes(&swap, walk.value, err));
    TRY(history_stage(history, json_object_get(swap.reply, "shared"), err));
    TRY(batch_commit(&history->objects.batch, err));
    *out = json_incref(swap.reply);
    return OK;
}

enum status erasure_remove_rows(const struct eraser *eraser, struct uuid table, const json_t *files,
                                json_t **out, struct error *err)
{
    if (json_array_size(files) == 0 || json_array_size(files) > FILES_MAX)
        return error_set(err, ERR_INVALID, "'files' must list 1 to %d files", FILES_MAX);
    LOCKED(compactor_lock(eraser->compactor));
    OWNED(removal_free) struct removal removal = {eraser, {.id = table}};
    TRY(thin_all(&removal, files, err));
    enum status status = ERR_CONFLICT;
    for (int attempt = 0; attempt < ATTEMPTS && status == ERR_CONFLICT; attempt++)
        status = commit_once(&removal, out, err);
    return status;
}

static enum status fence_conversion(struct tables *tables, struct uuid id, struct error *err)
{
    OWNED(table_turn_end) struct table_turn *turn = table_turn_take(tables, id, WRITER_USER);
    OWNED(batch_free) struct meta_batch batch = {.meta = tables->meta};
    struct table table;
    TRY(table_get(&batch, id, &table, err));
    table.erasures++;
    table_stage(&batch, &table);
    return batch_commit(&batch, err);
}

enum status erasure_remove_records(const struct eraser *eraser, struct uuid table,
                                   struct topic *topic, int32_t partition, const json_t *offsets,
                                   int64_t *count, struct error *err)
{
    OWNED(vec_free) struct ranges ranges = {0};
    TRY(ranges_from_json(offsets, &ranges, err));
    enum status status = stream_erase(topic_stream(topic, partition), &ranges, count, err);
    /* Archiving knows no table. What it has read must be in a hold before the next listing. */
    if (status == OK && !topic_options(topic).table_enable &&
        !blobs_await_users(eraser->options->blobs, steady_ms() + MINUTE_MS))
        status = error_set(err, ERR_UNAVAILABLE, "an upload or an archive is still being written");
    struct error failure;
    return error_keep_first(status, fence_conversion(eraser->options->tables, table, &failure),
                            &failure, err);
}
