/* The difference between two runs of bytes that are much alike. Files store patches, so their form
 * can never change: a run of a sized literal, the size of a copy from the base (uvarint), and where
 * that starts, counted from the end of the copy before it (varint). */
#pragma once

#include "base/buffer.h"

/* Appends what turns `base` into `target`. */
void patch_make(struct view base, struct view target, struct buf *out);
/* Replaces the base, which is what `bytes` has from `start` on. False if the patch is not for it.
 */
MUST_USE bool patch_apply(struct view patch, struct buf *bytes, size_t start);
