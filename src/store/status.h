/* How the pools stand, for people. Any thread may call it. */
#pragma once

#include "store/keeper.h"

/* An object with the pools, their disks and jobs, and lists of problems and warnings. */
MUST_USE enum status pool_status(struct pool *pool, struct keeper *keeper, json_t **out,
                                 struct error *err);
