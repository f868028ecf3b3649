/* Fills the holes of a PLog that was just fetched, from a copy made while it was being written. */
#pragma once

#include "client/backup_folder.h"

/* The PLog is in NEW_PACK_FILE. Does nothing if there is no such copy that can be read. */
MUST_USE enum status backup_mend_plog(struct backup_folder *folder,
                                      const struct wanted_plog *wanted, struct error *err);
