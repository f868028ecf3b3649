#include "disk/disk.h"

#include <inttypes.h>
#include <stdio.h>

enum status disk_open(struct disk *disk, const char *name, enum disk_mode mode,
                      struct disk_file **out, struct error *err)
{
    return disk->ops->open(disk, name, mode, out, err);
}

enum status disk_remove(struct disk *disk, const char *name, struct error *err)
{
    return disk->ops->remove(disk, name, err);
}

void disk_free(struct disk *disk)
{
    if (disk != NULL)
        disk->ops->free(disk);
}

struct disk_name disk_name(const char *kind, uint64_t number)
{
    struct disk_name name;
    snprintf(name.text, sizeof name.text, "%s-%016" PRIx64, kind, number);
    return name;
}

struct listing {
    const char *kind;
    struct disk_numbers *numbers;
};

static void collect(void *context, const char *name, uint64_t size)
{
    (void)size;
    struct listing *listing = context;
    const char *dash = strrchr(name, '-');
    uint64_t number = dash ? strtoull(dash + 1, NULL, 16) : 0;
    if (strcmp(disk_name(listing->kind, number).text, name) == 0)
        vec_push(listing->numbers, number);
}

static int compare_numbers(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

enum status disk_list(struct disk *disk, const char *kind, struct disk_numbers *out,
                      struct error *err)
{
    TRY(disk->ops->list(disk, collect, &(struct listing){kind, out}, err));
    if (out->count > 0)
        qsort(out->items, out->count, sizeof *out->items, compare_numbers);
    return OK;
}

static void collect_entry(void *context, const char *name, uint64_t size)
{
    struct disk_entry entry = {.size = size};
    if (snprintf(entry.name.text, sizeof entry.name.text, "%s", name) < (int)sizeof entry.name.text)
        vec_push((struct disk_entries *)context, entry);
}

enum status disk_list_all(struct disk *disk, struct disk_entries *out, struct error *err)
{
    return disk->ops->list(disk, collect_entry, out, err);
}

enum status disk_list_after(struct disk *disk, const char *name, struct disk_entries *out,
                            struct error *err)
{
    return disk->ops->list_after ? disk->ops->list_after(disk, name, collect_entry, out, err)
                                 : disk_list_all(disk, out, err);
}

enum status disk_measure(struct disk *disk, struct disk_space *out, struct error *err)
{
    return disk->ops->measure(disk, out, err);
}

enum status disk_store(struct disk *disk, const char *name, struct view bytes, struct error *err)
{
    OWNED(disk_close) struct disk_file *file = NULL;
    if (disk_open(disk, name, DISK_CREATE, &file, err) == OK &&
        disk_append(file, bytes, err) == OK && disk_sync(file, err) == OK)
        return OK;
    disk_close(&file);
    (void)!disk_remove(disk, name, &(struct error){0});
    return err->code;
}

enum status disk_load(struct disk_file *file, struct buf *out, struct error *err)
{
    return disk_read(file, 0, &(struct iovec){buf_extend(out, file->size), file->size}, 1, err);
}

enum status disk_append(struct disk_file *file, struct view bytes, struct error *err)
{
    TRY(file->ops->append(file, bytes, err));
    file->size += bytes.size;
    return OK;
}

enum status disk_sync(struct disk_file *file, struct error *err)
{
    return file->ops->sync(file, err);
}

enum status disk_read(struct disk_file *file, uint64_t position, const struct iovec *parts,
                      int count, struct error *err)
{
    return file->ops->read(file, position, parts, count, err);
}

void disk_close(struct disk_file **file)
{
    if (*file != NULL)
        (*file)->ops->close(*file);
    *file = NULL;
}
