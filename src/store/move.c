#include "store/move.h"

#include "store/image.h"
#include "store/pool_internal.h"

static enum status write_pieces(struct pool *pool, const struct plog_record *after,
                                piece_set pieces, struct view bytes, bool as_they_are,
                                struct error *err)
{
    OWNED(spreader_free) struct spreader spreader = {0};
    TRY(spreader_create(&spreader, pool->members, after, pieces, err));
    TRY(as_they_are ? spreader_copy(&spreader, bytes, err) : spreader_write(&spreader, bytes, err));
    return spreader_sync(&spreader, err);
}

/* A sound shard that only changes its disk is copied, which spares reading the others. */
static enum status copy_shards(struct pool *pool, struct plog_source *source,
                               const struct plog_record *after, piece_set *fresh, struct error *err)
{
    const struct plog_layout *before = &source->record.layout;
    if (!layout_is_striped(before) || before->shape.data != after->layout.shape.data)
        return OK;
    OWNED(plog_group_free) struct plog_group shard = {0};
    source->uncached = true;
    for (size_t i = 0; i < layout_width(before); i++) {
        if (!(*fresh >> i & 1) || !source_trusts(source, i) || !shard_load(source, i, &shard))
            continue;
        TRY(write_pieces(pool, after, 1U << i, view_of(shard.bytes, shard.size), true, err));
        *fresh &= ~(1U << i);
    }
    return OK;
}

/* A hole is carried along only once a scrub has found that no replica can fill it. */
enum status move_load_whole(struct pool *pool, struct plog_source *source, struct image *out,
                            struct error *err)
{
    const struct plog_record *record = &source->record;
    TRY(image_load(source, 0, out, err));
    if (!image_lacks_entries(out, record) ||
        (record->has_hole && source->absent == 0 && !out->in_doubt))
        return OK;
    pool_suspect(pool, record->info.id);
    return source_explain_hole(source, out->first_hole, err);
}

static enum status write_fresh(struct pool *pool, const struct plog_record *record,
                               struct plog_record *after, piece_set fresh, struct error *err)
{
    OWNED(source_free) struct plog_source source = {pool->members, *record};
    OWNED(image_free) struct image image = {0};
    TRY(copy_shards(pool, &source, after, &fresh, err));
    if (fresh == 0)
        return OK;
    TRY(move_load_whole(pool, &source, &image, err));
    return write_pieces(pool, after, fresh, image_from(&image, 0), false, err);
}

/* Replicas that are kept must be known to be sound before the others go. */
static enum status check_kept(struct pool *pool, const struct plog_record *after, struct error *err)
{
    OWNED(source_free) struct plog_source source = {pool->members, *after};
    OWNED(image_free) struct image image = {0};
    return move_load_whole(pool, &source, &image, err);
}

enum status move_run(struct pool *pool, const struct plog_record *record, const struct move *move,
                     struct error *err)
{
    struct plog_record after = *record;
    after.layout = move->to;
    enum status status = move->fresh ? write_fresh(pool, record, &after, move->fresh, err)
                                     : check_kept(pool, &after, err);
    if (status == OK)
        status = pool_update(pool, &record->layout, &after, err);
    /* What cannot be removed here, the audit finds. */
    struct error ignored;
    if (status == OK)
        (void)!pool_remove_files(pool, record, &after.layout, &ignored);
    else if (status != ERR_UNKNOWN_OUTCOME)
        (void)!pool_remove_files(pool, &after, &record->layout, &ignored);
    return status;
}
