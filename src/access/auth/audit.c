#include "access/auth/audit.h"

#include "base/arena.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define FILE_MAX_BYTES (64 * MIB)
#define PENDING_MAX_BYTES (64 * MIB)

enum {
    FLUSH_MS = 250,
    REFUSALS_PER_FLUSH = 250,
    OLD_FILES = 9,
};

struct audit {
    char *path;
    struct ticker *ticker;
    pthread_mutex_t writing;
    pthread_mutex_t lock; /* of the rest */
    struct buf pending;
    size_t refusals;
    int64_t left_out;
};

static int open_file(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

static void put_line(struct buf *out, json_t *event)
{
    int64_t now_ms = clock_now_ms(&system_clock);
    char when[32];
    strftime(when, sizeof when, "%Y-%m-%dT%H:%M:%S",
             gmtime_r(&(time_t){now_ms / SECOND_MS}, &(struct tm){0}));
    json_auto_t *line =
        json_pack("{so}", "time", json_sprintf("%s.%03dZ", when, (int)(now_ms % SECOND_MS)));
    json_object_update_new(line, event);
    json_to_buf(line, out);
    buf_put_u8(out, '\n');
}

void audit_add(struct audit *audit, json_t *event, bool is_refusal)
{
    LOCKED(&audit->lock);
    if ((is_refusal && audit->refusals++ >= REFUSALS_PER_FLUSH) ||
        audit->pending.size > PENDING_MAX_BYTES) {
        audit->left_out++;
        json_decref(event);
    } else {
        put_line(&audit->pending, event);
    }
}

static struct buf take_pending(struct audit *audit)
{
    LOCKED(&audit->lock);
    if (audit->left_out > 0)
        put_line(&audit->pending,
                 json_pack("{ss sI}", "event", "left-out", "count", (json_int_t)audit->left_out));
    struct buf lines = audit->pending;
    audit->pending = (struct buf){0};
    audit->refusals = 0;
    audit->left_out = 0;
    return lines;
}

static void rotate(const char *path)
{
    OWNED(arena_free) struct arena names = {0};
    for (int number = OLD_FILES; number > 0; number--)
        rename(number > 1 ? arena_printf(&names, "%s.%d", path, number - 1) : path,
               arena_printf(&names, "%s.%d", path, number));
}

/* The file is opened each time, so that other programs may rotate it too. */
void audit_flush(struct audit *audit)
{
    LOCKED(&audit->writing);
    OWNED(buf_free) struct buf lines = take_pending(audit);
    if (lines.size == 0)
        return;
    int file = open_file(audit->path);
    struct stat about = {0};
    if (file < 0 || write(file, lines.data, lines.size) != (ssize_t)lines.size ||
        fstat(file, &about) != 0 || (S_ISREG(about.st_mode) && fdatasync(file) != 0))
        log_warn("cannot write the audit log %s: %s", audit->path, strerror(errno));
    if (file >= 0)
        close(file);
    if ((size_t)about.st_size > FILE_MAX_BYTES)
        rotate(audit->path);
}

static void on_tick(void *audit)
{
    audit_flush(audit);
}

enum status audit_open(const char *path, struct audit **out, struct error *err)
{
    int file = open_file(path);
    if (file < 0)
        return error_from_errno(err, errno, "cannot open the audit log %s", path);
    close(file);
    struct audit *audit = *out = mem_zeroed(sizeof *audit);
    audit->path = mem_text(path);
    pthread_mutex_init(&audit->writing, NULL);
    pthread_mutex_init(&audit->lock, NULL);
    audit->ticker = ticker_start("audit", FLUSH_MS, on_tick, audit);
    return OK;
}

void audit_close(struct audit *audit)
{
    if (audit == NULL)
        return;
    ticker_stop(audit->ticker);
    audit_flush(audit);
    free(audit->path);
    free(audit);
}
