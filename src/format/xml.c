#include "format/xml.h"

#include <expat.h>
#include <inttypes.h>
#include <time.h>

enum {
    DEPTH_MAX = 8,
    NODES_MAX = 200000,
};

struct parse {
    XML_Parser parser;
    struct arena *arena;
    struct buf text;
    size_t nodes;
    size_t depth;
    struct xml_node *open[DEPTH_MAX + 1];
    struct xml_node **links[DEPTH_MAX + 1]; /* where each open node's next child goes */
    bool refused;
};

static void refuse(struct parse *parse)
{
    parse->refused = true;
    XML_StopParser(parse->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    struct parse *parse = context;
    if (parse->depth == DEPTH_MAX || ++parse->nodes > NODES_MAX) {
        refuse(parse);
        return;
    }
    struct xml_node *node = arena_alloc(parse->arena, sizeof *node);
    const char *colon = strchr(name, ':');
    node->name = arena_text(parse->arena, view_text(colon ? colon + 1 : name));
    *parse->links[parse->depth] = node;
    parse->links[parse->depth++] = &node->next;
    parse->open[parse->depth] = node;
    parse->links[parse->depth] = &node->children;
    parse->text.size = 0;
}

static void on_end(void *context, const char *name)
{
    (void)name;
    struct parse *parse = context;
    if (parse->refused)
        return;
    struct xml_node *node = parse->open[parse->depth--];
    node->text = node->children ? view_text("") : arena_copy(parse->arena, buf_view(&parse->text));
}

static void on_text(void *context, const char *text, int size)
{
    buf_put(&((struct parse *)context)->text, text, (size_t)size);
}

static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    (void)name, (void)system, (void)public, (void)has_subset;
    refuse(context);
}

const struct xml_node *xml_parse(struct arena *arena, struct view text, const char *root)
{
    struct xml_node *top = NULL;
    struct parse parse = {XML_ParserCreate(NULL), arena, .links = {&top}};
    ASSERT(parse.parser != NULL);
    XML_SetUserData(parse.parser, &parse);
    XML_SetElementHandler(parse.parser, on_start, on_end);
    XML_SetCharacterDataHandler(parse.parser, on_text);
    XML_SetStartDoctypeDeclHandler(parse.parser, on_doctype);
    bool parsed =
        XML_Parse(parse.parser, (const char *)text.data, (int)text.size, XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(parse.parser);
    buf_free(&parse.text);
    return parsed && top != NULL && strcmp(top->name, root) == 0 ? top : NULL;
}

static const struct xml_node *first_named(const struct xml_node *node, const char *name)
{
    while (node != NULL && strcmp(node->name, name) != 0)
        node = node->next;
    return node;
}

const struct xml_node *xml_child(const struct xml_node *node, const char *name)
{
    return node ? first_named(node->children, name) : NULL;
}

const struct xml_node *xml_next(const struct xml_node *node)
{
    return first_named(node->next, node->name);
}

struct view xml_text(const struct xml_node *node, const char *name)
{
    const struct xml_node *child = xml_child(node, name);
    return child ? child->text : (struct view){0};
}

void xml_element(struct buf *out, const char *name, struct view text)
{
    buf_printf(out, "<%s>", name);
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (byte == '"')
            buf_put_text(out, "&quot;");
        else if (byte < ' ' || strchr("<>&", byte) != NULL)
            buf_printf(out, "&#%d;", byte);
        else
            buf_put_u8(out, byte);
    }
    buf_printf(out, "</%s>", name);
}

void xml_integer(struct buf *out, const char *name, int64_t value)
{
    buf_printf(out, "<%s>%" PRId64 "</%s>", name, value, name);
}

void xml_boolean(struct buf *out, const char *name, bool value)
{
    xml_element(out, name, view_text(value ? "true" : "false"));
}

void xml_time(struct buf *out, const char *name, int64_t time_ms)
{
    char text[40];
    struct tm parts;
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S.000Z",
             gmtime_r(&(time_t){time_ms / 1000}, &parts));
    xml_element(out, name, view_text(text));
}
