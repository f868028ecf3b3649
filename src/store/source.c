#include "store/source.h"

#include "store/spreader.h"

#include <inttypes.h>

void source_free(struct plog_source *source)
{
    for (size_t i = 0; i < PIECES_MAX; i++) {
        disk_close(&source->files[i][0]);
        disk_close(&source->files[i][1]);
        buf_free(&source->checksums[i]);
    }
    plog_group_free(&source->parity);
}

struct member *source_member(const struct plog_source *source, size_t piece)
{
    return members_find(source->members, source->record.layout.pieces[piece].disk_id);
}

bool source_trusts(const struct plog_source *source, size_t piece)
{
    const struct member *member = source_member(source, piece);
    return member != NULL && member->health == MEMBER_UP &&
           !source->record.layout.pieces[piece].damaged && !(source->bad >> piece & 1);
}

struct disk_file *source_file(struct plog_source *source, size_t piece)
{
    struct disk_file **file = &source->files[piece][source->uncached];
    if (*file != NULL)
        return *file;
    struct member *member = source_member(source, piece);
    struct disk_name name =
        piece_name(source->record.info.id, source->record.layout.pieces[piece].tag);
    struct error err;
    if (member == NULL || member->health == MEMBER_MISSING)
        source->absent |= 1U << piece;
    else if (disk_open(&member->disk, name.text, source->uncached ? DISK_READ_ALIGNED : DISK_READ,
                       file, &err) != OK)
        source_note_failure(source, piece, &err);
    return *file;
}

void source_note_failure(struct plog_source *source, size_t piece, const struct error *err)
{
    source->errors += err->code != ERR_CORRUPT && err->code != ERR_NOT_FOUND;
    /* A disk that is out of reach, or a process that is out of files, says nothing of the piece. */
    if (err->code == ERR_UNAVAILABLE)
        source->absent |= 1U << piece;
    else
        source->bad |= 1U << piece;
}

bool source_read_piece(struct plog_source *source, size_t piece, uint64_t position, uint8_t *to,
                       size_t size)
{
    struct disk_file *file = source_file(source, piece);
    size_t step = transfer_bytes(source_member(source, piece));
    struct error err;
    for (size_t at = 0; file != NULL && at < size; at += step) {
        struct iovec part = {to + at, MIN(step, size - at)};
        if (disk_read(file, position + at, &part, 1, &err) != OK) {
            source_note_failure(source, piece, &err);
            return false;
        }
    }
    return file != NULL;
}

enum status source_explain(const struct plog_source *source, uint64_t position, struct error *err)
{
    const struct plog_layout *layout = &source->record.layout;
    OWNED(buf_free) struct buf lost = {0};
    for (size_t i = 0; i < layout_width(layout); i++) {
        const struct member *member = source_member(source, i);
        const char *path = member ? member->path : "that the pool does not know";
        const char *separator = lost.size ? "; " : "";
        if (source->absent >> i & 1)
            buf_printf(&lost, "%sdisk %s is missing", separator, path);
        else if (source->bad >> i & 1)
            buf_printf(&lost, "%s%s/%s is lost, unreadable or fails its checksum", separator, path,
                       piece_name(source->record.info.id, layout->pieces[i].tag).text);
    }
    return error_set(err, source->absent ? ERR_UNAVAILABLE : ERR_CORRUPT,
                     "cannot read byte %" PRIu64 " of PLog %" PRIu64 " (%s): %s", position,
                     source->record.info.id, redundancy_format(layout->shape).text,
                     buf_text(&lost));
}

enum status source_explain_hole(struct plog_source *source, uint64_t position, struct error *err)
{
    source->bad = ~source->absent;
    return source_explain(source, position, err);
}
