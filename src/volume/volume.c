/* Making, resizing and deleting volumes and snapshots. */
#include "volume/internal.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

struct volumes *volumes_new(struct pool *pool, struct blobs *blobs)
{
    struct volumes *volumes = mem_zeroed(sizeof *volumes);
    *volumes = (struct volumes){pool, pool->meta, blobs};
    pthread_mutex_init(&volumes->lock, NULL);
    pthread_cond_init(&volumes->changed, NULL);
    return volumes;
}

void volumes_free(struct volumes *volumes)
{
    if (volumes == NULL)
        return;
    ASSERT(volumes->writers.count == 0);
    vec_free(&volumes->writers);
    free(volumes);
}

static enum status check_name(struct view name, struct error *err)
{
    bool is_valid = name.size > 0 && name.size <= VOLUME_NAME_MAX_BYTES && isalnum(name.data[0]);
    for (size_t i = 0; is_valid && i < name.size; i++)
        is_valid =
            isalnum(name.data[i]) || (name.data[i] != 0 && strchr("._-", name.data[i]) != NULL);
    if (!is_valid)
        return error_set(err, ERR_INVALID,
                         "a name has 1 to %d letters, digits, '.', '_' and '-', and starts with a "
                         "letter or a digit",
                         VOLUME_NAME_MAX_BYTES);
    return OK;
}

static enum status check_size(uint64_t size, struct error *err)
{
    if (size == 0 || size > VOLUME_MAX_BYTES || size % VOLUME_SECTOR_BYTES != 0)
        return error_set(err, ERR_INVALID,
                         "a volume's size is a multiple of 512 bytes, from that to 256 TiB");
    return OK;
}

static enum status refuse_snapshot(const struct volume *volume, struct error *err)
{
    if (volume_is_snapshot(volume))
        return error_set(err, ERR_INVALID, "%s is a snapshot; clone it to get a volume",
                         volume->name.text);
    return OK;
}

struct creation {
    struct volumes *volumes;
    struct view name;
    struct view origin; /* null for an empty volume */
    uint64_t size;
};

static enum status stage_origin(const struct creation *creation, struct meta_batch *batch,
                                struct volume *made, struct error *err)
{
    struct volume origin;
    TRY(volume_get(batch, creation->origin, &origin, err));
    made->size = origin.size;
    made->root = origin.root;
    made->blocks = origin.blocks;
    if (volume_is_snapshot(made)) {
        if (++origin.snapshots > VOLUME_SNAPSHOTS_MAX)
            return error_set(err, ERR_TOO_LARGE, "a volume has %d snapshots at most",
                             VOLUME_SNAPSHOTS_MAX);
        origin.version++; /* so that a deletion of all snapshots notices this one */
        volume_stage(batch, &origin);
    } else {
        made->origin = origin.name;
    }
    return tree_stage_share(batch, origin.root, err);
}

static enum status stage_creation(void *context, struct meta_batch *batch, struct error *err)
{
    const struct creation *creation = context;
    struct volume made;
    enum status status = volume_get(batch, creation->name, &made, err);
    if (status == OK)
        return error_set(err, ERR_EXISTS, "%s already exists", made.name.text);
    if (status != ERR_NOT_FOUND)
        return status;
    made = (struct volume){.id = volume_id_new(),
                           .size = creation->size,
                           .created_ms = clock_now_ms(creation->volumes->pool->clock)};
    snprintf(made.name.text, sizeof made.name.text, "%.*s", VIEW_ARGS(creation->name));
    if (creation->origin.data != NULL)
        TRY(stage_origin(creation, batch, &made, err));
    volume_stage(batch, &made);
    return OK;
}

enum status volume_create(struct volumes *volumes, struct view name, uint64_t size,
                          struct error *err)
{
    TRY(check_name(name, err));
    TRY(check_size(size, err));
    return volumes_commit(volumes, stage_creation, &(struct creation){volumes, name, .size = size},
                          err);
}

static enum status copy(struct volumes *volumes, struct view origin, struct view name,
                        struct error *err)
{
    TRY(tenant_flush(volumes, origin, err));
    return volumes_commit(volumes, stage_creation, &(struct creation){volumes, name, origin}, err);
}

enum status volume_snapshot(struct volumes *volumes, struct view name, struct view snapshot,
                            struct error *err)
{
    struct volume volume;
    TRY(check_name(snapshot, err));
    TRY(volume_find(volumes, name, &volume, err));
    TRY(refuse_snapshot(&volume, err));
    OWNED(buf_free) struct buf whole = {0};
    buf_printf(&whole, "%s@%.*s", volume.name.text, VIEW_ARGS(snapshot));
    return copy(volumes, name, buf_view(&whole), err);
}

enum status volume_clone(struct volumes *volumes, struct view origin, struct view name,
                         struct error *err)
{
    TRY(check_name(name, err));
    TRY(volume_find(volumes, origin, &(struct volume){0}, err));
    return copy(volumes, origin, name, err);
}

struct resizing {
    struct view name;
    uint64_t size;
    const struct device *trimmer; /* has emptied what is cut off; NULL if nothing may be */
};

static enum status stage_size(void *context, struct meta_batch *batch, struct error *err)
{
    const struct resizing *resizing = context;
    struct volume volume;
    TRY(volume_get(batch, resizing->name, &volume, err));
    TRY(refuse_snapshot(&volume, err));
    if (resizing->trimmer != NULL)
        TRY(tenure_require(resizing->trimmer, batch, err));
    else if (resizing->size < volume.size)
        return error_set(err, ERR_INVALID,
                         "%s has %" PRIu64 " bytes, and a smaller size would discard its end; "
                         "say --shrink if that is meant",
                         volume.name.text, volume.size);
    volume.size = resizing->size;
    volume_stage(batch, &volume);
    return OK;
}

enum status volume_resize(struct volumes *volumes, struct view name, uint64_t size, bool may_shrink,
                          struct error *err)
{
    struct volume volume;
    TRY(check_size(size, err));
    TRY(volume_find(volumes, name, &volume, err));
    OWNED(device_close) struct device *trimmer = NULL;
    if (may_shrink && size < volume.size) {
        TRY(device_open_writer(volumes, name, "a resize", &trimmer, err));
        TRY(device_zero(trimmer, size, trimmer->volume.size - size, err));
        TRY(device_flush(trimmer, err));
    }
    return volumes_commit(volumes, stage_size, &(struct resizing){name, size, trimmer}, err);
}

struct deletion {
    struct volumes *volumes;
    struct view name;
    bool with_snapshots;
};

static void stage_removal(struct meta_batch *batch, const struct volume *volume)
{
    batch_delete(batch, volume_key_named(VOLUME_RECORD, view_text(volume->name.text)));
    tree_stage_burial(batch, volume->root);
}

/* One that is made or deleted meanwhile changes the volume's record, and so spoils the commit. */
static enum status stage_snapshots_removal(struct volumes *volumes, struct meta_batch *batch,
                                           const struct volume *volume, struct error *err)
{
    OWNED(vec_free) struct volume_list snapshots = {0};
    OWNED(buf_free) struct buf prefix = {0};
    buf_printf(&prefix, "%s@", volume->name.text);
    TRY(volumes_list(volumes, buf_view(&prefix), &snapshots, err));
    vec_each(snapshot, &snapshots)
        stage_removal(batch, snapshot);
    return OK;
}

static enum status stage_deletion(void *context, struct meta_batch *batch, struct error *err)
{
    const struct deletion *deletion = context;
    struct volume volume;
    TRY(volume_get(batch, deletion->name, &volume, err));
    stage_removal(batch, &volume);
    if (volume_is_snapshot(&volume)) {
        TRY(volume_get(batch, volume_name_base(deletion->name), &volume, err));
        volume.snapshots--;
        volume_stage(batch, &volume);
        return OK;
    }
    if (volume.snapshots > 0 && !deletion->with_snapshots)
        return error_set(err, ERR_EXISTS, "%s has snapshots; say --snapshots to delete them too",
                         volume.name.text);
    TRY(tenure_stage_free(deletion->volumes, batch, deletion->name, err));
    return stage_snapshots_removal(deletion->volumes, batch, &volume, err);
}

enum status volume_delete(struct volumes *volumes, struct view name, bool with_snapshots,
                          struct error *err)
{
    TRY(volume_find(volumes, name, &(struct volume){0}, err));
    TRY(tenure_await_free(volumes, name, err));
    return volumes_commit(volumes, stage_deletion,
                          &(struct deletion){volumes, name, with_snapshots}, err);
}
