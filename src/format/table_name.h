/* The name of a table in the catalog. */
#pragma once

#include "base/buffer.h"

#define DEFAULT_NAMESPACE "default"

enum {
    NAMESPACE_MAX_BYTES = 128,
    TABLE_NAME_MAX_BYTES = 255,
};

struct table_name {
    char space[NAMESPACE_MAX_BYTES + 1];
    char name[TABLE_NAME_MAX_BYTES + 1];
};

/* False if a part is too long, holds a NUL or is not UTF-8, to be any table's. */
MUST_USE bool table_name_of(struct view space, struct view name, struct table_name *out);
/* Reads NAMESPACE.TABLE, or TABLE in the default namespace. */
MUST_USE enum status table_name_parse(const char *text, struct table_name *out, struct error *err);
struct table_name table_name_for_topic(const char *topic);
bool table_name_equal(const struct table_name *a, const struct table_name *b);
