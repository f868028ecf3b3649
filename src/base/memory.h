/* Allocation that cannot fail, scoped ownership, and growable arrays.
 *
 * Every size that comes from outside is checked against a limit first, so running out of memory
 * is a fault of the machine. The process ends, and recovery loses nothing that was acknowledged.
 */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

/* Calls release(&variable) when the variable leaves its scope. Start the variable empty. */
#define OWNED(release) __attribute__((cleanup(release)))

/* The struct that holds `pointer` as its `member`. */
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

__attribute__((returns_nonnull)) void *mem_zeroed(size_t size);
__attribute__((returns_nonnull)) void *mem_resize(void *memory, size_t size);
__attribute__((returns_nonnull)) char *mem_text(const char *text);
/* For OWNED: frees what a pointer variable points at. */
void mem_release(void *pointer_variable);

#define VEC(type)        \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

__attribute__((returns_nonnull)) void *vec_grow(void *items, size_t *capacity, size_t needed,
                                                size_t item_size);

#define vec_reserve(vec, extra)                                                       \
    ((vec)->count + (extra) > (vec)->capacity                                         \
         ? (void)((vec)->items = (__typeof__((vec)->items))vec_grow(                  \
                      (void *)(vec)->items, &(vec)->capacity, (vec)->count + (extra), \
                      sizeof(__typeof__(*(vec)->items))))                             \
         : (void)0)
#define vec_push(vec, ...) (vec_reserve(vec, 1), (void)((vec)->items[(vec)->count++] = __VA_ARGS__))
#define vec_last(vec) (&(vec)->items[(vec)->count - 1])
/* Also walks any other struct of `items` and `count`.
 * NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared here. */
#define vec_each(item, vec)                              \
    for (__typeof__(*(vec)->items) *item = (vec)->items; \
         (item) != NULL && (item) < (vec)->items + (vec)->count; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */
#define vec_remove(vec, at, n) \
    vec_cut((void *)(vec)->items, &(vec)->count, at, n, sizeof(__typeof__(*(vec)->items)))

void vec_cut(void *items, size_t *count, size_t at, size_t n, size_t item_size);
/* Frees any VEC and leaves it empty. */
void vec_free(void *vec);
