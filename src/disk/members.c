/* The set of members in memory, and keeping the disks' labels in step with it. */
#include "base/random.h"
#include "disk/members_internal.h"

#include <semaphore.h>
#include <stdio.h>

struct members *members_new(const struct members_options *options)
{
    struct members *members = mem_zeroed(sizeof *members);
    members->options = *options;
    members->strangers = json_array();
    pthread_mutex_init(&members->change_lock, NULL);
    pthread_mutex_init(&members->warnings_lock, NULL);
    return members;
}

void members_close(struct members *members)
{
    if (members == NULL)
        return;
    executor_stop(members->threads);
    for (size_t i = 0; i < members->count; i++)
        member_free(members->items[i]);
    vec_each(device, &members->devices)
        free(*device);
    vec_free(&members->devices);
    membership_free(&members->membership);
    json_decref(members->strangers);
    free(members);
}

struct member_roll members_roll(struct members *members)
{
    return (struct member_roll){members->count, members->items};
}

struct member *members_find(struct members *members, uint32_t id)
{
    struct member_roll roll = members_roll(members);
    vec_each(member, &roll)
        if ((*member)->id == id)
            return *member;
    return NULL;
}

uint64_t members_pool_id(const struct members *members)
{
    return members->pool_id;
}

struct redundancy members_redundancy(struct members *members, enum tier tier)
{
    return members->redundancy[tier];
}

size_t members_count_active(struct members *members, enum tier tier)
{
    size_t count = 0;
    struct member_roll roll = members_roll(members);
    vec_each(member, &roll)
        count += (*member)->tier == tier && (*member)->role == MEMBER_ACTIVE;
    return count;
}

bool members_is_salvaging(const struct members *members)
{
    return members->salvaging;
}

unsigned members_changes(const struct members *members)
{
    return members->changes;
}

static struct io_queue *queue_of(struct member *member)
{
    pthread_rwlock_rdlock(&member->lock);
    struct io_queue *queue = member->real ? member->queue : NULL;
    pthread_rwlock_unlock(&member->lock);
    return queue;
}

/* Says so once, at the first of the pool's disks on the device. */
static void warn_of_sharing(struct member_roll roll, struct member *first, json_t *warnings)
{
    OWNED(buf_free) struct buf text = {0};
    struct io_queue *queue = queue_of(first);
    size_t sharers = 0;
    vec_each(other, &roll) {
        if (queue == NULL || queue_of(*other) != queue || (*other)->tier != first->tier)
            continue;
        if (sharers++ == 0 && *other != first)
            return;
        buf_printf(&text, "%s%s", sharers > 1 ? ", " : "", (*other)->path);
    }
    if (sharers > 1)
        json_append_text(warnings, "these disks share a device, and would fail together",
                         buf_text(&text));
}

void members_list_warnings(struct members *members, json_t *warnings)
{
    struct member_roll roll = members_roll(members);
    vec_each(member, &roll)
        warn_of_sharing(roll, *member, warnings);
    LOCKED(&members->warnings_lock);
    size_t index;
    json_t *path;
    json_array_foreach(members->strangers, index, path)
        json_append_text(warnings, json_string_value(path),
                         "is listed in the settings but is not in the pool; 'streamlake pool "
                         "add-disk' or 'replace-disk' brings it in");
}

void members_name_down(struct members *members, enum tier tier, struct buf *out)
{
    struct member_roll roll = members_roll(members);
    vec_each(member, &roll)
        if ((*member)->tier == tier && (*member)->role != MEMBER_GONE &&
            (*member)->health != MEMBER_UP)
            buf_printf(out, "%s%s", out->size ? ", " : "", (*member)->path);
}

struct strand {
    struct task task;
    void (*run)(void *context, size_t index);
    void *context;
    size_t index;
    enum io_class class;
    sem_t *done;
};

static void run_strand(struct task *task)
{
    struct strand *strand = CONTAINER_OF(task, struct strand, task);
    IO_CLASS(strand->class);
    strand->run(strand->context, strand->index);
    sem_post(strand->done);
}

void members_in_parallel(struct members *members, size_t count,
                         void (*run)(void *context, size_t index), void *context)
{
    /* Background work rests between transfers, and must not hold the threads while it does. */
    size_t here = members->threads && io_class_now() < IO_CONVERSION ? MIN(count, 1) : count;
    struct strand strands[PIECES_MAX];
    sem_t done;
    sem_init(&done, 0, 0);
    for (size_t i = here; i < count; i++) {
        strands[i] = (struct strand){{run_strand}, run, context, i, io_class_now(), &done};
        executor_submit(members->threads, &strands[i].task);
    }
    for (size_t i = 0; i < here; i++)
        run(context, i);
    for (size_t left = count - here; left > 0;)
        left -= sem_wait(&done) == 0;
    sem_destroy(&done);
}

void candidate_free(struct candidate *candidate)
{
    disk_free(candidate->disk);
    membership_free(&candidate->label.membership);
    *candidate = (struct candidate){0};
}

enum status candidate_open(struct members *members, const char *path, bool create,
                           struct candidate *out, struct error *err)
{
    const struct disk_opener *opener = members->options.opener;
    TRY(opener->open(opener, path, create, &out->disk, err));
    if (strlen(out->disk->name) >= DISK_PATH_BYTES)
        return error_set(err, ERR_TOO_LARGE, "a disk's path has more than %d bytes",
                         DISK_PATH_BYTES - 1);
    if (label_read(out->disk, &out->label, err) != OK)
        return error_prefix(err, "disk %s", path);
    return OK;
}

static uint64_t limit_bytes(const struct members *members, enum tier tier)
{
    uint64_t limit = members->options.tiers[tier].disk_bytes;
    return limit ? limit : UINT64_MAX;
}

enum status candidate_describe(struct members *members, const struct candidate *candidate,
                               enum tier tier, const struct membership *membership,
                               struct member_record *out, struct error *err)
{
    struct disk_space space;
    TRY(disk_measure(candidate->disk, &space, err));
    *out = (struct member_record){.id = FIRST_MEMBER_ID, .tier = tier};
    out->capacity_bytes = MIN(space.capacity_bytes, limit_bytes(members, tier));
    snprintf(out->path, sizeof out->path, "%s", candidate->disk->name);
    while (out->id == 0 || membership_find(membership, out->id) != NULL)
        out->id = (uint32_t)random_u64();
    return OK;
}

void members_adopt(struct members *members, struct membership *next)
{
    membership_free(&members->membership);
    members->membership = *next;
    *next = (struct membership){0};
    members->pool_id = members->membership.pool_id;
    vec_each(record, &members->membership.members) {
        struct member *member = members_find(members, record->id);
        if (member == NULL) {
            member = member_new(record, members->options.clock, limit_bytes(members, record->tier));
            members->items[members->count] = member;
            members->count++;
        }
        member->role = record->role;
        member->vacated = record->vacated;
    }
    for (enum tier tier = 0; tier < TIERS; tier++)
        members->redundancy[tier] = members->membership.tiers[tier].redundancy;
    members->changes++;
}

static struct io_queue *find_queue(struct members *members, uint64_t device_id)
{
    vec_each(device, &members->devices)
        if ((*device)->id == device_id)
            return &(*device)->queue;
    struct device *device = mem_zeroed(sizeof *device);
    device->id = device_id;
    io_queue_init(&device->queue);
    vec_push(&members->devices, device);
    return &device->queue;
}

void members_attach(struct members *members, struct member *member, struct candidate *candidate)
{
    member->pool_id = members->pool_id;
    member->label_epoch = candidate->label.epoch;
    member_attach(member, candidate->disk, find_queue(members, candidate->disk->device),
                  candidate->label.used_bytes);
    candidate->disk = NULL;
}

enum status members_write_label(struct members *members, struct member *member,
                                const struct membership *membership, struct error *err)
{
    enum status status = label_write(&member->disk, member->id, membership, err);
    if (status == ERR_FULL && members_drop_ballast(members))
        status = label_write(&member->disk, member->id, membership, err);
    TRY(status);
    member->label_epoch = membership->epoch;
    label_prune(&member->disk, label_name(members->pool_id, member->id, membership->epoch));
    return OK;
}

enum status members_publish(struct members *members, struct membership *next, struct error *err)
{
    if (members_are_shared(members))
        return error_set(err, ERR_INVALID, "the disks of a cluster cannot be changed");
    /* An epoch is never used twice, even by an attempt that failed. */
    next->epoch = members->membership.epoch = MAX(next->epoch, members->membership.epoch) + 1;
    size_t written = 0;
    error_set(err, ERR_UNAVAILABLE, "too few disks are there");
    struct member_roll roll = members_roll(members);
    vec_each(member, &roll)
        if ((*member)->health != MEMBER_MISSING &&
            members_write_label(members, *member, next, err) == OK)
            written += (*member)->tier == TIER_HOT;
    if (written < members_least_replicas(members))
        return error_prefix(err, "record the pool's membership");
    members_adopt(members, next);
    return OK;
}
