/* Tells objects whose keys are data, which become maps, from those whose keys are fields. */
#pragma once

#include "convert/inference.h"

/* The type of a map with strings as keys. It points into itself, so it must not be moved. */
struct map_model {
    struct field map;
    struct field key;
    struct field value;
    struct field *parts[2];
};

/* By its first sight: the labels or annotations of Kubernetes and its like, or too many members. */
bool object_looks_keyed(const struct inference *inference, const char *key,
                        const struct json_node *node, struct map_model *out);
/* By its history: it has many columns, and no object has had most of them. */
bool struct_proves_keyed(const struct inference *inference, const struct field *field,
                         struct map_model *out);
void struct_grew_for(struct inference *inference, const struct field *field,
                     const struct json_node *object);
