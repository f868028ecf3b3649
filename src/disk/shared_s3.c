#include "disk/shared_s3.h"

#include "base/cursor.h"
#include "disk/s3_client.h"

#include <stdio.h>

/* Keeps the objects out of sight of a server that is not in the cluster. */
#define FOLDER "cluster/"
#define UNKNOWN_SIZE ((uint64_t)UINT32_MAX + 1)

struct shared_bucket {
    struct disk disk;
    char *url;
    struct s3_client *client;
};

struct object_key {
    char text[sizeof FOLDER + sizeof(struct disk_name)];
};

struct shared_file {
    struct disk_file file;
    struct s3_client *client;
    struct object_key key;
    struct buf unsent;
    bool sent;
};

static struct s3_client *client_of(struct disk *disk)
{
    return CONTAINER_OF(disk, struct shared_bucket, disk)->client;
}

static struct shared_file *file_of(struct disk_file *handle)
{
    return CONTAINER_OF(handle, struct shared_file, file);
}

static struct object_key object_key(const char *name)
{
    struct object_key key;
    snprintf(key.text, sizeof key.text, FOLDER "%s", name);
    return key;
}

static enum status open_file(struct disk *disk, const char *name, enum disk_mode mode,
                             struct disk_file **out, struct error *err)
{
    (void)err;
    struct shared_file *file = mem_zeroed(sizeof *file);
    bool exists = !disk_mode_creates(mode);
    *file = (struct shared_file){
        {disk->ops, exists ? UNKNOWN_SIZE : 0}, client_of(disk), object_key(name), .sent = exists};
    *out = &file->file;
    return OK;
}

static enum status append(struct disk_file *handle, struct view bytes, struct error *err)
{
    (void)err;
    ASSERT(!file_of(handle)->sent);
    buf_put_view(&file_of(handle)->unsent, bytes);
    return OK;
}

static enum status sync_file(struct disk_file *handle, struct error *err)
{
    struct shared_file *file = file_of(handle);
    if (file->sent)
        return OK;
    file->sent = true;
    enum status status = s3_put(file->client, file->key.text, buf_view(&file->unsent), err);
    buf_free(&file->unsent);
    return status;
}

static enum status read_file(struct disk_file *handle, uint64_t position, const struct iovec *parts,
                             int count, struct error *err)
{
    struct shared_file *file = file_of(handle);
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += parts[i].iov_len;
    if (size == 0)
        return OK;
    OWNED(buf_free) struct buf fetched = {0};
    TRY(s3_get(file->client, file->key.text, position, size, &fetched, err));
    struct cursor in = cursor_of(buf_view(&fetched));
    for (int i = 0; i < count; i++)
        cursor_copy(&in, parts[i].iov_base, parts[i].iov_len);
    return OK;
}

static void close_file(struct disk_file *handle)
{
    buf_free(&file_of(handle)->unsent);
    free(file_of(handle));
}

static enum status remove_file(struct disk *disk, const char *name, struct error *err)
{
    return s3_delete(client_of(disk), object_key(name).text, err);
}

struct listing {
    disk_visit *visit;
    void *context;
};

static void visit_object(void *context, const char *key, uint64_t size)
{
    const struct listing *listing = context;
    if (view_starts_with(view_text(key), view_text(FOLDER)))
        listing->visit(listing->context, key + strlen(FOLDER), size);
}

static enum status list_after(struct disk *disk, const char *name, disk_visit *visit, void *context,
                              struct error *err)
{
    return s3_list_after(client_of(disk), object_key(name).text, visit_object,
                         &(struct listing){visit, context}, err);
}

static enum status list_files(struct disk *disk, disk_visit *visit, void *context,
                              struct error *err)
{
    return list_after(disk, "", visit, context, err);
}

static void release(struct disk *disk)
{
    struct shared_bucket *bucket = CONTAINER_OF(disk, struct shared_bucket, disk);
    s3_client_free(bucket->client);
    free(bucket->url);
    free(bucket);
}

static const struct disk_ops shared_ops = {
    .open = open_file,
    .remove = remove_file,
    .list = list_files,
    .list_after = list_after,
    .measure = s3_measure,
    .free = release,
    .append = append,
    .sync = sync_file,
    .read = read_file,
    .close = close_file,
};

enum status shared_s3_open(const char *url, struct disk **out, struct error *err)
{
    struct shared_bucket *bucket = mem_zeroed(sizeof *bucket);
    bucket->url = mem_text(url);
    bucket->disk = (struct disk){&shared_ops, bucket->url, (uintptr_t)bucket, REMOTE_READ_BYTES};
    if (s3_client_new(url, &bucket->client, err) != OK) {
        release(&bucket->disk);
        return err->code;
    }
    *out = &bucket->disk;
    return OK;
}
