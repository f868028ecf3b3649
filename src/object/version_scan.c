/* Lists versions: the chains of the names that have one, among the objects of those that do not. */
#include "object/layers.h"
#include "object/version_chain.h"

struct scan {
    struct version_range range;
    version_visit *visit;
    void *context;
    struct view name;
    struct chain_head head;
    bool stopped;
    bool damaged;
};

static bool visit_link(void *context, struct view key, struct view value)
{
    struct scan *scan = context;
    struct cursor in = cursor_of(view_from(key, chain_links_key(&scan->head).size));
    struct chain_link link;
    scan->damaged = !chain_link_decode(&scan->head, ~cursor_u64(&in), value, &link);
    scan->stopped = scan->damaged || !scan->visit(scan->context, scan->name, &link.version);
    return !scan->stopped;
}

/* An upper row is a head, and any other an object with no chain. */
static enum status scan_row(struct meta *meta, struct scan *scan, const struct key_row *row,
                            struct error *err)
{
    struct view after = scan->range.after_id;
    bool resumes = after.data != NULL && view_equal(scan->name, scan->range.from);
    if (!row->is_upper) {
        struct object_version only = {layers_target(row->value), .id = {NULL_VERSION},
                                      .is_latest = true};
        scan->stopped = !resumes && !scan->visit(scan->context, scan->name, &only);
        return OK;
    }
    TRY(chain_head_decode(row->value, &scan->head, err));
    uint64_t below = resumes ? chain_number_of(&scan->head, after) : UINT64_MAX;
    if (below > 1)
        TRY(meta_scan_from(meta, chain_links_key(&scan->head),
                           chain_link_key(&scan->head, below - 1), visit_link, scan, err));
    return scan->damaged ? meta_damaged(err, "a version") : OK;
}

enum status versions_scan(struct meta *meta, struct version_range range, version_visit *visit,
                          void *context, struct error *err)
{
    OWNED(batch_free) struct meta_batch reading = {.meta = meta};
    struct scan scan = {range, visit, context};
    struct bucket bucket;
    TRY(bucket_around(&reading, range.prefix, &bucket, err));
    struct view from = view_compare(range.from, range.prefix) < 0 ? range.prefix : range.from;
    if (bucket.is_dying || !view_starts_with(from, range.prefix))
        return OK;
    OWNED(window_close) struct key_window window = window_open(meta, range.prefix, from);
    do {
        struct key_rows objects;
        struct key_rows heads;
        TRY(layers_list(&window, &bucket, &objects, err));
        TRY(window_read(&window, INDEX_CHAINS, bucket.name, &heads, err));
        struct key_rows rows = rows_overlay(&window, objects, heads);
        for (size_t i = 0; i < rows.count && !scan.stopped; i++) {
            scan.name = name_join(&window.arena, bucket.name, rows.items[i].key);
            TRY(scan_row(meta, &scan, &rows.items[i], err));
        }
    } while (!scan.stopped && window_advance(&window));
    return OK;
}
