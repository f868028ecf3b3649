/* An entry is first read the cheapest way, and its own checksum decides. Only if that fails are
 * other replicas or the parity read. */
#include "store/image.h"
#include "store/plog.h"
#include "store/pool_internal.h"

/* From this size an entry is read past the page cache. Smaller ones gain from its read-ahead. */
#define UNCACHED_READ_BYTES (128 * KIB)
#define DEGRADED_AHEAD_BYTES (2 * MIB)

/* An entry that is wanted. */
struct quest {
    struct plog_reader *reader;
    struct extent entry;
    uint64_t end;
    bool follows; /* it starts in or just after what was read last */
    struct view *payload;
};

static void close_source(struct plog_reader *reader)
{
    if (reader->source != NULL)
        source_free(reader->source);
    free(reader->source);
    reader->source = NULL;
    reader->window.size = 0;
}

static void open_source(struct plog_reader *reader, const struct plog_record *record)
{
    close_source(reader);
    reader->source = mem_zeroed(sizeof *reader->source);
    reader->source->members = reader->pool->members;
    reader->source->record = *record;
}

static bool is_in_window(const struct quest *quest)
{
    const struct plog_reader *reader = quest->reader;
    struct plog_entry found;
    if (quest->entry.position < reader->window_start ||
        quest->end > reader->window_start + reader->window.size)
        return false;
    struct view bytes =
        view_of(reader->window.bytes + (quest->entry.position - reader->window_start),
                quest->end - quest->entry.position);
    if (!entry_parse(bytes, quest->entry.plog, quest->entry.position, &found) ||
        found.payload.size != quest->entry.size)
        return false;
    *quest->payload = found.payload;
    return true;
}

static uint8_t *move_window(struct plog_reader *reader, uint64_t from, uint64_t to)
{
    reader->window.size = 0;
    plog_group_reserve(&reader->window, to - from);
    reader->window_start = from;
    reader->window.size = to - from;
    return reader->window.bytes;
}

/* Shards have their own read-ahead. */
static uint64_t end_of_read(const struct quest *quest)
{
    const struct plog_reader *reader = quest->reader;
    return layout_is_striped(&reader->source->record.layout) ? quest->end
                                                             : MAX(quest->end, reader->wanted_end);
}

/* `piece` is a replica, or any one of the shards. */
static bool read_plain(const struct quest *quest, size_t piece)
{
    struct plog_reader *reader = quest->reader;
    struct plog_source *source = reader->source;
    const struct member *member = source_member(source, piece);
    uint64_t from = quest->entry.position;
    uint64_t to = end_of_read(quest);
    if (member != NULL && source->record.info.state == PLOG_SEALED)
        to = MAX(to, MIN(from + member->disk.read_ahead_bytes, source->record.info.size));
    if (source->uncached) {
        from = block_floor(from);
        to = block_ceiling(to);
    }
    uint8_t *bytes = move_window(reader, from, to);
    bool read = layout_is_striped(&source->record.layout)
                    ? shards_read_plain(source, from, bytes, to - from)
                    : source_read_piece(source, piece, from, bytes, to - from);
    if (read && is_in_window(quest))
        return true;
    if (read && !layout_is_striped(&source->record.layout))
        source->bad |= 1U << piece;
    return false;
}

static enum status read_replicas(const struct quest *quest, struct error *err)
{
    struct plog_source *source = quest->reader->source;
    size_t width = layout_width(&source->record.layout);
    piece_set tried = 0;
    for (size_t i = 0; i < 2 * width; i++) {
        size_t piece = i % width;
        if (tried >> piece & 1 || (i < width && !source_trusts(source, piece)))
            continue;
        tried |= 1U << piece;
        if (read_plain(quest, piece))
            return OK;
    }
    return source_explain(source, quest->entry.position, err);
}

static enum status read_checked(const struct quest *quest, uint64_t end, struct error *err)
{
    struct plog_source *source = quest->reader->source;
    size_t width = stripe_bytes(source->record.layout.shape.data);
    size_t first = quest->entry.position / width;
    size_t count = (MIN(end, source->record.info.size) - 1) / width + 1 - first;
    uint8_t *bytes = move_window(quest->reader, first * width, (first + count) * width);
    TRY(shards_read_checked(source, first, count, bytes, err));
    return is_in_window(quest)
               ? OK
               : error_set(err, ERR_CORRUPT, "an entry of %s was damaged before it was encoded",
                           piece_name(quest->entry.plog, 0).text);
}

static enum status read_shards(const struct quest *quest, struct error *err)
{
    if (read_plain(quest, 0))
        return OK;
    /* Damage further on must not keep this entry from being read. */
    if (quest->follows && !quest->reader->source->uncached &&
        read_checked(quest, quest->end + DEGRADED_AHEAD_BYTES, err) == OK)
        return OK;
    return read_checked(quest, quest->end, err);
}

static enum status read_entry(const struct quest *quest, struct error *err)
{
    struct plog_reader *reader = quest->reader;
    struct plog_source *source = reader->source;
    const struct plog_record *record = &source->record;
    if (record->info.state == PLOG_SEALED && quest->end > record->info.size)
        return error_set(err, ERR_CORRUPT, "%s ends before byte %u",
                         piece_name(record->info.id, 0).text, quest->entry.position);
    source->uncached = end_of_read(quest) - quest->entry.position >= UNCACHED_READ_BYTES;
    piece_set known = source->bad;
    enum status status =
        layout_is_striped(&record->layout) ? read_shards(quest, err) : read_replicas(quest, err);
    if (source->bad != known)
        pool_suspect(reader->pool, record->info.id);
    if (status != OK)
        reader->window.size = 0;
    return status;
}

enum status plog_read(struct plog_reader *reader, struct extent entry, struct view *payload,
                      struct error *err)
{
    struct plog_record record;
    if (reader->source == NULL || reader->source->record.info.id != entry.plog) {
        TRY(plog_record_get(reader->pool->meta, entry.plog, &record, err));
        open_source(reader, &record);
    }
    uint64_t window_end = reader->window_start + reader->window.size;
    struct quest quest = {
        reader, entry, (uint64_t)entry.position + PLOG_ENTRY_HEADER_BYTES + entry.size,
        entry.position >= reader->window_start && entry.position <= block_ceiling(window_end),
        payload};
    if (is_in_window(&quest))
        return OK;
    while (read_entry(&quest, err) != OK) {
        struct error failure = *err;
        TRY(plog_record_get(reader->pool->meta, entry.plog, &record, err));
        bool moved = !layout_same_files(&record.layout, &reader->source->record.layout);
        /* Either way the next read starts afresh, as a disk may be back by then. */
        open_source(reader, &record);
        if (!moved)
            return (*err = failure).code;
    }
    return OK;
}

void plog_preload(struct plog_reader *reader, uint64_t id)
{
    struct plog_record record;
    if (plog_record_get(reader->pool->meta, id, &record, &(struct error){0}) != OK ||
        record.info.size == 0 || layout_is_striped(&record.layout))
        return;
    open_source(reader, &record);
    uint8_t *bytes = move_window(reader, 0, record.info.size);
    if (!source_read_piece(reader->source, 0, 0, bytes, record.info.size))
        close_source(reader);
}

bool plog_reader_yield(struct plog_reader *reader, struct view part, struct buf *out)
{
    struct plog_group *window = &reader->window;
    size_t start = (uintptr_t)part.data - (uintptr_t)window->bytes;
    if (out->size > 0 || part.size < UNCACHED_READ_BYTES || start >= window->capacity)
        return false;
    buf_free(out);
    *out = (struct buf){window->memory, (size_t)(part.data - window->memory) + part.size,
                        window->capacity + DISK_BLOCK_BYTES};
    *window = (struct plog_group){0};
    return true;
}

void plog_reader_free(struct plog_reader *reader)
{
    close_source(reader);
    plog_group_free(&reader->window);
}

enum status plog_scan(struct pool *pool, const struct plog_info *info, uint64_t from,
                      plog_visit *visit, void *context, struct error *err)
{
    from = MAX(from, PLOG_FIRST_POSITION);
    if (from >= info->size)
        return OK;
    OWNED(source_free) struct plog_source source = {pool->members};
    OWNED(image_free) struct image image = {0};
    TRY(plog_record_get(pool->meta, info->id, &source.record, err));
    source.record.info.size = info->size;
    TRY(image_load(&source, from, &image, err));
    struct plog_entry entry;
    for (size_t at = from; at < info->size; at = entry_position_after(at, &entry)) {
        if (!entry_parse(image_from(&image, at), info->id, at, &entry)) {
            return source_explain_hole(&source, at, err);
        }
        struct extent extent = {info->id, (uint32_t)at, (uint32_t)entry.payload.size};
        TRY(visit(context, extent, entry.payload, err));
    }
    return OK;
}
