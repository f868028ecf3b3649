#include "base/memory.h"

#include "base/error.h"

#include <stdio.h>
#include <string.h>

static void *checked(void *memory)
{
    if (memory == NULL) {
        fputs("streamlake: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *mem_zeroed(size_t size)
{
    return checked(calloc(1, MAX(size, 1)));
}

void *mem_resize(void *memory, size_t size)
{
    return checked(realloc(memory, MAX(size, 1)));
}

char *mem_text(const char *text)
{
    return checked(strdup(text));
}

void mem_release(void *pointer_variable)
{
    void *memory;
    memcpy((void *)&memory, pointer_variable, sizeof memory);
    free(memory);
}

void *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    *capacity = MAX(needed, MAX(*capacity * 2, 4));
    return checked(reallocarray(items, *capacity, item_size));
}

void vec_cut(void *items, size_t *count, size_t at, size_t n, size_t item_size)
{
    ASSERT(at + n <= *count);
    if (n == 0)
        return;
    char *hole = (char *)items + at * item_size;
    memmove(hole, hole + n * item_size, (*count - at - n) * item_size);
    *count -= n;
}

void vec_free(void *vec)
{
    mem_release(vec);
    memset(vec, 0, sizeof(VEC(char)));
}
