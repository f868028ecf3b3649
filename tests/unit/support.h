/* What every C test includes. */
#pragma once

#include "disk/disk.h"

#include <cmocka.h>

/* `call` must report to `&err`, which these declare. */
#define assert_status(call, expected)                                      \
    do {                                                                   \
        struct error err = {0};                                            \
        check_status((call), (expected), &err, #call, __FILE__, __LINE__); \
    } while (0)
#define assert_ok(call) assert_status(call, OK)

void check_status(enum status got, enum status expected, const struct error *err, const char *call,
                  const char *file, int line);

#define assert_view_is(view, text) assert_views_equal(view, view_text(text))
#define assert_views_equal(got, expected) check_view(got, expected, __FILE__, __LINE__)

/* Null and empty are kept apart. */
bool views_identical(struct view a, struct view b);
void check_view(struct view got, struct view expected, const char *file, int line);

/* Appends bytes that follow from the seed. */
void put_noise(struct buf *out, size_t size, uint64_t seed);

void write_file(struct disk *disk, const char *name, struct view bytes);
void replace_file(struct disk *disk, struct disk_name name, struct view bytes);
/* Replaces the contents of `out` with what is durable. */
void load_file(struct disk *disk, const char *name, struct buf *out);

/* A temporary folder. */
struct scratch {
    char folder[256];
    char path[320];
};

void scratch_create(struct scratch *scratch);
/* It lasts until the next call. */
const char *scratch_path(struct scratch *scratch, const char *name);
void scratch_remove(struct scratch *scratch);
