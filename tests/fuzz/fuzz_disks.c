/* What is read back from a pool's disks: labels, journals, PLog records and PLogs. Each input is
 * given good checksums first, as the fuzzer could not get past them. */
#include "base/checksum.h"
#include "disk/sim.h"
#include "fuzz.h"
#include "meta/journal_replay.h"
#include "store/image.h"

static struct members *open_pool(struct disk *disk)
{
    struct members_options options = {sim_disk_opener(disk), &system_clock,
                                      .default_disk = disk->name};
    struct members *members = NULL;
    enum status status = members_open(&options, &members, &(struct error){0});
    ASSERT(status == OK);
    return members;
}

static void store(struct disk *disk, struct disk_name name, struct view bytes)
{
    enum status status = disk_store(disk, name.text, bytes, &(struct error){0});
    ASSERT(status == OK);
}

static void run_label(struct view input)
{
    struct disk *disk = sim_disk_new(1);
    struct disk_name name = label_name(1, 1, 2);
    OWNED(buf_free) struct buf twice = {0};
    for (int copy = 0; copy < 2; copy++) {
        buf_put_u32(&twice, crc32c(crc32c(0, view_text(name.text)), input));
        buf_put_view(&twice, input);
    }
    store(disk, name, buf_view(&twice));
    struct label label = {0};
    if (label_read(disk, &label, &(struct error){0}) == OK)
        vec_each(record, &label.membership.members)
            ASSERT(record->tier < TIERS && strlen(record->path) < DISK_PATH_BYTES);
    membership_free(&label.membership);
    disk_free(disk);
}

static void seed_label(struct seeds *seeds)
{
    static const char label[] = "SLDL\1\4\2\1\1\0\0\1\0\0\0\1\0\0\0\0\0\0\1\0\0\0\0\x08sim0";
    seed_bytes(seeds, view_of(label, sizeof label - 1));
}

static enum status count_commit(void *count, struct view record, struct error *err)
{
    (void)record, (void)err;
    ++*(size_t *)count;
    return OK;
}

/* The input is a run of: a byte that may start a file, a type, a number, and a sized payload. */
static void run_journal(struct view input)
{
    struct disk *disk = sim_disk_new(1);
    struct members *members = open_pool(disk);
    struct record_writer writer = {0};
    struct error err;
    bool open = false;
    size_t written = 0;
    for (struct cursor in = cursor_of(input); cursor_left(&in) > 0 && written < 64; written++) {
        uint8_t file = cursor_u8(&in);
        if (file != 0) {
            file_set_close(&writer.files);
            struct disk_name name =
                disk_name(file & 1 ? JOURNAL_FILES : CHECKPOINT_FILES, file / 2);
            open = record_writer_create(&writer, members, name, 0, &err) == OK;
        }
        uint8_t type = cursor_u8(&in);
        uint8_t number = cursor_u8(&in);
        open = open && record_write(&writer, type, number, cursor_sized(&in), &err) == OK;
    }
    file_set_close(&writer.files);
    OWNED(replayed_free) struct replayed replayed = {0};
    size_t applied = 0;
    if (journal_replay(members, count_commit, &applied, &replayed, &err) == OK)
        ASSERT(applied <= written);
    members_close(members);
    disk_free(disk);
}

static void seed_journal(struct seeds *seeds)
{
    static const char files[] = "\4\3\0\2a\0\4\5\0\5\1\5\0\0\2\5\2b\7\1\6\2b\0\2\6\2c";
    seed_bytes(seeds, view_of(files, sizeof files - 1));
}

static void run_record(struct view input)
{
    struct plog_record record;
    if (plog_record_decode(1, input, &record, &(struct error){0}) == OK)
        ASSERT(layout_width(&record.layout) <= PIECES_MAX);
}

static void seed_record(struct seeds *seeds)
{
    static const char record[] = "\1\3\0\0\0\0\0\0\x20\0\0\7\0\1\0\2\0\0\0\0\1\0\0\0\0\0";
    seed_bytes(seeds, view_of(record, sizeof record - 1));
}

/* The input is a run of sized entries. Each goes on with a place in its group to damage, or 0. */
static void run_plog(struct view input)
{
    struct disk *disk = sim_disk_new(1);
    OWNED(buf_free) struct buf file = {0};
    OWNED(plog_group_free) struct plog_group group = {0};
    bool damaged = false;
    for (struct cursor in = cursor_of(input); cursor_left(&in) > 0 && file.size < 64 * KIB;) {
        struct view payload = cursor_sized(&in);
        plog_group_add(&group, (struct view){0}, payload.data ? payload : view_text(""));
        uint8_t place = cursor_u8(&in);
        if (place == 1 && cursor_left(&in) > 0)
            continue;
        size_t start = file.size;
        buf_put_view(&file, plog_group_place(&group, 1, start));
        INVARIANT(file.data != NULL);
        file.data[start + place] ^= place > 1;
        damaged |= place > 1;
        group.size = 0;
    }
    struct plog_source source = {open_pool(disk), {{1, PLOG_LOG, PLOG_SEALED, file.size}}};
    source.record.layout = (struct plog_layout){TIER_HOT, {1, 0}, {{FIRST_MEMBER_ID}}};
    store(disk, piece_name(1, 0), buf_view(&file));
    OWNED(image_free) struct image image = {0};
    enum status status = image_load(&source, 0, &image, &(struct error){0});
    ASSERT(status == OK && image.end <= file.size && (damaged || image.end == file.size));
    source_free(&source);
    members_close(source.members);
    disk_free(disk);
}

static void seed_plog(struct seeds *seeds)
{
    static const char entries[] = "\2a\1\4bc\0\2d\x10\2e\0";
    seed_bytes(seeds, view_of(entries, sizeof entries - 1));
}

const struct subject disks_subjects[] = {
    {run_label, seed_label},
    {run_journal, seed_journal},
    {run_record, seed_record},
    {run_plog, seed_plog},
    {0},
};
