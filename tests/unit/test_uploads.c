/* Uploads in parts and buckets, where a test needs the clock or an exact order of events. */
#include "object/bucket_tree.h"
#include "object/uploads.h"
#include "rig.h"

static struct uuid start_upload(struct rig *rig)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    struct upload upload = {.name = view_text("warehouse/k"), .attributes = view_text("")};
    upload_create(&batch, &upload, rig->now_ms);
    assert_ok(batch_commit(&batch, &err));
    return upload.id;
}

static struct uuid put_part(struct rig *rig, struct uuid id, int64_t number)
{
    OWNED(blob_writer_free) struct blob_writer *writer = blob_writer_new(rig->lake.blobs);
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    OWNED(arena_free) struct arena arena = {0};
    assert_ok(blob_write(writer, view_text("part"), &err));
    assert_ok(blob_finish(writer, &err));
    struct upload upload;
    assert_ok(upload_read(&batch, &arena, id, &upload, &err));
    struct upload_part part = {number, {blob_stage(writer, &batch), 4, rig->now_ms}};
    assert_ok(upload_put_part(&batch, &upload, part, &err));
    assert_ok(batch_commit(&batch, &err));
    return part.target.blob;
}

static bool blob_exists(struct rig *rig, struct uuid blob)
{
    OWNED(blob_close) struct blob_reader *reader = NULL;
    return blob_open(rig->lake.blobs, blob, &reader, &(struct error){0}) == OK;
}

static void only_idle_uploads_expire(void **state)
{
    struct rig *rig = *state;
    struct uuid busy = start_upload(rig);
    struct uuid abandoned = put_part(rig, start_upload(rig), 1);
    struct uuid replaced = put_part(rig, busy, 1);
    rig->now_ms += UPLOAD_IDLE_MAX_MS;
    assert_ok(uploads_expire(rig->lake.meta, &rig->clock, &err));
    assert_true(blob_exists(rig, abandoned));
    struct uuid kept = put_part(rig, busy, 1);
    rig->now_ms += 1;
    rig_restart(rig);
    assert_ok(uploads_expire(rig->lake.meta, &rig->clock, &err));
    assert_false(blob_exists(rig, abandoned) || blob_exists(rig, replaced));
    assert_true(blob_exists(rig, kept));
}

static void a_part_that_races_with_an_abort_is_not_left_behind(void **state)
{
    struct rig *rig = *state;
    struct uuid id = start_upload(rig);
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    OWNED(arena_free) struct arena arena = {0};
    struct upload upload;
    assert_ok(upload_read(&batch, &arena, id, &upload, &err));
    assert_ok(upload_end(&batch, &upload, &err));
    put_part(rig, id, 1);
    assert_status(batch_commit(&batch, &err), ERR_CONFLICT);
}

static void a_name_that_races_with_its_buckets_deletion_is_refused(void **state)
{
    struct rig *rig = *state;
    struct view bucket = view_text("photos");
    OWNED(batch_free) struct meta_batch batch = {.meta = rig->lake.meta};
    assert_ok(bucket_create(&batch, bucket, rig->now_ms, &err));
    assert_ok(batch_commit(&batch, &err));
    batch_free(&batch);
    struct named_blob target = {put_part(rig, start_upload(rig), 1), 4};
    assert_ok(bucket_enter(&batch, bucket, &err));
    assert_ok(name_put(&batch, "photos/k", target, &err));
    assert_ok(bucket_delete(rig->lake.meta, bucket, &err));
    assert_status(batch_commit(&batch, &err), ERR_CONFLICT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(only_idle_uploads_expire),
        RIG_TEST(a_part_that_races_with_an_abort_is_not_left_behind),
        RIG_TEST(a_name_that_races_with_its_buckets_deletion_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
