/* Reads an erasure-coded PLog. Neighbouring units of a shard lie together, so a span of stripes
 * costs one transfer for each shard. */
#include "base/cursor.h"
#include "store/source.h"
#include "store/spreader.h"

enum {
    SPAN_STRIPES_MAX = 32
};

/* One transfer. */
struct errand {
    size_t piece;
    uint64_t position;
    struct iovec parts[SPAN_STRIPES_MAX];
    int count;
    bool done;
};

struct errands {
    struct plog_source *source;
    struct errand items[PIECES_MAX];
    size_t count;
};

static struct stripes geometry(const struct plog_source *source)
{
    return stripes_of(source->record.info.size, source->record.layout.shape.data);
}

static size_t span_stripes(void)
{
    return MIN(transfer_bytes(NULL) / STRIPE_UNIT_BYTES, SPAN_STRIPES_MAX);
}

static void run_errand(void *context, size_t index)
{
    struct errands *errands = context;
    struct errand *errand = &errands->items[index];
    struct disk_file *file = source_file(errands->source, errand->piece);
    struct error err;
    errand->done =
        file != NULL && disk_read(file, errand->position, errand->parts, errand->count, &err) == OK;
    if (file != NULL && !errand->done)
        source_note_failure(errands->source, errand->piece, &err);
}

/* What the page cache serves is quicker to copy than to hand to another thread. */
static void run_errands(struct errands *errands)
{
    if (errands->source->uncached)
        members_in_parallel(errands->source->members, errands->count, run_errand, errands);
    else
        for (size_t i = 0; i < errands->count; i++)
            run_errand(errands, i);
}

static struct errand *errand_for(struct errands *errands, size_t piece, uint64_t position)
{
    for (size_t i = 0; i < errands->count; i++)
        if (errands->items[i].piece == piece)
            return &errands->items[i];
    struct errand *errand = &errands->items[errands->count++];
    errand->piece = piece;
    errand->position = position;
    errand->count = 0;
    return errand;
}

/* Plans the reads of [*from, end), or of as much of it as one span has. */
static bool plan_plain(struct errands *errands, uint64_t *from, uint64_t end, uint8_t *to)
{
    struct stripes stripes = geometry(errands->source);
    size_t width = stripe_bytes(stripes.data);
    end = MIN(end, (*from / width + span_stripes()) * width);
    for (size_t size; *from < end; *from += size, to += size) {
        size_t stripe = *from / width;
        size_t unit = stripe_unit_bytes(stripes, stripe);
        size_t piece = *from % width / unit;
        size_t within = *from % width % unit;
        if (!source_trusts(errands->source, piece))
            return false;
        struct errand *errand = errand_for(errands, piece, stripe * STRIPE_UNIT_BYTES + within);
        size = MIN(unit - within, end - *from);
        errand->parts[errand->count++] = (struct iovec){to, size};
    }
    return true;
}

bool shards_read_plain(struct plog_source *source, uint64_t from, uint8_t *to, size_t size)
{
    struct errands errands;
    errands.source = source;
    for (uint64_t at = from; at < from + size;) {
        errands.count = 0;
        if (!plan_plain(&errands, &at, from + size, to + (at - from)))
            return false;
        run_errands(&errands);
        for (size_t i = 0; i < errands.count; i++)
            if (!errands.items[i].done)
                return false;
    }
    return true;
}

/* Some stripes that are being read and checked. */
struct span {
    struct plog_source *source;
    struct stripes stripes;
    size_t first;
    size_t count;
    uint8_t *to;
    piece_set tried;
    piece_set sound[SPAN_STRIPES_MAX];
};

/* Data goes straight to where it belongs. `stripe` counts from the span's first. */
static struct view unit_of(const struct span *span, size_t piece, size_t stripe)
{
    size_t data = span->stripes.data;
    size_t unit = stripe_unit_bytes(span->stripes, span->first + stripe);
    if (piece < data)
        return view_of(span->to + stripe * stripe_bytes(data) + piece * unit, unit);
    size_t index = (piece - data) * span->count + stripe;
    return view_of(span->source->parity.bytes + index * STRIPE_UNIT_BYTES, unit);
}

static bool load_checksums(struct plog_source *source, size_t piece)
{
    struct buf *checksums = &source->checksums[piece];
    struct stripes stripes = geometry(source);
    size_t size = stripes.count * sizeof(uint32_t);
    if (checksums->size == size)
        return true;
    bool uncached = source->uncached;
    source->uncached = false;
    if (source_read_piece(source, piece, shard_checksums_at(stripes), buf_reserve(checksums, size),
                          size))
        checksums->size = size;
    source->uncached = uncached;
    return checksums->size == size;
}

static bool is_sound(struct plog_source *source, size_t piece, size_t stripe, struct view unit,
                     struct view checksums)
{
    struct cursor in = cursor_of(view_from(checksums, stripe * sizeof(uint32_t)));
    if (cursor_u32(&in) == unit_checksum(source->record.info.id, piece, stripe, unit))
        return true;
    source->bad |= 1U << piece;
    return false;
}

/* How many more units the worst stripe needs. */
static size_t shortfall(const struct span *span)
{
    size_t fewest = span->stripes.data;
    for (size_t i = 0; i < span->count; i++)
        fewest = MIN(fewest, (size_t)__builtin_popcount(span->sound[i]));
    return span->stripes.data - fewest;
}

/* Reads so many more shards: data before parity, and those in doubt last. */
static bool read_more(struct span *span, size_t wanted)
{
    struct plog_source *source = span->source;
    size_t width = layout_width(&source->record.layout);
    struct errands errands;
    errands.source = source;
    errands.count = 0;
    for (size_t i = 0; i < 2 * width && errands.count < wanted; i++) {
        size_t piece = i % width;
        if (span->tried >> piece & 1 || (i < width && !source_trusts(source, piece)))
            continue;
        span->tried |= 1U << piece;
        if (!load_checksums(source, piece))
            continue;
        struct errand *errand = errand_for(&errands, piece, span->first * STRIPE_UNIT_BYTES);
        for (size_t stripe = 0; stripe < span->count; stripe++) {
            struct view unit = unit_of(span, piece, stripe);
            errand->parts[errand->count++] = (struct iovec){(void *)unit.data, unit.size};
        }
    }
    run_errands(&errands);
    for (const struct errand *errand = errands.items; errand < errands.items + errands.count;
         errand++)
        for (size_t stripe = 0; errand->done && stripe < span->count; stripe++)
            if (is_sound(source, errand->piece, span->first + stripe,
                         unit_of(span, errand->piece, stripe),
                         buf_view(&source->checksums[errand->piece])))
                span->sound[stripe] |= 1U << errand->piece;
    return errands.count > 0;
}

static void rebuild_stripe(struct span *span, size_t stripe)
{
    struct plog_source *source = span->source;
    size_t sources[DATA_SHARDS_MAX];
    uint8_t *inputs[DATA_SHARDS_MAX];
    uint8_t *outputs[DATA_SHARDS_MAX];
    size_t found = 0;
    size_t lost = 0;
    piece_set used = 0;
    for (size_t piece = 0; found < span->stripes.data; piece++) {
        uint8_t *unit = (uint8_t *)unit_of(span, piece, stripe).data;
        if (span->sound[stripe] >> piece & 1) {
            used |= 1U << piece;
            sources[found] = piece;
            inputs[found++] = unit;
        } else if (piece < span->stripes.data) {
            outputs[lost++] = unit;
        }
    }
    if (lost == 0)
        return;
    if (source->coder_sources != used)
        coder_for_recovery(&source->coder, source->record.layout.shape, sources);
    source->coder_sources = used;
    coder_run(&source->coder, unit_of(span, 0, stripe).size, inputs, outputs);
}

enum status shards_read_checked(struct plog_source *source, size_t first_stripe, size_t count,
                                uint8_t *to, struct error *err)
{
    struct stripes stripes = geometry(source);
    for (size_t done = 0; done < count; done += span_stripes()) {
        struct span span = {source, stripes, first_stripe + done, MIN(count - done, span_stripes()),
                            to + done * stripe_bytes(stripes.data)};
        plog_group_reserve(&source->parity,
                           span.count * source->record.layout.shape.spare * STRIPE_UNIT_BYTES);
        while (shortfall(&span) > 0)
            if (!read_more(&span, shortfall(&span)))
                return source_explain(source, span.first * stripe_bytes(stripes.data), err);
        for (size_t stripe = 0; stripe < span.count; stripe++)
            rebuild_stripe(&span, stripe);
    }
    return OK;
}

bool shard_load(struct plog_source *source, size_t piece, struct plog_group *out)
{
    struct stripes stripes = geometry(source);
    out->size = 0;
    plog_group_reserve(out, shard_file_bytes(stripes));
    out->size = shard_file_bytes(stripes);
    if (!source_read_piece(source, piece, 0, out->bytes, out->size))
        return false;
    struct view checksums = view_from(view_of(out->bytes, out->size), shard_checksums_at(stripes));
    for (size_t stripe = 0; stripe < stripes.count; stripe++)
        if (!is_sound(source, piece, stripe,
                      view_of(out->bytes + stripe * STRIPE_UNIT_BYTES,
                              stripe_unit_bytes(stripes, stripe)),
                      checksums))
            return false;
    return true;
}
