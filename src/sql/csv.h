/* Refuses to store what DuckDB's CSV reader could only guess. The reading itself is all DuckDB's.
 */
#pragma once

#include "sql/job.h"

enum csv_load {
    CSV_LOAD_NONE,
    CSV_LOAD_WHOLE,    /* FROM a file: DuckDB parses it as the types that it is inserted into */
    CSV_LOAD_ARRANGED, /* the same with more, such as WHERE or ORDER BY */
};

/* Whether the query's rows are just those of CSV files. */
enum csv_load csv_load_of(struct job *job, const char *query);
/* A query that reads what COPY does, given the text after its FROM. "" if that is no CSV. */
const char *csv_query_of_copy(struct job *job, struct parser copy);
/* What DuckDB detects in a file. `arguments` are those of read_csv. The job keeps `*out`. */
MUST_USE enum status csv_sniff(struct job *job, const char *arguments, json_t **out,
                               struct error *err);
/* Checks each file that a bound query reads. With `keeps_text`, no date is parsed. */
MUST_USE enum status csv_check(struct job *job, const char *query, bool keeps_text,
                               struct error *err);
/* Rewrites a statement so that it does not see a line of only separators as a row of NULLs. */
MUST_USE enum status csv_skip_empty_rows(struct job *job, const char **statement,
                                         struct error *err);
