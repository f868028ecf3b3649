/* The records in a JSON, CSV or Parquet file, each as one line of JSON. */
#pragma once

#include "sql/csv_types.h"

struct record_sink {
    size_t max_bytes;
    /* NULL while a file is only checked. */
    enum status (*take)(void *context, struct view record, struct error *err);
    void *context;
};

/* The items of an array, or values one after another, with their text kept but for line breaks. */
MUST_USE enum status json_records(struct job *job, const struct whole_file *whole,
                                  const struct record_sink *sink, struct error *err);
/* Checking a file is its survey. */
MUST_USE enum status csv_records(struct job *job, const struct whole_file *whole,
                                 const struct csv_file *file, struct csv_types *types,
                                 const struct record_sink *sink, struct error *err);
/* Checking a file reads only its footer. */
MUST_USE enum status parquet_records(struct job *job, const struct whole_file *whole,
                                     const struct record_sink *sink, struct error *err);

/* `place` is "line" or "record". */
enum status record_too_long(const char *place, int64_t number, size_t max_bytes, struct error *err);
