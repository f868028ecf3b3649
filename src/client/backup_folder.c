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
    int fd = openat(folder->fd, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return failed(folder, name, err);
    enum status status = fsync(fd) == 0 ? OK : failed(folder, name, err);
    close(fd);
    return status;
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
    int flags = *mode == 'w' ? O_WRONLY | O_CREAT | O_TRUNC : mode[1] ? O_RDWR : O_RDONLY;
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

static struct wanted_plog *find_by_id(struct backup_folder *folder, uint64_t id)
{
    return folder->wanted.count == 0 ? NULL
                                     : bsearch(&id, folder->wanted.items, folder->wanted.count,
                                               sizeof *folder->wanted.items, compare_ids);
}

/* NULL unless the image wants it. */
static struct wanted_plog *find_wanted(struct backup_folder *folder, const struct listed_plog *copy)
{
    struct wanted_plog *found = find_by_id(folder, copy->id);
    return found && listed_plog_serves(copy, &found->plog) ? found : NULL;
}

/* NULL unless this copy is better than the one that the image has so far. */
static struct wanted_plog *find_lacking(struct backup_folder *folder,
                                        const struct listed_plog *copy)
{
    struct wanted_plog *found = find_wanted(folder, copy);
    return found && (!found->pack || (found->copy_has_hole && !copy->has_hole)) ? found : NULL;
}

static bool is_taken_from(struct backup_folder *folder, const struct listed_plog *copy,
                          const struct backup_pack *pack)
{
    const struct wanted_plog *found = find_wanted(folder, copy);
    return found != NULL && found->pack == pack->name;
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

/* After a parcel that fails its checksum, the next can still be read. */
static enum status next_plog(FILE *file, struct parcel *parcel, struct listed_plog *out,
                             struct error *err)
{
    TRY(parcel_expect(file, PARCEL_PLOG, parcel, err));
    struct cursor in = cursor_of(buf_view(&parcel->payload));
    *out = listed_plog_take(&in);
    return OK;
}

void backup_survey_packs(struct backup_folder *folder)
{
    vec_each(pack, &folder->packs) {
        OWNED(pack_reader_free) struct pack_reader reader = {0};
        if (open_pack(folder, pack->name, &reader, &(struct error){0}) != OK)
            continue; /* adopting it says why */
        vec_each(copy, &reader.plogs) {
            struct wanted_plog *wanted = find_by_id(folder, copy->id);
            if (wanted != NULL && listed_plog_serves(copy, &wanted->plog)) {
                wanted->copies += wanted->copies < UINT16_MAX;
            } else if (wanted != NULL && copy->is_open && copy->size > wanted->earlier_size) {
                wanted->earlier_pack = pack->name;
                wanted->earlier_size = copy->size;
            }
        }
    }
}

/* Leaves in the reader's list only the PLogs that are sound. */
static enum status check_plogs(struct pack_reader *reader, struct error *err)
{
    enum status status = OK;
    size_t listed = reader->plogs.count;
    reader->plogs.count = 0;
    for (size_t i = 0; i < listed; i++) {
        struct error why;
        if (next_plog(reader->file, &reader->parcel, &reader->plogs.items[reader->plogs.count],
                      &why) == OK)
            reader->plogs.count++;
        else if (status == OK)
            status = (*err = why).code;
    }
    return status;
}

enum status backup_adopt_pack(struct backup_folder *folder, const char *name,
                              struct backup_pack *pack, unsigned scrutiny, struct error *err)
{
    OWNED(pack_reader_free) struct pack_reader reader = {0};
    TRY(open_pack(folder, name, &reader, err));
    uint64_t all_bytes = 0;
    uint64_t wanted_bytes = 0;
    bool may_skip = scrutiny & PACK_CAN_FETCH;
    vec_each(copy, &reader.plogs) {
        const struct wanted_plog *wanted = find_lacking(folder, copy);
        all_bytes += copy->size;
        wanted_bytes += wanted ? copy->size : 0;
        if (wanted != NULL && wanted->plog.has_hole)
            may_skip = false;
        if (wanted != NULL && wanted->copies > 1)
            scrutiny |= PACK_CHECK_BYTES;
    }
    if (wanted_bytes == 0 || (may_skip && wanted_bytes < all_bytes / 2))
        return OK;
    enum status status = scrutiny & PACK_CHECK_BYTES ? check_plogs(&reader, err) : OK;
    bool takes_all = status == OK || !(scrutiny & PACK_CAN_FETCH);
    vec_each(copy, &reader.plogs) {
        struct wanted_plog *wanted = find_lacking(folder, copy);
        if (wanted != NULL && (takes_all || wanted->plog.has_hole)) {
            wanted->pack = pack->name;
            wanted->copy_has_hole = copy->has_hole;
            pack->is_used = true;
        }
    }
    return name_file(folder, name, status, err);
}

enum status backup_list_pack(struct backup_folder *folder, const struct backup_pack *pack,
                             struct buf *out, struct error *err)
{
    OWNED(pack_reader_free) struct pack_reader reader = {0};
    TRY(open_pack(folder, pack->name, &reader, err));
    vec_each(copy, &reader.plogs)
        if (is_taken_from(folder, copy, pack))
            listed_plog_put(out, copy);
    return OK;
}

enum status backup_read_pack(struct backup_folder *folder, const struct backup_pack *pack,
                             parcel_visit *visit, void *context, struct error *err)
{
    OWNED(pack_reader_free) struct pack_reader reader = {0};
    TRY(open_pack(folder, pack->name, &reader, err));
    size_t missing = 0;
    vec_each(copy, &reader.plogs)
        missing += is_taken_from(folder, copy, pack);
    struct error damage = {0};
    for (size_t i = 0; i < reader.plogs.count && missing > 0; i++) {
        struct listed_plog copy;
        if (next_plog(reader.file, &reader.parcel, &copy, err) != OK) {
            damage = damage.code == OK ? *err : damage;
        } else if (is_taken_from(folder, &copy, pack)) {
            TRY(visit(context, &reader.parcel, err));
            missing--;
        }
    }
    return missing > 0 ? name_file(folder, pack->name, (*err = damage).code, err) : OK;
}

/* Leaves the file at the end of its parcel. */
static enum status seek_plog(struct pack_reader *reader, uint64_t id, struct parcel *out,
                             struct error *err)
{
    struct listed_plog copy;
    for (size_t i = 0; i < reader->plogs.count; i++)
        if (next_plog(reader->file, out, &copy, err) == OK && copy.id == id)
            return OK;
    return error_set(err, ERR_CORRUPT, "it is damaged");
}

enum status backup_get_plog(struct backup_folder *folder, const char *name, uint64_t id,
                            struct parcel *out, struct error *err)
{
    OWNED(pack_reader_free) struct pack_reader reader = {0};
    TRY(open_pack(folder, name, &reader, err));
    return name_file(folder, name, seek_plog(&reader, id, out, err), err);
}

enum status backup_replace_plog(struct backup_folder *folder, const struct parcel *plog,
                                struct error *err)
{
    OWNED(pack_reader_free) struct pack_reader reader = {0};
    struct cursor in = cursor_of(buf_view(&plog->payload));
    TRY(backup_file_open(folder, NEW_PACK_FILE, "r+", &reader.file, err));
    TRY(read_list(folder, &reader, err));
    TRY(seek_plog(&reader, listed_plog_take(&in).id, &reader.parcel, err));
    ASSERT(reader.parcel.payload.size == plog->payload.size);
    if (fseeko(reader.file, -(off_t)(PARCEL_HEADER_BYTES + plog->payload.size), SEEK_CUR) != 0)
        return failed(folder, NEW_PACK_FILE, err);
    parcel_write(reader.file, PARCEL_PLOG, (struct view){0}, buf_view(&plog->payload));
    return file_flush(reader.file, err);
}
