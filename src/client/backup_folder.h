/* A backup's folder: the file `image`, and packs that hold at least the PLogs that it lists.
 *
 * 1. A file gets its name only once it is checked and durable.
 * 2. A new image replaces the old one only once all its PLogs are there, and packs go only after
 *    that. So the folder always holds a whole backup, once it has held one.
 * 3. A sound copy of a PLog is never given up for one with a hole, nor for one that is unchecked.
 */
#pragma once

#include "base/arena.h"
#include "base/random.h"
#include "format/parcel.h"

#define IMAGE_FILE "image"
#define NEW_IMAGE_FILE "partial-image"
#define NEW_PACK_FILE "partial-pack"

/* A PLog of the image. */
struct wanted_plog {
    struct listed_plog plog;
    const char *pack;         /* the one to take it from; NULL while none is known to have it */
    const char *earlier_pack; /* with the longest copy from when it was open, or NULL */
    uint32_t earlier_size;
    uint16_t copies;    /* in all the packs */
    bool copy_has_hole; /* the one in `pack` */
};

struct backup_pack {
    const char *name;
    bool is_used;
};

struct backup_folder {
    const char *path;
    int fd; /* it holds the lock; start with -1 */
    struct arena arena;
    json_t *head; /* of the image that was read last */
    json_t *end;
    VEC(struct wanted_plog) wanted; /* by id */
    VEC(struct backup_pack) packs;
};

/* To write, it is created if need be, and must hold nothing but a backup. Close it in any case. */
MUST_USE enum status backup_folder_open(struct backup_folder *folder, const char *path,
                                        bool to_write, struct error *err);
void backup_folder_close(struct backup_folder *folder);
/* `mode` is fopen's "r", "r+" or "w". */
MUST_USE enum status backup_file_open(struct backup_folder *folder, const char *name,
                                      const char *mode, FILE **out, struct error *err);
/* Makes a file durable under a new name. */
MUST_USE enum status backup_file_publish(struct backup_folder *folder, const char *name,
                                         const char *new_name, struct error *err);
/* Removes the packs that are not used, and partial files. */
MUST_USE enum status backup_folder_tidy(struct backup_folder *folder, struct error *err);

/* Gets each parcel of keys, or each PLog that is to be taken from the pack. */
typedef enum status parcel_visit(void *context, const struct parcel *parcel, struct error *err);

/* Reads only the head. */
MUST_USE enum status backup_read_head(struct backup_folder *folder, const char *name, json_t **out,
                                      struct error *err);
/* Checks a whole image, and notes what it wants. `visit` may be NULL. */
MUST_USE enum status backup_read_image(struct backup_folder *folder, const char *name,
                                       parcel_visit *visit, void *context, struct error *err);

enum pack_scrutiny {
    PACK_TRUST_LIST = 0,
    PACK_CHECK_BYTES = 1,
    PACK_CAN_FETCH = 2, /* so one that is damaged, or mostly not wanted, can be left out */
};

/* Notes what copies the packs have. Call it before adopting any. */
void backup_survey_packs(struct backup_folder *folder);
/* Chooses the file `name`, as `pack->name`, for the wanted PLogs in it that have no pack yet or a
 * worse copy. It checks the bytes if another pack has one of them too. It fails for a damaged
 * pack, but still takes those of its sound PLogs that cannot be fetched whole. */
MUST_USE enum status backup_adopt_pack(struct backup_folder *folder, const char *name,
                                       struct backup_pack *pack, unsigned scrutiny,
                                       struct error *err);
/* Adds what is to be taken from a pack to `out`, as a list. */
MUST_USE enum status backup_list_pack(struct backup_folder *folder, const struct backup_pack *pack,
                                      struct buf *out, struct error *err);
MUST_USE enum status backup_read_pack(struct backup_folder *folder, const struct backup_pack *pack,
                                      parcel_visit *visit, void *context, struct error *err);
/* Gets one PLog of a pack, and puts back one of the same size into a pack that has no name yet. */
MUST_USE enum status backup_get_plog(struct backup_folder *folder, const char *name, uint64_t id,
                                     struct parcel *out, struct error *err);
MUST_USE enum status backup_replace_plog(struct backup_folder *folder, const struct parcel *plog,
                                         struct error *err);
