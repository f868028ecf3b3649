/* Kafka's requests, and the codec's promise that it writes what it read. */
#include "access/kafka/request.h"
#include "fuzz.h"

enum {
    KEYS = 128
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

const struct parser kafka_parsers[] = {{run_request, seed_requests}, {0}};
