/* The parts of a commit to the Iceberg catalog. `about` is the admin API's description. */
#pragma once

#include "base/json.h"

/* That the table, its schema and its spec are as they were read. */
json_t *alter_requirements(const json_t *about);
/* That its snapshot is still that of the description, or of a plan. */
json_t *alter_require_snapshot(const json_t *about);

/* These append to an array of updates. */
void alter_add_schema(json_t *updates, json_t *schema, int64_t last_id);
void alter_add_spec(json_t *updates, json_t *fields);
void alter_add_properties(json_t *updates, json_t *properties);
