#include "wire_samples.h"

#include "rig.h"
#include "schema/registry.h"

#define PICK(seed, items) (items)[seeded_below(seed, COUNT_OF(items))]

const char *const sample_schemas[SAMPLE_SCHEMAS] = {
    "{'type':'record','name':'R','fields':[{'name':'n','type':'int'},{'name':'x','type':'float'},"
    "{'name':'s','type':['null','string']},{'name':'nothing','type':'null'},"
    "{'name':'e','type':{'type':'enum','name':'E','symbols':['B','A']}},"
    "{'name':'d','type':{'type':'bytes','logicalType':'decimal','precision':9,'scale':2}},"
    "{'name':'at','type':{'type':'array','items':{'type':'long','logicalType':'timestamp-nanos'}}},"
    "{'name':'m','type':{'type':'map','values':{'type':'array','items':['long','null']}}},"
    "{'name':'u','type':['E','null','boolean',{'type':'record','name':'Empty','fields':[]},"
    "{'type':'array','items':'double'}]},{'name':'next','type':['null','R']}]}",

    "{'type':'record','name':'S','fields':[{'name':'n','type':'long'},{'name':'x','type':'double'},"
    "{'name':'s','type':'bytes'},{'name':'id','type':{'type':'string','logicalType':'uuid'}},"
    "{'name':'d','type':{'type':'fixed','name':'D','size':20,'logicalType':'decimal',"
    "'precision':38,'scale':2}},{'name':'f','type':{'type':'fixed','name':'F','size':3}},"
    "{'name':'day','type':{'type':'int','logicalType':'date'}},"
    "{'name':'t','type':{'type':'int','logicalType':'time-millis'}},"
    "{'name':'u','type':['string','boolean']},{'name':'next','type':{'type':'array','items':'S'}}]"
    "}",

    "syntax = 'proto3'; import 'google/protobuf/timestamp.proto'; import 'google/type/date.proto';"
    "import 'google/protobuf/struct.proto'; import 'google/protobuf/wrappers.proto';"
    "message P { enum E { A = 0; B = -3; } message Empty {} string s = 300; int32 n = 1;"
    "float x = 2; E e = 3; uint64 big = 4; optional sfixed32 f = 5; repeated sint64 list = 6;"
    "repeated google.protobuf.Timestamp at = 7; map<sint32, P> by = 8; google.type.Date day = 9;"
    "oneof o { Empty none = 10; bytes some = 11; } repeated google.protobuf.BoolValue w = 12;"
    "google.protobuf.Struct any = 13; }",

    "syntax = 'proto2'; message Q { required int64 n = 1; optional string s = 2 [default = 'é'];"
    "repeated fixed32 list = 3; repeated group G = 4 { optional double x = 1 [default = 1.5];"
    "optional Q next = 2; } map<string, bool> m = 5; repeated bool flags = 6 [packed = true]; }",
};

char *sample_text(const char *sample)
{
    char *text = mem_text(sample);
    for (char *at = text; (at = strchr(at, '\'')) != NULL;)
        *at = '"';
    return text;
}

static void register_sample(struct meta *meta, uint32_t id)
{
    OWNED(mem_release) char *text = sample_text(sample_schemas[id - 1]);
    json_auto_t *body =
        json_pack("{ss ss}", "schema", text, "schemaType", id <= 2 ? "AVRO" : "PROTOBUF");
    const char subject[] = {(char)('a' + id), 0};
    struct error why;
    OWNED(registry_call_free) struct registry_call call = {
        .batch.meta = meta, .err = &why, .subject = subject, .body = body};
    if (registry_run(&call, registry_register) != OK)
        fail_msg("%s", why.message);
}

static const struct wire_schema *schema_of(struct resolver *resolver, uint32_t id)
{
    const struct wire_schema *schema = NULL;
    uint32_t name = htobe32(id);
    assert_status(resolver_find(resolver, MAP_KEY(name), &schema, &err),
                  id <= SAMPLE_SCHEMAS ? OK : ERR_NOT_FOUND);
    return schema;
}

void sample_resolver(struct resolver *out)
{
    OWNED(rig_free) struct rig *rig = rig_new(1);
    assert_ok(rig_open(rig, &err));
    *out = (struct resolver){.meta = rig->lake.meta};
    for (uint32_t id = 1; id <= SAMPLE_SCHEMAS; id++)
        register_sample(out->meta, id);
    for (uint32_t id = 1; id <= SAMPLE_SCHEMAS + 1; id++)
        schema_of(out, id);
    out->meta = NULL;
}

void start_inference(struct inference *out, size_t columns_max)
{
    OWNED(schema_free) struct schema first = {0};
    layout_new_schema(&first);
    json_auto_t *schema = schema_to_json(&first, 0);
    assert_ok(inference_init(out, schema, NULL, first.last_id, columns_max, &err));
    layout_add_hidden(&out->schema);
}

struct maker {
    uint64_t *seed;
    bool odd;
    int depth;
};

static bool by_chance(struct maker maker)
{
    return maker.odd && seeded_below(maker.seed, 8) == 0;
}

static void put_varint(struct maker maker, uint64_t value, struct buf *out)
{
    buf_put_uvarint(out, value);
    if (uvarint_size(value) < VARINT_MAX_BYTES && by_chance(maker)) {
        out->data[out->size - 1] |= 0x80;
        buf_put_u8(out, 0);
    }
}

static int64_t make_number(struct maker maker, const struct wire_type *type)
{
    static const int64_t wild[] = {INT32_MIN, INT32_MAX, -1, 0x7fa00001, 0, 1};
    static const int64_t wilder[] = {INT64_MIN, INT64_MAX, 0x7ff0000000000001, -1001};
    const struct wire_symbols *symbols = &type->scalar.symbols;
    if (symbols->count > 0)
        return symbols->items[seeded_below(maker.seed, symbols->count)].number;
    if (type->scalar.meaning == MEANS_BOOLEAN)
        return (int64_t)seeded_below(maker.seed, 2);
    if (!by_chance(maker))
        return 1000 * (1 + (int64_t)seeded_below(maker.seed, 1000));
    bool is_wide = type->column != TYPE_INT && seeded_below(maker.seed, 2);
    return is_wide ? PICK(maker.seed, wilder) : PICK(maker.seed, wild);
}

static void put_scalar(struct maker maker, const struct wire_type *type, struct buf *out)
{
    static const char *const texts[] = {"x", "é", "a text of more than thirty-two bytes", "1"};
    static const char *const uuids[] = {"f81d4fae-7dec-11d0-a765-00a0c91e6bf6",
                                        "F81D4FAE-7DEC-11D0-A765-00A0C91E6BF6", ""};
    enum wire_coding coding = type->scalar.coding;
    int64_t number = make_number(maker, type);
    struct view text =
        view_text(type->column == TYPE_UUID ? maker.odd ? PICK(maker.seed, uuids) : uuids[0]
                  : type->column == TYPE_DECIMAL && !by_chance(maker) ? "\x80\x01"
                                                                      : PICK(maker.seed, texts));
    if (coding == CODING_SIZED || coding == CODING_DELIMITED) {
        put_varint(maker, text.size << (coding == CODING_SIZED), out);
        buf_put_view(out, text);
    } else if (coding == CODING_FIXED) {
        memset(buf_extend(out, type->scalar.size), by_chance(maker) ? 1 : 0xff, type->scalar.size);
        out->data[out->size - 1] = (uint8_t)number;
    } else if (coding == CODING_FIXED32 || coding == CODING_FIXED64) {
        uint64_t bits = htole64((uint64_t)number);
        buf_put(out, &bits, coding == CODING_FIXED32 ? 4 : 8);
    } else if (coding == CODING_BYTE) {
        buf_put_u8(out, (uint8_t)number);
    } else {
        put_varint(maker, coding == CODING_ZIGZAG ? zigzag(number) : (uint64_t)number, out);
    }
}

/* With no oddness, a map has one key at most, as they could repeat. */
static uint64_t make_count(struct maker maker, const struct wire_type *type)
{
    return maker.depth > 4 ? 0
                           : seeded_below(maker.seed, type->kind == WIRE_MAP && !maker.odd ? 2 : 3);
}

static bool recurs_too_far(struct maker maker, const struct wire_type *type)
{
    const struct wire_type *inner = type->fields.count ? vec_last(&type->fields)->type : type;
    return !maker.odd && maker.depth > 2 && inner->kind == WIRE_RECORD;
}

static void put_avro(struct maker maker, const struct wire_type *type, struct buf *out)
{
    maker.depth++;
    if (type->kind == WIRE_SCALAR) {
        put_scalar(maker, type, out);
    } else if (type->kind == WIRE_UNION) {
        uint64_t branch =
            recurs_too_far(maker, type) ? 0 : seeded_below(maker.seed, type->fields.count);
        put_varint(maker, branch * 2, out);
        put_avro(maker, type->fields.items[branch].type, out);
    } else if (type->kind == WIRE_RECORD) {
        vec_each(field, &type->fields)
            put_avro(maker, field->type, out);
    } else if (type->kind != WIRE_NULL) {
        uint64_t left = recurs_too_far(maker, type) ? 0 : make_count(maker, type);
        for (uint64_t block; (block = by_chance(maker) ? MIN(left, 1) : left) > 0; left -= block) {
            put_varint(maker, block * 2, out);
            for (uint64_t i = 0; i < block * type->fields.count; i++)
                put_avro(maker, type->fields.items[i % type->fields.count].type, out);
        }
        buf_put_u8(out, 0);
    }
}

static void put_message(struct maker maker, const struct wire_type *type, struct buf *out);

static void put_field(struct maker maker, const struct wire_field *field, struct buf *out)
{
    const struct wire_type *type = field->type;
    uint64_t tag = (uint64_t)field->number << 3;
    OWNED(buf_free) struct buf body = {0};
    if (type->kind == WIRE_SCALAR) {
        put_varint(maker, tag | proto_wire_type_of(type->scalar.coding), out);
        put_scalar(maker, type, out);
        return;
    }
    if (type->kind == WIRE_ARRAY) {
        const struct wire_field *element = type->fields.items;
        bool packs =
            element->type->scalar.coding != CODING_DELIMITED && field->packed != by_chance(maker);
        for (uint64_t left = make_count(maker, type); left > 0; left--)
            packs ? put_scalar(maker, element->type, &body) : put_field(maker, element, out);
        if (body.size == 0)
            return;
    } else {
        put_message(maker, type, &body);
    }
    put_varint(maker, tag | (field->is_group ? PROTO_GROUP_START : PROTO_DELIMITED), out);
    if (!field->is_group)
        put_varint(maker, body.size, out);
    buf_put_view(out, buf_view(&body));
    if (field->is_group)
        buf_put_uvarint(out, tag | PROTO_GROUP_END);
}

static void put_message(struct maker maker, const struct wire_type *type, struct buf *out)
{
    maker.depth++;
    for (size_t i = 0; i < type->fields.count; i++) {
        const struct wire_field *field =
            type->by_number[by_chance(maker) ? seeded_below(maker.seed, type->fields.count) : i];
        if (by_chance(maker))
            buf_put_text(out, "\xfa\x7f\2ab"); /* an unknown field */
        uint64_t times = field->type->kind == WIRE_MAP ? make_count(maker, field->type)
                         : field->type->kind == WIRE_RECORD && maker.depth > 4
                             ? 0
                             : seeded_below(maker.seed, 4) > 0;
        for (; times > 0; times--)
            put_field(maker, field, out);
    }
}

void put_wire_sample(struct resolver *resolver, uint32_t id, bool odd, uint64_t *seed,
                     struct buf *out)
{
    const struct wire_schema *schema = schema_of(resolver, id);
    buf_put_u8(out, 0);
    buf_put_u32(out, id);
    if (schema->format == WIRE_AVRO) {
        put_avro((struct maker){seed, odd}, schema->root, out);
        return;
    }
    buf_put_u8(out, 0);
    put_message((struct maker){seed, odd}, schema->root->nested.items[0], out);
}
