/* Cuts typed text into statements. */
#pragma once

#include "base/buffer.h"

/* Moves the first statement from `rest` to `out`, without its semicolon. Returns false, and takes
 * nothing, if it has no semicolon yet and `at_end` is not set. The default namespace is a reserved
 * word in DuckDB, so `default.` is quoted on the way. */
bool statement_take(struct view *rest, bool at_end, struct buf *out);
