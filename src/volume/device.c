/* Opening and closing a device, and taking its writes into the open draft. */
#include "base/log.h"
#include "volume/internal.h"

enum status device_open_reader(struct volumes *volumes, struct view name, struct device **out,
                               struct error *err)
{
    struct volume volume;
    TRY(volume_find(volumes, name, &volume, err));
    struct device *device = *out = mem_zeroed(sizeof *device);
    device->volumes = volumes;
    device->volume = volume;
    pthread_mutex_init(&device->writing, NULL);
    pthread_mutex_init(&device->lock, NULL);
    pthread_cond_init(&device->has_work, NULL);
    pthread_cond_init(&device->progressed, NULL);
    for (size_t i = 0; i < OPEN_SEGMENTS; i++) {
        pthread_mutex_init(&device->segments[i].lock, NULL);
        device->segments[i].reader = (struct segment_reader){volumes->meta, volumes->blobs};
    }
    return OK;
}

enum status device_open_writer(struct volumes *volumes, struct view name, const char *who,
                               struct device **out, struct error *err)
{
    OWNED(device_close) struct device *device = NULL;
    TRY(device_open_reader(volumes, name, &device, err));
    if (volume_is_snapshot(&device->volume))
        return error_set(err, ERR_INVALID, "%s is a snapshot; clone it to get a volume",
                         device->volume.name.text);
    storer_start(device);
    TRY(tenure_take(device, who, err));
    *out = device;
    device = NULL;
    return OK;
}

static void stop_writing(struct device *device)
{
    struct error err;
    tenure_announce_leaving(device);
    if (device_flush(device, &err) != OK)
        log_warn("volume %s has lost writes that were never flushed: %s", device->volume.name.text,
                 err.message);
    storer_stop(device);
    tenure_release(device);
}

void device_close(struct device **device)
{
    struct device *ended = *device;
    if (ended == NULL)
        return;
    if (device_is_writable(ended))
        stop_writing(ended);
    volume_ahead_free(ended->ahead);
    for (size_t i = 0; i < OPEN_SEGMENTS; i++)
        segment_reader_free(&ended->segments[i].reader);
    for (size_t i = 0; i < CACHED_LEAVES; i++)
        free(ended->leaves[i]);
    draft_free(&ended->open);
    draft_free(&ended->sealed);
    free(ended);
    *device = NULL;
}

const struct volume *device_volume(const struct device *device)
{
    return &device->volume;
}

bool device_is_writable(const struct device *device)
{
    return device->token != 0;
}

/* Needs the lock. Asks for the changes up to `target` to be stored, and waits for any progress. */
static enum status await_storer(struct device *device, uint64_t target, struct error *err)
{
    uint64_t failures = device->failures;
    device->wanted = MAX(device->wanted, target);
    pthread_cond_signal(&device->has_work);
    pthread_cond_wait(&device->progressed, &device->lock);
    if (device->failures == failures || device->durable >= target)
        return OK;
    *err = device->failure;
    return err->code;
}

enum status device_flush(struct device *device, struct error *err)
{
    LOCKED(&device->lock);
    for (uint64_t target = device->changes; device->durable < target;)
        TRY(await_storer(device, target, err));
    return OK;
}

static enum status put_blocks(struct device *device, uint64_t first, size_t count,
                              const uint8_t *bytes, struct error *err)
{
    LOCKED(&device->lock);
    for (size_t done = 0;;) {
        size_t taken = draft_put(&device->open, first + done, count - done,
                                 bytes ? bytes + done * VOLUME_BLOCK_BYTES : NULL);
        device->changes += taken;
        done += taken;
        if (done == count)
            return OK;
        TRY(await_storer(device, device->changes, err));
    }
}

static enum status put_part(struct device *device, uint64_t offset, size_t size,
                            const uint8_t *bytes, struct error *err)
{
    static const uint8_t zeros[VOLUME_BLOCK_BYTES];
    uint8_t block[VOLUME_BLOCK_BYTES];
    size_t skip = offset % VOLUME_BLOCK_BYTES;
    TRY(device_read_region(device, offset - skip, sizeof block, block, err));
    memcpy(block + skip, bytes ? bytes : zeros, size);
    bool is_hole = bytes == NULL && memcmp(block, zeros, sizeof block) == 0;
    return put_blocks(device, offset / VOLUME_BLOCK_BYTES, 1, is_hole ? NULL : block, err);
}

/* NULL stands for zeros. */
static enum status put(struct device *device, uint64_t offset, uint64_t size, const uint8_t *bytes,
                       struct error *err)
{
    LOCKED(&device->writing);
    for (uint64_t done = 0, step; done < size; done += step) {
        uint64_t at = offset + done;
        const uint8_t *from = bytes ? bytes + done : NULL;
        if (at % VOLUME_BLOCK_BYTES > 0 || size - done < VOLUME_BLOCK_BYTES) {
            step = MIN(size - done, VOLUME_BLOCK_BYTES - at % VOLUME_BLOCK_BYTES);
            TRY(put_part(device, at, step, from, err));
        } else {
            size_t count = MIN(size - done, REGION_BYTES - at % REGION_BYTES) / VOLUME_BLOCK_BYTES;
            step = count * VOLUME_BLOCK_BYTES;
            TRY(put_blocks(device, at / VOLUME_BLOCK_BYTES, count, from, err));
        }
    }
    return OK;
}

enum status device_write(struct device *device, uint64_t offset, struct view bytes,
                         struct error *err)
{
    ASSERT(device_is_writable(device));
    TRY(device_check(device, offset, bytes.size, err));
    return put(device, offset, bytes.size, bytes.data, err);
}

/* Holes are skipped, so that discarding a whole volume costs only what it holds. */
enum status device_zero(struct device *device, uint64_t offset, uint64_t size, struct error *err)
{
    ASSERT(device_is_writable(device));
    TRY(device_check(device, offset, size, err));
    for (struct stretch stretch; size > 0; offset += stretch.size, size -= stretch.size) {
        TRY(device_stretch(device, offset, size, &stretch, err));
        if (!stretch.is_hole)
            TRY(put(device, offset, stretch.size, NULL, err));
    }
    return OK;
}
