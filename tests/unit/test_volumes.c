/* Volumes against a model, under faults; their space; and their one writer. */
#include "base/checksum.h"
#include "fleet.h"
#include "volume/internal.h"

#include <inttypes.h>
#include <stdio.h>

#define TIB (UINT64_C(1) << 40)
#define WINDOW_BYTES (48 * KIB)

enum {
    WINDOWS = 4,
    SECTORS = WINDOWS * WINDOW_BYTES / VOLUME_SECTOR_BYTES,
    IMAGES = 6,
    STEPS = 400,
    SEEDS = 8,
};

/* The model covers these parts of a volume, which straddle the bounds of leaves and branches. */
static const uint64_t window_starts[WINDOWS] = {REGION_BYTES - 20 * KIB, 256 * MIB - 20 * KIB,
                                                TIB / 2 - 20 * KIB, TIB - WINDOW_BYTES};

/* A volume or a snapshot, as it ought to be. */
struct image {
    char name[32]; /* empty if there is none */
    bool may_be_missing;
    struct device *device;
    uint8_t bytes[WINDOWS * WINDOW_BYTES];
    VEC(uint32_t) since_flush[SECTORS]; /* checksums of what a crash may leave instead */
};

struct model {
    struct rig *rig;
    uint64_t random;
    unsigned names;
    struct image images[IMAGES];
};

static uint64_t below(struct model *model, uint64_t bound)
{
    return seeded_below(&model->random, bound);
}

static bool count_key(void *count, struct view key, struct view value)
{
    (void)key, (void)value;
    return ++*(size_t *)count > 0;
}

static size_t count_with_prefix(struct meta *meta, struct key prefix)
{
    size_t count = 0;
    assert_ok(meta_scan(meta, prefix, count_key, &count, &err));
    return count;
}

static bool is_snapshot(const struct image *image)
{
    return strchr(image->name, '@') != NULL;
}

static uint32_t sector_sum(const uint8_t *bytes, size_t sector)
{
    return crc32c(0, view_of(bytes + sector * VOLUME_SECTOR_BYTES, VOLUME_SECTOR_BYTES));
}

static void note_flush(struct image *image)
{
    for (size_t i = 0; i < SECTORS; i++)
        vec_free(&image->since_flush[i]);
}

static void forget(struct image *image)
{
    device_close(&image->device);
    note_flush(image);
    memset(image, 0, sizeof *image);
}

static enum status attach(struct model *model, struct image *image, struct error *err)
{
    struct volumes *volumes = model->rig->lake.volumes;
    if (image->device != NULL)
        return OK;
    return is_snapshot(image)
               ? device_open_reader(volumes, view_text(image->name), &image->device, err)
               : device_open_writer(volumes, view_text(image->name), "test", &image->device, err);
}

static enum status flush(struct image *image, struct error *err)
{
    if (image->device != NULL)
        TRY(device_flush(image->device, err));
    note_flush(image);
    return OK;
}

static void check_after_crash(struct model *model, struct image *image)
{
    OWNED(device_close) struct device *device = NULL;
    struct error failure;
    if (device_open_reader(model->rig->lake.volumes, view_text(image->name), &device, &failure)) {
        assert_true(image->may_be_missing && failure.code == ERR_NOT_FOUND);
        forget(image);
        return;
    }
    static uint8_t found[sizeof image->bytes];
    for (size_t i = 0; i < WINDOWS; i++)
        assert_ok(
            device_read(device, window_starts[i], WINDOW_BYTES, found + i * WINDOW_BYTES, &err));
    for (size_t i = 0; i < SECTORS; i++) {
        bool is_allowed = sector_sum(found, i) == sector_sum(image->bytes, i);
        vec_each(sum, &image->since_flush[i])
            is_allowed |= *sum == sector_sum(found, i);
        assert_true(is_allowed);
    }
    memcpy(image->bytes, found, sizeof found);
    image->may_be_missing = false;
    note_flush(image);
}

static void crash(struct model *model)
{
    sim_disk_stop(model->rig->disk);
    for (size_t i = 0; i < IMAGES; i++)
        device_close(&model->images[i].device);
    rig_restart(model->rig);
    for (size_t i = 0; i < IMAGES; i++)
        if (model->images[i].name[0] != 0)
            check_after_crash(model, &model->images[i]);
}

struct span {
    size_t at; /* in the model */
    size_t size;
    uint64_t offset;
};

static struct span pick_span(struct model *model)
{
    static const size_t units[] = {1, VOLUME_SECTOR_BYTES, VOLUME_BLOCK_BYTES, VOLUME_BLOCK_BYTES};
    size_t unit = units[below(model, COUNT_OF(units))];
    size_t window = below(model, WINDOWS);
    size_t first = below(model, WINDOW_BYTES / unit) * unit;
    size_t size = (1 + below(model, (WINDOW_BYTES - first) / unit)) * unit;
    return (struct span){window * WINDOW_BYTES + first, size, window_starts[window] + first};
}

static void note_change(struct image *image, size_t at, size_t size, const uint8_t *bytes)
{
    for (size_t i = at / VOLUME_SECTOR_BYTES; i * VOLUME_SECTOR_BYTES < at + size; i++)
        vec_push(&image->since_flush[i], sector_sum(image->bytes, i));
    if (bytes != NULL)
        memcpy(image->bytes + at, bytes, size);
    else
        memset(image->bytes + at, 0, size);
}

static enum status write_some(struct model *model, struct image *image, struct error *err)
{
    struct span span = pick_span(model);
    OWNED(buf_free) struct buf bytes = {0};
    put_noise(&bytes, span.size, model->random);
    note_change(image, span.at, span.size, bytes.data);
    return device_write(image->device, span.offset, buf_view(&bytes), err);
}

/* Now and then the range reaches over the holes into a later window. */
static enum status trim_some(struct model *model, struct image *image, struct error *err)
{
    struct span first = pick_span(model);
    struct span last = pick_span(model);
    if (last.at < first.at || below(model, 4) > 0)
        last = first;
    note_change(image, first.at, last.at + last.size - first.at, NULL);
    return device_zero(image->device, first.offset, last.offset + last.size - first.offset, err);
}

static enum status read_some(struct model *model, struct image *image, struct error *err)
{
    struct span span = pick_span(model);
    uint8_t found[WINDOW_BYTES];
    struct stretch stretch;
    TRY(device_read(image->device, span.offset, span.size, found, err));
    assert_memory_equal(found, image->bytes + span.at, span.size);
    TRY(device_stretch(image->device, span.offset, span.size, &stretch, err));
    assert_uint_in_range(stretch.size, 1, span.size);
    for (size_t i = 0; stretch.is_hole && i < stretch.size; i++)
        assert_int_equal(found[i], 0);
    return OK;
}

/* Into an empty place: a new volume, a clone or a snapshot. */
static enum status make(struct model *model, struct image *image, struct error *err)
{
    struct volumes *volumes = model->rig->lake.volumes;
    struct image *origin = &model->images[below(model, IMAGES)];
    char name[16];
    snprintf(name, sizeof name, "n%u", model->names++);
    bool is_copy = origin->name[0] != 0;
    bool snaps = is_copy && !is_snapshot(origin) && below(model, 3) > 0;
    TRY(flush(origin, err));
    char whole[sizeof image->name];
    snprintf(whole, sizeof whole, "%s%s%s", snaps ? origin->name : "", snaps ? "@" : "", name);
    memcpy(image->name, whole, sizeof whole);
    memmove(image->bytes, origin->bytes, sizeof image->bytes);
    image->may_be_missing = true;
    TRY(!is_copy ? volume_create(volumes, view_text(name), TIB, err)
        : snaps  ? volume_snapshot(volumes, view_text(origin->name), view_text(name), err)
                 : volume_clone(volumes, view_text(origin->name), view_text(name), err));
    image->may_be_missing = false;
    return OK;
}

static enum status delete_image(struct model *model, struct image *image, struct error *err)
{
    TRY(flush(image, err));
    device_close(&image->device);
    for (size_t i = 0; i < IMAGES; i++) {
        struct image *other = &model->images[i];
        other->may_be_missing =
            other == image || view_is(volume_name_base(view_text(other->name)), image->name);
    }
    TRY(volume_delete(model->rig->lake.volumes, view_text(image->name), true, err));
    for (size_t i = 0; i < IMAGES; i++)
        if (model->images[i].may_be_missing)
            forget(&model->images[i]);
    return OK;
}

static enum status reclaim(struct rig *rig, struct error *err)
{
    /* The first pass leaves doubts that are too young to be settled. */
    for (int twice = 0; twice < 2; twice++) {
        rig->now_ms += MINUTE_MS;
        TRY(volumes_reclaim(rig->lake.volumes, err));
    }
    return rig_maintain(rig, 0, err);
}

static enum status take_step(struct model *model, struct error *err)
{
    struct image *image = &model->images[below(model, IMAGES)];
    uint64_t choice = below(model, 100);
    if (image->name[0] == 0)
        return make(model, image, err);
    if (choice < 4)
        return delete_image(model, image, err);
    if (choice < 10)
        return reclaim(model->rig, err);
    TRY(attach(model, image, err));
    if (choice < 30 || is_snapshot(image))
        return read_some(model, image, err);
    if (choice < 50) /* A second try must not succeed unless it has stored everything. */
        return flush(image, err) == OK ? OK : flush(image, err);
    return choice < 62 ? trim_some(model, image, err) : write_some(model, image, err);
}

static void assert_nothing_is_left(struct rig *rig)
{
    assert_ok(reclaim(rig, &err));
    assert_int_equal(count_with_prefix(rig->lake.meta, key_of(KEY_VOLUMES)), 0);
    assert_int_equal(count_with_prefix(rig->lake.meta, key_of(KEY_BLOB)), 0);
}

static void live(uint64_t seed)
{
    OWNED(rig_free) struct rig *rig = rig_new(seed);
    OWNED(mem_release) struct model *model = mem_zeroed(sizeof *model);
    model->rig = rig;
    model->random = seed;
    assert_ok(rig_open(rig, &err));
    for (int step = 0; step < STEPS; step++) {
        if (step % 40 == 0)
            sim_disk_fail(rig->disk, 1 + (unsigned)below(model, 40),
                          (enum sim_fault)below(model, SIM_ERROR_RUN + 1));
        struct error failure;
        bool failed = take_step(model, &failure) != OK;
        if (failed && !sim_disk_fault_fired(rig->disk))
            fail_msg("step %d: %s", step, failure.message);
        if (failed || step % 40 == 39)
            crash(model);
    }
    for (size_t i = 0; i < IMAGES; i++)
        if (model->images[i].name[0] != 0)
            assert_ok(delete_image(model, &model->images[i], &err));
    assert_nothing_is_left(rig);
}

static void seeded_lives_agree_with_a_model(void **state)
{
    (void)state;
    int64_t seeds = SEEDS;
    const char *given = getenv("STREAMLAKE_TEST_SEEDS");
    assert_true(given == NULL || view_to_integer(view_text(given), &seeds));
    for (int64_t seed = 1; seed <= seeds; seed++) {
        print_message("seed %" PRId64 "\n", seed);
        live((uint64_t)seed);
    }
}

static struct device *open_new(struct lake *lake, const char *name)
{
    struct device *device;
    assert_ok(volume_create(lake->volumes, view_text(name), TIB, &err));
    assert_ok(device_open_writer(lake->volumes, view_text(name), "test", &device, &err));
    return device;
}

/* The bytes follow from the offset. */
static void write_noise(struct device *device, uint64_t offset, size_t size)
{
    OWNED(buf_free) struct buf bytes = {0};
    put_noise(&bytes, size, offset + 1);
    assert_ok(device_write(device, offset, buf_view(&bytes), &err));
}

static void assert_noise(struct lake *lake, const char *name, uint64_t offset, size_t size)
{
    OWNED(device_close) struct device *device = NULL;
    OWNED(buf_free) struct buf expected = {0};
    OWNED(mem_release) uint8_t *found = mem_zeroed(size);
    put_noise(&expected, size, offset + 1);
    assert_ok(device_open_reader(lake->volumes, view_text(name), &device, &err));
    assert_ok(device_read(device, offset, size, found, &err));
    assert_true(view_equal(view_of(found, size), buf_view(&expected)));
}

static void assert_uses_about(struct rig *rig, uint64_t bytes)
{
    assert_ok(reclaim(rig, &err));
    assert_uint_in_range(sim_disk_used_bytes(rig->disk), bytes, bytes + MIB / 2);
}

static void space_follows_what_is_alive(void **state)
{
    struct rig *rig = *state;
    struct volumes *volumes = rig->lake.volumes;
    uint64_t empty = sim_disk_used_bytes(rig->disk);
    struct device *device = open_new(&rig->lake, "v");
    for (uint64_t at = 0; at < 24 * MIB; at += 8 * KIB)
        write_noise(device, at, 8 * KIB);
    assert_ok(volume_snapshot(volumes, view_text("v"), view_text("all"), &err));
    assert_uses_about(rig, empty + 24 * MIB);
    for (uint64_t at = 0; at < 24 * MIB; at += 24 * KIB)
        assert_ok(device_zero(device, at, 8 * KIB, &err));
    assert_ok(volume_clone(volumes, view_text("v"), view_text("clone"), &err));
    assert_uses_about(rig, empty + 24 * MIB);

    /* The two that are left still share the blocks that are copied out. */
    assert_ok(volume_delete(volumes, view_text("v@all"), false, &err));
    assert_uses_about(rig, empty + 16 * MIB);
    assert_ok(device_zero(device, 0, TIB, &err));
    device_close(&device);
    assert_uses_about(rig, empty + 16 * MIB);
    assert_noise(&rig->lake, "clone", 24 * MIB - 8 * KIB, 8 * KIB);
    assert_ok(volume_delete(volumes, view_text("clone"), false, &err));
    assert_uses_about(rig, empty);
}

static void a_wide_volume_is_shared_cheaply_and_buried_in_steps(void **state)
{
    struct rig *rig = *state;
    struct device *device = open_new(&rig->lake, "v");
    for (uint64_t i = 0; i < 2000; i++)
        write_noise(device, i * 100 * MIB, VOLUME_BLOCK_BYTES);
    device_close(&device);
    uint64_t before = sim_disk_written_bytes(rig->disk);
    assert_ok(volume_snapshot(rig->lake.volumes, view_text("v"), view_text("s"), &err));
    assert_uint_in_range(sim_disk_written_bytes(rig->disk) - before, 1, 8 * KIB);
    assert_noise(&rig->lake, "v@s", 1999 * (100 * MIB), VOLUME_BLOCK_BYTES);
    assert_ok(volume_delete(rig->lake.volumes, view_text("v"), true, &err));
    assert_nothing_is_left(rig);
}

static void damaged_graves_keep_no_other_volume(void **state)
{
    enum {
        DAMAGED = 300
    }; /* more than a page of them, and before any real one */
    struct rig *rig = *state;
    struct lake *lake = &rig->lake;
    OWNED(batch_free) struct meta_batch batch = {.meta = lake->meta};
    for (uint64_t id = 1; id <= DAMAGED; id++)
        batch_put(&batch, volume_key_of(VOLUME_GRAVE, id), view_text("?"));
    assert_ok(batch_commit(&batch, &err));
    struct device *device = open_new(lake, "v");
    write_noise(device, 0, 8 * KIB);
    assert_ok(device_flush(device, &err));
    device_close(&device);
    assert_int_not_equal(count_with_prefix(lake->meta, key_of(KEY_BLOB)), 0);
    assert_ok(volume_delete(lake->volumes, view_text("v"), false, &err));
    assert_int_equal(volumes_reclaim(lake->volumes, &(struct error){0}), ERR_CORRUPT);
    assert_int_equal(count_with_prefix(lake->meta, key_of(KEY_VOLUMES)), DAMAGED);
    assert_int_equal(count_with_prefix(lake->meta, key_of(KEY_BLOB)), 0);
}

static void small_flushes_are_gathered(void **state)
{
    struct rig *rig = *state;
    struct device *device = open_new(&rig->lake, "v");
    for (uint64_t i = 0; i < 300; i++) {
        write_noise(device, i * 7 % 300 * VOLUME_BLOCK_BYTES, VOLUME_BLOCK_BYTES);
        assert_ok(device_flush(device, &err));
    }
    device_close(&device);
    assert_ok(reclaim(rig, &err));
    /* Its last gathering may have come too late to be stored. */
    assert_uint_in_range(count_with_prefix(rig->lake.meta, volume_keys(VOLUME_SEGMENT)), 1,
                         CROWD_SEGMENTS + 2);
    for (uint64_t i = 0; i < 300; i++)
        assert_noise(&rig->lake, "v", i * VOLUME_BLOCK_BYTES, VOLUME_BLOCK_BYTES);
}

static void no_flush_succeeds_while_a_write_is_not_stored(void **state)
{
    struct rig *rig = *state;
    struct device *device = open_new(&rig->lake, "v");
    write_noise(device, 0, 2 * MIB);
    sim_disk_set_capacity(rig->disk, sim_disk_used_bytes(rig->disk) + MIB);
    for (int twice = 0; twice < 2; twice++)
        assert_status(device_flush(device, &err), ERR_FULL);
    sim_disk_set_capacity(rig->disk, TIB);
    members_watch(rig->lake.members);
    assert_ok(device_flush(device, &err));
    sim_disk_stop(rig->disk);
    device_close(&device);
    rig_restart(rig);
    assert_noise(&rig->lake, "v", 0, 2 * MIB);
}

static void rot_gives_an_error(void **state)
{
    struct rig *rig = *state;
    OWNED(device_close) struct device *device = open_new(&rig->lake, "v");
    write_noise(device, 0, MIB);
    assert_ok(device_flush(device, &err));
    sim_disk_flip_bit(rig->disk, rig_newest_file(rig, PLOG_FILES).text, 8 * KIB);
    uint8_t bytes[VOLUME_BLOCK_BYTES];
    assert_status(device_read(device, 0, sizeof bytes, bytes, &err), ERR_CORRUPT);
    assert_ok(device_read(device, MIB / 2, sizeof bytes, bytes, &err));
}

static void reading_ahead_hides_neither_a_write_nor_rot(void **state)
{
    struct rig *rig = *state;
    OWNED(device_close) struct device *device = open_new(&rig->lake, "v");
    OWNED(buf_free) struct buf expected = {0};
    OWNED(mem_release) uint8_t *found = mem_zeroed(MIB);
    put_noise(&expected, 7 * MIB, 1);
    assert_ok(device_write(device, 0, buf_view(&expected), &err));
    assert_ok(device_flush(device, &err));
    sim_disk_flip_bit(rig->disk, rig_newest_file(rig, PLOG_FILES).text, 6 * MIB + 512 * KIB);
    for (size_t at = 0; at < 6 * MIB; at += MIB) {
        assert_ok(device_read(device, at, MIB, found, &err));
        assert_true(view_equal(view_of(found, MIB), view_of(expected.data + at, MIB)));
        memset(expected.data + at + MIB + 8 * KIB, 0, 8 * KIB);
        assert_ok(device_zero(device, at + MIB + 8 * KIB, 8 * KIB, &err));
        assert_ok(device_flush(device, &err));
    }
    assert_status(device_read(device, 6 * MIB, MIB, found, &err), ERR_CORRUPT);
}

static void a_node_that_lost_its_lease_commits_nothing(void **state)
{
    struct fleet *fleet = *state;
    struct lake *other = &fleet->nodes[1]->lake;
    OWNED(device_close) struct device *old = open_new(&fleet->nodes[0]->lake, "v");
    OWNED(device_close) struct device *new = NULL;
    write_noise(old, 0, 8 * KIB);
    assert_ok(device_flush(old, &err));
    assert_status(device_open_writer(other->volumes, view_text("v"), "b", &new, &err), ERR_EXISTS);
    assert_ok(device_zero(old, 0, 8 * KIB, &err));

    fleet_evict(fleet, 0);
    assert_ok(device_open_writer(other->volumes, view_text("v"), "b", &new, &err));
    fleet_heal(fleet, 0);
    assert_int_not_equal(device_flush(old, &(struct error){0}), OK);
    assert_noise(other, "v", 0, 8 * KIB);
}

static void a_commit_whose_answer_is_lost_is_made_again(void **state)
{
    struct fleet *fleet = *state;
    struct lake *lake = &fleet->nodes[0]->lake;
    struct device *device = open_new(lake, "v");
    for (uint64_t i = 0; i < 6; i++) {
        write_noise(device, i * MIB, 8 * KIB);
        fleet_fail_commit(fleet, 0, 1 + (int)i / 2, i % 2);
        assert_int_not_equal(device_flush(device, &(struct error){0}), OK);
        fleet_heal(fleet, 0);
        assert_ok(device_flush(device, &err));
        fleet_maintain(fleet, 0);
        assert_noise(&fleet->nodes[1]->lake, "v", i * MIB, 8 * KIB);
    }
    device_close(&device);
    assert_ok(volume_delete(lake->volumes, view_text("v"), false, &err));
    assert_ok(volumes_reclaim(fleet->nodes[fleet_steward(fleet)]->lake.volumes, &err));
    assert_int_equal(count_with_prefix(lake->meta, key_of(KEY_VOLUMES)), 0);
    assert_int_equal(count_with_prefix(lake->meta, key_of(KEY_BLOB)), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(seeded_lives_agree_with_a_model),
        RIG_TEST(space_follows_what_is_alive),
        RIG_TEST(a_wide_volume_is_shared_cheaply_and_buried_in_steps),
        RIG_TEST(damaged_graves_keep_no_other_volume),
        RIG_TEST(small_flushes_are_gathered),
        RIG_TEST(no_flush_succeeds_while_a_write_is_not_stored),
        RIG_TEST(rot_gives_an_error),
        RIG_TEST(reading_ahead_hides_neither_a_write_nor_rot),
        FLEET_TEST(a_node_that_lost_its_lease_commits_nothing),
        FLEET_TEST(a_commit_whose_answer_is_lost_is_made_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
