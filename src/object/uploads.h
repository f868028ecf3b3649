/* Uploads in parts. Each part holds a reference to its blob. Any thread may call these.
 *
 * Putting a part also changes its upload's record, so a batch that has read that record commits
 * only if the parts are still as it found them.
 */
#pragma once

#include "base/clock.h"
#include "object/names.h"

#define KEY_UPLOAD 'm' /* upload */
#define KEY_PART 'n'   /* upload, part number */
#define UPLOAD_IDLE_MAX_MS (7 * DAY_MS)

struct upload {
    struct uuid id;
    struct view name;
    struct view attributes;
    int64_t created_ms;
    int64_t touched_ms;
    uint64_t changes;
};

struct upload_part {
    int64_t number;
    struct named_blob target;
};

struct upload_parts {
    struct upload_part *items;
    size_t count;
    size_t capacity;
};

/* Gives an upload with a name and attributes its id and times. */
void upload_create(struct meta_batch *batch, struct upload *upload, int64_t now_ms);
MUST_USE enum status upload_read(struct meta_batch *batch, struct arena *arena, struct uuid id,
                                 struct upload *out, struct error *err);

/* These take an upload that was read into the same batch. */
MUST_USE enum status upload_put_part(struct meta_batch *batch, const struct upload *upload,
                                     struct upload_part part, struct error *err);
/* In order of number. */
MUST_USE enum status upload_read_parts(struct meta_batch *batch, struct arena *arena,
                                       const struct upload *upload, struct upload_parts *out,
                                       struct error *err);
/* Removes the upload, and releases its parts. */
MUST_USE enum status upload_end(struct meta_batch *batch, const struct upload *upload,
                                struct error *err);

/* Returns whether to go on. */
typedef bool upload_visit(void *context, const struct upload *upload);

/* In no useful order. */
MUST_USE enum status uploads_scan(struct meta *meta, upload_visit *visit, void *context,
                                  struct error *err);
/* Ends the uploads whose names start with `prefix` and that got no part since `since_ms`. */
MUST_USE enum status uploads_end_idle(struct meta *meta, struct view prefix, int64_t since_ms,
                                      struct error *err);

/* A chore: about once a minute is enough. */
MUST_USE static inline enum status uploads_expire(struct meta *meta, const struct clock *clock,
                                                  struct error *err)
{
    return uploads_end_idle(meta, view_text(""), clock_now_ms(clock) - UPLOAD_IDLE_MAX_MS, err);
}
