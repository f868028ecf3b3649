/* Decides when each table topic is converted, and does it on background threads. */
#pragma once

#include "convert/conversion.h"
#include "table/edit.h"

struct converter;

struct converter *converter_start(struct streams *streams, const struct conversion_options *options,
                                  size_t threads);
/* Waits for the files being written. Accepts NULL. */
void converter_stop(struct converter *converter);

/* Loads a table, after converting what its topic has acknowledged, as table.sync.on.read says.
 * ERR_UNAVAILABLE means that a strict table is behind. Any other that fails to catch up adds a
 * sentence to `warnings`, a JSON array that may be NULL. For `client`, see table_pass_take. */
MUST_USE enum status converter_load_table(struct converter *converter,
                                          const struct table_name *name, const void *client,
                                          struct table *out, json_t *warnings, struct error *err);
/* Deletes any topic, after converting what its table lacks. ERR_UNAVAILABLE means that the table is
 * still behind, and the topic stays. */
MUST_USE enum status converter_delete_topic(struct converter *converter, struct topic *topic,
                                            struct error *err);
/* Makes sure that every table topic has its table, so that a listing shows them all. */
void converter_create_tables(struct converter *converter);
/* ERR_NOT_FOUND if the topic has no table. */
MUST_USE enum status converter_table_of(struct converter *converter, struct topic *topic,
                                        struct table *out, struct error *err);
/* The name that the topic's table has now, or will get. */
struct dotted_name converter_table_name(struct converter *converter, struct topic *topic);
/* The topic that is converted into the table, to be released; or NULL, after an error too. */
struct topic *converter_topic_of(struct converter *converter, const struct table *table);
/* A transaction's review: a topic's table must stay fit for conversion. */
MUST_USE enum status converter_review(void *converter, struct table_edit *edit, struct error *err);
/* Why the topic's last conversion failed, or OK. ERR_FENCED means that its table was dropped. */
MUST_USE enum status converter_health(struct converter *converter, const struct topic *topic,
                                      struct error *err);
/* Appends to a JSON array what a user of the table should know about its columns. */
MUST_USE enum status converter_warnings(struct converter *converter, const struct table *table,
                                        json_t *warnings, struct error *err);
/* See retype_as_asked. */
MUST_USE enum status converter_retype(struct converter *converter, const struct table *table,
                                      const char *column, const char *type, json_t *report,
                                      struct error *err);
