/* Checks one PLog's pieces. */
#include "base/log.h"
#include "store/image.h"
#include "store/inspect.h"
#include "store/pool_internal.h"

#include <inttypes.h>

/* A full check also clears the mark of a piece that passes. */
static enum status note_findings(struct pool *pool, const struct plog_source *source, bool full,
                                 bool has_hole, uint64_t *found, struct error *err)
{
    struct plog_record record = source->record;
    bool changed = record.has_hole != has_hole;
    record.has_hole = has_hole;
    piece_set newly = 0;
    for (size_t i = 0; i < layout_width(&record.layout); i++) {
        struct piece *piece = &record.layout.pieces[i];
        bool keeps = piece->damaged && (!full || source->absent >> i & 1);
        bool damaged = keeps || source->bad >> i & 1;
        newly |= (piece_set)(damaged && !piece->damaged) << i;
        changed |= damaged != piece->damaged;
        piece->damaged = damaged;
    }
    enum status status = changed ? pool_update(pool, &record.layout, &record, err) : OK;
    if (status != OK)
        return status == ERR_NOT_FOUND ? OK : status;
    for (size_t i = 0; i < layout_width(&record.layout); i++)
        if (newly >> i & 1)
            log_warn("%s/%s is lost or damaged", source_member(source, i)->path,
                     piece_name(record.info.id, record.layout.pieces[i].tag).text);
    *found += (uint64_t)__builtin_popcount(newly);
    return OK;
}

/* Leaves the state at 0 if there is nothing to check. */
static enum status load_sealed(struct plog_source *source, struct pool *pool, uint64_t id,
                               struct error *err)
{
    enum status status = plog_record_get(pool->meta, id, &source->record, err);
    if (status != OK || source->record.info.state != PLOG_SEALED)
        source->record.info.state = 0;
    return status == ERR_NOT_FOUND ? OK : status;
}

/* Returns whether some entry is damaged in all of them. */
static bool check_replicas(struct plog_source *source)
{
    OWNED(image_free) struct image image = {0};
    if (image_load(source, 0, &image, &(struct error){0}) != OK)
        return source->record.has_hole;
    if (layout_width(&source->record.layout) > 1)
        image_compare(&image, source, source->record.info.size);
    if (source->absent != 0 || image.in_doubt)
        return source->record.has_hole;
    bool has_hole = image_lacks_entries(&image, &source->record);
    if (has_hole && !source->record.has_hole)
        log_warn("PLog %" PRIu64 " is damaged at byte %" PRIu64 " in every replica",
                 source->record.info.id, image.first_hole);
    return has_hole;
}

enum status scrub_plog(struct pool *pool, uint64_t id, uint64_t *found, struct error *err)
{
    OWNED(source_free) struct plog_source source = {pool->members, .uncached = true};
    OWNED(plog_group_free) struct plog_group shard = {0};
    TRY(load_sealed(&source, pool, id, err));
    if (source.record.info.state == 0)
        return OK;
    bool has_hole = source.record.has_hole;
    if (!layout_is_striped(&source.record.layout))
        has_hole = check_replicas(&source);
    else
        for (size_t i = 0; i < layout_width(&source.record.layout); i++)
            shard_load(&source, i, &shard);
    return note_findings(pool, &source, true, has_hole, found, err);
}

enum status scrub_sizes(struct pool *pool, uint64_t id, uint64_t *found, struct error *err)
{
    OWNED(source_free) struct plog_source source = {pool->members};
    TRY(load_sealed(&source, pool, id, err));
    if (source.record.info.state == 0)
        return OK;
    const struct plog_layout *layout = &source.record.layout;
    for (size_t i = 0; i < layout_width(layout); i++) {
        const struct disk_file *file = source_file(&source, i);
        if (file != NULL && file->size < piece_bytes(source.record.info.size, layout->shape))
            source.bad |= 1U << i;
    }
    return note_findings(pool, &source, false, source.record.has_hole, found, err);
}
