/* Partition specs in SQL: their definition, and the expression that gives a row's partition. */
#pragma once

#include "sql/job.h"
#include "sql/types.h"

/* Reads a column or a transform of one, such as bucket(16, id), as a spec's field without an id. */
MUST_USE enum status partition_parse_field(struct job *job, struct parser *parser, json_t *schema,
                                           json_t **out, struct error *err);
/* Reads such fields, in brackets. The job keeps both results. */
MUST_USE enum status partition_parse(struct job *job, struct parser *parser, json_t *schema,
                                     json_t **out, struct error *err);
/* Appends a spec's fields as they are defined, with commas between them. */
void partition_put(const json_t *fields, const struct schema *schema, struct buf *out);

/* An expression for a row's partition values, as the text of a JSON array. It refers to the columns
 * by their names. */
MUST_USE enum status partition_key(struct job *job, const json_t *fields,
                                   const struct schema *schema, const char **out,
                                   struct error *err);
