/* Reads any writer's container by the schema in its header. Only a fixed or an enum may be used
 * again by name, so a schema is a tree no larger than its text. */
#include "format/avro.h"

#include "base/map.h"
#include "base/memory.h"
#include "format/compression.h"

#include <zlib.h>

#define BLOCK_MAX_BYTES (256 * MIB)
#define SCHEMA_MAX_BYTES MIB
#define INFLATE_STEP_BYTES (128 * KIB)

enum {
    DEPTH_MAX = 32,
    SNAPPY_CRC_BYTES = 4,
};

struct compiling {
    struct arena arena;
    struct map named;
};

static void compiling_free(struct compiling *compiling)
{
    arena_free(&compiling->arena);
    map_free(&compiling->named);
}

static struct view without_namespace(struct view name)
{
    const uint8_t *dot = name.size ? memrchr(name.data, '.', name.size) : NULL;
    return dot ? view_from(name, (size_t)(dot + 1 - name.data)) : name;
}

static bool compile(struct compiling *compiling, const json_t *json, int depth,
                    struct avro_type *out);

static bool compile_each(struct compiling *compiling, const json_t *array, int depth,
                         struct avro_type *out)
{
    arena_array(&compiling->arena, out, json_array_size(array));
    vec_each(item, out) {
        const json_t *json = json_array_get(array, (size_t)(item - out->items));
        const json_t *id = json_object_get(json, "field-id");
        if (!compile(compiling, out->kind == AVRO_RECORD ? json_object_get(json, "type") : json,
                     depth + 1, item) ||
            (out->kind == AVRO_UNION && item->kind == AVRO_UNION))
            return false;
        item->field_id = json_is_integer(id) ? (int32_t)json_integer_value(id) : -1;
    }
    return json_is_array(array);
}

static bool compile(struct compiling *compiling, const json_t *json, int depth,
                    struct avro_type *out)
{
    static const char *const names[] = {"null",   "boolean", "int",    "long",  "float",
                                        "double", "bytes",   "string", "fixed", "enum",
                                        "record", "array",   "map"};
    struct view name = json_view(json_is_object(json) ? json_object_get(json, "type") : json);
    while (out->kind < AVRO_UNION && !view_is(name, names[out->kind]))
        out->kind++;
    if (depth > DEPTH_MAX)
        return false;
    if (json_is_array(json))
        return compile_each(compiling, json, depth, out);
    if (out->kind == AVRO_RECORD)
        return compile_each(compiling, json_object_get(json, "fields"), depth, out);
    if (out->kind == AVRO_ARRAY || out->kind == AVRO_MAP) {
        arena_array(&compiling->arena, out, 1);
        return compile(compiling, json_object_get(json, out->kind == AVRO_MAP ? "values" : "items"),
                       depth + 1, out->items);
    }
    if (out->kind == AVRO_UNION) {
        const struct avro_type *named = map_get(&compiling->named, without_namespace(name));
        *out = named ? *named : *out;
        return named != NULL;
    }
    out->size = (size_t)json_get_integer(json, "size");
    if (out->kind == AVRO_FIXED || out->kind == AVRO_ENUM)
        map_put(&compiling->named, without_namespace(json_view(json_object_get(json, "name"))),
                out);
    return true;
}

static bool inflate_raw(struct view in, struct buf *out)
{
    z_stream stream = {.next_in = (Bytef *)in.data, .avail_in = (uInt)in.size};
    int result = inflateInit2(&stream, -MAX_WBITS);
    for (out->size = 0; result == Z_OK && out->size <= BLOCK_MAX_BYTES;) {
        stream.next_out = buf_reserve(out, INFLATE_STEP_BYTES);
        stream.avail_out = INFLATE_STEP_BYTES;
        result = inflate(&stream, Z_NO_FLUSH);
        out->size += INFLATE_STEP_BYTES - stream.avail_out;
    }
    inflateEnd(&stream);
    return result == Z_STREAM_END;
}

static bool unpack(struct view codec, struct view *block, struct buf *room)
{
    if (codec.data == NULL || view_is(codec, "null"))
        return true;
    struct error ignored;
    bool sound = false;
    if (view_is(codec, "deflate"))
        sound = inflate_raw(*block, room);
    else if (view_is(codec, "zstandard"))
        sound = decompress(CODEC_ZSTD, *block, BLOCK_MAX_BYTES, room, &ignored) == OK;
    else if (view_is(codec, "snappy") && block->size >= SNAPPY_CRC_BYTES)
        sound = decompress(CODEC_SNAPPY, view_of(block->data, block->size - SNAPPY_CRC_BYTES),
                           BLOCK_MAX_BYTES, room, &ignored) == OK;
    *block = buf_view(room);
    return sound;
}

static void read_header(struct cursor *in, struct view *schema, struct view *codec)
{
    if (!view_is(cursor_bytes(in, 4), "Obj\1"))
        cursor_fail(in);
    for (struct avro_items pairs = {&(struct avro_type){AVRO_BYTES}}; avro_next_item(in, &pairs);) {
        struct view key = cursor_sized(in);
        struct view value = cursor_sized(in);
        *schema = view_is(key, "avro.schema") ? value : *schema;
        *codec = view_is(key, "avro.codec") ? value : *codec;
    }
}

enum status avro_read(struct view file, avro_visit *visit, void *context, struct error *err)
{
    struct cursor in = cursor_of(file);
    struct view schema_text = {0};
    struct view codec = {0};
    read_header(&in, &schema_text, &codec);
    struct view marker = cursor_bytes(&in, sizeof(struct uuid));
    json_auto_t *schema = schema_text.size <= SCHEMA_MAX_BYTES ? json_from_view(schema_text) : NULL;
    OWNED(compiling_free) struct compiling compiling = {0};
    struct avro_type type = {0};
    if (in.failed || !compile(&compiling, schema, 0, &type) || type.kind != AVRO_RECORD)
        return error_set(err, ERR_INVALID, "it is not an Avro file of records");
    OWNED(buf_free) struct buf room = {0};
    while (cursor_left(&in) > 0) {
        int64_t count = cursor_varint(&in);
        struct view block = cursor_sized(&in);
        if (!view_equal(cursor_bytes(&in, marker.size), marker) || !unpack(codec, &block, &room) ||
            count < 0 || (uint64_t)count > block.size)
            return error_set(
                err, ERR_INVALID,
                "an Avro block is damaged, larger than 256 MiB, or of an unknown codec");
        struct cursor records = cursor_of(block);
        for (; count > 0 && !records.failed; count--)
            TRY(visit(context, &type, &records, err));
        if (!cursor_done(&records))
            return error_set(err, ERR_INVALID, "an Avro record is malformed");
    }
    return OK;
}

const struct avro_type *avro_resolve(struct cursor *in, const struct avro_type *type)
{
    if (type->kind == AVRO_UNION) {
        uint64_t branch = (uint64_t)cursor_varint(in);
        if (branch >= type->count) {
            cursor_fail(in);
            return NULL;
        }
        type = &type->items[branch];
    }
    return type->kind == AVRO_NULL ? NULL : type;
}

int64_t avro_integer(struct cursor *in, const struct avro_type *type, int64_t if_null)
{
    type = avro_resolve(in, type);
    if (type == NULL)
        return if_null;
    if (type->kind == AVRO_BOOLEAN)
        return cursor_u8(in) != 0;
    if (type->kind != AVRO_INT && type->kind != AVRO_LONG && type->kind != AVRO_ENUM)
        cursor_fail(in);
    return cursor_varint(in);
}

struct view avro_bytes(struct cursor *in, const struct avro_type *type)
{
    type = avro_resolve(in, type);
    if (type == NULL)
        return (struct view){0};
    if (type->kind == AVRO_FLOAT || type->kind == AVRO_DOUBLE)
        return cursor_bytes(in, type->kind == AVRO_FLOAT ? sizeof(float) : sizeof(double));
    if (type->kind == AVRO_FIXED)
        return cursor_bytes(in, type->size);
    if (type->kind != AVRO_BYTES && type->kind != AVRO_STRING)
        cursor_fail(in);
    return cursor_bytes(in, (size_t)cursor_varint(in));
}

struct avro_items avro_array(struct cursor *in, const struct avro_type *type)
{
    type = avro_resolve(in, type);
    if (type != NULL && type->kind != AVRO_ARRAY)
        cursor_fail(in);
    return (struct avro_items){type && !in->failed ? type->items : NULL};
}

bool avro_next_item(struct cursor *in, struct avro_items *items)
{
    if (items->type != NULL && items->left == 0) {
        int64_t count = cursor_varint(in);
        if (count < 0)
            cursor_varint(in); /* the block's size */
        uint64_t size = count < 0 ? -(uint64_t)count : (uint64_t)count;
        if (size > cursor_left(in))
            cursor_fail(in);
        items->left = in->failed ? 0 : (int64_t)size;
    }
    return !in->failed && items->left-- > 0;
}

void avro_skip(struct cursor *in, const struct avro_type *type)
{
    type = avro_resolve(in, type);
    if (type == NULL)
        return;
    if (type->kind == AVRO_RECORD) {
        vec_each(field, type)
            avro_skip(in, field);
    } else if (type->kind == AVRO_ARRAY || type->kind == AVRO_MAP) {
        for (struct avro_items items = {type->items}; avro_next_item(in, &items);) {
            const uint8_t *start = in->at;
            if (type->kind == AVRO_MAP)
                cursor_sized(in);
            avro_skip(in, items.type);
            if (in->at == start) /* items of no size would make work without end */
                cursor_fail(in);
        }
    } else if (type->kind >= AVRO_FLOAT && type->kind <= AVRO_FIXED) {
        avro_bytes(in, type);
    } else {
        avro_integer(in, type, 0);
    }
}
