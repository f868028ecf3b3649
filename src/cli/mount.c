#include "cli/mount.h"

#include "base/clock.h"
#include "mount/mount.h"

enum {
    PATIENCE_SECONDS = 60,
    PATIENCE_MAX_SECONDS = 86400,
};

const struct flag mount_flags[] = {
    {"read-only", NULL, "refuse every change"},
    {"scratch-dir", "DIR", "for files that are being written; by default TMPDIR, or /var/tmp"},
    {"patience", "SECONDS", "how long a call waits for a server that is away; by default 60"},
    {0},
};

static const char *scratch_folder(const struct invocation *call)
{
    const char *folder = flag_value(call, "scratch-dir");
    folder = folder ? folder : getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp";
}

enum status run_mount(struct invocation *call, struct error *err)
{
    int64_t seconds = PATIENCE_SECONDS;
    const char *patience = flag_value(call, "patience");
    if (patience != NULL && (!view_to_integer(view_text(patience), &seconds) || seconds < 0 ||
                             seconds > PATIENCE_MAX_SECONDS))
        return usage_error(call, err, "--patience must be from 0 to %d", PATIENCE_MAX_SECONDS);
    const char *place = call->arguments.items[0];
    if (strncmp(place, "s3://", strlen("s3://")) == 0)
        place += strlen("s3://");
    if (strcspn(place, "/") == 0)
        return usage_error(call, err, "'mount' needs a bucket's name");
    struct mount_options options = {
        .api = &call->api,
        .place = place,
        .folder = call->arguments.items[1],
        .scratch_folder = scratch_folder(call),
        .patience_ms = seconds * SECOND_MS,
        .is_read_only = flag_value(call, "read-only") != NULL,
    };
    return mount_run(&options, err);
}
