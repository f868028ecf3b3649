#include "format/parcel.h"

#include "base/checksum.h"
#include "base/version.h"

#include <errno.h>

#define MAGIC "SLBK"
/* Memory grows only as bytes arrive, whatever a header says. */
#define READ_STEP_BYTES (4 * MIB)

enum {
    FORMAT_VERSION = 1,
    CHECKED_AT = 8, /* after the magic and the CRC */
    FLAG_OPEN = 1,
    FLAG_HOLE = 2
};

/* Keys are of the data's version, so that no earlier build restores what it would misread. */
static uint8_t version_of(unsigned type)
{
    return type == PARCEL_KEYS ? STREAMLAKE_DATA_VERSION : FORMAT_VERSION;
}

void parcel_write(FILE *file, enum parcel_type type, struct view head, struct view body)
{
    OWNED(buf_free) struct buf start = {0};
    buf_put_text(&start, MAGIC);
    buf_put_u32(&start, 0);
    buf_put_u8(&start, version_of(type));
    buf_put_u8(&start, type);
    buf_put_u32(&start, (uint32_t)(head.size + body.size));
    buf_put_view(&start, head);
    store_u32(start.data + strlen(MAGIC),
              crc32c(crc32c(0, view_from(buf_view(&start), CHECKED_AT)), body));
    fwrite(start.data, 1, start.size, file);
    if (body.size > 0)
        fwrite(body.data, 1, body.size, file);
}

void parcel_write_json(FILE *file, enum parcel_type type, const json_t *json)
{
    OWNED(buf_free) struct buf text = {0};
    json_to_buf(json, &text);
    parcel_write(file, type, (struct view){0}, buf_view(&text));
}

static enum status cut_short(FILE *file, struct error *err)
{
    return ferror(file) ? error_from_errno(err, errno, "cannot read it")
                        : error_set(err, ERR_CORRUPT, "it is cut short");
}

enum status parcel_read(FILE *file, struct parcel *out, struct error *err)
{
    uint8_t header[PARCEL_HEADER_BYTES];
    size_t got = fread(header, 1, sizeof header, file);
    out->type = PARCEL_NONE;
    out->payload.size = 0;
    if (got < sizeof header)
        return got == 0 && feof(file) ? OK : cut_short(file, err);
    struct cursor in = cursor_of(view_of(header, sizeof header));
    if (!view_is(cursor_bytes(&in, strlen(MAGIC)), MAGIC))
        return error_set(err, ERR_CORRUPT, "it is damaged, or is not part of a backup");
    uint32_t expected = cursor_u32(&in);
    uint32_t crc = crc32c(0, view_of(in.at, cursor_left(&in)));
    uint8_t version = cursor_u8(&in);
    uint8_t type = cursor_u8(&in);
    for (size_t left = cursor_u32(&in), step; left > 0; left -= step) {
        step = MIN(left, READ_STEP_BYTES);
        uint8_t *to = buf_extend(&out->payload, step);
        if (fread(to, 1, step, file) < step)
            return cut_short(file, err);
        crc = crc32c(crc, view_of(to, step));
    }
    if (crc != expected)
        return error_set(err, ERR_CORRUPT, "it fails its checksum");
    if (version < FORMAT_VERSION || version > version_of(type) || type == PARCEL_NONE ||
        type > PARCEL_END)
        return error_set(err, ERR_UNSUPPORTED, "it was written by a newer version of StreamLake");
    out->type = type;
    return OK;
}

enum status parcel_expect(FILE *file, enum parcel_type type, struct parcel *out, struct error *err)
{
    TRY(parcel_read(file, out, err));
    return out->type == type ? OK : error_set(err, ERR_CORRUPT, "a part of it is missing");
}

void parcel_free(struct parcel *parcel)
{
    buf_free(&parcel->payload);
}

void listed_plog_put(struct buf *out, const struct listed_plog *plog)
{
    buf_put_u64(out, plog->id);
    buf_put_u32(out, plog->size);
    buf_put_u64(out, (uint64_t)plog->stamp_ms);
    buf_put_u8(out, plog->kind);
    buf_put_u8(out, (plog->is_open ? FLAG_OPEN : 0) | (plog->has_hole ? FLAG_HOLE : 0));
}

struct listed_plog listed_plog_take(struct cursor *in)
{
    struct listed_plog plog = {.id = cursor_u64(in)};
    plog.size = cursor_u32(in);
    plog.stamp_ms = (int64_t)cursor_u64(in);
    plog.kind = cursor_u8(in);
    uint8_t flags = cursor_u8(in);
    plog.is_open = flags & FLAG_OPEN;
    plog.has_hole = flags & FLAG_HOLE;
    return plog;
}

bool listed_plog_serves(const struct listed_plog *copy, const struct listed_plog *wanted)
{
    return copy->id == wanted->id && copy->size == wanted->size &&
           copy->stamp_ms == wanted->stamp_ms && copy->kind == wanted->kind &&
           copy->is_open == wanted->is_open && (!copy->has_hole || wanted->has_hole);
}

enum status listed_plogs_decode(struct view list, struct listed_plogs *out, struct error *err)
{
    if (list.size % LISTED_PLOG_BYTES != 0)
        return error_set(err, ERR_INVALID, "a list of PLogs is malformed");
    for (struct cursor in = cursor_of(list); cursor_left(&in) > 0;)
        vec_push(out, listed_plog_take(&in));
    return OK;
}

enum status file_flush(FILE *file, struct error *err)
{
    if (fflush(file) != 0 || ferror(file))
        return error_from_errno(err, errno ? errno : EIO, "cannot write a file");
    return OK;
}

void file_close(FILE **file)
{
    if (*file != NULL)
        fclose(*file);
    *file = NULL;
}
