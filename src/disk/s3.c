/* Objects cannot be appended to, so a file is an empty object of its name and a run of segments,
 * "NAME_POSITION". Each sync writes one. The listing is read once, and then kept in memory.
 *
 * 1. A key is only ever given the same bytes, so a request that arrives late harms nothing.
 * 2. Segments are written first to last and removed last to first, so a file is always a prefix of
 *    what was appended.
 */
#include "disk/s3.h"

#include "base/map.h"
#include "base/thread.h"
#include "disk/s3_client.h"

#include <inttypes.h>
#include <stdio.h>

#define SEGMENT_BYTES (32 * MIB)

struct segment {
    uint64_t position;
    uint64_t size; /* 0 if its upload failed, and it may or may not be there */
};

struct listed_file {
    VEC(struct segment) segments;
};

struct bucket {
    struct disk disk;
    char *url;
    struct s3_client *client;
    pthread_mutex_t lock; /* guards the rest, and is never held across a request */
    struct map files;
    unsigned references; /* its own, and one for each open file */
};

struct bucket_file {
    struct disk_file file;
    struct bucket *bucket;
    struct disk_name name;
    struct buf unsent;
    uint64_t sent_bytes;
};

struct segment_key {
    char text[sizeof(struct disk_name) + 24];
};

static struct bucket *bucket_of(struct disk *disk)
{
    return CONTAINER_OF(disk, struct bucket, disk);
}

static struct bucket_file *file_of(struct disk_file *handle)
{
    return CONTAINER_OF(handle, struct bucket_file, file);
}

static struct segment_key segment_key(const char *name, uint64_t position)
{
    struct segment_key key;
    snprintf(key.text, sizeof key.text, "%s_%016" PRIx64, name, position);
    return key;
}

static void listed_file_free(void *file)
{
    if (file != NULL)
        vec_free(&((struct listed_file *)file)->segments);
    free(file);
}

static uint64_t size_of(const struct listed_file *file)
{
    uint64_t size = 0;
    vec_each(segment, &file->segments)
        size += segment->position == size ? segment->size : 0;
    return size;
}

/* Notes a file, and a segment of it unless that is NULL. */
static void note(struct bucket *bucket, struct view name, const struct segment *segment)
{
    LOCKED(&bucket->lock);
    struct listed_file *file = map_get(&bucket->files, name);
    if (file == NULL)
        map_put(&bucket->files, name, file = mem_zeroed(sizeof *file));
    if (segment != NULL)
        vec_push(&file->segments, *segment);
}

static bool look_up(struct bucket *bucket, const char *name, uint64_t *size)
{
    LOCKED(&bucket->lock);
    const struct listed_file *file = map_get(&bucket->files, view_text(name));
    *size = file ? size_of(file) : 0;
    return file != NULL;
}

static enum status open_file(struct disk *disk, const char *name, enum disk_mode mode,
                             struct disk_file **out, struct error *err)
{
    struct bucket *bucket = bucket_of(disk);
    uint64_t size;
    bool exists = look_up(bucket, name, &size);
    if (exists == disk_mode_creates(mode))
        return error_set(err, exists ? ERR_IO : ERR_NOT_FOUND, "%s in %s %s", name, bucket->url,
                         exists ? "exists" : "does not exist");
    if (!exists) {
        note(bucket, view_text(name), NULL);
        TRY(s3_put(bucket->client, name, view_text(""), err));
    }
    struct bucket_file *file = mem_zeroed(sizeof *file);
    *file = (struct bucket_file){{disk->ops, size}, bucket};
    snprintf(file->name.text, sizeof file->name.text, "%s", name);
    LOCKED(&bucket->lock);
    bucket->references++;
    *out = &file->file;
    return OK;
}

static enum status send_unsent(struct bucket_file *file, struct error *err)
{
    struct bucket *bucket = file->bucket;
    if (file->unsent.size == 0)
        return OK;
    enum status status = s3_put(bucket->client, segment_key(file->name.text, file->sent_bytes).text,
                                buf_view(&file->unsent), err);
    note(bucket, view_text(file->name.text),
         &(struct segment){file->sent_bytes, status == OK ? file->unsent.size : 0});
    file->sent_bytes += file->unsent.size;
    file->unsent.size = 0;
    return status;
}

static enum status append(struct disk_file *handle, struct view bytes, struct error *err)
{
    struct bucket_file *file = file_of(handle);
    buf_put_view(&file->unsent, bytes);
    return file->unsent.size >= SEGMENT_BYTES ? send_unsent(file, err) : OK;
}

static enum status sync_file(struct disk_file *handle, struct error *err)
{
    return send_unsent(file_of(handle), err);
}

static enum status find_segment(struct bucket_file *file, uint64_t position, struct segment *out,
                                struct error *err)
{
    LOCKED(&file->bucket->lock);
    const struct listed_file *listed = map_get(&file->bucket->files, view_text(file->name.text));
    if (listed == NULL)
        return error_set(err, ERR_NOT_FOUND, "%s has been removed", file->name.text);
    vec_each(segment, &listed->segments) {
        *out = *segment;
        if (position >= segment->position && position - segment->position < segment->size)
            return OK;
    }
    return error_set(err, ERR_CORRUPT, "%s in %s is cut short", file->name.text, file->bucket->url);
}

static enum status read_file(struct disk_file *handle, uint64_t position, const struct iovec *parts,
                             int count, struct error *err)
{
    struct bucket_file *file = file_of(handle);
    uint64_t end = position;
    for (int i = 0; i < count; i++)
        end += parts[i].iov_len;
    OWNED(buf_free) struct buf fetched = {0};
    struct view rest = {0};
    for (int i = 0; i < count; i++) {
        for (size_t done = 0, size; done < parts[i].iov_len; done += size, position += size) {
            struct segment segment = {0};
            if (rest.size == 0) {
                TRY(find_segment(file, position, &segment, err));
                TRY(s3_get(file->bucket->client,
                           segment_key(file->name.text, segment.position).text,
                           position - segment.position,
                           MIN(end, segment.position + segment.size) - position, &fetched, err));
                rest = buf_view(&fetched);
            }
            size = MIN(rest.size, parts[i].iov_len - done);
            memcpy((uint8_t *)parts[i].iov_base + done, rest.data, size);
            rest = view_from(rest, size);
        }
    }
    return OK;
}

static bool last_segment(struct bucket *bucket, const char *name, struct segment *out)
{
    LOCKED(&bucket->lock);
    struct listed_file *file = map_get(&bucket->files, view_text(name));
    if (file == NULL || file->segments.count == 0)
        return false;
    *out = file->segments.items[--file->segments.count];
    return true;
}

static enum status remove_file(struct disk *disk, const char *name, struct error *err)
{
    struct bucket *bucket = bucket_of(disk);
    if (!look_up(bucket, name, &(uint64_t){0}))
        return OK;
    for (struct segment segment; last_segment(bucket, name, &segment);) {
        if (s3_delete(bucket->client, segment_key(name, segment.position).text, err) != OK) {
            note(bucket, view_text(name), &segment);
            return err->code;
        }
    }
    TRY(s3_delete(bucket->client, name, err));
    LOCKED(&bucket->lock);
    listed_file_free(map_remove(&bucket->files, view_text(name)));
    return OK;
}

static enum status list_files(struct disk *disk, disk_visit *visit, void *context,
                              struct error *err)
{
    (void)err;
    struct bucket *bucket = bucket_of(disk);
    LOCKED(&bucket->lock);
    for (struct map_walk walk = {0}; map_next(&bucket->files, &walk);) {
        OWNED(mem_release) char *name = view_to_text(walk.key);
        visit(context, name, size_of(walk.value));
    }
    return OK;
}

static void release(struct disk *disk)
{
    struct bucket *bucket = bucket_of(disk);
    {
        LOCKED(&bucket->lock);
        if (--bucket->references > 0)
            return;
    }
    s3_client_free(bucket->client);
    map_free_with(&bucket->files, listed_file_free);
    free(bucket->url);
    free(bucket);
}

static void close_file(struct disk_file *handle)
{
    struct bucket_file *file = file_of(handle);
    release(&file->bucket->disk);
    buf_free(&file->unsent);
    free(file);
}

static const struct disk_ops bucket_ops = {
    .open = open_file,
    .remove = remove_file,
    .list = list_files,
    .measure = s3_measure,
    .free = release,
    .append = append,
    .sync = sync_file,
    .read = read_file,
    .close = close_file,
};

/* What lies deeper belongs to a longer prefix. */
static void note_object(void *bucket, const char *key, uint64_t size)
{
    const char *at = strchr(key, '_');
    if (strchr(key, '/') != NULL)
        return;
    if (at == NULL)
        note(bucket, view_text(key), NULL);
    else
        note(bucket, view_of(key, (size_t)(at - key)),
             &(struct segment){strtoull(at + 1, NULL, 16), size});
}

enum status s3_disk_open(const char *url, struct disk **out, struct error *err)
{
    struct bucket *bucket = mem_zeroed(sizeof *bucket);
    bucket->url = mem_text(url);
    bucket->disk = (struct disk){&bucket_ops, bucket->url, (uintptr_t)bucket, REMOTE_READ_BYTES};
    bucket->references = 1;
    pthread_mutex_init(&bucket->lock, NULL);
    if (s3_client_new(url, &bucket->client, err) != OK ||
        s3_list_after(bucket->client, "", note_object, bucket, err) != OK) {
        release(&bucket->disk);
        return err->code;
    }
    *out = &bucket->disk;
    return OK;
}
