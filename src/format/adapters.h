/* The adapters over libparquet and libprotobuf are a library of their own, which is loaded when one
 * is first called. Linking what they need takes longer than most commands do. */
#pragma once

#include "base/error.h"

/* Loads them now. A server and a shell do, as an upgrade may replace the files while they run. */
MUST_USE enum status adapters_load(struct error *err);
