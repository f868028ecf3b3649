#include "support.h"

#include "base/random.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

void check_status(enum status got, enum status expected, const struct error *err, const char *call,
                  const char *file, int line)
{
    if (got != expected)
        fail_msg("%s:%d: %s gave status %d, not %d: %s", file, line, call, got, expected,
                 err->message);
}

bool views_identical(struct view a, struct view b)
{
    return a.data && b.data ? view_equal(a, b) : a.data == b.data;
}

void check_view(struct view got, struct view expected, const char *file, int line)
{
    if (!views_identical(got, expected))
        fail_msg("%s:%d: got %zu bytes '%.*s', not %zu bytes '%.*s'", file, line, got.size,
                 VIEW_ARGS(got), expected.size, VIEW_ARGS(expected));
}

void put_noise(struct buf *out, size_t size, uint64_t seed)
{
    size_t end = out->size + size;
    buf_reserve(out, size + sizeof(uint64_t));
    while (out->size < end)
        buf_put_u64(out, seeded_next(&seed));
    out->size = end;
}

void write_file(struct disk *disk, const char *name, struct view bytes)
{
    OWNED(disk_close) struct disk_file *file = NULL;
    assert_ok(disk_open(disk, name, DISK_CREATE, &file, &err));
    assert_ok(disk_append(file, bytes, &err));
    assert_ok(disk_sync(file, &err));
}

void replace_file(struct disk *disk, struct disk_name name, struct view bytes)
{
    assert_ok(disk_remove(disk, name.text, &err));
    write_file(disk, name.text, bytes);
}

void load_file(struct disk *disk, const char *name, struct buf *out)
{
    OWNED(disk_close) struct disk_file *file = NULL;
    out->size = 0;
    assert_ok(disk_open(disk, name, DISK_READ, &file, &err));
    assert_ok(disk_sync(file, &err));
    assert_ok(disk_load(file, out, &err));
}

void scratch_create(struct scratch *scratch)
{
    const char *parent = getenv("TMPDIR");
    snprintf(scratch->folder, sizeof scratch->folder, "%s/streamlake-test-XXXXXX",
             parent ? parent : "/tmp");
    assert_non_null(mkdtemp(scratch->folder));
}

const char *scratch_path(struct scratch *scratch, const char *name)
{
    snprintf(scratch->path, sizeof scratch->path, "%s/%s", scratch->folder, name);
    return scratch->path;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

void scratch_remove(struct scratch *scratch)
{
    assert_int_equal(nftw(scratch->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}
