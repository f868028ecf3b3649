/* A file's bytes. Writes go to a draft, a scratch file that a save stores as the object.
 *
 * 1. A save that returns 0 has made every earlier write durable, unless the file was unlinked.
 * 2. After a save that failed, the draft is still dirty or the inode is stale, so no later save can
 *    pass the loss off as a success.
 */
#pragma once

#include "mount/tree.h"

/* `flags` are open's. ESTALE has the kernel look the path up again. */
MUST_USE int contents_open(struct claim *claim, int flags);
/* Gives the claim a new, empty inode, which is open. */
MUST_USE int contents_create(struct claim *claim, uint32_t mode, int flags);
/* The last writer saves what a mapping wrote late. */
void contents_release(struct claim *claim, bool is_writer);

/* It takes its own claim, and lets go of it while it waits for the server. */
MUST_USE int contents_read(struct tree *tree, struct inode *inode, uint64_t start, size_t size,
                           struct buf *out);
MUST_USE int contents_write(struct claim *claim, uint64_t start, struct view bytes);
MUST_USE int contents_resize(struct claim *claim, uint64_t size);
MUST_USE int contents_save(struct claim *claim);
/* If a save that got no answer was made, the file goes on from that version. It stays dirty. */
MUST_USE int contents_resolve_doubt(struct claim *claim);
/* Saves, and lets go of the draft if the file is not open. If that fails and no writer is left to
 * try again, the writes are given up. */
int contents_settle(struct claim *claim);
/* Before its object goes, fetches the bytes of a file that is open. */
MUST_USE int contents_preserve(struct claim *claim);

bool opens_for_writing(int flags);
