/* Names in folders, as keys. A folder exists while a key starts with its name and a slash; the
 * empty object with just that key is its marker.
 *
 * 1. A folder outlives its last entry, as it gets a marker before that entry goes.
 * 2. A rename moves each object in one step, so every object is always in exactly one place.
 */
#pragma once

#include "mount/tree.h"

/* Leaves in the claim the inode that stands for what the server has now. */
MUST_USE int entry_look_up(struct claim *claim);
/* Whether something new can have the claim's name. */
MUST_USE int entry_check_name(const struct claim *claim);
MUST_USE int entry_make_folder(struct claim *claim, uint32_t mode);
MUST_USE int entry_make_link(struct claim *claim, const char *target);
MUST_USE int entry_unlink(struct claim *claim);
MUST_USE int entry_remove_folder(struct claim *claim);
MUST_USE int entry_rename(struct claim *from, struct claim *to, bool replaces);
/* Makes the mode, owners and time of `wanted` the inode's, and stores them. */
MUST_USE int entry_describe(struct claim *claim, const struct facts *wanted);
