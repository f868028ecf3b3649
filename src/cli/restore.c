/* `restore`: sends a backup's keys, and then those of its packs that the server lacks. */
#include "cli/backup.h"

#include <inttypes.h>

/* Parcels on their way to the server. */
struct upload {
    struct copying *copying;
    FILE *file;
    char *bytes;
    size_t size;
};

static void upload_free(struct upload *upload)
{
    file_close(&upload->file);
    free(upload->bytes);
    *upload = (struct upload){upload->copying};
}

static enum status post(struct copying *copying, const char *step, struct view bytes,
                        json_t **reply, struct error *err)
{
    struct api_request request = {"POST", API_PATH("restore", copying->image, step),
                                  .bytes = bytes};
    return copying_send(copying, request, reply, err);
}

static enum status upload_send(struct upload *upload, struct error *err)
{
    if (upload->file == NULL)
        return OK;
    TRY(file_flush(upload->file, err));
    TRY(post(upload->copying, "load", view_of(upload->bytes, upload->size), NULL, err));
    upload_free(upload);
    return OK;
}

static enum status upload_add(void *context, const struct parcel *parcel, struct error *err)
{
    struct upload *upload = context;
    if (upload->file == NULL)
        upload->file = open_memstream(&upload->bytes, &upload->size);
    ASSERT(upload->file != NULL);
    parcel_write(upload->file, parcel->type, (struct view){0}, buf_view(&parcel->payload));
    if (parcel->type == PARCEL_KEYS)
        return upload_send(upload, err);
    upload->copying->progress.bytes += (int64_t)parcel->payload.size - LISTED_PLOG_BYTES;
    return OK;
}

static enum status upload_pack(struct copying *copying, const struct backup_pack *pack,
                               struct error *err)
{
    OWNED(buf_free) struct buf list = {0};
    OWNED(upload_free) struct upload upload = {copying};
    json_auto_t *held = NULL;
    TRY(backup_list_pack(&copying->folder, pack, &list, err));
    TRY(post(copying, "held", buf_view(&list), &held, err));
    if (json_is_true(json_object_get(held, "all")))
        return OK;
    TRY(backup_read_pack(&copying->folder, pack, upload_add, &upload, err));
    return upload_send(&upload, err);
}

/* Damage matters only in a PLog that is wanted, and that no other pack has. */
static enum status find_plogs(struct backup_folder *folder, unsigned scrutiny, struct error *err)
{
    struct error damage = {0};
    backup_survey_packs(folder);
    vec_each(pack, &folder->packs)
        if (backup_adopt_pack(folder, pack->name, pack, scrutiny, err) != OK)
            damage = *err;
    vec_each(wanted, &folder->wanted) {
        if (wanted->pack == NULL && damage.code != OK)
            return (*err = damage).code;
        if (wanted->pack == NULL)
            return error_set(err, ERR_CORRUPT, "%s lacks the pack with PLog %" PRIu64, folder->path,
                             wanted->plog.id);
    }
    return OK;
}

static enum status begin(struct copying *copying, bool *done, struct error *err)
{
    json_auto_t *reply = NULL;
    TRY(copying_send(copying, (struct api_request){"PUT", API_PATH("restore", copying->image)},
                     &reply, err));
    *done = json_is_true(json_object_get(reply, "done"));
    return OK;
}

static enum status finish(struct copying *copying, struct error *err)
{
    struct api_request request = {"POST", API_PATH("restore", copying->image, "finish"),
                                  .body = copying->folder.end};
    enum status status = copying_send(copying, request, NULL, err);
    /* A conflict may be with this very request, if its first reply was lost. */
    if (status != OK && status != ERR_EXISTS)
        return status;
    bool done;
    TRY(begin(copying, &done, err));
    return done ? OK : error_set(err, ERR_CONFLICT, "the restore was cancelled meanwhile");
}

static enum status load(struct copying *copying, struct error *err)
{
    struct backup_folder *folder = &copying->folder;
    OWNED(upload_free) struct upload upload = {copying};
    bool done;
    TRY(begin(copying, &done, err));
    if (done)
        return error_set(err, ERR_EXISTS, "the server has already been restored from this backup");
    copying->progress.total_bytes = json_get_integer(folder->end, "bytes");
    progress_start(&copying->progress);
    TRY(backup_read_image(folder, IMAGE_FILE, upload_add, &upload, err));
    vec_each(pack, &folder->packs)
        if (pack->is_used)
            TRY(upload_pack(copying, pack, err));
    return finish(copying, err);
}

enum status run_restore(struct invocation *call, struct error *err)
{
    OWNED(copying_free) struct copying copying = {call, {.fd = -1}, {"Restoring"}};
    bool cancels = flag_value(call, "cancel") != NULL;
    bool only_checks = flag_value(call, "dry-run") != NULL;
    if (cancels ? call->arguments.count > 0 || only_checks : call->arguments.count == 0)
        return usage_error(call, err, "'restore' needs a FOLDER, or else only --cancel");
    if (cancels)
        return copying_send(&copying, (struct api_request){"DELETE", API_PATH("restore")}, NULL,
                            err);
    TRY(backup_folder_open(&copying.folder, call->arguments.items[0], false, err));
    if (copying_read_image(&copying, IMAGE_FILE, err) != OK)
        return err->code == ERR_NOT_FOUND
                   ? error_set(err, ERR_NOT_FOUND, "%s holds no whole backup", copying.folder.path)
                   : err->code;
    TRY(find_plogs(&copying.folder, only_checks ? PACK_CHECK_BYTES : PACK_TRUST_LIST, err));
    if (!only_checks)
        TRY(load(&copying, err));
    copying_report(&copying);
    return OK;
}
