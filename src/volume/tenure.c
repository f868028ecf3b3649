/* A volume's writer has a tenure: a key that each of its commits requires.
 *
 * A tenure counts only while its writer can still commit: on this node while the device is open,
 * and on another while that node has its lease. So none has to be cleared after a crash or a
 * restore.
 */
#include "cluster/cluster.h"
#include "volume/internal.h"

#include <stdio.h>
#include <unistd.h>

enum {
    /* Clients hang up and connect again without waiting for the server to notice. */
    GRACE_MS = 1000,
    POLL_US = 10000,
};

struct tenure {
    uint64_t life; /* of the node; 0 outside a cluster */
    uint64_t token;
    struct volume_writer writer;
    bool is_live;
    bool is_leaving;
};

static struct key tenure_key(const struct device *device)
{
    return volume_key_named(VOLUME_TENURE, view_text(device->volume.name.text));
}

/* Leaves it zeroed if there is none. */
static enum status get_tenure(struct meta_batch *batch, struct key key, struct tenure *out,
                              struct error *err)
{
    OWNED(buf_free) struct buf value = {0};
    *out = (struct tenure){0};
    enum status status = batch_get(batch, key, &value, err);
    if (status != OK)
        return status == ERR_NOT_FOUND ? OK : status;
    struct cursor in = cursor_of(buf_view(&value));
    out->life = cursor_u64(&in);
    out->token = cursor_u64(&in);
    struct view writer = cursor_rest(&in);
    snprintf(out->writer.text, sizeof out->writer.text, "%.*s", VIEW_ARGS(writer));
    return in.failed ? meta_damaged(err, "a volume's writer") : OK;
}

/* Needs the lock. */
static struct device *find_writer(const struct volumes *volumes, uint64_t token)
{
    vec_each(device, &volumes->writers)
        if ((*device)->token == token)
            return *device;
    return NULL;
}

static enum status judge_tenure(struct volumes *volumes, struct meta_batch *batch, struct view name,
                                struct tenure *out, struct error *err)
{
    TRY(get_tenure(batch, volume_key_named(VOLUME_TENURE, name), out, err));
    if (out->token == 0)
        return OK;
    if (out->life != cluster_life(cluster_of(volumes->meta)))
        return meta_has_prefix(volumes->meta, key_of_u64(KEY_LEASE, out->life), &out->is_live, err);
    LOCKED(&volumes->lock);
    const struct device *device = find_writer(volumes, out->token);
    out->is_live = device != NULL;
    out->is_leaving = device != NULL && device->is_leaving;
    return OK;
}

static enum status look_at_tenure(struct volumes *volumes, struct view name, struct tenure *out,
                                  struct error *err)
{
    OWNED(batch_free) struct meta_batch unused = {.meta = volumes->meta};
    return judge_tenure(volumes, &unused, name, out, err);
}

enum status volume_find_writer(struct volumes *volumes, const struct volume *volume,
                               struct volume_writer *out, struct error *err)
{
    struct tenure tenure = {0};
    if (!volume_is_snapshot(volume))
        TRY(look_at_tenure(volumes, view_text(volume->name.text), &tenure, err));
    *out = tenure.is_live ? tenure.writer : (struct volume_writer){0};
    return OK;
}

enum status tenure_await_free(struct volumes *volumes, struct view name, struct error *err)
{
    for (int64_t deadline_ms = steady_ms() + GRACE_MS;; usleep(POLL_US)) {
        struct tenure tenure;
        TRY(look_at_tenure(volumes, name, &tenure, err));
        if (!tenure.is_live || (!tenure.is_leaving && steady_ms() >= deadline_ms))
            return OK;
    }
}

enum status tenure_stage_free(struct volumes *volumes, struct meta_batch *batch, struct view name,
                              struct error *err)
{
    struct tenure tenure;
    TRY(judge_tenure(volumes, batch, name, &tenure, err));
    if (tenure.is_live)
        return error_set(err, ERR_EXISTS, "%.*s is open for writing, by %s", VIEW_ARGS(name),
                         tenure.writer.text);
    if (tenure.token != 0)
        batch_delete(batch, volume_key_named(VOLUME_TENURE, name));
    return OK;
}

enum status tenure_require(const struct device *device, struct meta_batch *batch, struct error *err)
{
    struct tenure tenure;
    TRY(get_tenure(batch, tenure_key(device), &tenure, err));
    if (tenure.token != device->token)
        return error_set(err, ERR_FENCED, "this is no longer the volume's writer");
    return OK;
}

struct application {
    struct device *device;
    const char *who;
};

static enum status stage_take(void *context, struct meta_batch *batch, struct error *err)
{
    const struct application *application = context;
    struct device *device = application->device;
    struct volume_name name = device->volume.name;
    TRY(volume_get(batch, view_text(name.text), &device->volume, err));
    TRY(tenure_stage_free(device->volumes, batch, view_text(name.text), err));
    OWNED(buf_free) struct buf value = {0};
    buf_put_u64(&value, cluster_life(cluster_of(batch->meta)));
    buf_put_u64(&value, device->token);
    buf_put_text(&value, application->who);
    batch_put(batch, tenure_key(device), buf_view(&value));
    return OK;
}

enum status tenure_take(struct device *device, const char *who, struct error *err)
{
    struct volumes *volumes = device->volumes;
    device->token = volume_id_new();
    {
        LOCKED(&volumes->lock);
        vec_push(&volumes->writers, device);
    }
    TRY(tenure_await_free(volumes, view_text(device->volume.name.text), err));
    return volumes_commit(volumes, stage_take, &(struct application){device, who}, err);
}

void tenure_announce_leaving(struct device *device)
{
    struct volumes *volumes = device->volumes;
    LOCKED(&volumes->lock);
    while (device->visitors > 0)
        pthread_cond_wait(&volumes->changed, &volumes->lock);
    device->is_leaving = true;
}

static enum status stage_release(void *device, struct meta_batch *batch, struct error *err)
{
    TRY(tenure_require(device, batch, err));
    batch_delete(batch, tenure_key(device));
    return OK;
}

void tenure_release(struct device *device)
{
    struct volumes *volumes = device->volumes;
    /* After a failure, the sweep does it. */
    (void)!volumes_commit(volumes, stage_release, device, &(struct error){0});
    LOCKED(&volumes->lock);
    for (size_t i = 0; i < volumes->writers.count; i++)
        if (volumes->writers.items[i] == device)
            vec_remove(&volumes->writers, i, 1);
    pthread_cond_broadcast(&volumes->changed);
}

/* NULL if it is not here, or once it has left, which it does with a flush. */
static struct device *begin_visit(struct volumes *volumes, uint64_t token)
{
    LOCKED(&volumes->lock);
    struct device *device;
    while ((device = find_writer(volumes, token)) != NULL && device->is_leaving)
        pthread_cond_wait(&volumes->changed, &volumes->lock);
    if (device != NULL)
        device->visitors++;
    return device;
}

enum status tenant_flush(struct volumes *volumes, struct view name, struct error *err)
{
    struct tenure tenure;
    TRY(look_at_tenure(volumes, name, &tenure, err));
    struct device *device = begin_visit(volumes, tenure.token);
    if (device == NULL)
        return OK;
    enum status status = device_flush(device, err);
    LOCKED(&volumes->lock);
    device->visitors--;
    pthread_cond_broadcast(&volumes->changed);
    return status;
}

typedef VEC(struct volume_name) name_list;

static bool collect_name(void *names, struct view key, struct view value)
{
    (void)value;
    struct volume_name name;
    snprintf(name.text, sizeof name.text, "%.*s", VIEW_ARGS(volume_key_rest(key)));
    vec_push((name_list *)names, name);
    return true;
}

enum status tenures_sweep(struct volumes *volumes, struct error *err)
{
    OWNED(vec_free) name_list names = {0};
    TRY(meta_scan(volumes->meta, volume_keys(VOLUME_TENURE), collect_name, &names, err));
    vec_each(name, &names) {
        OWNED(batch_free) struct meta_batch batch = {.meta = volumes->meta};
        enum status status = tenure_stage_free(volumes, &batch, view_text(name->text), err);
        if (status == OK)
            status = batch_commit(&batch, err);
        if (status != ERR_EXISTS && status != ERR_CONFLICT)
            TRY(status);
    }
    return OK;
}
