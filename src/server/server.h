/* The whole server: storage, background work and the three protocols. */
#pragma once

#include "server/config.h"

/* Serves until SIGINT or SIGTERM. It prints its addresses once it is ready. */
MUST_USE enum status server_run(const char *data_dir, const struct config *config,
                                struct error *err);
