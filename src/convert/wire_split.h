/* Splits an Avro or Protobuf record into cells by a plan. The columns get them only once the whole
 * record has been read, so one that is malformed leaves no trace. */
#pragma once

#include "convert/wire_plan.h"
#include "format/column.h"
#include "format/wire_reader.h"

struct cell {
    uint32_t column;
    int16_t repetition;
    int16_t definition;
    uint64_t number; /* or the size of `bytes` */
    const uint8_t *bytes;
};

/* Start one zeroed. It may be used again and again. */
struct splitter {
    struct wire_reader reader;
    struct view body;
    VEC(struct cell) cells;
    size_t cell_bytes;
    size_t dropped_cells;     /* those of maps that went to `extra` after all */
    VEC(uint64_t) key_hashes; /* of the maps that are being read */
    json_t *extra;            /* by dotted path; NULL if there is nothing */
    struct buf text;
};

/* Goes on with the reader as it is. A null `body` leaves every column NULL. Afterwards the reader
 * has a fault, or the cells are whole. */
void split_record(struct splitter *split, struct wire_node *root, enum wire_format format,
                  struct view body);
void split_append(const struct splitter *split, struct columns *columns, size_t row);
/* The work that the last record took beyond its own size, in bytes, whether or not it failed. */
size_t split_cost(const struct splitter *split);
/* For `_extra`, or null. It lasts until the next record. */
struct view split_extra(struct splitter *split);
void splitter_free(struct splitter *split);
