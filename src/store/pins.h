/* A pin keeps the files of dead PLogs for a backup, on every node, until it is dropped or expires.
 *
 * A backup takes its pin before it reads the metadata, and a remover looks for pins after the
 * PLog's death is committed. So whatever the backup saw alive keeps its files.
 */
#pragma once

#include "store/pool.h"

#define PIN_MS (10 * MINUTE_MS)

/* Then 'p' and a pin's id; or one of the letters of store/restore.c. */
#define KEY_BACKUP '8'

/* Pins every PLog, until pin_renew narrows it. */
MUST_USE enum status pin_take(struct pool *pool, struct uuid id, struct error *err);
/* Lets go of the PLogs from `below` on. ERR_NOT_FOUND if it has expired. */
MUST_USE enum status pin_renew(struct pool *pool, struct uuid id, uint64_t below,
                               struct error *err);
MUST_USE enum status pin_drop(struct pool *pool, struct uuid id, struct error *err);
/* Every PLog with a lower id is pinned. */
MUST_USE enum status pool_pinned_below(struct pool *pool, uint64_t *out, struct error *err);
