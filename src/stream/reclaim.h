/* What erasure needs of reclaim.c. */
#pragma once

#include "stream/dispatcher.h"

/* Regroups a PLog now if it has dead frames of the topic, which may be NULL, or of a deleted one.
 * ERR_UNAVAILABLE means that it must first be sealed and checkpointed. Needs `admin_lock`. */
MUST_USE enum status reclaim_purge(struct streams *streams, const struct topic *topic,
                                   const struct plog_info *info, struct error *err);
