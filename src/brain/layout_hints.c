/* Tells the background when a table or a window is worth another look. Any thread may call it. The
 * hints are in memory, and losing them only costs a look. */
#include "brain/layout_internal.h"
#include "table/keys.h"

#include <math.h>

#define CONFLICT_WAIT_MS (2 * MINUTE_MS)

enum {
    HINTS_MAX = 65536,
    WAIT_DOUBLINGS_MAX = 8,
    REST_FACTOR = 100, /* looking for work takes a hundredth of a core at most */
};

enum conflict_hint {
    CONFLICTS_IN_A_ROW,
    RETRY_AT_MS,
};

static int64_t hint_get(struct layouts *layouts, struct key key)
{
    LOCKED(&layouts->lock);
    const int64_t *hint = map_get(&layouts->hints, key_view(&key));
    return hint ? *hint : -1;
}

static void hint_put(struct layouts *layouts, struct key key, int64_t value)
{
    LOCKED(&layouts->lock);
    if (layouts->hints.count == HINTS_MAX)
        map_free_with(&layouts->hints, free);
    free(map_put(&layouts->hints, key_view(&key),
                 memcpy(mem_zeroed(sizeof value), &value, sizeof value)));
}

bool hints_table_rests(const struct attempt *attempt)
{
    return clock_now_ms(attempt->layouts->options->clock) <
           hint_get(attempt->layouts, key_of_uuid(KEY_QUERY_TREE, attempt->table.id));
}

void hints_rest_table(const struct attempt *attempt, int64_t cpu_ms)
{
    hint_put(attempt->layouts, key_of_uuid(KEY_QUERY_TREE, attempt->table.id),
             clock_now_ms(attempt->layouts->options->clock) + cpu_ms * REST_FACTOR);
}

/* It changes when the window has grown or shrunk by about a half, or the declared queries change.
 */
static struct key window_key(const struct attempt *attempt, const struct window *window)
{
    OWNED(buf_free) struct buf about = {0};
    buf_put_view(&about, window->inputs.items[0]->file.path);
    buf_printf(&about, " %.0f %.0f", 2 * log2((double)window->bytes), attempt->leaf_min_bytes);
    vec_each(query, &attempt->workload.declared)
        buf_put_text(&about, query->filter);
    struct key key = key_of_uuid(KEY_QUERY_TREE, attempt->table.id);
    key_add_hash(&key, buf_view(&about));
    return key;
}

/* It goes by the window's place, as what conflicts with a window may also replace its files. */
static struct key conflict_key(const struct attempt *attempt, const struct window *window,
                               enum conflict_hint hint)
{
    const struct rewrite_input *first = window->inputs.items[0];
    OWNED(buf_free) struct buf about = {0};
    buf_printf(&about, "%d %d %d %d %zu ", (int)hint, (int)first->file.spec_id,
               first->holder != NULL, window->is_laid_out, window->place);
    buf_put_view(&about, first->file.partition);
    struct key key = key_of_uuid(KEY_QUERY_TREE, attempt->table.id);
    key_add_hash(&key, buf_view(&about));
    return key;
}

/* Sampling costs, so the background comes back to a window only once half the workload is new. */
bool hints_window_is_due(struct attempt *attempt, const struct window *window)
{
    int64_t then = hint_get(attempt->layouts, window_key(attempt, window));
    double since = (double)(attempt->workload.totals.scans - then);
    return attempt->examined == 0 &&
           (then < 0 || since < 0 || since >= attempt->demand.weight / 2) &&
           clock_now_ms(attempt->layouts->options->clock) >=
               hint_get(attempt->layouts, conflict_key(attempt, window, RETRY_AT_MS));
}

/* Each conflict in a row doubles the window's wait, during which later windows have their turn. */
void hints_note_window(struct attempt *attempt, const struct window *window, bool has_conflicted)
{
    struct layouts *layouts = attempt->layouts;
    struct key count_key = conflict_key(attempt, window, CONFLICTS_IN_A_ROW);
    int64_t conflicts = hint_get(layouts, count_key);
    conflicts = MAX(conflicts, 0);
    if (has_conflicted)
        hint_put(layouts, conflict_key(attempt, window, RETRY_AT_MS),
                 clock_now_ms(layouts->options->clock) +
                     (CONFLICT_WAIT_MS << MIN(conflicts, WAIT_DOUBLINGS_MAX)));
    else
        hint_put(layouts, window_key(attempt, window), attempt->workload.totals.scans);
    if (has_conflicted || conflicts > 0)
        hint_put(layouts, count_key, has_conflicted ? conflicts + 1 : 0);
}
