/* A volume that is open for reading, or for writing too. Several threads may use one at once.
 *
 * 1. A volume has one writer, among all nodes. Others read what it has stored.
 * 2. Writes reach the pool in batches, each in one commit, so a crash leaves every block whole.
 * 3. A batch that fails is kept and tried again. No flush succeeds until it has been stored.
 */
#pragma once

#include "volume/volume.h"

struct device;

MUST_USE enum status device_open_reader(struct volumes *volumes, struct view name,
                                        struct device **out, struct error *err);
/* ERR_EXISTS if another writer is still there after a short wait. */
MUST_USE enum status device_open_writer(struct volumes *volumes, struct view name, const char *who,
                                        struct device **out, struct error *err);
/* Flushes first, and logs it if that fails. Accepts a NULL device, and leaves one. */
void device_close(struct device **device);

/* As it was when the device was opened. */
const struct volume *device_volume(const struct device *device);
bool device_is_writable(const struct device *device);

/* A range may have any alignment. One that passes the end gives ERR_OUT_OF_RANGE. */
MUST_USE enum status device_read(struct device *device, uint64_t offset, size_t size, uint8_t *to,
                                 struct error *err);

struct stretch {
    uint64_t size;
    bool is_hole; /* it takes no space, and reads as zeros */
};

/* The start of a range that is not empty. The stretch after it may be of the same kind. */
MUST_USE enum status device_stretch(struct device *device, uint64_t offset, uint64_t size,
                                    struct stretch *out, struct error *err);

/* These three are for a writer. After a failure, any part of the range may have changed. */
MUST_USE enum status device_write(struct device *device, uint64_t offset, struct view bytes,
                                  struct error *err);
/* Whole blocks become holes. */
MUST_USE enum status device_zero(struct device *device, uint64_t offset, uint64_t size,
                                 struct error *err);
/* Makes durable every change that returned before the call. */
MUST_USE enum status device_flush(struct device *device, struct error *err);
