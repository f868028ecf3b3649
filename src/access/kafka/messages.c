/* Makes the codec's tables from messages.def. */
#include "access/kafka/messages.h"

#include "base/memory.h"

#define ALL 0, INT16_MAX
#define FROM(first) first, INT16_MAX
#define ONLY(first, last) first, last

/* clang-format off */
#define STRUCT(name)                                   \
    const struct kafka_type *kafka_##name##_type(void) \
    {                                                  \
        typedef struct kafka_##name self;              \
        static const struct kafka_field fields[] = {
#define FIELD(type, name, versions) \
    {KAFKA_##type, offsetof(self, name), versions, .is_error = !__builtin_strcmp(#name, "error")},
#define NUMBER(type, name, versions, value) \
    {KAFKA_##type, offsetof(self, name), versions, .absent = (value)},
#define ARRAY(type, name, versions) \
    {KAFKA_struct, offsetof(self, name), versions, .repeated = true, .item = kafka_##type##_type},
#define LIST(type, name, versions) {KAFKA_##type, offsetof(self, name), versions, .repeated = true},
#define END                                                                            \
        };                                                                             \
        static const struct kafka_type type = {sizeof(self), fields, COUNT_OF(fields)}; \
        return &type;                                                                  \
    }
/* clang-format on */

#include "access/kafka/messages.def"
