/* Memory for one piece of work, freed all at once. A zeroed arena is ready to use. */
#pragma once

#include "base/buffer.h"

struct arena {
    struct arena_block *blocks;
    size_t used_bytes;
};

/* Zeroed memory. A caller that sizes it from outside bytes first checks `used_bytes`. */
__attribute__((returns_nonnull)) void *arena_alloc(struct arena *arena, size_t size);
/* A copy with a NUL after it. Null stays null. */
struct view arena_copy(struct arena *arena, struct view view);
const char *arena_text(struct arena *arena, struct view view);
PRINTF_LIKE(2) const char *arena_printf(struct arena *arena, const char *format, ...);
void arena_free(struct arena *arena);

/* Gives a struct of `items` and `count` room for `n` zeroed items. */
#define arena_array(arena, array, n) \
    ((array)->count = (n),           \
     (array)->items = arena_alloc(arena, (array)->count * sizeof(__typeof__(*(array)->items))))
