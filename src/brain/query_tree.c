#include "brain/query_tree.h"

#include <inttypes.h>

enum {
    TRIED_CUTS_MAX = 96,       /* of one dimension, in one node */
    LEAF_SAMPLE_ROWS_MIN = 16, /* fewer say too little about a leaf's extents */
};

/* A leaf that may yet be split. */
struct sprout {
    size_t node;
    uint32_t *rows; /* of the sample */
    size_t count;
    struct box region;
    double cost;
    const struct cut *best; /* NULL if no cut saves anything */
    double saving;
    double share_below; /* of its own rows */
};

/* The rows between two neighbouring cuts, or a run of such. */
struct band {
    struct extents extents;
    size_t rows;
};

struct growth {
    const struct tree_options *options;
    struct query_tree *tree;
    VEC(struct sprout) sprouts;
    VEC(struct demand_query) readers; /* of the sprout in hand */
    const struct cut *tried[TRIED_CUTS_MAX];
    size_t tried_count;
    struct band bands[TRIED_CUTS_MAX + 1];
    struct band from_here_up[TRIED_CUTS_MAX + 1];
};

static void band_join(const struct growth *growth, struct band *band, const struct band *other)
{
    extents_join(&band->extents, &other->extents, growth->options->demand->space.count);
    band->rows += other->rows;
}

static double weight_on(const struct growth *growth, const struct extents *extents)
{
    double weight = 0;
    vec_each(query, &growth->readers)
        weight += test_may_pass(query->test, extents) ? query->weight : 0;
    return weight;
}

/* Those that part the sprout's rows, thinned out evenly if they are too many. */
static void choose_cuts(struct growth *growth, const struct extents *extents, size_t dimension)
{
    bool has_null = extents->nulls >> dimension & 1;
    const struct cut *first = NULL;
    const struct cut *for_null = NULL;
    size_t count = 0;
    vec_each(cut, &growth->options->demand->cuts) {
        if (cut->dimension != dimension || cut->at <= extents->box.low[dimension])
            continue;
        if (cut->at <= extents->box.high[dimension] && count++ == 0)
            first = cut;
        for_null = has_null && cut->at == AT_NULL ? cut : NULL;
    }
    size_t taken = MIN(count, TRIED_CUTS_MAX - 1);
    for (growth->tried_count = 0; growth->tried_count < taken; growth->tried_count++)
        growth->tried[growth->tried_count] = first + growth->tried_count * count / taken;
    if (for_null != NULL)
        growth->tried[growth->tried_count++] = for_null;
}

static void fill_bands(struct growth *growth, const struct sprout *sprout, size_t dimension)
{
    const struct points *sample = growth->options->sample;
    size_t last = growth->tried_count;
    for (size_t i = 0; i <= last; i++)
        growth->bands[i] = (struct band){extents_empty()};
    for (size_t i = 0; i < sprout->count; i++) {
        coordinate at = sample->along[dimension].items[sprout->rows[i]];
        size_t band = 0;
        for (size_t end = last; band < end;) {
            if (growth->tried[(band + end) / 2]->at <= at)
                band = (band + end) / 2 + 1;
            else
                end = (band + end) / 2;
        }
        extents_add(&growth->bands[band].extents, sample, sprout->rows[i],
                    growth->options->demand->space.count);
        growth->bands[band].rows++;
    }
    growth->from_here_up[last] = growth->bands[last];
    for (size_t i = last; i-- > 0;) {
        growth->from_here_up[i] = growth->from_here_up[i + 1];
        band_join(growth, &growth->from_here_up[i], &growth->bands[i]);
    }
}

static struct box side_of(struct box region, const struct cut *cut, bool below)
{
    if (below)
        region.high[cut->dimension] = cut->at - 1;
    else
        region.low[cut->dimension] = cut->at;
    return region;
}

static double estimate_share_below(const struct growth *growth, const struct sprout *sprout,
                                   const struct cut *cut, size_t rows_below)
{
    const struct spn *network = growth->options->network;
    struct box sides[] = {side_of(sprout->region, cut, true), side_of(sprout->region, cut, false)};
    double below = network ? spn_estimate(network, &sides[0]) : 0;
    double both = network ? below + spn_estimate(network, &sides[1]) : 0;
    return both > 0 ? below / both : (double)rows_below / (double)sprout->count;
}

static void try_cut(const struct growth *growth, struct sprout *sprout, const struct cut *cut,
                    const struct band *below, const struct band *above)
{
    if (MIN(below->rows, above->rows) < LEAF_SAMPLE_ROWS_MIN)
        return;
    double bytes = growth->tree->items[sprout->node].share * growth->options->bytes;
    double share = estimate_share_below(growth, sprout, cut, below->rows);
    if (MIN(share, 1 - share) * bytes < growth->options->leaf_min_bytes)
        return;
    double opening = file_cost_bytes(growth->options->leaf_min_bytes);
    double saving = sprout->cost - weight_on(growth, &below->extents) * (share * bytes + opening) -
                    weight_on(growth, &above->extents) * ((1 - share) * bytes + opening);
    if (saving > sprout->saving) {
        sprout->best = cut;
        sprout->saving = saving;
        sprout->share_below = share;
    }
}

static void add_sprout(struct growth *growth, struct sprout sprout, double share)
{
    const struct tree_options *options = growth->options;
    size_t dimensions = options->demand->space.count;
    sprout.node = growth->tree->count;
    vec_push(growth->tree, (struct tree_node){.share = share});
    struct extents extents = extents_empty();
    for (size_t i = 0; i < sprout.count; i++)
        extents_add(&extents, options->sample, sprout.rows[i], dimensions);
    growth->readers.count = 0;
    vec_each(query, &options->demand->queries)
        if (test_may_pass(query->test, &extents))
            vec_push(&growth->readers, *query);
    sprout.cost = weight_on(growth, &extents) *
                  (share * options->bytes + file_cost_bytes(options->leaf_min_bytes));
    for (size_t i = 0; i < dimensions && share * options->bytes >= 2 * options->leaf_min_bytes;
         i++) {
        choose_cuts(growth, &extents, i);
        if (growth->tried_count > 0)
            fill_bands(growth, &sprout, i);
        struct band below = {extents_empty()};
        for (size_t k = 0; k < growth->tried_count; k++) {
            band_join(growth, &below, &growth->bands[k]);
            try_cut(growth, &sprout, growth->tried[k], &below, &growth->from_here_up[k + 1]);
        }
    }
    vec_push(&growth->sprouts, sprout);
}

static void split(struct growth *growth, struct sprout sprout)
{
    const struct cut *cut = sprout.best;
    const coordinate *along = growth->options->sample->along[cut->dimension].items;
    size_t below = 0;
    for (size_t i = 0; i < sprout.count; i++) {
        uint32_t row = sprout.rows[i];
        if (along[row] < cut->at) {
            sprout.rows[i] = sprout.rows[below];
            sprout.rows[below++] = row;
        }
    }
    struct tree_node *node = &growth->tree->items[sprout.node];
    double share = node->share;
    node->cut = cut;
    node->below = growth->tree->count;
    add_sprout(growth, (struct sprout){0, sprout.rows, below, side_of(sprout.region, cut, true)},
               share * sprout.share_below);
    add_sprout(growth,
               (struct sprout){0, sprout.rows + below, sprout.count - below,
                               side_of(sprout.region, cut, false)},
               share * (1 - sprout.share_below));
}

static bool split_best(struct growth *growth)
{
    struct sprout *best = growth->sprouts.items;
    vec_each(sprout, &growth->sprouts)
        best = sprout->saving > best->saving ? sprout : best;
    struct sprout chosen = *best;
    if (chosen.best == NULL)
        return false;
    *best = growth->sprouts.items[--growth->sprouts.count];
    split(growth, chosen);
    return true;
}

static void number_leaves(struct query_tree *tree, size_t at)
{
    struct tree_node *node = &tree->items[at];
    if (node->cut == NULL) {
        node->leaf = tree->leaves++;
        return;
    }
    number_leaves(tree, node->below);
    number_leaves(tree, node->below + 1);
}

void query_tree_build(const struct tree_options *options, struct query_tree *out)
{
    *out = (struct query_tree){0};
    OWNED(mem_release) struct growth *growth = mem_zeroed(sizeof *growth);
    OWNED(mem_release) uint32_t *rows = mem_zeroed((options->sample->count + 1) * sizeof *rows);
    growth->options = options;
    growth->tree = out;
    for (size_t i = 0; i < options->sample->count; i++)
        rows[i] = (uint32_t)i;
    add_sprout(growth, (struct sprout){0, rows, options->sample->count, box_everything()}, 1);
    while (growth->sprouts.count < options->leaves_max && split_best(growth))
        continue;
    vec_each(sprout, &growth->sprouts)
        out->cost += sprout->cost;
    number_leaves(out, 0);
    vec_free(&growth->sprouts);
    vec_free(&growth->readers);
}

void query_tree_free(struct query_tree *tree)
{
    vec_free(tree);
}

struct drawing {
    const struct query_tree *tree;
    const struct space *space;
    const int64_t *leaf_rows;
    json_t *lines;
};

static void draw(const struct drawing *drawing, size_t at, int depth, const char *answer)
{
    const struct tree_node *node = &drawing->tree->items[at];
    OWNED(buf_free) struct buf line = {0};
    buf_printf(&line, "%*s%s", 2 * depth, "", answer);
    if (node->cut != NULL)
        cut_describe(node->cut, drawing->space, &line);
    else
        buf_printf(&line, "%" PRId64 " rows", drawing->leaf_rows[node->leaf]);
    json_array_append_new(drawing->lines, json_lossy_string(buf_view(&line)));
    if (node->cut != NULL) {
        draw(drawing, node->below, depth + 1, "yes: ");
        draw(drawing, node->below + 1, depth + 1, "no: ");
    }
}

json_t *query_tree_draw(const struct query_tree *tree, const struct space *space,
                        const int64_t *leaf_rows)
{
    struct drawing drawing = {tree, space, leaf_rows, json_array()};
    draw(&drawing, 0, 0, "");
    return drawing.lines;
}
