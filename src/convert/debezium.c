#include "convert/debezium.h"

#include "format/json_token.h"

enum {
    NODES_MAX = 4000000 /* for the two images and the schema */
};

static const struct json_node *member(const struct json_node *object, const char *key)
{
    const struct json_node *found = NULL;
    if (object->kind == NODE_OBJECT)
        json_each_child(child, object)
            found = view_is(child->key, key) ? child : found;
    return found;
}

static bool has_only_schema_and_payload(const struct json_node *root)
{
    const struct json_node *schema = member(root, "schema");
    const struct json_node *payload = member(root, "payload");
    return schema != NULL && payload != NULL && root->nodes == 1 + schema->nodes + payload->nodes;
}

/* A row that was flattened already may have a column named op, but hardly these as well. */
static char op_of(const struct json_node *event)
{
    const struct json_node *op = member(event, "op");
    if (op == NULL || op->kind != NODE_STRING || op->text.size != strlen("\"c\""))
        return 0;
    const struct json_node *source = member(event, "source");
    bool is_event = member(event, "after") != NULL || member(event, "before") != NULL ||
                    (source != NULL && source->kind == NODE_OBJECT);
    return is_event ? (char)op->text.data[1] : '\0';
}

/* Null if it is no object. MongoDB's connector sends a document as a string of JSON. */
static struct view image(struct debezium_reader *reader, const struct json_node *node)
{
    if (node != NULL && node->kind == NODE_OBJECT)
        return node->text;
    reader->unescaped.size = 0;
    if (node == NULL || node->kind != NODE_STRING ||
        !json_unescape(view_of(node->text.data + 1, node->text.size - 2), &reader->unescaped,
                       &(unsigned){0}) ||
        !json_opens_object(buf_view(&reader->unescaped)))
        return (struct view){0};
    return buf_view(&reader->unescaped);
}

struct view debezium_row(struct debezium_reader *reader, struct view value, char *op)
{
    *op = 0;
    if (!json_opens_object(value) ||
        json_tree_parse(value, NODES_MAX, &reader->tree, &(struct error){0}) != OK)
        return value;
    const struct json_node *event = reader->tree.items;
    if (has_only_schema_and_payload(event))
        event = member(event, "payload");
    /* Some releases of Connect wrap a tombstone too. */
    *op = (char)(event->kind == NODE_NULL ? OP_DELETE : op_of(event));
    if (*op == 0)
        return event->kind == NODE_OBJECT && event != reader->tree.items ? event->text : value;
    struct view row = image(reader, member(event, "after"));
    row = row.data ? row : image(reader, member(event, "before"));
    return row.data ? row : view_text("{}");
}

void debezium_reader_free(struct debezium_reader *reader)
{
    vec_free(&reader->tree);
    buf_free(&reader->unescaped);
}
