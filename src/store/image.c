#include "store/image.h"

#define COMPARE_BYTES MIB

struct view image_from(const struct image *image, uint64_t position)
{
    return view_from(view_of(image->memory.bytes, image->memory.size), position - image->from);
}

bool image_lacks_entries(const struct image *image, const struct plog_record *record)
{
    /* Those with no time of sealing may have been sealed with a torn write at their end. */
    bool may_be_torn = record->sealed_ms == 0 && record->info.kind != PLOG_LOG;
    return image->first_hole != NO_HOLE && (image->resumes || image->in_doubt || !may_be_torn);
}

void image_free(struct image *image)
{
    plog_group_free(&image->memory);
}

static size_t width_of(const struct plog_source *source)
{
    return layout_width(&source->record.layout);
}

/* The one most likely to have it all, or the width if none can be opened. */
static size_t choose_replica(struct plog_source *source)
{
    size_t best = width_of(source);
    uint64_t best_merit = 0;
    for (size_t i = 0; i < width_of(source); i++) {
        const struct disk_file *file = source_file(source, i);
        uint64_t merit =
            file ? 1 + MIN(file->size, source->record.info.size) * 2 + source_trusts(source, i) : 0;
        if (merit > best_merit) {
            best = i;
            best_merit = merit;
        }
    }
    return best;
}

/* What cannot be read stays zero, and so is read again entry by entry. */
static void load_replica(struct plog_source *source, size_t piece, struct image *image)
{
    uint64_t end = MIN(block_floor(source_file(source, piece)->size), source->record.info.size);
    uint64_t at = image->from;
    for (size_t size; at < end; at += size) {
        uint8_t *to = image->memory.bytes + (at - image->from);
        size = MIN(end - at, 4 * MIB);
        if (!source_read_piece(source, piece, at, to, size))
            memset(to, 0, size);
    }
    memset(image->memory.bytes + (at - image->from), 0, source->record.info.size - at);
}

static bool borrow_entry(struct plog_source *source, size_t piece, struct image *image, uint64_t at,
                         struct buf *scratch)
{
    uint64_t plog = source->record.info.id;
    uint8_t header[PLOG_ENTRY_HEADER_BYTES];
    struct plog_entry entry;
    const struct disk_file *file = source_file(source, piece);
    uint64_t end = file ? MIN(file->size, source->record.info.size) : 0;
    if (at + sizeof header > end || !source_read_piece(source, piece, at, header, sizeof header) ||
        !entry_parse_header(view_of(header, sizeof header), plog, at, &entry) ||
        entry.payload.size > end - at - sizeof header)
        return false;
    size_t size = sizeof header + entry.payload.size;
    uint8_t *bytes = buf_reserve(scratch, size);
    if (!source_read_piece(source, piece, at, bytes, size) ||
        !entry_parse(view_of(bytes, size), plog, at, &entry))
        return false;
    memcpy(image->memory.bytes + (at - image->from), bytes, size);
    return true;
}

static bool find_entry(struct plog_source *source, struct image *image, uint64_t at,
                       struct plog_entry *out)
{
    uint64_t plog = source->record.info.id;
    if (entry_parse(image_from(image, at), plog, at, out))
        return true;
    OWNED(buf_free) struct buf scratch = {0};
    unsigned errors_before = source->errors;
    bool answered = false;
    for (size_t i = 0; i < width_of(source); i++) {
        unsigned errors = source->errors;
        if (borrow_entry(source, i, image, at, &scratch))
            return entry_parse(image_from(image, at), plog, at, out);
        answered |= source->errors == errors && source->files[i][source->uncached] != NULL;
    }
    image->in_doubt |= source->errors != errors_before;
    image->unread |= !answered;
    return false;
}

/* Past a damaged payload the next entry can be found. Past a damaged header, the next group. */
static uint64_t skip_hole(const struct image *image, uint64_t plog, uint64_t at)
{
    struct plog_entry entry;
    return entry_parse_header(image_from(image, at), plog, at, &entry)
               ? entry_position_after(at, &entry)
               : block_ceiling(at + 1);
}

static void mend(struct plog_source *source, struct image *image)
{
    for (uint64_t at = image->from; at < source->record.info.size;) {
        struct plog_entry entry;
        if (!find_entry(source, image, at, &entry)) {
            image->first_hole = MIN(image->first_hole, at);
            at = skip_hole(image, source->record.info.id, at);
            continue;
        }
        uint64_t padding = at + PLOG_ENTRY_HEADER_BYTES + entry.payload.size;
        at = entry_position_after(at, &entry);
        memset(image->memory.bytes + (padding - image->from), 0, at - padding);
        image->resumes |= entry.starts_group && image->first_hole != NO_HOLE;
        if (entry.ends_group)
            image->end = at;
        if (image->first_hole == NO_HOLE)
            image->end_before_hole = image->end;
    }
}

static enum status load_stripes(struct plog_source *source, struct image *out, struct error *err)
{
    struct stripes stripes = stripes_of(source->record.info.size, source->record.layout.shape.data);
    size_t first = out->from / stripe_bytes(stripes.data);
    out->from = first * stripe_bytes(stripes.data);
    plog_group_reserve(&out->memory, (stripes.count - first) * stripe_bytes(stripes.data));
    out->memory.size = source->record.info.size - out->from;
    out->end = out->end_before_hole = source->record.info.size;
    return shards_read_checked(source, first, stripes.count - first, out->memory.bytes, err);
}

enum status image_load(struct plog_source *source, uint64_t from, struct image *out,
                       struct error *err)
{
    *out =
        (struct image){.from = from, .first_hole = NO_HOLE, .end_before_hole = from, .end = from};
    source->uncached = true;
    if (layout_is_striped(&source->record.layout))
        return load_stripes(source, out, err);
    size_t piece = choose_replica(source);
    if (piece == width_of(source))
        return source_explain(source, from, err);
    plog_group_reserve(&out->memory, source->record.info.size - from);
    out->memory.size = source->record.info.size - from;
    load_replica(source, piece, out);
    source->uncached = false;
    mend(source, out);
    return OK;
}

void image_compare(const struct image *image, struct plog_source *source, uint64_t end)
{
    OWNED(plog_group_free) struct plog_group part = {0};
    plog_group_reserve(&part, COMPARE_BYTES);
    source->uncached = true;
    INVARIANT(image->memory.bytes != NULL);
    for (size_t piece = 0; piece < width_of(source); piece++) {
        for (uint64_t at = image->from; at < end; at += COMPARE_BYTES) {
            size_t size = MIN(end - at, COMPARE_BYTES);
            if (!source_read_piece(source, piece, at, part.bytes, size))
                break;
            if (memcmp(part.bytes, image_from(image, at).data, size) != 0)
                source->bad |= 1U << piece;
        }
    }
}
