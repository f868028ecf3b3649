#include "format/patch.h"

#include "base/cursor.h"
#include "base/memory.h"

#define TARGET_MAX_BYTES (256 * MIB)

enum {
    MATCH_MIN_BYTES = 8,
    TABLE_MIN_BITS = 4,
    TABLE_MAX_BITS = 20,
};

struct patching {
    struct view base;
    struct view target;
    size_t done;     /* of the target */
    size_t copy_end; /* in the base */
    struct buf *out;
};

static void put_step(struct patching *patching, size_t at, size_t from, size_t size)
{
    buf_put_sized(patching->out,
                  view_of(patching->target.data + patching->done, at - patching->done));
    buf_put_uvarint(patching->out, size);
    buf_put_varint(patching->out, (int64_t)from - (int64_t)patching->copy_end);
    patching->done = at + size;
    patching->copy_end = from + size;
}

static size_t slot_of(const uint8_t *at, unsigned bits)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word * 0x9e3779b97f4a7c15 >> (64 - bits);
}

static size_t common_start(const uint8_t *a, const uint8_t *b, size_t most)
{
    size_t size = 0;
    while (size + MATCH_MIN_BYTES <= most && memcmp(a + size, b + size, MATCH_MIN_BYTES) == 0)
        size += MATCH_MIN_BYTES;
    while (size < most && a[size] == b[size])
        size++;
    return size;
}

static size_t common_end(const uint8_t *a_end, const uint8_t *b_end, size_t most)
{
    size_t size = 0;
    while (size < most && *(a_end - size - 1) == *(b_end - size - 1))
        size++;
    return size;
}

/* Greedily, for the parts between what the two start and end with. */
static void put_middle(struct patching *patching, size_t base_end, size_t target_end)
{
    const uint8_t *base = patching->base.data;
    const uint8_t *target = patching->target.data;
    size_t start = patching->copy_end;
    if (base_end - start < MATCH_MIN_BYTES)
        return;
    unsigned bits = TABLE_MIN_BITS;
    while (bits < TABLE_MAX_BITS && (size_t)1 << bits < base_end - start)
        bits++;
    OWNED(mem_release) uint32_t *table = mem_zeroed(sizeof *table << bits);
    for (size_t at = start; at + MATCH_MIN_BYTES <= base_end; at++)
        table[slot_of(base + at, bits)] = (uint32_t)at;
    for (size_t at = patching->done; at + MATCH_MIN_BYTES <= target_end;) {
        size_t from = table[slot_of(target + at, bits)];
        size_t size = common_start(base + from, target + at, MIN(base_end - from, target_end - at));
        if (size < MATCH_MIN_BYTES) {
            at++;
            continue;
        }
        size_t back = common_end(base + from, target + at, MIN(from, at - patching->done));
        put_step(patching, at - back, from - back, size + back);
        at = patching->done;
    }
}

void patch_make(struct view base, struct view target, struct buf *out)
{
    struct patching patching = {base, target, .out = out};
    size_t shorter = MIN(base.size, target.size);
    size_t head = common_start(base.data, target.data, shorter);
    size_t tail = common_end(base.data + base.size, target.data + target.size, shorter - head);
    put_step(&patching, 0, 0, head);
    put_middle(&patching, base.size - tail, target.size - tail);
    put_step(&patching, target.size - tail, base.size - tail, tail);
}

bool patch_apply(struct view patch, struct buf *bytes, size_t start)
{
    size_t end = bytes->size;
    struct cursor in = cursor_of(patch);
    for (uint64_t from = 0; cursor_left(&in) > 0;) {
        buf_put_view(bytes, cursor_sized(&in));
        uint64_t size = cursor_uvarint(&in);
        from += (uint64_t)cursor_varint(&in);
        if (from > end - start || size > end - start - from || bytes->size - end > TARGET_MAX_BYTES)
            return false;
        uint8_t *to = buf_extend(bytes, size);
        memcpy(to, bytes->data + start + from, size);
        from += size;
    }
    if (bytes->size > end)
        memmove(bytes->data + start, bytes->data + end, bytes->size - end);
    bytes->size -= end - start;
    return !in.failed;
}
