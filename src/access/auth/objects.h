/* Rights on objects, which are named BUCKET/KEY. These calls may read metadata.
 *
 * 1. An object in a table's folder goes by the rights on that table, and ACLs on objects do not
 *    reach it. Nor do they reach anything else in the warehouse bucket. Locks need both.
 * 2. Whoever may read a table may read the files that it holds, wherever they are.
 * 3. So a table may take in only what its writer could both read and change already.
 * 4. Vended credentials have their user's rights, but only on one table's folder and files.
 */
#pragma once

#include "access/auth/caller.h"
#include "table/catalog.h"

/* A failure that is not ERR_INVALID is not a refusal, but trouble with metadata. */
MUST_USE enum status object_require_right(const struct caller *caller, enum right right,
                                          struct view name, struct error *err);
/* RIGHT_READ or RIGHT_DELETE on every object of a bucket, those in tables' folders too. `root` is
 * its name and a slash. */
MUST_USE enum status object_require_all(const struct caller *caller, enum right right,
                                        struct view root, struct error *err);
/* Whether it may list the keys that start with `prefix`; it then sees those that pass the next. */
MUST_USE enum status object_require_listing(const struct caller *caller, struct view prefix,
                                            struct error *err);
bool object_is_visible(const struct caller *caller, struct view name);
bool bucket_is_visible(const struct caller *caller, struct view bucket);

/* Whether the caller may choose where a table's files go. That could be where it can read and
 * change them, so it takes both rights on the table. */
MUST_USE enum status object_require_steering(const struct caller *caller,
                                             const struct table_name *name, struct error *err);
/* Whether it may put the table where its prefix says. That is steering, unless a new table gets the
 * usual folder to itself. */
MUST_USE enum status object_require_location(const struct caller *caller, const struct table *table,
                                             bool is_new, struct error *err);
/* Whether it may make a path part of a table, or of a view if `table` is NULL. For `since_us`, see
 * folders_update. */
MUST_USE enum status object_require_taking(const struct caller *caller, struct view path,
                                           const struct table *table, int64_t since_us,
                                           struct error *err);
