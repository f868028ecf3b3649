/* What the fuzz targets share. A target's subjects are a few related parsers, and the first byte
 * of an input picks one. A parser that breaks a property fails an ASSERT. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

struct seeds {
    VEC(struct buf) inputs;
    uint8_t subject; /* that the next ones are for */
};

struct subject {
    void (*run)(struct view input);
    void (*seed)(struct seeds *seeds);
};

struct target {
    const char *name;
    const struct subject *subjects; /* ended by an empty one */
};

/* One for each fuzz_NAME.c. */
/* clang-format off */
#define EACH_TARGET(X) \
    X(backups) \
    X(batches) \
    X(columns) \
    X(commits) \
    X(disks) \
    X(files) \
    X(iceberg) \
    X(json) \
    X(kafka) \
    X(layout) \
    X(logins) \
    X(mount) \
    X(nbd) \
    X(s3) \
    X(schemas) \
    X(shapes) \
    X(text)
/* clang-format on */
#define DECLARE_TARGET(name) extern const struct subject name##_subjects[];
EACH_TARGET(DECLARE_TARGET)

/* Ended by an empty one. */
extern const struct target targets[];

void target_run(const struct target *target, struct view input);
void target_seed(const struct target *target, struct seeds *out);
void seeds_free(struct seeds *seeds);

void seed_bytes(struct seeds *seeds, struct view input);
#define seed_texts(seeds, ...) seed_each_text(seeds, (const char *const[]){__VA_ARGS__, NULL})
void seed_each_text(struct seeds *seeds, const char *const *texts);

/* A copy with no room after it, so that a read past its end is seen. The caller frees it. */
uint8_t *exact_copy(struct view bytes);
