/* Times as people type them on the command line. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

/* RFC 3339. A date alone is its midnight, and a time with no zone is in UTC. */
MUST_USE bool parse_time(const char *text, int64_t *time_ms);
/* A snapshot as the admin API takes it, of an id, a time, "now", or a branch or tag. NULL gives
 * NULL. */
json_t *snapshot_choice(const char *text);
