#include "brain/windows.h"

#include "convert/compaction_turn.h"
#include "stream/hold.h"

#define PLAIN_MAX_BYTES ((int64_t)(1024 * MIB))
#define HELD_MAX_BYTES ((int64_t)(256 * MIB))
/* A file may be larger than a window, but not by so much that its routes take too much memory. */
#define FILE_MAX_BYTES (4 * PLAIN_MAX_BYTES)

enum {
    ROWS_MAX = 64 << 20,
    HELD_UNITS_MAX = 12, /* each takes a block or two of memory while they are merged */
    HELD_LEAVES_MAX = 16,
    HOLD_MERGE_MAX = 64, /* of a hold's files, with those of other partitions */
};

struct walking {
    struct window_walk *walk;
    int64_t newest_version;
    struct specs specs;
    struct candidates found;
    VEC(double) weights; /* of the queries that read each of those */
    struct buf position;
    bool paused;
};

static void walking_free(struct walking *walking)
{
    candidates_free(&walking->found);
    vec_free(&walking->weights);
    buf_free(&walking->position);
}

static void start_partition(struct walking *walking)
{
    candidates_free(&walking->found);
    walking->weights.count = 0;
}

static bool has_enough(const struct walking *walking)
{
    return (double)walking->found.bytes >= walking->walk->min_bytes;
}

static bool consider_file(void *context, const struct scan_task *task)
{
    struct walking *walking = context;
    struct window_walk *walk = walking->walk;
    struct candidates *found = &walking->found;
    const struct data_file *file = task->file;
    const struct data_file *first = found->inputs.count ? &found->inputs.items[0].file : file;
    if (first->spec_id != file->spec_id || !view_equal(first->partition, file->partition) ||
        found->inputs.count == CANDIDATES_MAX) {
        walking->paused = has_enough(walking);
        if (walking->paused)
            return false;
        start_partition(walking);
    }
    walking->position.size = 0;
    buf_put_view(&walking->position, task->position);
    if (file->since_version > walking->newest_version)
        return true;
    OWNED(arena_free) struct arena arena = {0};
    struct partition_facts facts;
    partition_facts_init(&facts, task->spec, file->partition, &arena);
    double weight = demand_on_file(walk->demand, &facts, file);
    walk->table_bytes += (double)file->size_bytes;
    walk->read_bytes += weight * (double)file->size_bytes;
    if (file->rows > 0 && file->rows <= ROWS_MAX && file->size_bytes > 0 &&
        file->size_bytes <= FILE_MAX_BYTES) {
        candidates_add(found, task);
        vec_push(&walking->weights, weight);
    }
    return !compactor_is_stopping(walk->compactor);
}

void window_add(struct window *window, struct rewrite_input *input, double weight)
{
    vec_push(&window->inputs, input);
    vec_push(&window->weights, weight);
    window->bytes += input->file.size_bytes;
    window->rows += input->file.rows;
    window->read_bytes += weight * (double)input->file.size_bytes;
    window->opens += weight;
}

void window_free(struct window *window)
{
    vec_free(&window->weights);
    vec_free(&window->inputs);
}

static enum status close_window(const struct window_walk *walk, struct window *window,
                                struct error *err)
{
    OWNED(window_free) struct window full = *window;
    *window = (struct window){
        .spec = full.spec, .is_laid_out = full.is_laid_out, .place = full.place + 1};
    return (double)full.bytes >= walk->min_bytes ? walk->visit(walk->context, &full, err) : OK;
}

/* Without its deleted rows, a held file would be a second copy. */
static bool belongs(const struct rewrite_input *input, const struct topic *holder, bool is_laid_out)
{
    return input->holder == holder && data_file_is_laid_out(&input->file) == is_laid_out &&
           (holder == NULL || input->deletes.count == 0);
}

static bool has_room(const struct window *window, const struct rewrite_input *first,
                     const struct rewrite_input *end)
{
    int64_t bytes = window->bytes;
    int64_t rows = window->rows;
    for (const struct rewrite_input *input = first; input < end; input++) {
        bytes += input->file.size_bytes;
        rows += input->file.rows;
    }
    return rows <= ROWS_MAX && bytes <= (first->holder ? HELD_MAX_BYTES : PLAIN_MAX_BYTES);
}

/* A unit is a file, or as many leaves of one tree as a window may have. A rollback gives the leaves
 * of many trees one version, but each tree keeps its sequence number. */
static const struct rewrite_input *unit_end(const struct candidates *found,
                                            const struct rewrite_input *first)
{
    const struct rewrite_input *end = first + 1;
    while (end <= vec_last(&found->inputs) && data_file_is_laid_out(&first->file) &&
           end->file.sequence == first->file.sequence && end - first < BIN_FILES_MAX &&
           has_room(&(struct window){0}, first, end + 1))
        end++;
    return end;
}

static enum status visit_kind(struct walking *walking, const struct topic *holder, bool is_laid_out,
                              struct error *err)
{
    const struct candidates *found = &walking->found;
    OWNED(window_free) struct window window = {.is_laid_out = is_laid_out};
    TRY(specs_find(&walking->specs, found->inputs.items[0].file.spec_id, &window.spec, err));
    const struct rewrite_input *end = found->inputs.items;
    size_t units = 0;
    size_t holds = 0;
    vec_each(input, &found->inputs) {
        if (!belongs(input, holder, is_laid_out))
            continue;
        if (input >= end) {
            end = unit_end(found, input);
            holds += input->holds;
            if (++units > (holder ? HELD_UNITS_MAX : BIN_FILES_MAX) || holds > MOVED_HOLDS_MAX ||
                !has_room(&window, input, end)) {
                TRY(close_window(walking->walk, &window, err));
                units = 1;
                holds = input->holds;
            }
        }
        window_add(&window, input, walking->weights.items[input - found->inputs.items]);
    }
    return close_window(walking->walk, &window, err);
}

static enum status visit_partition(struct walking *walking, struct error *err)
{
    const struct window_walk *walk = walking->walk;
    TRY(candidates_find_holders(&walking->found, walk->meta, walk->streams, walk->table->id, err));
    for (int is_laid_out = 0; is_laid_out <= 1; is_laid_out++) {
        TRY(visit_kind(walking, NULL, is_laid_out, err));
        vec_each(topic, &walking->found.topics)
            TRY(visit_kind(walking, *topic, is_laid_out, err));
    }
    return OK;
}

/* Scans from the last position to the end of the next partition that is large enough. */
static enum status step(struct walking *walking, struct error *err)
{
    struct window_walk *walk = walking->walk;
    LOCKED(compactor_lock(walk->compactor));
    json_auto_t *definition = NULL;
    OWNED(arena_free) struct arena arena = {0};
    TRY(table_read(walk->meta, walk->table->id, walk->table, err));
    TRY(table_get_definition(walk->meta, walk->table, &definition, err));
    TRY(specs_load(definition, &arena, &walking->specs, err));
    walking->paused = false;
    start_partition(walking);
    struct scan scan = {walk->table, &walking->specs, walk->table->version, .visit = consider_file,
                        .context = walking};
    if (walking->position.size > 0)
        scan.after = arena_copy(&arena, buf_view(&walking->position));
    TRY(index_scan(walk->meta, &scan, err));
    if (compactor_is_stopping(walk->compactor))
        return error_set(err, ERR_UNAVAILABLE, "the server is stopping");
    return has_enough(walking) ? visit_partition(walking, err) : OK;
}

enum status windows_walk(struct window_walk *walk, struct error *err)
{
    ASSERT(walk->min_bytes > 0);
    OWNED(walking_free) struct walking walking = {walk, walk->table->version};
    do
        TRY(step(&walking, err));
    while (walking.paused);
    return OK;
}

struct crowding {
    struct map blobs; /* of the window */
    size_t others_max;
};

static bool count_others(void *context, const struct hold *hold)
{
    struct crowding *crowding = context;
    size_t others = 0;
    for (size_t i = 0; i < hold->file_count; i++)
        others += map_get(&crowding->blobs, MAP_KEY(hold->files[i])) == NULL;
    if (others < hold->file_count)
        crowding->others_max = MAX(crowding->others_max, others);
    return true;
}

enum status window_held_files_max(const struct window *window, size_t *out, struct error *err)
{
    struct topic *topic = window->inputs.items[0]->holder;
    struct crowding crowding = {0};
    vec_each(input, &window->inputs)
        map_put(&crowding.blobs, MAP_KEY((*input)->blob), *input);
    enum status status = OK;
    for (int32_t i = 0; i < topic_partitions(topic) && status == OK; i++)
        status = stream_scan_holds(topic_stream(topic, i), count_others, &crowding, err);
    map_free(&crowding.blobs);
    *out = MIN(HOLD_MERGE_MAX - MIN(crowding.others_max, HOLD_MERGE_MAX), HELD_LEAVES_MAX);
    return status;
}
