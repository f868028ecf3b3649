/* The pools as the settings describe them. */
#pragma once

#include "base/arena.h"
#include "disk/members.h"
#include "server/config.h"
#include "store/keeper.h"

/* The result points into `arena`. */
struct members_options pools_disk_options(const struct config *config, const char *data_dir,
                                          struct arena *arena);
struct keeper_options pools_keeper_options(const struct config *config);
