/* All that an NBD client sends, played to a real session; and the stored forms of a volume's map.
 */
#include "access/nbd/session.h"
#include "fuzz.h"
#include "rig.h"
#include "volume/leaf.h"

#include <fcntl.h>
#include <unistd.h>

#define VOLUME_BYTES (3 * MIB)
#define INPUT_MAX_BYTES (64 * KIB) /* it fits in the socket */

static void *drain(void *socket)
{
    uint8_t bytes[64 * KIB];
    while (read(*(int *)socket, bytes, sizeof bytes) > 0)
        continue;
    return NULL;
}

static void run_session(struct view input)
{
    OWNED(rig_free) struct rig *rig = rig_new(1);
    struct error err;
    ASSERT(rig_open(rig, &err) == OK);
    struct nbd_service service = {rig->lake.volumes};
    ASSERT(volume_create(service.volumes, view_text("v"), VOLUME_BYTES, &err) == OK);
    ASSERT(volume_snapshot(service.volumes, view_text("v"), view_text("s"), &err) == OK);
    int ends[2];
    ASSERT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    ASSERT(write(ends[0], input.data, MIN(input.size, INPUT_MAX_BYTES)) >= 0);
    shutdown(ends[0], SHUT_WR);
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    pthread_t drainer = thread_start("drain", drain, &ends[0]);
    struct nbd_session session;
    nbd_session_init(&session, &service, ends[1], "here");
    nbd_session_run(&session);
    nbd_session_free(&session);
    pthread_join(drainer, NULL);
    close(ends[0]);
    close(ends[1]);

    struct volume snapshot;
    ASSERT(volume_find(service.volumes, view_text("v@s"), &snapshot, &err) == OK);
    ASSERT(snapshot.root == 0);
    /* Which also shows that the session has let go. */
    ASSERT(volume_delete(service.volumes, view_text("v"), true, &err) == OK);
}

static void put_option(struct buf *out, enum nbd_option option, struct view data)
{
    buf_put_u64(out, NBD_OPTION_MAGIC);
    buf_put_u32(out, option);
    buf_put_u32(out, (uint32_t)data.size);
    buf_put_view(out, data);
}

static void put_requests(struct buf *out)
{
    static const enum nbd_command commands[] = {
        NBD_CMD_WRITE,        NBD_CMD_FLUSH, NBD_CMD_READ, NBD_CMD_BLOCK_STATUS,
        NBD_CMD_WRITE_ZEROES, NBD_CMD_TRIM,  NBD_CMD_DISC};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        buf_put_u32(out, NBD_REQUEST_MAGIC);
        buf_put_u16(out, i % 2 ? 0 : NBD_FUA);
        buf_put_u16(out, (uint16_t)commands[i]);
        buf_put_u64(out, i);
        buf_put_u64(out, REGION_BYTES - 4);
        buf_put_u32(out, 8);
        if (commands[i] == NBD_CMD_WRITE)
            buf_put_text(out, "8 bytes.");
    }
}

#define BYTES(literal) view_of(literal, sizeof(literal) - 1)

static void seed_sessions(struct seeds *seeds)
{
    OWNED(buf_free) struct buf bytes = {0};
    buf_put_u32(&bytes, NBD_FIXED_NEWSTYLE | NBD_NO_ZEROES);
    put_option(&bytes, NBD_OPT_STARTTLS, BYTES(""));
    put_option(&bytes, NBD_OPT_LIST, BYTES(""));
    put_option(&bytes, NBD_OPT_STRUCTURED_REPLY, BYTES(""));
    put_option(&bytes, NBD_OPT_LIST_META_CONTEXT, BYTES("\0\0\0\1v\0\0\0\0"));
    put_option(&bytes, NBD_OPT_SET_META_CONTEXT,
               BYTES("\0\0\0\1v\0\0\0\1\0\0\0\17" NBD_ALLOCATION));
    put_option(&bytes, NBD_OPT_INFO, BYTES("\0\0\0\3v@s\0\0"));
    put_option(&bytes, NBD_OPT_GO, BYTES("\0\0\0\1v\0\1\0\3"));
    put_requests(&bytes);
    seed_bytes(seeds, buf_view(&bytes));
    for (size_t size = 1; size <= 3; size += 2) {
        bytes.size = 0;
        buf_put_u32(&bytes, 0);
        put_option(&bytes, NBD_OPT_EXPORT_NAME, view_of("v@s", size));
        put_requests(&bytes);
        seed_bytes(seeds, buf_view(&bytes));
    }
}

static void run_leaf(struct view input)
{
    struct leaf leaf;
    struct leaf again;
    OWNED(buf_free) struct buf bytes = {0};
    if (!leaf_decode(input, &leaf))
        return;
    leaf_encode(&leaf, &bytes);
    ASSERT(leaf_decode(buf_view(&bytes), &again));
    for (size_t i = 0; i < REGION_BLOCKS; i++)
        ASSERT(place_follows(again.places[i], leaf.places[i], 0) &&
               leaf.places[i].block < SEGMENT_BLOCKS);
}

static void seed_leaves(struct seeds *seeds)
{
    seed_bytes(seeds, BYTES("\2\3segment!\5\0\1segment?\0"));
}

static void run_block_set(struct view input)
{
    struct block_set set = {0};
    struct block_set again = {0};
    OWNED(buf_free) struct buf bytes = {0};
    if (!block_set_decode(input, &set))
        return;
    block_set_encode(&set, &bytes);
    ASSERT(block_set_decode(buf_view(&bytes), &again) && memcmp(&set, &again, sizeof set) == 0);
}

static void seed_block_sets(struct seeds *seeds)
{
    seed_bytes(seeds, BYTES("\0\1\77\2\200\1\200\2"));
}

const struct subject nbd_subjects[] = {
    {run_session, seed_sessions},
    {run_leaf, seed_leaves},
    {run_block_set, seed_block_sets},
    {0},
};
