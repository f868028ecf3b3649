#include "disk/member.h"

#include "base/log.h"
#include "base/metrics.h"

#include <inttypes.h>
#include <stdio.h>

#define RESERVE_MAX_BYTES (256 * MIB)

struct member_file {
    struct disk_file file;
    struct member *member;
    struct disk_file *real;
    struct io_queue *queue;
    unsigned attachment;
};

static struct member *member_of(struct disk *disk)
{
    return CONTAINER_OF(disk, struct member, disk);
}

static struct member_file *file_of(struct disk_file *handle)
{
    return CONTAINER_OF(handle, struct member_file, file);
}

static struct member *hold(struct disk *disk)
{
    pthread_rwlock_rdlock(&member_of(disk)->lock);
    return member_of(disk);
}

static void let_go(struct member **member)
{
    pthread_rwlock_unlock(&(*member)->lock);
}

static enum status missing(const struct member *member, struct error *err)
{
    return error_set(err, ERR_UNAVAILABLE, "disk %s is missing", member->path);
}

void member_set_health(struct member *member, enum member_health health, const char *why)
{
    enum member_health before = atomic_exchange(&member->health, health);
    if (before == MEMBER_UP && health != MEMBER_UP)
        member->down_since_ms = clock_now_ms(member->clock);
    if (before != health && why != NULL)
        log_line(health == MEMBER_UP ? LOG_INFO : LOG_WARN, "disk %s: %s", member->path, why);
}

struct disk_label {
    char text[16];
};

static struct disk_label label_of(const struct member *member)
{
    struct disk_label label;
    snprintf(label.text, sizeof label.text, "%08" PRIx32, member->id);
    return label;
}

/* A read error condemns only the file, and a full disk is not a broken one. */
static enum status note_write(struct member *member, enum status status, const struct error *err)
{
    enum member_health up = MEMBER_UP;
    if (status != OK)
        metric_add(METRIC_DISK_ERRORS, LABELS(label_of(member).text, "write"), 1);
    if (status != OK && status != ERR_FULL &&
        atomic_compare_exchange_strong(&member->health, &up, MEMBER_FAILING)) {
        member->down_since_ms = clock_now_ms(member->clock);
        log_warn("disk %s is failing: %s", member->path, err->message);
    }
    return status;
}

static enum status find_label(struct member *member, struct error *err)
{
    if (member->shared)
        return OK;
    for (uint64_t epoch = 0; epoch != member->label_epoch;) {
        OWNED(disk_close) struct disk_file *file = NULL;
        epoch = member->label_epoch;
        enum status status =
            disk_open(member->real, label_name(member->pool_id, member->id, epoch).text, DISK_READ,
                      &file, err);
        if (status != ERR_NOT_FOUND)
            return status;
    }
    return error_set(err, ERR_IO, "the label of %s is gone", member->path);
}

enum status member_check_label(struct member *member, struct error *err)
{
    OWNED(let_go) struct member *held = hold(&member->disk);
    return held->real ? find_label(held, err) : missing(held, err);
}

static enum status open_file(struct disk *disk, const char *name, enum disk_mode mode,
                             struct disk_file **out, struct error *err)
{
    OWNED(let_go) struct member *member = hold(disk);
    if (member->real == NULL)
        return missing(member, err);
    struct disk_file *real = NULL;
    if (disk_mode_creates(mode)) {
        TRY(note_write(member, find_label(member, err), err));
        OWNED(io_end) struct io_turn turn = io_begin(member->queue);
        TRY(note_write(member, disk_open(member->real, name, mode, &real, err), err));
    } else {
        TRY(disk_open(member->real, name, mode, &real, err));
    }
    struct member_file *file = mem_zeroed(sizeof *file);
    *file = (struct member_file){
        {disk->ops, real->size}, member, real, member->queue, member->attachments};
    *out = &file->file;
    return OK;
}

static enum status remove_file(struct disk *disk, const char *name, struct error *err)
{
    OWNED(let_go) struct member *member = hold(disk);
    if (member->real == NULL)
        return missing(member, err);
    OWNED(disk_close) struct disk_file *file = NULL;
    uint64_t size = disk_open(member->real, name, DISK_READ, &file, err) == OK ? file->size : 0;
    disk_close(&file);
    OWNED(io_end) struct io_turn turn = io_begin(member->queue);
    TRY(note_write(member, disk_remove(member->real, name, err), err));
    member->used_bytes -= MIN(size, member->used_bytes);
    return OK;
}

static enum status list_files(struct disk *disk, disk_visit *visit, void *context,
                              struct error *err)
{
    OWNED(let_go) struct member *member = hold(disk);
    return member->real ? member->real->ops->list(member->real, visit, context, err)
                        : missing(member, err);
}

static enum status list_after(struct disk *disk, const char *name, disk_visit *visit, void *context,
                              struct error *err)
{
    OWNED(let_go) struct member *member = hold(disk);
    if (member->real == NULL)
        return missing(member, err);
    const struct disk_ops *ops = member->real->ops;
    return ops->list_after ? ops->list_after(member->real, name, visit, context, err)
                           : ops->list(member->real, visit, context, err);
}

static enum status measure(struct disk *disk, struct disk_space *out, struct error *err)
{
    OWNED(let_go) struct member *member = hold(disk);
    if (member->real == NULL)
        return missing(member, err);
    TRY(disk_measure(member->real, out, err));
    uint64_t used = member->used_bytes;
    out->capacity_bytes = MIN(out->capacity_bytes, member->limit_bytes);
    out->free_bytes = MIN(out->free_bytes, member->limit_bytes - MIN(used, member->limit_bytes));
    return OK;
}

static enum status append(struct disk_file *handle, struct view bytes, struct error *err)
{
    struct member_file *file = file_of(handle);
    if (file->attachment != file->member->attachments)
        return missing(file->member, err);
    OWNED(io_end) struct io_turn turn = io_begin(file->queue);
    TRY(note_write(file->member, disk_append(file->real, bytes, err), err));
    file->member->used_bytes += file->member->shared ? 0 : bytes.size;
    metric_add(METRIC_DISK_WRITTEN, LABELS(label_of(file->member).text), (double)bytes.size);
    return OK;
}

static enum status sync_file(struct disk_file *handle, struct error *err)
{
    struct member_file *file = file_of(handle);
    if (file->attachment != file->member->attachments)
        return missing(file->member, err);
    OWNED(io_end) struct io_turn turn = io_begin(file->queue);
    int64_t began_us = steady_us();
    TRY(note_write(file->member, disk_sync(file->real, err), err));
    metric_time(METRIC_DISK_SYNC_TIME, LABELS(label_of(file->member).text), began_us);
    handle->size = file->real->size;
    return OK;
}

static enum status read_file(struct disk_file *handle, uint64_t position, const struct iovec *parts,
                             int count, struct error *err)
{
    struct member_file *file = file_of(handle);
    OWNED(io_end) struct io_turn turn = io_begin(file->queue);
    enum status status = disk_read(file->real, position, parts, count, err);
    size_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += parts[i].iov_len;
    if (status == OK)
        metric_add(METRIC_DISK_READ, LABELS(label_of(file->member).text), (double)bytes);
    else if (status != ERR_NOT_FOUND) /* on S3, a file that was removed meanwhile */
        metric_add(METRIC_DISK_ERRORS, LABELS(label_of(file->member).text, "read"), 1);
    return status;
}

static void close_file(struct disk_file *handle)
{
    disk_close(&file_of(handle)->real);
    free(file_of(handle));
}

static const struct disk_ops member_ops = {
    .open = open_file,
    .remove = remove_file,
    .list = list_files,
    .list_after = list_after,
    .measure = measure,
    .append = append,
    .sync = sync_file,
    .read = read_file,
    .close = close_file,
};

struct member *member_new(const struct member_record *record, const struct clock *clock,
                          uint64_t limit_bytes)
{
    struct member *member = mem_zeroed(sizeof *member);
    member->disk = (struct disk){&member_ops, member->path};
    member->id = record->id;
    member->tier = record->tier;
    snprintf(member->path, sizeof member->path, "%s", record->path);
    member->clock = clock;
    member->limit_bytes = limit_bytes;
    member->role = record->role;
    member->health = MEMBER_MISSING;
    member->vacated = record->vacated;
    member->down_since_ms = clock_now_ms(clock);
    member->capacity_bytes = record->capacity_bytes;
    member->disk.read_ahead_bytes = disk_is_remote(record->path) ? REMOTE_READ_BYTES : 0;
    pthread_rwlock_init(&member->lock, NULL);
    return member;
}

void member_free(struct member *member)
{
    disk_free(member->real);
    free(member);
}

void member_attach(struct member *member, struct disk *real, struct io_queue *queue,
                   uint64_t used_bytes)
{
    pthread_rwlock_wrlock(&member->lock);
    member->real = real;
    member->queue = queue;
    member->used_bytes = used_bytes;
    member->health = MEMBER_FAILING;
    pthread_rwlock_unlock(&member->lock);
}

void member_detach(struct member *member)
{
    member_set_health(member, MEMBER_MISSING, NULL);
    pthread_rwlock_wrlock(&member->lock);
    disk_free(member->real);
    member->real = NULL;
    member->attachments++;
    member->used_bytes = 0;
    pthread_rwlock_unlock(&member->lock);
}

uint64_t member_free_bytes(struct member *member)
{
    struct disk_space space;
    return measure(&member->disk, &space, &(struct error){0}) == OK ? space.free_bytes : 0;
}

bool member_has_room(struct member *member, uint64_t bytes, enum claim claim,
                     uint64_t metadata_bytes)
{
    struct disk_space space;
    /* A disk that cannot be measured is not full: the write will tell what is wrong with it. */
    if (claim == CLAIM_METADATA || measure(&member->disk, &space, &(struct error){0}) != OK)
        return true;
    uint64_t reserve = MIN(space.capacity_bytes / 8, RESERVE_MAX_BYTES);
    reserve = (claim == CLAIM_NEW ? reserve : reserve / 4) +
              (member->tier == TIER_HOT ? metadata_bytes : 0);
    return space.free_bytes >= reserve + bytes;
}
