/* Debezium's change events as JSON, with or without Kafka Connect's schema and payload. */
#pragma once

#include "format/json_tree.h"

/* An event's `op`. Any other, such as c, u or r, carries a row. */
enum {
    OP_DELETE = 'd',
    OP_TRUNCATE = 't',
    OP_MESSAGE = 'm',
};

/* Start one zeroed. */
struct debezium_reader {
    struct json_tree tree;
    struct buf unescaped;
};

/* The JSON object to fill the columns from: `after`, or else `before`, so that a delete can be
 * erased too. It lasts until the next call. Any other value comes back whole, with `*op` 0. */
struct view debezium_row(struct debezium_reader *reader, struct view value, char *op);
void debezium_reader_free(struct debezium_reader *reader);
