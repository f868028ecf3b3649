/* Times as people type and read them on the command line. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

/* RFC 3339. A date alone is its midnight, and a time with no zone is in UTC. */
MUST_USE bool parse_time(const char *text, int64_t *time_ms);
/* A snapshot as the admin API takes it, of an id, a time, "now", or a branch or tag. NULL gives
 * NULL. */
json_t *snapshot_choice(const char *text);
/* Sets a member to a time, as RFC 3339 text. */
void json_set_time(json_t *object, const char *key, int64_t ms);
