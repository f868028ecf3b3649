/* The adapters over libparquet and libprotobuf are a library of their own, which is loaded when one
 * is first called. Linking what they need takes longer than most commands do. */
#pragma once

#include "base/error.h"

/* Loads them now. A server does, as an upgrade may replace its files while it runs. */
MUST_USE enum status adapters_load(struct error *err);
