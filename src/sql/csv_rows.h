/* The rows under a CSV file's header. DuckDB splits the lines; this finds the header among them,
 * and refuses what DuckDB would pad, drop or pass over in silence. */
#pragma once

#include "sql/job.h"
#include "sql/whole_file.h"

struct csv_options {
    const char *delimiter; /* NULL to detect it */
    int64_t skip;          /* the lines above the header; -1 to detect them */
    bool pads;             /* a line may have fewer fields than the header */
};

/* What csv_inspect learns. Its text belongs to the job. */
struct csv_file {
    const char *delimiter;
    const char *quoting; /* options of read_csv */
    size_t fields_max;
    bool pads;
    bool is_spaced;      /* a space follows each delimiter */
    int64_t header_line; /* counting only the lines that are not empty */
    int64_t title_rows;
    struct {
        const char **items; /* trimmed; "" if a column has none */
        size_t count;
    } names;
};

struct csv_row {
    const struct view *cells; /* one for each name; none is null */
    const struct whole_file *whole;
    int64_t filled_line; /* counting only the lines that are not empty */
};

typedef enum status csv_row_visit(void *context, const struct csv_row *row, struct error *err);

/* A file with no rows has no names. */
MUST_USE enum status csv_inspect(struct job *job, const struct whole_file *whole,
                                 const struct csv_options *options, struct csv_file *out,
                                 struct error *err);
/* Leaves out empty rows, and the header wherever it comes again. */
MUST_USE enum status csv_read(struct job *job, const struct whole_file *whole,
                              const struct csv_file *file, csv_row_visit *visit, void *context,
                              struct error *err);
/* As an editor counts. It reads the file up to there, so it is for messages. */
int64_t csv_row_line(const struct csv_row *row);
