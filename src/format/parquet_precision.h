/* Finds the values of a Parquet file that DuckDB would change in silence as it reads them. */
#pragma once

#include "base/buffer.h"

/* ERR_UNSUPPORTED for a decimal of over 38 digits, and for a time with digits below the
 * microsecond, unless it is a timestamp with no zone. */
MUST_USE enum status parquet_check_precision(struct view file, struct error *err);
