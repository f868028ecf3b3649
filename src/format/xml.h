/* Writes S3's XML, and reads it with expat. */
#pragma once

#include "base/arena.h"

struct xml_node {
    const char *name;
    struct view text; /* with a NUL after it; empty if the node has children */
    struct xml_node *children;
    struct xml_node *next;
};

/* NULL unless `text` is well formed, of modest depth, has no DTD, and its root is named `root`. */
const struct xml_node *xml_parse(struct arena *arena, struct view text, const char *root);
/* The first child with this name, or NULL. Accepts NULL. */
const struct xml_node *xml_child(const struct xml_node *node, const char *name);
/* The next sibling with the same name, or NULL. */
const struct xml_node *xml_next(const struct xml_node *node);
/* Null if there is no such child. */
struct view xml_text(const struct xml_node *node, const char *name);

void xml_element(struct buf *out, const char *name, struct view text);
void xml_integer(struct buf *out, const char *name, int64_t value);
void xml_boolean(struct buf *out, const char *name, bool value);
void xml_time(struct buf *out, const char *name, int64_t time_ms);
