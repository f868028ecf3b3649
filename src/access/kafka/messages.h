/* For each message in messages.def: `struct kafka_NAME`, an array of them, and its description. */
#pragma once

#include "access/kafka/codec.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names. */
#define STRUCT(name)                                    \
    const struct kafka_type *kafka_##name##_type(void); \
    struct kafka_##name##_array {                       \
        struct kafka_##name *items;                     \
        size_t count;                                   \
        bool null;                                      \
    };                                                  \
    struct kafka_##name {
#define FIELD(type, name, versions) kafka_##type name;
#define NUMBER(type, name, versions, absent) kafka_##type name;
#define ARRAY(type, name, versions) struct kafka_##type##_array name;
#define LIST(type, name, versions) \
    struct {                       \
        kafka_##type *items;       \
        size_t count;              \
        bool null;                 \
    } name;
/* clang-format off */
#define END };
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */

#include "access/kafka/messages.def"

#undef STRUCT
#undef FIELD
#undef NUMBER
#undef ARRAY
#undef LIST
#undef END
