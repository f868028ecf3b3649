/* A PLog's bytes in memory, put together from whichever piece has each part whole. */
#pragma once

#include "store/source.h"

#define NO_HOLE UINT64_MAX

struct image {
    struct plog_group memory;
    uint64_t from;
    uint64_t first_hole;      /* the first entry that no replica has whole */
    uint64_t end_before_hole; /* of the last whole group before that */
    uint64_t end;             /* of the last group of all */
    bool in_doubt;            /* a read failed at a hole, so the entry may be there after all */
    bool unread;              /* every read failed at one */
    bool resumes;             /* a group starts after the hole, so it is no torn write */
};

/* Loads up to the record's size, from a position where a group starts. Holes are no failure. Free
 * `out` in any case. */
MUST_USE enum status image_load(struct plog_source *source, uint64_t from, struct image *out,
                                struct error *err);
/* Whether it has a hole where an entry once was. */
bool image_lacks_entries(const struct image *image, const struct plog_record *record);
/* From a position of the PLog to the end. */
struct view image_from(const struct image *image, uint64_t position);
/* Reads every replica that is there, and counts as bad those that differ from the image before
 * `end`. */
void image_compare(const struct image *image, struct plog_source *source, uint64_t end);
void image_free(struct image *image);
