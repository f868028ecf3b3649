#include "cli/backup.h"

#include "base/clock.h"
#include "cli/backup_mend.h"
#include "cli/time_flag.h"
#include "format/timestamp.h"

#include <errno.h>
#include <unistd.h>

#define PATIENCE_MS (30 * SECOND_MS)
#define RENEWAL_MS MINUTE_MS

enum {
    FIRST_PAUSE_US = 50000,
    LONGEST_PAUSE_US = 2000000
};

void copying_free(struct copying *copying)
{
    progress_stop(&copying->progress);
    backup_folder_close(&copying->folder);
}

enum status copying_send(struct copying *copying, struct api_request request, json_t **reply,
                         struct error *err)
{
    FILE *file = request.download;
    int64_t deadline_ms = 0;
    request.is_slow = true;
    for (unsigned pause_us = FIRST_PAUSE_US;; pause_us = MIN(pause_us * 3 / 2, LONGEST_PAUSE_US)) {
        enum status status = api_send(&copying->call->api, &request, reply, err);
        if (file != NULL && file_flush(file, err) != OK)
            return error_prefix(err, "%s", copying->folder.path);
        if (deadline_ms == 0)
            deadline_ms = steady_ms() + PATIENCE_MS;
        if ((status != ERR_UNAVAILABLE && status != ERR_IO) || steady_ms() > deadline_ms)
            return status;
        if (file != NULL && (fseeko(file, 0, SEEK_SET) != 0 || ftruncate(fileno(file), 0) != 0))
            return error_from_errno(err, errno, "%s", copying->folder.path);
        usleep(pause_us);
    }
}

enum status copying_read_image(struct copying *copying, const char *name, struct error *err)
{
    TRY(backup_read_image(&copying->folder, name, NULL, NULL, err));
    snprintf(copying->image, sizeof copying->image, "%s",
             json_get_text(copying->folder.head, "image"));
    return OK;
}

static void warn_of_holes(const struct backup_folder *folder)
{
    size_t saved = 0;
    size_t holed = 0;
    vec_each(wanted, &folder->wanted) {
        saved += wanted->plog.has_hole && !wanted->copy_has_hole;
        holed += wanted->copy_has_hole;
    }
    if (saved > 0)
        print_problem(
            "warning: PLogs that are damaged on the source, but whole in this backup: %zu", saved);
    if (holed > 0)
        print_problem("warning: PLogs that were already damaged when they were copied: %zu; a "
                      "restore lacks the damaged parts, unless an earlier run had copied them",
                      holed);
}

void copying_report(struct copying *copying)
{
    const struct backup_folder *folder = &copying->folder;
    int64_t time_ms = json_get_integer(folder->head, "time_ms");
    json_auto_t *summary = json_object();
    json_set_time(summary, "as_of", MIN(MAX(time_ms, 0), TIMESTAMP_MAX_MICROS / 1000));
    json_set_text(summary, "cluster_id", json_get_text(folder->head, "cluster_id"));
    json_set_integer(summary, "keys", json_get_integer(folder->end, "keys"));
    json_set_integer(summary, "bytes", json_get_integer(folder->end, "bytes"));
    json_set_integer(summary, "copied_bytes", copying->progress.bytes);
    progress_stop(&copying->progress);
    warn_of_holes(folder);
    print_members(copying->call->format, summary,
                  NAMES("as_of", "cluster_id", "keys", "bytes", "copied_bytes"));
}

static enum status download(struct copying *copying, struct api_request request, const char *name,
                            struct error *err)
{
    OWNED(file_close) FILE *file = NULL;
    TRY(backup_file_open(&copying->folder, name, "w", &file, err));
    request.download = file;
    return copying_send(copying, request, NULL, err);
}

static enum status download_pack(struct copying *copying, struct view list, struct error *err)
{
    struct api_request request = {"POST", API_PATH("backups", copying->image, "pack"),
                                  .bytes = list};
    return download(copying, request, NEW_PACK_FILE, err);
}

/* A new and empty server must never take the place of the backup that is meant to fill it. */
static enum status require_same_cluster(struct copying *copying, struct error *err)
{
    json_auto_t *old = NULL;
    enum status status = backup_read_head(&copying->folder, IMAGE_FILE, &old, err);
    if (status == ERR_NOT_FOUND)
        return OK;
    if (status != OK)
        return error_prefix(err, "cannot tell whose backup this is; use a new folder");
    if (!json_text_is(copying->call->api.status, "cluster_id", json_get_text(old, "cluster_id")))
        return error_set(err, ERR_EXISTS, "%s holds the backup of another server; use a new folder",
                         copying->folder.path);
    return OK;
}

static enum status reuse_packs(struct copying *copying, struct error *err)
{
    unsigned scrutiny =
        PACK_CAN_FETCH | (flag_value(copying->call, "verify") ? PACK_CHECK_BYTES : 0);
    int64_t renewed_ms = steady_ms();
    backup_survey_packs(&copying->folder);
    vec_each(pack, &copying->folder.packs) {
        if (backup_adopt_pack(&copying->folder, pack->name, pack, scrutiny, err) != OK)
            print_problem("%s; what it held is fetched again", err->message);
        if (steady_ms() - renewed_ms > RENEWAL_MS) {
            TRY(download_pack(copying, view_text(""), err));
            renewed_ms = steady_ms();
        }
    }
    return OK;
}

/* Fetches the PLogs from `first` on that no pack has, as many as one pack takes. */
static enum status fetch_pack(struct copying *copying, size_t first, struct error *err)
{
    struct backup_folder *folder = &copying->folder;
    OWNED(buf_free) struct buf list = {0};
    size_t bytes = 0;
    size_t end = first;
    for (size_t count = 0; end < folder->wanted.count && count < PACK_PLOGS_MAX; end++) {
        const struct wanted_plog *wanted = &folder->wanted.items[end];
        if (wanted->pack != NULL)
            continue;
        if (count++ > 0 && bytes + wanted->plog.size > PACK_BYTES)
            break;
        bytes += wanted->plog.size;
        listed_plog_put(&list, &wanted->plog);
    }
    TRY(download_pack(copying, buf_view(&list), err));
    struct backup_pack pack = {
        arena_printf(&folder->arena, "pack-%s", uuid_format(uuid_random()).text)};
    TRY(backup_adopt_pack(folder, NEW_PACK_FILE, &pack, PACK_CHECK_BYTES, err));
    if (folder->wanted.items[first].pack == NULL)
        return error_set(err, ERR_CORRUPT, "the server sent other PLogs than were asked for");
    for (size_t i = first; i < end; i++)
        if (folder->wanted.items[i].pack == pack.name && folder->wanted.items[i].copy_has_hole)
            TRY(backup_mend_plog(folder, &folder->wanted.items[i], err));
    copying->progress.bytes += (int64_t)bytes;
    return backup_file_publish(folder, NEW_PACK_FILE, pack.name, err);
}

static enum status fetch_missing(struct copying *copying, struct error *err)
{
    struct backup_folder *folder = &copying->folder;
    TRY(reuse_packs(copying, err));
    vec_each(wanted, &folder->wanted)
        copying->progress.total_bytes += wanted->pack ? 0 : wanted->plog.size;
    progress_start(&copying->progress);
    for (size_t i = 0; i < folder->wanted.count; i++)
        if (folder->wanted.items[i].pack == NULL)
            TRY(fetch_pack(copying, i, err));
    return OK;
}

enum status run_backup(struct invocation *call, struct error *err)
{
    OWNED(copying_free) struct copying copying = {call, {.fd = -1}, {"Backing up"}};
    json_auto_t *nothing = json_object();
    TRY(backup_folder_open(&copying.folder, call->arguments.items[0], true, err));
    TRY(require_same_cluster(&copying, err));
    TRY(download(&copying, (struct api_request){"POST", API_PATH("backups"), .body = nothing},
                 NEW_IMAGE_FILE, err));
    TRY(copying_read_image(&copying, NEW_IMAGE_FILE, err));
    enum status status = fetch_missing(&copying, err);
    /* Should this fail, the server lets go by itself. */
    (void)!api_call(&call->api, "DELETE", API_PATH("backups", copying.image), NULL, NULL,
                    &(struct error){0});
    TRY(status);
    TRY(backup_file_publish(&copying.folder, NEW_IMAGE_FILE, IMAGE_FILE, err));
    TRY(backup_folder_tidy(&copying.folder, err));
    copying_report(&copying);
    return OK;
}
