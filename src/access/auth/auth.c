#include "access/auth/auth.h"

#include "access/auth/caller.h"
#include "access/auth/folders.h"
#include "base/log.h"
#include "base/thread.h"

enum {
    POLL_MS = 500,
    ATTEMPTS_MAX = 20,
};

struct directory *auth_directory(struct auth *auth)
{
    LOCKED(&auth->lock);
    return directory_retain(auth->directory);
}

static enum status reload(struct auth *auth, struct error *err)
{
    OWNED(directory_release) struct directory *other = NULL;
    TRY(directory_load(auth->options.meta, &other, err));
    LOCKED(&auth->lock);
    struct directory *old = auth->directory;
    auth->directory = other;
    other = old;
    return OK;
}

/* If the copy turns out to be newer than what the batch read, the batch's commit fails. */
static enum status catch_up(struct auth *auth, struct meta_batch *batch, struct error *err)
{
    int64_t revision;
    TRY(directory_read_revision(batch, &revision, err));
    return revision == auth->directory->revision ? OK : reload(auth, err);
}

enum status auth_refresh(struct auth *auth, struct error *err)
{
    LOCKED(&auth->changing);
    OWNED(batch_free) struct meta_batch reading = {.meta = auth->options.meta};
    return catch_up(auth, &reading, err);
}

static void poll_changes(void *context)
{
    struct auth *auth = context;
    struct error err;
    bool failed = auth_refresh(auth, &err) != OK;
    if (failed && !auth->is_behind)
        log_warn("users and ACLs stay as they were last read: %s", err.message);
    auth->is_behind = failed;
}

enum status auth_open(const struct auth_options *options, struct auth **out, struct error *err)
{
    struct auth *auth = *out = mem_zeroed(sizeof *auth);
    auth->options = *options;
    auth->folders = folders_new(options->meta, options->clock);
    pthread_mutex_init(&auth->changing, NULL);
    pthread_mutex_init(&auth->lock, NULL);
    TRY(reload(auth, err));
    if (!options->enabled)
        return OK;
    TRY(audit_open(options->audit_path, &auth->audit, err));
    auth->ticker = ticker_start("auth", POLL_MS, poll_changes, auth);
    return OK;
}

void auth_close(struct auth *auth)
{
    if (auth == NULL)
        return;
    ticker_stop(auth->ticker);
    audit_close(auth->audit);
    folders_free(auth->folders);
    directory_release(&auth->directory);
    free(auth);
}

static void change_free(struct auth_change *change)
{
    batch_free(&change->batch);
    json_decref(change->events);
}

static void audit_change(struct auth *auth, const struct caller *by,
                         const struct auth_change *change, enum status status)
{
    size_t i;
    json_t *event;
    json_array_foreach(change->events, i, event) {
        if (status != OK)
            json_set_text(event, "outcome", "unknown");
        audit_add(auth->audit, caller_sign_event(by, json_incref(event)), false);
    }
    audit_flush(auth->audit);
}

enum status auth_change(struct auth *auth, const struct caller *by, auth_editor *edit,
                        void *context, struct error *err)
{
    LOCKED(&auth->changing);
    for (int attempt = 1;; attempt++) {
        OWNED(change_free) struct auth_change change = {NULL, {auth->options.meta}, json_array()};
        TRY(catch_up(auth, &change.batch, err));
        change.directory = auth->directory;
        TRY(edit(context, &change, err));
        if (change.batch.writes.count == 0)
            return OK;
        directory_stage_revision(&change.batch, change.directory);
        enum status status = batch_commit(&change.batch, err);
        if (status == ERR_CONFLICT && attempt < ATTEMPTS_MAX)
            continue;
        if (auth->audit != NULL && (status == OK || status == ERR_UNKNOWN_OUTCOME))
            audit_change(auth, by, &change, status);
        /* The change stands even if it cannot be read back, and the next poll will see it. */
        if (status == OK && reload(auth, err) != OK)
            log_warn("read the users and ACLs: %s", err->message);
        return status;
    }
}
