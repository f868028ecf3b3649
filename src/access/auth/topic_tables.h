/* A topic's table.* settings act on a table, and can show the topic's records to its readers. So
 * changing them takes rights on both. These calls may read metadata. */
#pragma once

#include "access/auth/caller.h"
#include "stream/dispatcher.h"

/* Before topic_create. `settings` may be NULL. */
MUST_USE enum status topic_require_creation(const struct caller *caller, struct streams *streams,
                                            struct view name, const json_t *settings,
                                            struct error *err);
/* Before topic_alter, with its arguments. */
MUST_USE enum status topic_require_alteration(const struct caller *caller, struct topic *topic,
                                              const json_t *changes, bool replace,
                                              struct error *err);
