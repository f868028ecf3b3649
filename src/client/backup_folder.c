#include "client/backup_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static enum status failed(const struct backup_folder *folder, const char *name, struct error *err)
{
    return error_from_errno(err, errno, "%s/%s", folder->path, name);
}

static int compare_packs(const void *a, const void *b)
{
    return strcmp(((const struct backup_pack *)a)->name, ((const struct backup_pack *)b)->name);
}

static bool is_pack_name(const char *name)
{
    return view_starts_with(view_text(name), view_text("pack-")) &&
           strlen(name) == strlen("pack-") + sizeof(struct uuid_text) - 1;
}

/* Sets `is_ours` unless it has other things and no trace of a backup. */
static enum status list_packs(struct backup_folder *folder, bool *is_ours, struct error *err)
{
    DIR *listing = opendir(folder->path);
    if (listing == NULL)
        return error_from_errno(err, errno, "%s", folder->path);
    bool has_ours = false;
    bool has_others = false;
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        struct view name = view_text(entry->d_name);
        if (is_pack_name(entry->d_name))
            vec_push(&folder->packs, (struct backup_pack){arena_text(&folder->arena, name)});
        has_ours |= view_is(name, IMAGE_FILE) || view_is(name, NEW_IMAGE_FILE);
        has_others |= name.data[0] != '.' && !view_is(name, "lost+found");
    }
    closedir(listing);
    if (folder->packs.count > 0)
        qsort(folder->packs.items, folder->packs.count, sizeof *folder->packs.items, compare_packs);
    *is_ours = has_ours || folder->packs.count > 0 || !has_others;
    return OK;
}

static enum status sync_file(struct backup_folder *folder, const char *name, struct error *err)
{
    OWNED(file_close) FILE *file = NULL;
    TRY(backup_file_open(folder, name, "r", &file, err));
    return fsync(fileno(file)) == 0 ? OK : failed(folder, name, err);
}

enum status backup_folder_open(struct backup_folder *folder, const char *path, bool to_write,
                               struct error *err)
{
    folder->path = path;
    bool is_new = to_write && mkdir(path, 0700) == 0;
    if (to_write && !is_new && errno != EEXIST)
        return error_from_errno(err, errno, "%s", path);
    folder->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->fd < 0)
        return error_from_errno(err, errno, "%s", path);
    if (is_new)
        TRY(sync_file(folder, "..", err));
    if (flock(folder->fd, (to_write ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return error_set(err, ERR_UNAVAILABLE, "another backup or restore is using %s", path);
    bool is_ours = false;
    TRY(list_packs(folder, &is_ours, err));
    if (to_write && !is_ours)
        return error_set(err, ERR_INVALID, "%s is neither empty nor a backup", path);
    return OK;
}

void backup_folder_close(struct backup_folder *folder)
{
    if (folder->fd >= 0)
        close(folder->fd);
    json_decref(folder->head);
    json_decref(folder->end);
    vec_free(&folder->wanted);
    vec_free(&folder->packs);
    arena_free(&folder->arena);
}

enum status backup_file_open(struct backup_folder *folder, const char *name, const char *mode,
                             FILE **out, struct error *err)
{
    int flags = *mode == 'w' ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY;
    int fd = openat(folder->fd, name, flags | O_CLOEXEC, 0600);
    if (fd < 0)
        return failed(folder, name, err);
    *out = fdopen(fd, mode);
    ASSERT(*out != NULL);
    return OK;
}

enum status backup_file_publish(struct backup_folder *folder, const char *name,
                                const char *new_name, struct error *err)
{
    TRY(sync_file(folder, name, err));
    if (renameat(folder->fd, name, folder->fd, new_name) != 0 || fsync(folder->fd) != 0)
        return failed(folder, new_name, err);
    return OK;
}

enum status backup_folder_tidy(struct backup_folder *folder, struct error *err)
{
    unlinkat(folder->fd, NEW_PACK_FILE, 0);
    vec_each(pack, &folder->packs)
        if (!pack->is_used && unlinkat(folder->fd, pack->name, 0) != 0)
            return failed(folder, pack->name, err);
    return OK;
}

static enum status name_file(const struct backup_folder *folder, const char *name,
                             enum status status, struct error *err)
{
    return status == OK ? OK : error_prefix(err, "%s/%s", folder->path, name);
}

static enum status read_head(FILE *file, json_t **out, struct error *err)
{
    OWNED(parcel_free) struct parcel parcel = {0};
    TRY(parcel_expect(file, PARCEL_HEAD, &parcel, err));
    json_decref(*out);
    *out = json_from_view(buf_view(&parcel.payload));
    return json_get_text(*out, "cluster_id") && json_get_text(*out, "image")
               ? OK
               : error_set(err, ERR_CORRUPT, "its head is malformed");
}

enum status backup_read_head(struct backup_folder *folder, const char *name, json_t **out,
                             struct error *err)
{
    OWNED(file_close) FILE *file = NULL;
    TRY(backup_file_open(folder, name, "r", &file, err));
    return name_file(folder, name, read_head(file, out, err), err);
}

static enum status note_wanted(struct backup_folder *folder, struct view list, struct error *err)
{
    OWNED(vec_free) struct listed_plogs plogs = {0};
    TRY(listed_plogs_decode(list, &plogs, err));
    vec_each(plog, &plogs) {
        if (folder->wanted.count > 0 && vec_last(&folder->wanted)->plog.id >= plog->id)
            return error_set(err, ERR_CORRUPT, "its PLogs are out of order");
        vec_push(&folder->wanted, (struct wanted_plog){*plog});
    }
    return OK;
}

enum status backup_read_image(struct backup_folder *folder, const char *name, parcel_visit *visit,
                              void *context, struct error *err)
{
    OWNED(file_close) FILE *file = NULL;
    OWNED(parcel_free) struct parcel parcel = {0};
    TRY(backup_file_open(folder, name, "r", &file, err));
    bool is_first_time = folder->end == NULL;
    TRY(name_file(folder, name, read_head(file, &folder->head, err), err));
    int64_t count = 0;
    for (;; count++) {
        TRY(name_file(folder, name, parcel_read(file, &parcel, err), err));
        if (parcel.type != PARCEL_KEYS && parcel.type != PARCEL_LIST)
            break;
        if (parcel.type == PARCEL_LIST && is_first_time)
            TRY(name_file(folder, name, note_wanted(folder, buf_view(&parcel.payload), err), err));
        if (parcel.type == PARCEL_KEYS && visit != NULL)
            TRY(visit(context, &parcel, err));
    }
    json_decref(folder->end);
    folder->end = parcel.type == PARCEL_END ? json_from_view(buf_view(&parcel.payload)) : NULL;
    if (folder->end == NULL || json_get_integer(folder->end, "parcels") != count)
        return error_set(err, ERR_CORRUPT, "%s/%s: a part of it is missing", folder->path, name);
    return OK;
}

static int compare_ids(const void *id, const void *wanted)
{
    uint64_t a = *(const uint64_t *)id;
    uint64_t b = ((const struct wanted_plog *)wanted)->plog.id;
    return (a > b) - (a < b);
}

/* NULL unless the image wants it, and from that pack. */
static struct wanted_plog *find_wanted(struct backup_folder *folder, const struct listed_plog *plog,
                                       const char *pack)
{
    if (folder->wanted.count == 0)
        return NULL;
    struct wanted_plog *found =
        bsearch(&plog->id, folder->wanted.items, folder->wanted.count, sizeof *found, compare_ids);
    return found && found->pack == pack && listed_plog_equal(&found->plog, plog) ? found : NULL;
}

struct pack_reader {
    FILE *file;
    struct listed_plogs plogs; /* none if the pack is another cluster's */
    struct parcel parcel;
};

static void pack_reader_free(struct pack_reader *reader)
{
    file_close(&reader->file);
    vec_free(&reader->plogs);
    parcel_free(&reader->parcel);
}

static enum status read_list(struct backup_folder *folder, struct pack_reader *reader,
                             struct error *err)
{
    json_auto_t *head = NULL;
    TRY(read_head(reader->file, &head, err));
    TRY(parcel_expect(reader->file, PARCEL_LIST, &reader->parcel, err));
    TRY(listed_plogs_decode(buf_view(&reader->parcel.payload), &reader->plogs, err));
    off_t size = ftello(reader->file);
    vec_each(plog, &reader->plogs)
        size += PARCEL_HEADER_BYTES + LISTED_PLOG_BYTES + (off_t)plog->size;
    struct stat about;
    if (fstat(fileno(reader->file), &about) != 0 || about.st_size != size)
        return error_set(err, ERR_CORRUPT, "it is not of the size that its list gives");
    if (!json_text_is(head, "cluster_id", json_get_text(folder->head, "cluster_id")))
        reader->plogs.count = 0;
    return OK;
}

static enum status open_pack(struct backup_folder *folder, const char *name,
                             struct pack_reader *reader, struct error *err)
{
    TRY(backup_file_open(folder, name, "r", &reader->file, err));
    return name_file(folder, name, read_list(folder, reader, err), err);
}

enum status backup_adopt_pack(struct backup_folder *folder, const char *name,
                              struct backup_pack *pack, unsigned scrutiny, struct error *err)
{
    OWNED(pack_reader_free) struct pack_reader reader = {0};
    TRY(open_pack(folder, name, &reader, err));
    uint64_t all_bytes = 0;
    uint64_t wanted_bytes = 0;
    vec_each(plog, &reader.plogs) {
        all_bytes += plog->size;
        wanted_bytes += find_wanted(folder, plog, NULL) ? plog->size : 0;
    }
    if (wanted_bytes == 0 || (scrutiny & PACK_SKIP_SPARSE && wanted_bytes < all_bytes / 2))
        return OK;
    for (size_t i = 0; scrutiny & PACK_CHECK_BYTES && i < reader.plogs.count; i++)
        TRY(name_file(folder, name, parcel_expect(reader.file, PARCEL_PLOG, &reader.parcel, err),
                      err));
    vec_each(plog, &reader.plogs) {
        struct wanted_plog *wanted = find_wanted(folder, plog, NULL);
        if (wanted != NULL)
            wanted->pack = pack->name;
    }
    pack->is_used = true;
    return OK;
}

enum status backup_list_pack(struct backup_folder *folder, const struct backup_pack *pack,
                             struct buf *out, struct error *err)
{
    OWNED(pack_reader_free) struct pack_reader reader = {0};
    TRY(open_pack(folder, pack->name, &reader, err));
    vec_each(plog, &reader.plogs)
        if (find_wanted(folder, plog, pack->name) != NULL)
            listed_plog_put(out, plog);
    return OK;
}

enum status backup_read_pack(struct backup_folder *folder, const struct backup_pack *pack,
                             parcel_visit *visit, void *context, struct error *err)
{
    OWNED(pack_reader_free) struct pack_reader reader = {0};
    TRY(open_pack(folder, pack->name, &reader, err));
    for (size_t i = 0; i < reader.plogs.count; i++) {
        TRY(name_file(folder, pack->name,
                      parcel_expect(reader.file, PARCEL_PLOG, &reader.parcel, err), err));
        struct cursor in = cursor_of(buf_view(&reader.parcel.payload));
        struct listed_plog plog = listed_plog_take(&in);
        if (find_wanted(folder, &plog, pack->name) != NULL)
            TRY(visit(context, &reader.parcel, err));
    }
    return OK;
}
