/* Reading a device: the open draft, over the sealed one, over the stored tree.
 *
 * 1. A draft is dropped together with the cached leaves that it changed. Until then it hides the
 *    difference, so a leaf from before its commit is as good as one from after.
 * 2. Segments are read without the lock. If blocks have been reclaimed by then, the read starts
 * over.
 */
#include "cluster/cluster.h"
#include "volume/internal.h"

#define STREAK_MIN_BYTES MIB

enum {
    STRETCH_STEPS = 128, /* regions with data, or gaps between them, that one stretch may cover */
    READ_ATTEMPTS = 100,
};

void device_forget(struct device *device, uint64_t region)
{
    struct cached_leaf *cached = device->leaves[region % CACHED_LEAVES];
    if (cached != NULL && cached->region == region)
        cached->is_valid = false;
    if (region >= device->gap_first && region < device->gap_end)
        device->gap_first = region + 1;
}

void device_forget_all(struct device *device)
{
    for (size_t i = 0; i < CACHED_LEAVES; i++)
        if (device->leaves[i] != NULL)
            device->leaves[i]->is_valid = false;
    device->gap_end = 0;
}

static enum status get_current(const struct device *device, struct volume *out, struct error *err)
{
    const char *name = device->volume.name.text;
    enum status status = volume_find(device->volumes, view_text(name), out, err);
    if (status == ERR_NOT_FOUND || (status == OK && out->id != device->volume.id))
        return error_set(err, ERR_FENCED, "%s has been deleted", name);
    return status;
}

/* A node that the volume lets go of during the walk may be changed by a clone that still has it. */
static enum status find_leaf(const struct device *device, uint64_t region, struct leaf *leaf,
                             uint64_t *next, struct error *err)
{
    struct volume volume;
    TRY(get_current(device, &volume, err));
    for (int i = 0; i < VOLUME_ATTEMPTS; i++) {
        uint64_t version = volume.version;
        struct error failure;
        enum status status =
            tree_find(device->volumes->meta, volume.root, region, leaf, next, &failure);
        TRY(get_current(device, &volume, err));
        if (volume.version == version)
            return error_keep_first(OK, status, &failure, err);
    }
    return error_set(err, ERR_UNAVAILABLE, "the volume changes too fast to be read");
}

static enum status look_in_tree(struct device *device, uint64_t number, struct region *out,
                                struct error *err)
{
    if (number >= device->gap_first && number < device->gap_end) {
        out->next = device->gap_end;
        return OK;
    }
    struct cached_leaf **slot = &device->leaves[number % CACHED_LEAVES];
    if (*slot == NULL || !(*slot)->is_valid || (*slot)->region != number) {
        struct leaf leaf;
        TRY(find_leaf(device, number, &leaf, &out->next, err));
        if (out->next > number) {
            device->gap_first = number;
            device->gap_end = out->next;
            return OK;
        }
        *slot = mem_resize(*slot, sizeof **slot);
        **slot = (struct cached_leaf){true, number, leaf};
    }
    out->leaf = &(*slot)->leaf;
    return OK;
}

static const struct patch *look_in_draft(const struct draft *draft, uint64_t number, uint64_t *next)
{
    const struct patch *patch = draft_patch_from(draft, number);
    if (patch == NULL)
        return NULL;
    *next = MIN(*next, patch->region);
    return patch->region == number ? patch : NULL;
}

enum status device_look(struct device *device, uint64_t number, struct region *out,
                        struct error *err)
{
    *out = (struct region){.next = number};
    TRY(look_in_tree(device, number, out, err));
    out->open = look_in_draft(&device->open, number, &out->next);
    out->sealed = look_in_draft(&device->sealed, number, &out->next);
    return OK;
}

/* A block is in memory, or in a segment, or else a hole. */
struct source {
    const uint8_t *bytes;
    struct place place;
};

static struct source source_of(const struct device *device, const struct region *region,
                               size_t index)
{
    const struct draft *drafts[] = {&device->open, &device->sealed};
    const struct patch *patches[] = {region->open, region->sealed};
    for (size_t i = 0; i < COUNT_OF(drafts); i++) {
        uint16_t slot = patches[i] ? patches[i]->slots[index] : SLOT_UNCHANGED;
        if (slot != SLOT_UNCHANGED)
            return (struct source){slot == SLOT_HOLE ? NULL : draft_bytes(drafts[i], slot)};
    }
    return (struct source){NULL, region->leaf ? region->leaf->places[index] : (struct place){0}};
}

enum status device_check(struct device *device, uint64_t offset, uint64_t size, struct error *err)
{
    if (offset > device->volume.size || size > device->volume.size - offset)
        return error_set(err, ERR_OUT_OF_RANGE, "the range goes past the end of the volume");
    if (device_is_writable(device))
        return cluster_check(cluster_of(device->volumes->meta), err);
    struct volume volume;
    TRY(get_current(device, &volume, err));
    LOCKED(&device->lock);
    if (volume.version != device->seen_version)
        device_forget_all(device);
    device->seen_version = volume.version;
    return OK;
}

/* Bytes that lie in a row in one segment. */
struct fetch {
    struct place first;
    size_t skip;
    size_t size;
    uint8_t *to;
};

struct fetches {
    struct fetch items[REGION_BLOCKS];
    size_t count;
    struct volume_ahead *ahead; /* or NULL */
};

static void add_fetch(struct fetches *fetches, struct fetch fetch)
{
    struct fetch *last = fetches->count > 0 ? vec_last(fetches) : NULL;
    if (last != NULL && last->to + last->size == fetch.to &&
        place_follows(fetch.first, last->first, (last->skip + last->size) / VOLUME_BLOCK_BYTES))
        last->size += fetch.size;
    else
        fetches->items[fetches->count++] = fetch;
}

/* Fills in what is in memory or a hole, and lists the rest. */
static enum status plan_read(struct device *device, uint64_t offset, size_t size, uint8_t *to,
                             struct fetches *out, struct error *err)
{
    struct region region;
    LOCKED(&device->lock);
    TRY(device_look(device, offset / REGION_BYTES, &region, err));
    out->count = 0;
    out->ahead = device->ahead;
    for (size_t done = 0, step; done < size; done += step) {
        size_t at = (offset + done) % REGION_BYTES;
        size_t skip = at % VOLUME_BLOCK_BYTES;
        step = MIN(size - done, VOLUME_BLOCK_BYTES - skip);
        struct source source = source_of(device, &region, at / VOLUME_BLOCK_BYTES);
        if (source.bytes != NULL)
            memcpy(to + done, source.bytes + skip, step);
        else if (source.place.segment == 0)
            memset(to + done, 0, step);
        else
            add_fetch(out, (struct fetch){source.place, skip, step, to + done});
    }
    return OK;
}

enum status device_read_segment(struct device *device, struct place first, size_t skip, size_t size,
                                uint8_t *to, struct error *err)
{
    struct open_segment *open = &device->segments[(first.segment >> 1) % OPEN_SEGMENTS];
    LOCKED(&open->lock);
    return segment_read(&open->reader, first, skip, size, to, err);
}

static enum status try_read(struct device *device, uint64_t offset, size_t size, uint8_t *to,
                            struct error *err)
{
    struct fetches fetches;
    TRY(plan_read(device, offset, size, to, &fetches, err));
    for (size_t i = 0; i < fetches.count; i++) {
        const struct fetch *fetch = &fetches.items[i];
        if (fetches.ahead == NULL ||
            !volume_ahead_read(fetches.ahead, offset / REGION_BYTES, fetch->first, fetch->skip,
                               fetch->size, fetch->to))
            TRY(device_read_segment(device, fetch->first, fetch->skip, fetch->size, fetch->to,
                                    err));
    }
    return OK;
}

enum status device_read_region(struct device *device, uint64_t offset, size_t size, uint8_t *to,
                               struct error *err)
{
    for (int i = 0; i < READ_ATTEMPTS; i++) {
        enum status status = try_read(device, offset, size, to, err);
        if (status != ERR_NOT_FOUND)
            return status;
        LOCKED(&device->lock);
        device_forget(device, offset / REGION_BYTES);
    }
    return err->code = ERR_CORRUPT;
}

static void follow_streak(struct device *device, uint64_t offset, size_t size)
{
    LOCKED(&device->lock);
    if (offset != device->streak_end) {
        device->streak_start = offset;
        device->ahead_end = 0;
    }
    device->streak_end = offset + size;
    if (offset - device->streak_start < STREAK_MIN_BYTES)
        return;
    if (device->ahead == NULL)
        device->ahead = volume_ahead_new(device->volumes->meta, device->volumes->blobs);
    uint64_t next = offset / REGION_BYTES + 1;
    uint64_t end = MIN(next + AHEAD_REGIONS, (device->volume.size - 1) / REGION_BYTES + 1);
    for (uint64_t number = MAX(next, device->ahead_end); number < end; number++) {
        struct region region;
        if (device_look(device, number, &region, &(struct error){0}) == OK && region.leaf != NULL)
            volume_ahead_request(device->ahead, number, region.leaf);
    }
    device->ahead_end = end;
}

enum status device_read(struct device *device, uint64_t offset, size_t size, uint8_t *to,
                        struct error *err)
{
    TRY(device_check(device, offset, size, err));
    for (size_t done = 0, step; done < size; done += step) {
        step = MIN(size - done, REGION_BYTES - (offset + done) % REGION_BYTES);
        follow_streak(device, offset + done, step);
        TRY(device_read_region(device, offset + done, step, to + done, err));
    }
    return OK;
}

/* The stretch from an offset, as far as one look shows it. */
static enum status find_stretch(struct device *device, uint64_t offset, struct stretch *out,
                                struct error *err)
{
    uint64_t number = offset / REGION_BYTES;
    struct region region;
    LOCKED(&device->lock);
    TRY(device_look(device, number, &region, err));
    if (region.next > number) {
        *out = (struct stretch){region.next * REGION_BYTES - offset, true};
        return OK;
    }
    size_t first = offset % REGION_BYTES / VOLUME_BLOCK_BYTES;
    size_t end = first;
    for (; end < REGION_BLOCKS; end++) {
        struct source source = source_of(device, &region, end);
        bool is_hole = source.bytes == NULL && source.place.segment == 0;
        if (end > first && is_hole != out->is_hole)
            break;
        out->is_hole = is_hole;
    }
    out->size = end * VOLUME_BLOCK_BYTES - offset % REGION_BYTES;
    return OK;
}

enum status device_stretch(struct device *device, uint64_t offset, uint64_t size,
                           struct stretch *out, struct error *err)
{
    TRY(device_check(device, offset, size, err));
    TRY(find_stretch(device, offset, out, err));
    for (int i = 0; i < STRETCH_STEPS && out->size < size; i++) {
        struct stretch more = {0};
        TRY(find_stretch(device, offset + out->size, &more, err));
        if (more.is_hole != out->is_hole)
            break;
        out->size += more.size;
    }
    out->size = MIN(out->size, size);
    return OK;
}
