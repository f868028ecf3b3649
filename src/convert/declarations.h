/* Gives a table the columns and the partitioning that its topic's settings declare.
 *
 * 1. Nothing declared can stop conversion: what does not suit the table is left out, with a
 *    warning.
 * 2. A partition field whose column is not declared waits until inference has made that column.
 */
#pragma once

#include "convert/inference.h"
#include "format/declared.h"
#include "stream/dispatcher.h"
#include "table/edit.h"

/* Free `out` even on failure. */
MUST_USE enum status declarations_of(struct topic *topic, struct declared *out, struct error *err);
/* `inference` has the edited table's columns. A new table also gets its partitioning. */
MUST_USE enum status declarations_apply(struct table_edit *edit, struct topic *topic,
                                        struct inference *inference, struct error *err);
/* Whether the table's spec can now have more of the fields that it waits for. */
bool declarations_can_partition(const struct inference *inference);
/* Gives the edited table that spec, and the columns that `inference` has. */
MUST_USE enum status declarations_partition(struct table_edit *edit, struct inference *inference,
                                            struct error *err);
/* After a user has chosen another spec. */
void declarations_stop_waiting(json_t *sources);
/* Whether the column has exactly the model's type, but for the members of structs. */
bool column_is_as_declared(const struct field *field, const struct field *model);
/* Appends a sentence to a JSON array for each thing declared that the table does not have. */
MUST_USE enum status declarations_warn(struct topic *topic, struct inference *inference,
                                       json_t *warnings, struct error *err);
