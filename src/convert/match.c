/* The fast path: compares a record with a pattern's literals, and parses only its holes.
 * Each match_ function returns where the hole's text ends, or NULL if it does not belong there. */
#include "base/random.h"
#include "convert/layout.h"
#include "convert/pattern.h"
#include "format/json_token.h"

#include <xxhash.h>

struct slot {
    struct match *match;
    const struct hole *hole;
    size_t number;
    struct hole_value *value;
};

static struct buf *begin_residue(const struct slot *slot, enum residue_kind kind)
{
    struct buf *residue = &slot->match->residue;
    buf_put_u8(residue, kind);
    buf_put_uvarint(residue, slot->number);
    return residue;
}

static void keep_text(const struct slot *slot, const uint8_t *start, const uint8_t *end)
{
    buf_put_sized(begin_residue(slot, RESIDUE_HOLE_TEXT), view_of(start, (size_t)(end - start)));
}

static inline bool starts_with(const uint8_t *at, const uint8_t *end, struct view word)
{
    return (size_t)(end - at) >= word.size && memcmp(at, word.data, word.size) == 0;
}

/* Most literals are a key and its punctuation, too short to be worth a call. */
static inline bool starts_with_literal(const uint8_t *at, const uint8_t *end, struct view literal)
{
#ifdef __SSE2__
    if (literal.size < LITERAL_READABLE_BYTES && end - at >= LITERAL_READABLE_BYTES) {
        const __m128i *a = (const __m128i *)at;
        const __m128i *b = (const __m128i *)literal.data;
        uint32_t low = _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128(a), _mm_loadu_si128(b)));
        uint32_t high =
            _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128(a + 1), _mm_loadu_si128(b + 1)));
        return (~(low | high << 16) & ((1U << literal.size) - 1)) == 0;
    }
#endif
    return starts_with(at, end, literal);
}

static const uint8_t *match_escaped(const struct slot *slot, const uint8_t *at, const uint8_t *end)
{
    struct match *match = slot->match;
    size_t start = match->unescaped.size;
    const uint8_t *quote = json_unescape_usual(at + 1, end, &match->unescaped);
    *slot->value = (struct hole_value){(int64_t)start, {NULL, match->unescaped.size - start}};
    if (quote != NULL)
        return quote + 1;
    quote = json_string_end(at + 1, end);
    if (quote == NULL)
        return NULL;
    struct view contents = view_of(at + 1, (size_t)(quote - at - 1));
    unsigned style;
    if (!json_unescape(contents, &match->unescaped, &style))
        return NULL;
    struct view text = view_from(buf_view(&match->unescaped), start);
    slot->value->bytes.size = text.size;
    match->scratch.size = 0;
    json_escape(text, style, &match->scratch);
    if (!view_equal(buf_view(&match->scratch), contents))
        keep_text(slot, at, quote + 1);
    else if (style != 0)
        buf_put_u8(begin_residue(slot, RESIDUE_HOLE_ESCAPES), (uint8_t)style);
    return quote + 1;
}

static inline const uint8_t *match_string(const struct slot *slot, const uint8_t *at,
                                          const uint8_t *end)
{
    if (*at != '"')
        return NULL;
    const uint8_t *quote = json_find_special(at + 1, end);
    if (quote == end || *quote != '"')
        return match_escaped(slot, at, end);
    slot->value->bytes = view_of(at + 1, (size_t)(quote - at - 1));
    return quote + 1;
}

static const uint8_t *match_time(const struct slot *slot, const uint8_t *at, const uint8_t *end)
{
    const uint8_t *quote = json_find_special(at + 1, end);
    struct time_style style;
    bool usual;
    if (*at != '"' || quote == end || *quote != '"' ||
        !timestamp_parse(view_of(at + 1, (size_t)(quote - at - 1)), &slot->value->number, &style,
                         &usual))
        return NULL;
    struct time_style expected = slot->hole->style;
    if (!usual) {
        keep_text(slot, at, quote + 1);
    } else if (style.digits != expected.digits || style.zone_minutes != expected.zone_minutes ||
               style.nanos != 0) {
        struct buf *residue = begin_residue(slot, RESIDUE_HOLE_TIME_STYLE);
        buf_put_u8(residue, style.digits);
        buf_put_varint(residue, style.zone_minutes);
        buf_put_uvarint(residue, (uint64_t)style.nanos);
    }
    return quote + 1;
}

static const uint8_t *match_number(const struct slot *slot, const uint8_t *at, const uint8_t *end)
{
    struct json_number number;
    const uint8_t *after = json_number_scan(at, end, &number);
    enum hole_kind kind = slot->hole->kind;
    if (after == NULL || (kind == HOLE_NUMBER_TEXT) != (number.kind == NUMBER_UNBOUNDED))
        return NULL;
    if (kind == HOLE_NUMBER_TEXT) {
        slot->value->bytes = view_of(at, (size_t)(after - at));
        return after;
    }
    if (kind == HOLE_LONG ? number.kind != NUMBER_LONG : !long_fits_double(number.integer))
        return NULL;
    if (kind == HOLE_LONG)
        slot->value->number = number.integer;
    else
        memcpy(&slot->value->number, &number.real, sizeof number.real);
    if (number.unusual)
        keep_text(slot, at, after);
    else if (number.zeros > 0)
        buf_put_u8(begin_residue(slot, RESIDUE_HOLE_ZEROS), (uint8_t)number.zeros);
    return after;
}

static const uint8_t *match_word(const uint8_t *at, const uint8_t *end, const char *word)
{
    return starts_with(at, end, view_text(word)) ? at + strlen(word) : NULL;
}

static const uint8_t *match_json(const struct slot *slot, const uint8_t *at, const uint8_t *end)
{
    /* White space belongs to the literals. */
    const uint8_t *after = *at > ' ' ? json_value_end(at, end) : NULL;
    if (after != NULL)
        slot->value->bytes = view_of(at, (size_t)(after - at));
    return after;
}

static const uint8_t *match_typed(const struct slot *slot, const uint8_t *at, const uint8_t *end)
{
    struct match *match = slot->match;
    const struct hole_detail *detail = slot->hole->detail;
    const uint8_t *after = match_json(slot, at, end);
    struct view text = slot->value->bytes;
    size_t start = match->unescaped.size;
    struct typed_value value;
    if (after == NULL || !typed_parse(&detail->type, text, &match->unescaped, &value))
        return NULL;
    *slot->value = (struct hole_value){value.bytes.data ? (int64_t)start : value.number,
                                       {NULL, value.bytes.size}};
    match->scratch.size = 0;
    typed_print(&detail->type, &value, &match->scratch);
    if (!view_equal(buf_view(&match->scratch), text))
        keep_text(slot, at, after);
    else if (spelling_pack(value.spelling) != spelling_pack(detail->spelling))
        buf_put_uvarint(begin_residue(slot, RESIDUE_HOLE_SPELLING), spelling_pack(value.spelling));
    return after;
}

static const uint8_t *match_map(const struct slot *slot, const uint8_t *at, const uint8_t *end);

/* It takes the slot by value, which leaves the fast path's in registers. */
static __attribute__((noinline)) const uint8_t *match_rare(struct slot slot, const uint8_t *at,
                                                           const uint8_t *end)
{
    enum hole_kind kind = slot.hole->kind;
    return (kind == HOLE_MAP     ? match_map
            : kind == HOLE_TYPED ? match_typed
                                 : match_json)(&slot, at, end);
}

static inline __attribute__((always_inline)) const uint8_t *
match_hole(const struct slot *slot, const uint8_t *at, const uint8_t *end)
{
    slot->value->null = *at == 'n';
    if (slot->value->null)
        return slot->hole->nullable || slot->hole->kind == HOLE_MAP ? match_word(at, end, "null")
                                                                    : NULL;
    switch (slot->hole->kind) {
    case HOLE_STRING:
        return match_string(slot, at, end);
    case HOLE_LONG: {
        const uint8_t *after =
            end - at >= JSON_STEP_BYTES ? json_short_long_scan(at, &slot->value->number) : NULL;
        return after ? after : match_number(slot, at, end);
    }
    case HOLE_TIME:
        return match_time(slot, at, end);
    case HOLE_BOOLEAN:
        slot->value->number = *at == 't';
        return *at == 't' ? match_word(at, end, "true") : match_word(at, end, "false");
    case HOLE_DOUBLE:
    case HOLE_NUMBER_TEXT:
        return match_number(slot, at, end);
    default:
        return match_rare(*slot, at, end);
    }
}

static struct view bytes_of(const struct match *match, const struct hole_value *value)
{
    return value->bytes.data ? value->bytes
                             : view_of(match->unescaped.data + value->number, value->bytes.size);
}

/* False also, very rarely, if two keys only have the same hash. */
static bool has_distinct_keys(struct match *match, const struct hole_value *entries, size_t count)
{
    size_t slots = 16;
    while (slots < 2 * count)
        slots *= 2;
    vec_reserve(&match->key_hashes, slots);
    uint64_t *table = memset(match->key_hashes.items, 0, slots * sizeof *table);
    match->hash_seed = match->hash_seed ? match->hash_seed : random_u64();
    for (size_t i = 0; i < count; i++) {
        struct view key = bytes_of(match, &entries[2 * i]);
        uint64_t hash = XXH3_64bits_withSeed(key.data, key.size, match->hash_seed) | UINT64_C(1)
                                                                                         << 63;
        size_t at = hash & (slots - 1);
        for (; table[at] != 0; at = (at + 1) & (slots - 1))
            if (table[at] == hash)
                return false;
        table[at] = hash;
    }
    return true;
}

/* Matches a mark, and the key or the value after it. */
static const uint8_t *match_map_part(const struct slot *map, struct view mark,
                                     const struct hole *hole, const uint8_t *at, const uint8_t *end)
{
    struct match *match = map->match;
    if (at == NULL || !starts_with_literal(at, end, mark) || at + mark.size == end)
        return NULL;
    size_t number = match->entries.count - (size_t)map->value->number;
    vec_push(&match->entries, (struct hole_value){0});
    return match_hole(&(struct slot){match, hole, number, vec_last(&match->entries)},
                      at + mark.size, end);
}

static const uint8_t *match_map(const struct slot *slot, const uint8_t *at, const uint8_t *end)
{
    struct match *match = slot->match;
    const struct hole_detail *map = slot->hole->detail;
    *slot->value = (struct hole_value){(int64_t)match->entries.count};
    if (starts_with(at, end, view_text("{}")))
        return at + 2;
    size_t residue_start = match->residue.size;
    size_t count = 0;
    do {
        at = match_map_part(slot, count++ ? map->marks.comma : map->marks.open, &map->key, at, end);
        at = match_map_part(slot, map->marks.colon, &map->value, at, end);
    } while (at != NULL && !starts_with_literal(at, end, map->marks.close));
    if (at == NULL || !has_distinct_keys(match, &match->entries.items[slot->value->number], count))
        return NULL;
    slot->value->bytes.size = count;
    if (match->residue.size > residue_start) {
        match->scratch.size = 0;
        buf_put_view(&match->scratch, view_from(buf_view(&match->residue), residue_start));
        match->residue.size = residue_start;
        buf_put_sized(begin_residue(slot, RESIDUE_HOLE_ENTRIES), buf_view(&match->scratch));
    }
    return at + map->marks.close.size;
}

/* A sibling's hole could take values that belong in the primary, or in another sibling. */
static bool belongs_in_sibling(struct inference *inference, const struct field *primary,
                               enum hole_kind kind, struct view text)
{
    static const enum field_type types[] = {
        [HOLE_BOOLEAN] = TYPE_BOOLEAN, [HOLE_LONG] = TYPE_LONG,
        [HOLE_DOUBLE] = TYPE_DOUBLE,   [HOLE_TIME] = TYPE_TIMESTAMPTZ,
        [HOLE_STRING] = TYPE_STRING,   [HOLE_NUMBER_TEXT] = TYPE_STRING,
    };
    struct json_node node = {.kind = text.data[0] == '"' ? NODE_STRING : NODE_NUMBER, .text = text};
    return kind == HOLE_BOOLEAN || kind >= HOLE_JSON ||
           inference_sends_to_sibling(inference, primary, &node, types[kind]);
}

bool pattern_match(const struct pattern *pattern, struct inference *inference, struct view value,
                   struct match *match)
{
    match->values.count = match->entries.count = match->unescaped.size = match->residue.size = 0;
    vec_reserve(&match->values, pattern->shape.count);
    const uint8_t *at = value.data;
    const uint8_t *end = match->end = at + value.size;
    for (size_t i = 0;; i++) {
        const struct hole *hole = &pattern->shape.items[i];
        if (!starts_with_literal(at, end, hole->literal))
            return false;
        at += hole->literal.size;
        if (hole->kind == HOLE_NONE || at == end)
            return hole->kind == HOLE_NONE && at == end;
        struct slot slot = {match, hole, i, &match->values.items[i]};
        const uint8_t *after = match_hole(&slot, at, end);
        if (after == NULL)
            return false;
        if (pattern->primaries[i] != NULL && !slot.value->null &&
            !belongs_in_sibling(inference, pattern->primaries[i], hole->kind,
                                view_of(at, (size_t)(after - at))))
            return false;
        at = after;
    }
}

static inline void append_value(const struct match *match, const struct hole_value *value,
                                struct column *column)
{
    if (!column->holds_bytes)
        column_put_number(column, value->number);
    else
        column_put_bytes(column, bytes_of(match, value),
                         value->bytes.data && match->end - value->bytes.data >= COLUMN_SLACK_BYTES);
}

static void append_map(const struct match *match, const struct hole *hole,
                       const struct hole_value *map, struct columns *columns)
{
    struct column *keys = &columns->items[hole->column];
    struct column *values = &columns->items[hole->detail->value.column];
    if (map->null || map->bytes.size == 0) {
        column_put_level(keys, 0, (int16_t)(keys->max_definition - 1 - map->null));
        column_put_level(values, 0, (int16_t)(keys->max_definition - 1 - map->null));
        return;
    }
    for (size_t i = 0; i < map->bytes.size; i++) {
        const struct hole_value *entry = &match->entries.items[(size_t)map->number + 2 * i];
        column_put_level(keys, (int16_t)(i > 0), keys->max_definition);
        append_value(match, &entry[0], keys);
        column_put_level(values, (int16_t)(i > 0),
                         (int16_t)(values->max_definition - entry[1].null));
        if (!entry[1].null)
            append_value(match, &entry[1], values);
    }
}

void pattern_append(const struct pattern *pattern, const struct match *match,
                    struct columns *columns, size_t row)
{
    vec_each(level, &pattern->levels) {
        struct column *column = &columns->items[level->column];
        if (column->max_repetition > 0)
            column_put_level(column, level->repetition, level->definition);
        else
            column_put_null(column, row, level->definition);
    }
    const struct hole_value *value = match->values.items;
    for (const struct hole *hole = pattern->shape.items; hole->kind != HOLE_NONE; hole++, value++) {
        struct column *column = &columns->items[hole->column];
        if (hole->kind == HOLE_MAP)
            append_map(match, hole, value, columns);
        else if (value->null)
            column_put_null(column, row, (int16_t)(column->max_definition - 1));
        else
            append_value(match, value, column);
    }
}

void match_free(struct match *match)
{
    vec_free(&match->values);
    vec_free(&match->entries);
    vec_free(&match->key_hashes);
    buf_free(&match->unescaped);
    buf_free(&match->residue);
    buf_free(&match->scratch);
}
