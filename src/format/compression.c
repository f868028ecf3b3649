#include "format/compression.h"

#include "base/cursor.h"
#include "base/memory.h"

#include <lz4frame.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#define STEP_BYTES (256 * KIB)
#define XERIAL_MAGIC view_of("\x82SNAPPY", 8)
#define XERIAL_BLOCK_BYTES (32 * KIB)

/* Each of these stops early once `out` is past the limit, and returns whether `in` was sound. */

static bool gunzip(struct view in, size_t limit, struct buf *out)
{
    z_stream stream = {.next_in = (Bytef *)in.data, .avail_in = (uInt)in.size};
    int result = inflateInit2(&stream, MAX_WBITS + 16);
    while (result == Z_OK && out->size <= limit) {
        stream.next_out = buf_reserve(out, STEP_BYTES);
        stream.avail_out = STEP_BYTES;
        result = inflate(&stream, Z_NO_FLUSH);
        out->size += STEP_BYTES - stream.avail_out;
        if (result == Z_STREAM_END && stream.avail_in > 0)
            result = inflateReset(&stream);
    }
    inflateEnd(&stream);
    return result == Z_STREAM_END;
}

static bool unsnappy_block(struct view in, size_t limit, struct buf *out, bool *too_large)
{
    size_t size;
    if (snappy_uncompressed_length((const char *)in.data, in.size, &size) != SNAPPY_OK)
        return false;
    *too_large = size > limit - out->size;
    return !*too_large && snappy_uncompress((const char *)in.data, in.size,
                                            (char *)buf_extend(out, size), &size) == SNAPPY_OK;
}

/* librdkafka writes one raw block, and Java a stream of them in the xerial framing. */
static bool unsnappy(struct view in, size_t limit, struct buf *out, bool *too_large)
{
    struct view magic = XERIAL_MAGIC;
    if (!view_starts_with(in, magic))
        return unsnappy_block(in, limit, out, too_large);
    struct cursor blocks = cursor_of(in);
    cursor_bytes(&blocks, magic.size + 2 * sizeof(uint32_t));
    while (cursor_left(&blocks) > 0)
        if (!unsnappy_block(cursor_bytes(&blocks, cursor_u32(&blocks)), limit, out, too_large))
            return false;
    return !blocks.failed;
}

static bool unlz4(struct view in, size_t limit, struct buf *out)
{
    LZ4F_dctx *context = NULL;
    size_t pending = LZ4F_createDecompressionContext(&context, LZ4F_VERSION);
    for (bool moved = true; moved && !LZ4F_isError(pending) && out->size <= limit;) {
        size_t made = STEP_BYTES;
        size_t used = in.size;
        pending = LZ4F_decompress(context, buf_reserve(out, made), &made, in.data, &used, NULL);
        out->size += made;
        in = view_from(in, used);
        moved = (made > 0 || used > 0) && (pending != 0 || in.size > 0);
    }
    LZ4F_freeDecompressionContext(context);
    return pending == 0;
}

static bool unzstd(struct view in, size_t limit, struct buf *out)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    ASSERT(context != NULL);
    ZSTD_inBuffer source = {in.data, in.size, 0};
    size_t pending = 1;
    for (bool more = true; more && out->size <= limit;) {
        ZSTD_outBuffer target = {buf_reserve(out, STEP_BYTES), STEP_BYTES, 0};
        pending = ZSTD_decompressStream(context, &target, &source);
        out->size += target.pos;
        more = !ZSTD_isError(pending) &&
               (source.pos < source.size || (pending != 0 && target.pos == target.size));
    }
    ZSTD_freeDCtx(context);
    return pending == 0;
}

enum status decompress(enum codec codec, struct view in, size_t limit_bytes, struct buf *out,
                       struct error *err)
{
    out->size = 0;
    bool too_large = false;
    bool sound = (codec == CODEC_GZIP && gunzip(in, limit_bytes, out)) ||
                 (codec == CODEC_SNAPPY && unsnappy(in, limit_bytes, out, &too_large)) ||
                 (codec == CODEC_LZ4 && unlz4(in, limit_bytes, out)) ||
                 (codec == CODEC_ZSTD && unzstd(in, limit_bytes, out));
    if (too_large || out->size > limit_bytes)
        return error_set(err, ERR_TOO_LARGE, "a batch is larger than %zu MiB once decompressed",
                         limit_bytes / MIB);
    return sound ? OK : error_set(err, ERR_CORRUPT, "a batch cannot be decompressed");
}

static void run_deflate(struct view in, int level, int window_bits, struct buf *out)
{
    z_stream stream = {.next_in = (Bytef *)in.data, .avail_in = (uInt)in.size};
    int result = deflateInit2(&stream, level ? level : Z_DEFAULT_COMPRESSION, Z_DEFLATED,
                              window_bits, 8, Z_DEFAULT_STRATEGY);
    ASSERT(result == Z_OK);
    stream.avail_out = (uInt)deflateBound(&stream, in.size);
    stream.next_out = buf_reserve(out, stream.avail_out);
    result = deflate(&stream, Z_FINISH);
    ASSERT(result == Z_STREAM_END);
    out->size += stream.total_out;
    deflateEnd(&stream);
}

void deflate_raw(struct view in, struct buf *out)
{
    run_deflate(in, Z_BEST_SPEED, -MAX_WBITS, out);
}

static void gzip(struct view in, int level, struct buf *out)
{
    run_deflate(in, level, MAX_WBITS + 16, out);
}

static void snappy(struct view in, struct buf *out)
{
    buf_put_view(out, XERIAL_MAGIC);
    buf_put_u32(out, 1);
    buf_put_u32(out, 1);
    for (size_t part; in.size > 0; in = view_from(in, part)) {
        part = MIN(in.size, XERIAL_BLOCK_BYTES);
        size_t size = snappy_max_compressed_length(part);
        uint8_t *to = buf_reserve(out, sizeof(uint32_t) + size);
        snappy_status result =
            snappy_compress((const char *)in.data, part, (char *)to + sizeof(uint32_t), &size);
        ASSERT(result == SNAPPY_OK);
        store_u32(to, (uint32_t)size);
        out->size += sizeof(uint32_t) + size;
    }
}

static void lz4(struct view in, int level, struct buf *out)
{
    /* Java refuses linked blocks. */
    LZ4F_preferences_t preferences = {.frameInfo = {LZ4F_max64KB, LZ4F_blockIndependent},
                                      .compressionLevel = level};
    size_t size = LZ4F_compressFrameBound(in.size, &preferences);
    size = LZ4F_compressFrame(buf_reserve(out, size), size, in.data, in.size, &preferences);
    ASSERT(!LZ4F_isError(size));
    out->size += size;
}

static void zstd(struct view in, int level, struct buf *out)
{
    size_t size = ZSTD_compressBound(in.size);
    size = ZSTD_compress(buf_reserve(out, size), size, in.data, in.size, level);
    ASSERT(!ZSTD_isError(size));
    out->size += size;
}

void compress_into(struct compression how, struct view in, struct buf *out)
{
    if (how.codec == CODEC_GZIP)
        gzip(in, how.level, out);
    else if (how.codec == CODEC_SNAPPY)
        snappy(in, out);
    else if (how.codec == CODEC_LZ4)
        lz4(in, how.level, out);
    else if (how.codec == CODEC_ZSTD)
        zstd(in, how.level, out);
    else
        buf_put_view(out, in);
}
