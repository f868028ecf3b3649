#include "format/json_tree.h"

#include "format/json_token.h"

struct parser {
    const uint8_t *at;
    const uint8_t *end;
    struct json_tree *tree; /* NULL to keep nothing */
    size_t max_nodes;
    bool too_large;
};

static void skip_space(struct parser *parser)
{
    while (parser->at < parser->end && (*parser->at == ' ' || *parser->at == '\n' ||
                                        *parser->at == '\r' || *parser->at == '\t'))
        parser->at++;
}

static bool take(struct parser *parser, const char *word)
{
    bool found =
        view_starts_with(view_of(parser->at, (size_t)(parser->end - parser->at)), view_text(word));
    parser->at += found ? strlen(word) : 0;
    return found;
}

static bool take_mark(struct parser *parser, char mark)
{
    skip_space(parser);
    bool found = parser->at < parser->end && *parser->at == (uint8_t)mark;
    parser->at += found;
    return found;
}

static bool parse_string_rest(struct parser *parser, struct view *contents)
{
    const uint8_t *quote = json_string_end(parser->at, parser->end);
    if (quote == NULL)
        return false;
    *contents = view_of(parser->at, (size_t)(quote - parser->at));
    parser->at = quote + 1;
    return true;
}

static bool parse_value(struct parser *parser, struct view key, unsigned depth);

static bool parse_children(struct parser *parser, char closer, unsigned depth)
{
    if (take_mark(parser, closer))
        return true;
    do {
        struct view key = {0};
        if (closer == '}' &&
            !(take_mark(parser, '"') && parse_string_rest(parser, &key) && take_mark(parser, ':')))
            return false;
        if (!parse_value(parser, key, depth + 1))
            return false;
    } while (take_mark(parser, ','));
    return take_mark(parser, closer);
}

static bool parse_contents(struct parser *parser, unsigned depth, enum node_kind *kind)
{
    if (take_mark(parser, '"')) {
        *kind = NODE_STRING;
        return parse_string_rest(parser, &(struct view){0});
    }
    if (take_mark(parser, '{') || take_mark(parser, '[')) {
        *kind = parser->at[-1] == '{' ? NODE_OBJECT : NODE_ARRAY;
        return parse_children(parser, *kind == NODE_OBJECT ? '}' : ']', depth);
    }
    const uint8_t *after = json_number_scan(parser->at, parser->end, &(struct json_number){0});
    if (after != NULL) {
        *kind = NODE_NUMBER;
        parser->at = after;
        return true;
    }
    *kind = take(parser, "null") ? NODE_NULL : NODE_BOOLEAN;
    return *kind == NODE_NULL || take(parser, "true") || take(parser, "false");
}

static bool parse_value(struct parser *parser, struct view key, unsigned depth)
{
    struct json_tree *tree = parser->tree;
    parser->too_large = depth > JSON_DEPTH_MAX || (tree && tree->count >= parser->max_nodes);
    if (parser->too_large)
        return false;
    skip_space(parser);
    enum node_kind kind;
    if (tree == NULL)
        return parse_contents(parser, depth, &kind);
    const uint8_t *start = parser->at;
    size_t index = tree->count;
    vec_push(tree, (struct json_node){0});
    if (!parse_contents(parser, depth, &kind))
        return false;
    INVARIANT(parser->at != NULL && start != NULL);
    tree->items[index] = (struct json_node){kind, (uint32_t)(tree->count - index),
                                            view_of(start, (size_t)(parser->at - start)), key};
    return true;
}

const uint8_t *json_value_end(const uint8_t *at, const uint8_t *end)
{
    struct parser parser = {at, end};
    return parse_value(&parser, (struct view){0}, 1) ? parser.at : NULL;
}

bool json_node_is_time(const struct json_node *node, struct time_style *style)
{
    struct time_style found;
    if (node->kind != NODE_STRING ||
        !timestamp_parse(view_of(node->text.data + 1, node->text.size - 2), &(int64_t){0}, &found,
                         &(bool){0}))
        return false;
    *style = found;
    return true;
}

static bool start(struct parser *parser, struct view text)
{
    parser->at = view_skip_bom(text).data;
    parser->end = text.data + text.size;
    skip_space(parser);
    return parser->at < parser->end && *parser->at == '{';
}

bool json_opens_object(struct view text)
{
    return start(&(struct parser){0}, text);
}

enum status json_tree_parse(struct view text, size_t max_nodes, struct json_tree *tree,
                            struct error *err)
{
    struct parser parser = {.tree = tree, .max_nodes = max_nodes};
    tree->count = 0;
    if (!start(&parser, text))
        return error_set(err, ERR_INVALID, "the value is not a JSON object");
    if (parse_value(&parser, (struct view){0}, 1)) {
        skip_space(&parser);
        if (parser.at == parser.end)
            return OK;
    }
    INVARIANT(parser.at != NULL && text.data != NULL);
    if (parser.too_large)
        return error_set(err, ERR_TOO_LARGE,
                         "the JSON is nested more than %d deep, or has more than %zu values",
                         JSON_DEPTH_MAX, max_nodes);
    return error_set(err, ERR_INVALID, "the JSON is malformed at byte %td", parser.at - text.data);
}
