#include "disk/file_set.h"

struct step {
    struct file_set *set;
    enum {
        CREATE,
        APPEND,
        SYNC
    } action;
    enum disk_mode mode;
    const struct view *parts;
    atomic_bool failed;
    struct error *err;
};

static enum status act(struct step *step, size_t index, struct error *err)
{
    struct file_set *set = step->set;
    struct disk_file **file = &set->files[index];
    if (step->action == CREATE)
        return disk_open(&set->disks.items[index]->disk, set->names[index].text, step->mode, file,
                         err);
    return step->action == SYNC ? disk_sync(*file, err)
                                : disk_append(*file, step->parts[index], err);
}

static void act_on_one(void *context, size_t index)
{
    struct step *step = context;
    struct error err;
    if (act(step, index, &err) != OK && !atomic_exchange(&step->failed, true))
        *step->err = err;
}

static enum status take_step(struct step *step, struct error *err)
{
    struct file_set *set = step->set;
    step->err = err;
    members_in_parallel(set->members, set->disks.count, act_on_one, step);
    if (!step->failed)
        return OK;
    /* A folder that is gone must not pass for something that was deleted. */
    return err->code = err->code == ERR_NOT_FOUND ? ERR_IO : err->code;
}

void file_set_add(struct file_set *set, struct member *member, struct disk_name name)
{
    set->names[set->disks.count] = name;
    set->disks.items[set->disks.count++] = member;
}

enum status file_set_create(struct file_set *set, enum disk_mode mode, struct error *err)
{
    return take_step(&(struct step){set, CREATE, mode}, err);
}

enum status file_set_append_each(struct file_set *set, const struct view *parts, struct error *err)
{
    return take_step(&(struct step){set, APPEND, .parts = parts}, err);
}

enum status file_set_append(struct file_set *set, struct view bytes, struct error *err)
{
    struct view parts[PIECES_MAX];
    for (size_t i = 0; i < PIECES_MAX; i++)
        parts[i] = bytes;
    return file_set_append_each(set, parts, err);
}

enum status file_set_sync(struct file_set *set, struct error *err)
{
    return take_step(&(struct step){set, SYNC}, err);
}

void file_set_close(struct file_set *set)
{
    for (size_t i = 0; i < set->disks.count; i++)
        disk_close(&set->files[i]);
}

void file_set_discard(struct file_set *set)
{
    file_set_close(set);
    for (size_t i = 0; i < set->disks.count; i++)
        (void)!disk_remove(&set->disks.items[i]->disk, set->names[i].text, &(struct error){0});
    set->disks.count = 0;
}
