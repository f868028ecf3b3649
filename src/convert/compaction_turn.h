/* What other rewrites of a table's files share with compaction. Any thread may call these. */
#pragma once

#include "convert/rewrite.h"

enum {
    MOVED_HOLDS_MAX = 10000 /* in one commit; each takes about 4 KiB of memory meanwhile */
};

/* Whether a failure is the file's own, so that a rewrite goes on without that file. */
static inline bool is_unreadable(enum status status)
{
    return status == ERR_UNSUPPORTED || status == ERR_NOT_FOUND || status == ERR_CORRUPT;
}

/* Hold it while choosing files and rewriting them. */
pthread_mutex_t *compactor_lock(struct compactor *compactor);
/* An empty rewrite, which ends when the server stops, and in the background gives way to engines.
 */
struct rewrite compactor_rewrite(struct compactor *compactor, const struct table *table,
                                 bool background);
struct engine_watch *compactor_engines(struct compactor *compactor);
bool compactor_is_stopping(const struct compactor *compactor);
