/* The table service's shared state, and the queue in which a table's writers take turns.
 *
 * Turns only keep this server's writers from spoiling each other's work: every commit is still
 * guarded by its conditions. Several are taken in the order of their ids.
 */
#pragma once

#include "base/clock.h"
#include "base/thread.h"
#include "object/blob.h"

/* The turn for changes to the names of namespaces, tables and views. */
#define CATALOG_TURN ((struct uuid){{0}})

struct tables {
    struct meta *meta;
    struct blobs *blobs;
    const struct clock *clock;
    struct query_log *queries;
    struct memo *memo; /* for upserts */

    pthread_mutex_t lock; /* guards the queues */
    pthread_cond_t moved;
    struct map queues;       /* by table id */
    struct map orphan_hunts; /* when each table's last was; for tables_maintain alone */
};

enum writer {
    WRITER_USER,
    WRITER_BACKGROUND, /* lets an engine that was refused go first */
};

struct table_turn;

struct tables *tables_new(struct meta *meta, struct blobs *blobs, const struct clock *clock);
void tables_free(struct tables *tables); /* Accepts NULL. */
/* Creates the default namespace, and brings tables of the first storage format up to date. */
MUST_USE enum status tables_prepare(struct tables *tables, struct error *err);
/* MetaFresher, retention, expiry and clean-up. One thread calls it, about once a second. */
MUST_USE enum status tables_maintain(struct tables *tables, struct error *err);

struct table_turn *table_turn_take(struct tables *tables, struct uuid table, enum writer writer);
void table_turn_end(struct table_turn **turn);

/* Engines retry only a few times. So when one has lost to a background commit, those wait until it
 * has committed, or for 4 s. `client` is whatever tells its connection from others. */
void table_turn_yield(struct table_turn *turn, const void *client);
void table_turn_stop_yielding(struct table_turn *turn);
bool table_is_yielding(struct tables *tables, struct uuid table);

/* The refused engine loads the table again, which waits for conversion. A pass lets background
 * commits through meanwhile. Other clients get none (NULL), and wait with them. */
struct table_pass;
struct table_pass *table_pass_take(struct tables *tables, struct uuid table, const void *client);
void table_pass_end(struct table_pass **pass);
