/* Kafka's requests, what consumers put in them, and the frames and groups that we store. */
#include "access/kafka/request.h"
#include "format/consumer_protocol.h"
#include "fuzz.h"
#include "stream/group.h"
#include "stream/internal.h"

enum {
    KEYS = 128,
    FRAME_HEADER_BYTES = 22,
};

static void encode_whole(const struct kafka_type *type, struct kafka_format format,
                         const void *message, struct buf *out)
{
    struct kafka_output output = {0};
    kafka_encode(type, format, message, &output);
    struct view bytes = buf_view(&output.bytes);
    size_t done = 0;
    vec_each(splice, &output.splices) {
        buf_put(out, bytes.data + done, splice->position - done);
        buf_put_view(out, splice->bytes);
        done = splice->position;
    }
    buf_put_view(out, view_from(bytes, done));
    buf_free(&output.bytes);
    vec_free(&output.splices);
}

static void check_round_trip(struct request *request)
{
    const struct kafka_type *type = request->api->request_type();
    OWNED(buf_free) struct buf first = {0};
    OWNED(buf_free) struct buf second = {0};
    encode_whole(type, request->format, request->body, &first);
    struct cursor in = cursor_of(buf_view(&first));
    const void *again = kafka_decode(type, request->format, &in, &request->arena);
    ASSERT(cursor_done(&in));
    encode_whole(type, request->format, again, &second);
    ASSERT(view_equal(buf_view(&first), buf_view(&second)));
}

static void run_request(struct view input)
{
    struct request *request = mem_zeroed(sizeof *request);
    request->frame = (struct buf){exact_copy(input), input.size, input.size};
    struct error err;
    if (request_decode(request, &err) && request->body != NULL)
        check_round_trip(request);
    request_free(request);
}

/* Gives each string a value and each array an item. */
static void fill(const struct kafka_type *type, uint8_t *message, struct arena *arena)
{
    vec_each(field, type) {
        void *place = message + field->offset;
        const struct kafka_type *item = field->kind == KAFKA_struct ? field->item() : NULL;
        if (field->repeated) {
            struct kafka_broker_array *any_array = place;
            place = any_array->items = arena_alloc(arena, item ? item->size : sizeof(struct view));
            any_array->count = 1;
        }
        if (item != NULL)
            fill(item, place, arena);
        else if (field->kind >= KAFKA_string)
            *(struct view *)place = view_text("text");
    }
}

static void seed_request(struct seeds *seeds, const struct kafka_api *api, int version)
{
    struct kafka_format format = {(int16_t)version, version >= api->flexible_from};
    OWNED(arena_free) struct arena arena = {0};
    OWNED(buf_free) struct buf frame = {0};
    buf_put_u16(&frame, (uint16_t)api->key);
    buf_put_u16(&frame, (uint16_t)version);
    buf_put_u32(&frame, 1);
    buf_put_u16(&frame, 4);
    buf_put_text(&frame, "fuzz");
    if (format.flexible)
        buf_put_text(&frame, "\1\7\3tag");
    uint8_t *message = arena_alloc(&arena, api->request_type()->size);
    fill(api->request_type(), message, &arena);
    encode_whole(api->request_type(), format, message, &frame);
    seed_bytes(seeds, buf_view(&frame));
}

static void seed_requests(struct seeds *seeds)
{
    for (int key = 0; key < KEYS; key++) {
        const struct kafka_api *api = kafka_api_find((int16_t)key);
        for (int version = api ? api->min_version : 0; api && version <= api->max_version;
             version++)
            seed_request(seeds, api, version);
    }
}

static void check_assigned(void *input, struct view topic, int32_t partition)
{
    (void)partition;
    ASSERT(topic.size < ((struct view *)input)->size);
}

static void run_member_bytes(struct view input)
{
    OWNED(map_free) struct map topics = {0};
    subscription_add_topics(input, &topics);
    assignment_each_partition(input, check_assigned, &input);
}

static void seed_member_bytes(struct seeds *seeds)
{
    static const char one_partition[] = "\0\1\0\0\0\1\0\1t\0\0\0\1\0\0\0\7";
    seed_bytes(seeds, view_of(one_partition, sizeof one_partition));
}

static void run_group(struct view input)
{
    struct group *group = group_decode(view_text("group"), input, 0);
    if (group == NULL)
        return;
    OWNED(arena_free) struct arena arena = {0};
    ASSERT(group_summarise(group, true, &arena).members.count <= group->members.count);
    group_free(group);
}

static void seed_group(struct seeds *seeds)
{
    struct named_bytes protocol = {view_text("range"), view_text("metadata")};
    struct group *group = group_new(view_text("group"));
    struct member *member = group_add_member(group, view_text("member"));
    group_update_member(group, member, &(struct join){.protocols = {&protocol, 1}});
    group_assign(group, member, view_text("share"));
    buf_put_text(&group->protocol, "range");
    group->leader = member;
    group->state = GROUP_STABLE;
    OWNED(buf_free) struct buf value = {0};
    group_encode(group, &value);
    seed_bytes(seeds, buf_view(&value));
    group_free(group);
}

/* As recovery does, into a service that has nothing yet. */
static void run_frame(struct view input)
{
    struct frame frame;
    struct batch_header header;
    struct error err;
    if (frame_parse(input, &frame, &err) != OK)
        return;
    OWNED(mem_release) struct streams *streams = mem_zeroed(sizeof *streams);
    enum status status = OK;
    if (frame.type == FRAME_GROUP_OFFSETS)
        status = group_offsets_apply(streams, &frame, &err);
    else if (frame.type != FRAME_BATCH && frame.type != FRAME_SPARSE_BATCH)
        status = transactions_apply(streams, &frame, &err);
    else if (batch_parse_header(frame.body, &header))
        ASSERT(header.size <= frame.body.size);
    ASSERT(status == OK || status == ERR_CORRUPT);
    map_free_with(&streams->group_offsets, group_offsets_free);
    map_free_with(&streams->deleted_offsets, free);
    transactions_free(&streams->transactions);
}

static void seed_frame(struct seeds *seeds, enum frame_type type, const struct buf *body)
{
    OWNED(buf_free) struct buf frame = {0};
    buf_put(&frame, (uint8_t[FRAME_HEADER_BYTES]){1, type}, FRAME_HEADER_BYTES);
    buf_put_view(&frame, buf_view(body));
    seed_bytes(seeds, buf_view(&frame));
}

static void seed_frames(struct seeds *seeds)
{
    OWNED(buf_free) struct buf batch = {0};
    batch_put_gap(&batch, 5, 9, 0);
    seed_frame(seeds, FRAME_SPARSE_BATCH, &batch);

    OWNED(buf_free) struct buf offsets = {0};
    buf_put_sized(&offsets, view_text("group"));
    for (int i = 0; i < 2; i++) { /* a commit, then its deletion */
        buf_put_uvarint(&offsets, 7);
        buf_put_sized(&offsets, view_text(i == 0 ? "\2\1\1\2" : ""));
    }
    seed_frame(seeds, FRAME_GROUP_OFFSETS, &offsets);

    OWNED(buf_free) struct buf pending = {0};
    OWNED(buf_free) struct buf transaction = {0};
    buf_put_sized(&pending, buf_view(&offsets));
    transaction_encode(view_text("id"),
                       &(struct transaction_record){.status.state = TRANSACTION_COMMITTED},
                       &(struct map){0}, buf_view(&pending), &transaction);
    seed_frame(seeds, FRAME_TRANSACTION, &transaction);
}

const struct subject kafka_subjects[] = {
    {run_request, seed_requests},
    {run_member_bytes, seed_member_bytes},
    {run_group, seed_group},
    {run_frame, seed_frames},
    {0},
};
