/* Gives conversion the schemas that records name. It serves one thread for one short piece of work,
 * so it remembers every answer, and no run of records costs more than a few metadata calls. */
#pragma once

#include "format/wire_schema.h"
#include "meta/meta.h"

/* Start one as {.meta = meta}. */
struct resolver {
    struct meta *meta;
    struct map schemas;    /* by name */
    struct map registered; /* every id and GUID; read once a name has not been found */
    bool is_listed;
};

/* A name is an id in 4 bytes, or a GUID in 16. ERR_NOT_FOUND and ERR_INVALID are the record's
 * fault, and any other failure is the store's. The schema lasts as long as the resolver. */
MUST_USE enum status resolver_find(struct resolver *resolver, struct view name,
                                   const struct wire_schema **out, struct error *err);
void resolver_free(struct resolver *resolver);
