/* The embedded metadata store: a journal on the hot pool's disks, and an LMDB index of it. */
#pragma once

#include "disk/members.h"
#include "meta/meta.h"

struct embedded_options {
    const char *index_path;
    const char *mark_path; /* see journal_open */
    /* A checkpoint is due once the journal is this large, and larger than the last checkpoint. */
    uint64_t checkpoint_bytes;
};

MUST_USE enum status embedded_open(struct members *members, const struct embedded_options *options,
                                   struct meta **out, struct error *err);
/* Leaves nothing that was deleted or overwritten in the journal, the checkpoints or the index.
 * Commits wait while the index is copied. ERR_UNSUPPORTED for any other kind of store. */
MUST_USE enum status embedded_purge(struct meta *meta, struct error *err);
