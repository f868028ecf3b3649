/* Iceberg views. One's whole metadata is a single key, and is written out as a file with every
 * change. Any thread may call these, and each gives the view as the REST API loads it: an object
 * of "metadata-location" and "metadata". */
#pragma once

#include "table/names.h"

MUST_USE enum status view_load(struct meta *meta, const struct table_name *name, json_t **out,
                               struct error *err);
/* These take the bodies of the REST API's requests. */
MUST_USE enum status view_create(struct tables *tables, const struct table_name *name,
                                 const json_t *request, json_t **out, struct error *err);
MUST_USE enum status view_replace(struct tables *tables, const struct table_name *name,
                                  const json_t *request, json_t **out, struct error *err);
MUST_USE enum status view_register(struct tables *tables, const struct table_name *name,
                                   const char *path, json_t **out, struct error *err);
MUST_USE enum status view_rename(struct tables *tables, const struct table_name *from,
                                 const struct table_name *to, struct error *err);
/* Its newest file stays, so that it can be registered again. */
MUST_USE enum status view_drop(struct tables *tables, const struct table_name *name,
                               struct error *err);
