#include "sql/feed.h"

#include "sql/feed_filter.h"
#include "sql/sources.h"

#include <inttypes.h>

#define OLD "_streamlake_old"

enum {
    /* Small files are read together, and their rows sorted. */
    GROUP_MAX_BYTES = 4 << 20,
    GROUP_MAX_FILES = 256,
};

struct step {
    struct feed *feed;
    struct job job;
    struct schema schema;
    const char *condition;
    json_t *filter;     /* for the server's planner */
    bool pushes_filter; /* into DuckDB's scan, which is known to be safe */
    struct file_change change;
    bool is_new_query;
};

static void step_free(struct step *step)
{
    schema_free(&step->schema);
    json_decref(step->job.kept);
    arena_free(&step->job.arena);
}

static struct step step_new(struct feed *feed)
{
    return (struct step){feed, {feed->session, .kept = json_array()}};
}

static enum status check_uuid(const struct feed *feed, const json_t *reply, struct error *err)
{
    if (json_text_is(reply, "uuid", feed->uuid))
        return OK;
    return error_set(err, ERR_NOT_FOUND, "another table now has the name %s", feed->table.name);
}

static enum status load(struct step *step, struct error *err)
{
    struct feed *feed = step->feed;
    json_t *about = NULL;
    TRY(lookup_load(&step->job, feed->table, feed->options.snapshot, &about, err));
    TRY(check_uuid(feed, about, err));
    json_decref(feed->about);
    feed->about = json_incref(about);
    return OK;
}

static enum status prepare(struct step *step, struct error *err)
{
    const struct feed *feed = step->feed;
    TRY(schema_from_json(json_object_get(feed->about, "schema"), &step->schema, err));
    return feed_condition(&step->job, &feed->options, feed->about, &step->schema, &step->condition,
                          err);
}

static int64_t snapshot_of(const json_t *reply)
{
    const json_t *id = json_object_get(reply, "snapshot-id");
    return json_is_integer(id) ? json_integer_value(id) : FEED_EMPTY;
}

static enum status put_rows(struct step *step, const json_t *plan, size_t first, size_t end,
                            struct buf *out, struct error *err)
{
    const struct feed *feed = step->feed;
    OWNED(vec_free) file_indexes files = {0};
    for (size_t i = first; i < end; i++)
        vec_push(&files, i);
    struct scan scan = {plan, &step->schema, true, scan_has_name_mapping(feed->about)};
    buf_put_text(out, "FROM (");
    TRY(scan_put(scan, &files, out, err));
    buf_printf(out, "%s) AS %s WHERE %s", step->pushes_filter ? "" : " OFFSET 0",
               job_name(&step->job, feed->table.name), step->condition);
    return OK;
}

static size_t file_count(const json_t *plan)
{
    return json_array_size(json_object_get(plan, "files"));
}

static const json_t *added_file(const struct step *step, size_t index)
{
    return json_array_get(json_object_get(step->change.added, "files"), index);
}

/* Of each set of equal rows, as many are left out as the removed files had. */
static enum status put_new_rows(struct step *step, struct buf *out, struct error *err)
{
    OWNED(buf_free) struct buf columns = {0};
    vec_each(column, &step->schema.root->children) {
        sql_put_name(&columns, (*column)->name);
        buf_put_text(&columns, column == vec_last(&step->schema.root->children) ? "" : ", ");
    }
    buf_put_text(out, "SELECT * EXCLUDE (" OLD ") FROM (SELECT *, false AS " OLD " ");
    TRY(put_rows(step, step->change.added, 0, file_count(step->change.added), out, err));
    buf_put_text(out, " UNION ALL SELECT *, true ");
    TRY(put_rows(step, step->change.removed, 0, file_count(step->change.removed), out, err));
    buf_printf(out,
               ") QUALIFY NOT " OLD " AND row_number() OVER (PARTITION BY %s ORDER BY " OLD
               ", " PLACE_FILE ", " PLACE_ROW ") > count(*) FILTER (" OLD
               ") OVER (PARTITION BY %s)",
               buf_text(&columns), buf_text(&columns));
    return OK;
}

static enum status take_row(void *context, struct cell cells, struct error *err)
{
    struct step *step = context;
    struct feed *feed = step->feed;
    size_t columns = cell_member_count(cells) - 2;
    TRY(feed->visit(feed->context, &(struct feed_row){cells, columns, step->is_new_query}, err));
    step->is_new_query = false;
    const json_t *file = added_file(step, (size_t)cell_integer(cell_member(cells, columns)));
    struct view id = json_view(json_object_get(file, "id"));
    if (!file_ids_are_neighbours(id, buf_view(&feed->place.file)))
        feed->place.neighbours = hash_neighbours(step->change.added, id);
    feed->place.file.size = 0;
    buf_put_view(&feed->place.file, id);
    feed->place.erasures = json_get_integer(feed->about, "erasures");
    feed->place.row = cell_integer(cell_member(cells, columns + 1));
    return OK;
}

static int compare_with_place(const struct step *step, size_t index)
{
    return view_compare(json_view(json_object_get(added_file(step, index), "id")),
                        buf_view(&step->feed->place.file));
}

static enum status give_files(struct step *step, size_t first, size_t end, struct error *err)
{
    bool compares = file_count(step->change.removed) > 0;
    OWNED(buf_free) struct buf sql = {0};
    buf_put_text(&sql, "FROM (");
    TRY(compares ? put_new_rows(step, &sql, err)
                 : put_rows(step, step->change.added, first, end, &sql, err));
    int64_t given = compare_with_place(step, first) == 0 ? step->feed->place.row : -1;
    buf_printf(&sql,
               ") WHERE " PLACE_FILE " > %zu OR (" PLACE_FILE " = %zu AND " PLACE_ROW " > %" PRId64
               ")",
               first, first, given);
    /* A plain scan of one file keeps its order, and need not be held whole. */
    if (compares || end > first + 1 || json_object_get(added_file(step, first), "deletes") != NULL)
        buf_put_text(&sql, " ORDER BY " PLACE_FILE ", " PLACE_ROW);
    step->is_new_query = true;
    return cells_query(step->feed->session->db, buf_text(&sql), take_row, step, err);
}

static enum status give_change(struct step *step, struct error *err)
{
    size_t count = file_count(step->change.added);
    size_t first = 0;
    while (first < count && compare_with_place(step, first) < 0)
        first++;
    if (first < count && file_count(step->change.removed) > 0)
        return give_files(step, first, count, err);
    for (size_t end = first; first < count; first = end) {
        int64_t bytes = json_get_integer(added_file(step, end++), "bytes");
        while (end < count && end - first < GROUP_MAX_FILES &&
               (bytes += json_get_integer(added_file(step, end), "bytes")) <= GROUP_MAX_BYTES)
            end++;
        TRY(give_files(step, first, end, err));
    }
    return OK;
}

static enum status plan(struct step *step, int64_t snapshot, json_t *filter, json_t **out,
                        struct error *err)
{
    *out = NULL;
    if (snapshot == FEED_EMPTY)
        return OK;
    json_auto_t *request = json_pack("{sI sb sO*}", "snapshot-id", (json_int_t)snapshot, "ids",
                                     true, "filter", filter);
    enum status status = lookup_plan(&step->job, step->feed->table, request, out, err);
    if (status == ERR_NOT_FOUND)
        return error_prefix(err,
                            "snapshot %" PRId64 " is gone, so what remains to publish is not "
                            "known; give --restart, or --after a snapshot that is left",
                            snapshot);
    /* The server reads a filter's names in the snapshot's schema. */
    if (status == OK && filter != NULL &&
        json_get_integer(*out, "schema-id") != json_get_integer(step->feed->about, "schema-id"))
        return plan(step, snapshot, NULL, out, err);
    return status;
}

static void take_filter(void *context, const struct source *source)
{
    struct step *step = context;
    step->pushes_filter = !source->pushdown.is_misread;
    if (json_text_is(source->about, "uuid", step->feed->uuid) &&
        json_get_integer(source->about, "schema-id") ==
            json_get_integer(step->feed->about, "schema-id"))
        step->filter = job_keep(&step->job, json_incref(source->pushdown.filter));
}

static enum status find_filter(struct step *step, struct error *err)
{
    struct job *job = &step->job;
    struct table_ref table = step->feed->table;
    const char *query =
        arena_printf(&job->arena, "FROM %s WHERE %s", lookup_sql_name(job, table), step->condition);
    return session_inspect(job->session, view_text(query), take_filter, step, err);
}

/* The files may also differ because this plan left out others than the last one did. */
static enum status check_place(struct step *step, struct error *err)
{
    const struct feed *feed = step->feed;
    if (feed->place.file.size == 0)
        return OK;
    int64_t neighbours = hash_neighbours(step->change.added, buf_view(&feed->place.file));
    json_t *about = NULL;
    if (neighbours != feed->place.neighbours)
        TRY(lookup_load(&step->job, feed->table, NULL, &about, err));
    if (about != NULL && json_get_integer(about, "erasures") != feed->place.erasures)
        return error_set(err, ERR_NOT_FOUND,
                         "an erasure has rewritten the file that it was in, so what remains to "
                         "publish is not known; give --restart");
    step->feed->place.neighbours = neighbours;
    return OK;
}

static enum status run(struct step *step, struct error *err)
{
    struct feed *feed = step->feed;
    TRY(prepare(step, err));
    /* Two plans can only be compared if they are whole. */
    if (feed->place.from == FEED_EMPTY)
        TRY(find_filter(step, err));
    json_t *before = feed->last_plan;
    json_t *after;
    if (before == NULL || snapshot_of(before) != feed->place.from)
        TRY(plan(step, feed->place.from, NULL, &before, err));
    TRY(plan(step, feed->place.to, step->filter, &after, err));
    step->change = file_change_between(&step->job, before, after);
    TRY(check_place(step, err));
    TRY(give_change(step, err));
    json_decref(feed->last_plan);
    feed->last_plan = step->filter ? NULL : json_incref(after);
    return OK;
}

/* Loading a topic's table converts its tail, so polling does not. */
static enum status look_ahead(struct step *step, enum step_kind *kind, struct error *err)
{
    struct feed *feed = step->feed;
    json_auto_t *query = json_pack("{sI}", "after", (json_int_t)feed->place.from);
    json_t *history = NULL;
    TRY(job_send(
        &step->job,
        &(struct api_request){
            "GET", API_PATH("tables", feed->table.space, feed->table.name, "history"), query},
        &history, err));
    TRY(check_uuid(feed, history, err));
    bool is_pinned = feed->options.snapshot != NULL || !feed->options.follows;
    if (!is_pinned &&
        json_get_integer(history, "schema-id") != json_get_integer(feed->about, "schema-id"))
        TRY(load(step, err));
    int64_t target = snapshot_of(is_pinned ? feed->about : history);
    *kind = choose_step(json_object_get(history, "snapshots"), feed->place.from, target,
                        &feed->place.to);
    return OK;
}

enum status feed_step(struct feed *feed, bool *moved, struct error *err)
{
    OWNED(step_free) struct step step = step_new(feed);
    enum step_kind kind = STEP_CHANGE;
    if (feed->place.to == feed->place.from)
        TRY(look_ahead(&step, &kind, err));
    if (kind == STEP_CHANGE)
        TRY(run(&step, err));
    *moved = kind != STEP_NONE;
    feed->place.from = feed->place.to;
    feed->place.file.size = 0;
    return OK;
}

enum status feed_open(struct feed *feed, struct error *err)
{
    OWNED(step_free) struct step step = step_new(feed);
    /* Each file is read once, so caches would only grow. */
    TRY(job_execute(&step.job,
                    "SET parquet_metadata_cache = false; SET enable_external_file_cache = false",
                    err));
    TRY(load(&step, err));
    TRY(prepare(&step, err));
    OWNED(buf_free) struct buf sql = {0};
    TRY(put_rows(&step, NULL, 0, 0, &sql, err));
    return job_execute(&step.job, buf_text(&sql), err);
}

enum status feed_begin(struct feed *feed, const json_t *place, struct error *err)
{
    OWNED(step_free) struct step step = step_new(feed);
    json_t *start = NULL;
    if (place == NULL && feed->options.after != NULL)
        TRY(lookup_load(&step.job, feed->table, feed->options.after, &start, err));
    TRY(load(&step, err)); /* again, so that the end is not older than the start */
    feed->place.from = place ? json_get_integer(place, "from") : snapshot_of(start);
    feed->place.to =
        place ? json_get_integer(place, "to") : snapshot_of(start ? start : feed->about);
    feed->place.row = json_get_integer(place, "row");
    feed->place.erasures = json_get_integer(place, "erasures");
    feed->place.neighbours = json_get_integer(place, "neighbours");
    json_decref(feed->last_plan); /* an erasure may have replaced its files */
    feed->last_plan = NULL;
    feed->place.file.size = 0;
    buf_put_view(&feed->place.file, json_view(json_object_get(place, "file")));
    return OK;
}

void feed_close(struct feed *feed)
{
    json_decref(feed->about);
    json_decref(feed->last_plan);
    buf_free(&feed->place.file);
}

void feed_place_to_json(const struct feed_place *place, json_t *object)
{
    json_set_integer(object, "from", place->from);
    json_set_integer(object, "to", place->to);
    json_object_set_new(object, "file", json_lossy_string(buf_view(&place->file)));
    json_set_integer(object, "row", place->row);
    json_set_integer(object, "erasures", place->erasures);
    json_set_integer(object, "neighbours", place->neighbours);
}
