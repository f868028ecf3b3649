/* A writer's thread: it seals the open draft, and stores it while the next one fills.
 *
 * 1. Drafts are stored in order. One that fails stays sealed, and none passes it.
 * 2. Staging a draft twice does no harm, so a commit of unknown outcome is simply made again.
 */
#include "disk/scheduler.h"
#include "volume/internal.h"

#define UNFLUSHED_MS (2 * SECOND_MS)

enum {
    /* A region that is crowded is sure to have a segment with fewer of its blocks than this. */
    SCRAP_BLOCKS = REGION_BLOCKS / CROWD_SEGMENTS
};

/* The sealed draft, on its way. */
struct shipment {
    struct device *device;
    uint64_t changes; /* the device's count when it was sealed */
    uint64_t segment;
    struct blob_writer *blob; /* finished; it keeps its space from being reclaimed */
    struct numbers crowded;
};

static enum status write_blob(struct shipment *shipment, struct error *err)
{
    struct device *device = shipment->device;
    OWNED(blob_writer_free) struct blob_writer *blob = blob_writer_new_packed(device->volumes->blobs);
    TRY(draft_write(&device->sealed, blob, err));
    TRY(blob_finish(blob, err));
    shipment->segment = volume_id_new();
    shipment->blob = blob;
    blob = NULL;
    return OK;
}

static enum status stage_segment(const struct shipment *shipment, struct meta_batch *batch,
                                 struct error *err)
{
    size_t blocks = blob_written_bytes(shipment->blob) / VOLUME_BLOCK_BYTES;
    struct segment segment;
    enum status status = blocks ? segment_get(batch, shipment->segment, &segment, err) : OK;
    if (status != ERR_NOT_FOUND)
        return status;
    segment = (struct segment){shipment->segment};
    for (size_t i = 0; i < blocks; i++)
        block_set_add(&segment.kept, i);
    return segment_stage(batch, &segment, shipment->blob, err);
}

static enum status stage_shipment(void *context, struct meta_batch *batch, struct error *err)
{
    struct shipment *shipment = context;
    struct device *device = shipment->device;
    struct volume volume;
    TRY(tenure_require(device, batch, err));
    TRY(volume_get(batch, view_text(device->volume.name.text), &volume, err));
    TRY(stage_segment(shipment, batch, err));
    struct tree_edit edit = {
        batch, &volume, {shipment->segment}, clock_now_ms(device->volumes->pool->clock)};
    enum status status = tree_stage_draft(&edit, &device->sealed, err);
    vec_free(&shipment->crowded);
    shipment->crowded = edit.crowded;
    volume.version++;
    volume_stage(batch, &volume);
    return status;
}

static enum status ship(struct shipment *shipment, struct error *err)
{
    IO_CLASS(IO_APPEND);
    if (shipment->blob == NULL)
        TRY(write_blob(shipment, err));
    TRY(volumes_commit(shipment->device->volumes, stage_shipment, shipment, err));
    blob_writer_free(&shipment->blob);
    return OK;
}

/* Returns once there is a sealed draft to store, or false if it is time to stop. */
static bool await_work(struct shipment *shipment)
{
    struct device *device = shipment->device;
    LOCKED(&device->lock);
    while (!device->is_stopping && device->wanted <= device->durable) {
        int64_t deadline_ms = steady_ms() + UNFLUSHED_MS;
        if (cond_wait_until(&device->has_work, &device->lock, deadline_ms))
            continue;
        device->wanted = device->changes;
        if (device->changes == device->durable) {
            draft_free(&device->open);
            draft_free(&device->sealed);
        }
    }
    if (device->sealed.patches.count == 0) {
        struct draft empty = device->sealed;
        device->sealed = device->open;
        device->open = empty;
        shipment->changes = device->changes;
        pthread_cond_broadcast(&device->progressed);
    }
    return !device->is_stopping;
}

/* `failure` is NULL after a success. */
static void report(const struct shipment *shipment, const struct error *failure)
{
    struct device *device = shipment->device;
    LOCKED(&device->lock);
    if (failure == NULL) {
        vec_each(patch, &device->sealed.patches)
            device_forget(device, (*patch)->region);
        draft_clear(&device->sealed);
        device->durable = shipment->changes;
    } else {
        device->failure = *failure;
        device->failures++;
        device->wanted = device->durable;
    }
    pthread_cond_broadcast(&device->progressed);
}

static bool has_room(const struct draft *draft)
{
    return draft->used_slots < SEGMENT_BLOCKS / 2 && draft->patches.count < DRAFT_REGIONS;
}

/* Leaves in `out` only the blocks that have few neighbours in their segments. */
static bool find_scraps(struct device *device, uint64_t number, struct leaf *out)
{
    struct region region;
    LOCKED(&device->lock);
    if (!has_room(&device->open) ||
        device_look(device, number, &region, &(struct error){0}) != OK || region.leaf == NULL)
        return false;
    const struct place *places = region.leaf->places;
    for (size_t i = 0; i < REGION_BLOCKS; i++) {
        size_t neighbours = 0;
        for (size_t j = 0; j < REGION_BLOCKS && neighbours < SCRAP_BLOCKS; j++)
            neighbours += places[j].segment == places[i].segment;
        out->places[i] = neighbours < SCRAP_BLOCKS ? places[i] : (struct place){0};
    }
    return true;
}

/* Only this thread changes the tree, so the block is current unless the open draft has it. */
static void put_scrap(struct device *device, uint64_t number, size_t index, const uint8_t *bytes)
{
    LOCKED(&device->lock);
    const struct patch *patch = draft_patch_from(&device->open, number);
    if (patch == NULL || patch->region != number || patch->slots[index] == SLOT_UNCHANGED)
        device->changes += draft_put(&device->open, number * REGION_BLOCKS + index, 1, bytes);
}

/* Small flushes leave a segment each. Writing their blocks again, together, bounds the size of the
 * map and the cost of a read. Whatever is missed is found at the region's next change. */
static void gather_scraps(struct device *device, uint64_t number)
{
    struct leaf scraps;
    uint8_t bytes[VOLUME_BLOCK_BYTES];
    if (!find_scraps(device, number, &scraps))
        return;
    for (size_t i = 0; i < REGION_BLOCKS; i++) {
        if (scraps.places[i].segment == 0)
            continue;
        if (device_read_segment(device, scraps.places[i], 0, sizeof bytes, bytes,
                                &(struct error){0}) != OK)
            return;
        put_scrap(device, number, i, bytes);
    }
}

static void *store_drafts(void *device)
{
    struct shipment shipment = {device};
    while (await_work(&shipment)) {
        struct error err;
        bool is_stored = ship(&shipment, &err) == OK;
        report(&shipment, is_stored ? NULL : &err);
        for (size_t i = 0; is_stored && i < shipment.crowded.count; i++)
            gather_scraps(device, shipment.crowded.items[i]);
    }
    blob_writer_free(&shipment.blob);
    vec_free(&shipment.crowded);
    return NULL;
}

void storer_start(struct device *device)
{
    device->storer = thread_start("volume", store_drafts, device);
}

void storer_stop(struct device *device)
{
    {
        LOCKED(&device->lock);
        device->is_stopping = true;
        pthread_cond_signal(&device->has_work);
    }
    pthread_join(device->storer, NULL);
}
