/* The fast path: compares a record with a pattern's literals, and parses only its holes.
 * Each match_ function returns where the hole's text ends, or NULL if it does not belong there. */
#include "convert/layout.h"
#include "convert/pattern.h"
#include "format/json_token.h"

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
    const uint8_t *quote = json_string_end(at + 1, end);
    if (quote == NULL)
        return NULL;
    struct view contents = view_of(at + 1, (size_t)(quote - at - 1));
    size_t start = match->unescaped.size;
    unsigned style;
    if (!json_unescape(contents, &match->unescaped, &style))
        return NULL;
    struct view text = view_from(buf_view(&match->unescaped), start);
    *slot->value = (struct hole_value){(int64_t)start, {NULL, text.size}};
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

static inline const uint8_t *match_hole(const struct slot *slot, const uint8_t *at,
                                        const uint8_t *end)
{
    slot->value->null = *at == 'n';
    if (slot->value->null)
        return slot->hole->nullable ? match_word(at, end, "null") : NULL;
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
    default:
        return match_number(slot, at, end);
    }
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
    return kind == HOLE_BOOLEAN || inference_sibling_type(inference, primary, &node) == types[kind];
}

bool pattern_match(const struct pattern *pattern, struct inference *inference, struct view value,
                   struct match *match)
{
    match->values.count = match->unescaped.size = match->residue.size = 0;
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
        if (value->null)
            column_put_null(column, row, (int16_t)(column->max_definition - 1));
        else if (hole->kind < HOLE_STRING)
            column_put_number(column, value->number);
        else if (value->bytes.data != NULL)
            column_put_bytes(column, value->bytes,
                             match->end - value->bytes.data >= COLUMN_SLACK_BYTES);
        else
            column_put_bytes(
                column, view_of(match->unescaped.data + value->number, value->bytes.size), false);
    }
}

void match_free(struct match *match)
{
    vec_free(&match->values);
    buf_free(&match->unescaped);
    buf_free(&match->residue);
    buf_free(&match->scratch);
}
