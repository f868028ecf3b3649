/* Writes a backup's image and packs while everything else goes on. Any thread of any node may call
 * it, as a backup's only state is its pin.
 *
 * An image is what a crash at one moment would have left: all the metadata, and each PLog as far
 * as it was synced. It does not say where PLogs lay, so that any pool can take it.
 */
#pragma once

#include "format/parcel.h"
#include "store/pool.h"

/* Takes a pin, whose id is the image's. */
MUST_USE enum status backup_write_image(struct pool *pool, FILE *out, struct error *err);
/* Renews the pin, even if the list is empty. */
MUST_USE enum status backup_write_pack(struct pool *pool, struct uuid image, struct view list,
                                       FILE *out, struct error *err);
bool space_is_of_nodes(char space);
/* Whether a key is about one server's disks, nodes or backups, and so is not in an image. */
bool backup_leaves_out(struct view key);
