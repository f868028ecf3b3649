/* A table's rows as a sequence that can be left and taken up again: first those of one snapshot,
 * and then those that each commit brings.
 *
 * 1. A place names two snapshots, a file and a row. Whatever is committed meanwhile, the rows
 *    after it are the same. Only an erasure can move them, and that is noticed.
 * 2. A row that a commit only copies from one file to another is not given again.
 */
#pragma once

#include "sql/cell.h"
#include "sql/feed_files.h"

struct feed_place {
    int64_t from;    /* the snapshot whose rows have all been given, or FEED_EMPTY */
    int64_t to;      /* the step under way; the same as `from` between steps */
    struct buf file; /* the id of that step's last row's file; empty if it has given none */
    int64_t row;
    /* To notice that an erasure has moved rows across the place: the table's count of them, and a
     * hash of the files that sort beside this one by their paths alone. */
    int64_t erasures;
    int64_t neighbours;
};

/* Each pointer may be NULL. The JSON is queries of the admin API that pick a snapshot. */
struct feed_options {
    const char *condition;
    const char *time_column;
    const int64_t *since_ms;
    const int64_t *until_ms;
    const json_t *snapshot;
    const json_t *after;
    bool follows; /* or else it ends at the snapshot that feed_begin finds */
};

struct feed_row {
    struct cell cells; /* the table's columns come first */
    size_t columns;
    bool has_new_columns; /* they may differ from the last row's */
};

/* Start one zeroed but for the members above `place`. */
struct feed {
    struct session *session;
    struct table_ref table;
    const char *uuid;
    struct feed_options options;
    /* Meanwhile `place` is still that of the row before. */
    enum status (*visit)(void *context, const struct feed_row *row, struct error *err);
    void *context;
    struct feed_place place;

    json_t *about;
    json_t *last_plan; /* of `place.from`, if it is at hand */
};

/* Loads the table, and checks the options against it. */
MUST_USE enum status feed_open(struct feed *feed, struct error *err);
/* Goes to a place that feed_place_to_json has added to an object, or with none to the start. */
MUST_USE enum status feed_begin(struct feed *feed, const json_t *place, struct error *err);
/* Gives the rows of the next commit or commits. `*moved` is false if there are none. */
MUST_USE enum status feed_step(struct feed *feed, bool *moved, struct error *err);
void feed_close(struct feed *feed);

void feed_place_to_json(const struct feed_place *place, json_t *object);
