/* Chooses the files that an upsert table rewrites between two steps of conversion. */
#include "convert/live_files.h"
#include "convert/upsert.h"
#include "format/laid_out.h"

/* Of live rows. Conversion waits for the rewrite. */
#define BIN_MAX_BYTES ((double)(128 * MIB))

enum {
    MIN_INPUT_FILES = 32,
    WORN_MIN_ROWS = 1000,
    GROWTH_MIN = 4, /* so that each byte is rewritten few times */
};

struct candidate {
    struct rewrite_input *input;
    double live_bytes;
    bool is_worn;
};

struct shortlist {
    struct candidate *items;
    size_t count;
    size_t capacity;
};

static bool is_worth_a_look(const struct live_partition *partition, int64_t min_files)
{
    double rows = 0;
    double deletes = 0;
    vec_each(input, &partition->files)
        rows += (double)(*input)->file.rows;
    vec_each(file, &partition->deletes)
        deletes += (double)(*file)->rows;
    return (int64_t)partition->files.count >= min_files || 4 * deletes >= rows;
}

static int worn_then_smallest(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    if (a->is_worn != b->is_worn)
        return b->is_worn - a->is_worn;
    return (a->live_bytes > b->live_bytes) - (a->live_bytes < b->live_bytes);
}

static void list_candidates(const struct live_partition *partition, struct shortlist *out)
{
    vec_each(input, &partition->files) {
        const struct data_file *file = &(*input)->file;
        int64_t dead = (int64_t)input_count_deleted(*input);
        struct candidate candidate = {
            *input,
            (double)file->size_bytes * (double)(file->rows - dead) / (double)MAX(file->rows, 1),
            dead == file->rows || (dead >= WORN_MIN_ROWS && 2 * dead >= file->rows)};
        if (candidate.is_worn ||
            (candidate.live_bytes < BIN_MAX_BYTES / GROWTH_MIN && !data_file_is_laid_out(file)))
            vec_push(out, candidate);
    }
    if (out->count > 0)
        qsort(out->items, out->count, sizeof *out->items, worn_then_smallest);
}

static void cut_to_bin(struct shortlist *candidates, int64_t min_files)
{
    bool are_many = (int64_t)candidates->count >= min_files;
    size_t count = 0;
    double bytes = 0;
    vec_each(next, candidates) {
        if ((!are_many && !next->is_worn) || count == BIN_FILES_MAX ||
            (count > 0 && bytes + next->live_bytes > BIN_MAX_BYTES))
            break;
        bytes += next->live_bytes;
        count++;
    }
    while (count > 0 && !candidates->items[count - 1].is_worn &&
           candidates->items[count - 1].live_bytes * GROWTH_MIN > bytes)
        bytes -= candidates->items[--count].live_bytes;
    candidates->count = count;
}

static enum status fold(struct live_files *live, const struct specs *specs,
                        const struct shortlist *bin, struct error *err)
{
    OWNED(rewrite_free) struct rewrite rewrite = live_files_rewrite(live);
    TRY(specs_find(specs, bin->items[0].input->file.spec_id, &rewrite.spec, err));
    TRY(rewrite_begin(&rewrite, err));
    bool has_worn = false;
    vec_each(candidate, bin) {
        enum status status = rewrite_check_input(&rewrite, candidate->input, err);
        if (status == ERR_UNSUPPORTED)
            continue;
        TRY(status);
        candidate->input->deletes.count = 0; /* its bits have them already */
        vec_push(&rewrite.inputs, candidate->input);
        has_worn |= candidate->is_worn;
    }
    if (rewrite.inputs.count < 2 && !has_worn)
        return OK;
    TRY(rewrite_concatenate(&rewrite, err));
    return rewrite_commit(&rewrite, err);
}

static enum status fold_table(const struct upsert *upsert, struct error *err)
{
    struct meta *meta = upsert->options->meta;
    struct table table;
    struct specs specs;
    json_auto_t *definition = NULL;
    OWNED(live_files_free) struct live_files live = {upsert->options, &table};
    TRY(table_read(meta, upsert->table, &table, err));
    TRY(table_get_definition(meta, &table, &definition, err));
    TRY(specs_load(definition, &live.arena, &specs, err));
    int64_t min_files = table_property(definition, "compaction.min-input-files", MIN_INPUT_FILES);
    if (min_files > 0)
        TRY(live_files_load(&live, err));
    int64_t until_ms = steady_ms() + SECOND_MS;
    vec_each(partition, &live.partitions) {
        if (steady_ms() >= until_ms || !is_worth_a_look(*partition, min_files))
            continue;
        enum status status = live_partition_find_deleted(&live, *partition, err);
        if (status == ERR_UNSUPPORTED)
            continue;
        TRY(status);
        OWNED(vec_free) struct shortlist candidates = {0};
        list_candidates(*partition, &candidates);
        cut_to_bin(&candidates, min_files);
        if (candidates.count > 0)
            TRY(fold(&live, &specs, &candidates, err));
    }
    return OK;
}

enum status upsert_fold(const struct upsert *upsert, struct error *err)
{
    enum status status = fold_table(upsert, err);
    /* Another writer came first, and the next step looks again. */
    return status == ERR_CONFLICT || status == ERR_NOT_FOUND ? OK : status;
}
