/* Parses a JSON object into nodes that point at their own text. Unlike a general parser it keeps
 * what a replay needs: duplicate keys, numbers of any size, and lone surrogates. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"
#include "format/timestamp.h"

enum {
    JSON_DEPTH_MAX = 512
};

enum node_kind {
    NODE_NULL,
    NODE_BOOLEAN,
    NODE_NUMBER,
    NODE_STRING,
    NODE_ARRAY,
    NODE_OBJECT,
};

/* Nodes lie in document order, so a node's first child is the next node. */
struct json_node {
    enum node_kind kind;
    uint32_t nodes; /* itself and all below it */
    struct view text;
    struct view key; /* between its quotes, still escaped */
};

struct json_tree {
    struct json_node *items;
    size_t count;
    size_t capacity;
};

#define json_each_child(child, parent)                                                         \
    for (const struct json_node *(child) = (parent) + 1; (child) < (parent) + (parent)->nodes; \
         (child) += (child)->nodes)

/* Whether it is a string that holds an RFC 3339 time. Only then does it set `style`. */
bool json_node_is_time(const struct json_node *node, struct time_style *style);
/* Whether the text starts as an object does. A byte order mark counts as white space. */
bool json_opens_object(struct view text);
/* Where the value that starts at `at` ends. NULL if it is malformed, or nested too deeply. */
const uint8_t *json_value_end(const uint8_t *at, const uint8_t *end);
/* Gives ERR_INVALID if `text` is no JSON object, and ERR_TOO_LARGE past a limit. */
MUST_USE enum status json_tree_parse(struct view text, size_t max_nodes, struct json_tree *tree,
                                     struct error *err);
