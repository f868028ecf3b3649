#include "cluster/roster.h"

#include "base/cursor.h"

#include <stdio.h>
#include <xxhash.h>

void roster_encode(int32_t epoch, const struct node *nodes, size_t count, struct buf *out)
{
    buf_put_varint(out, epoch);
    for (const struct node *node = nodes; node < nodes + count; node++) {
        buf_put_u64(out, node->life);
        buf_put_varint(out, node->id);
        buf_put_varint(out, node->lease_ms);
        buf_put_u8(out, node->serving);
        buf_put_sized(out, view_text(node->url));
        buf_put_uvarint(out, node->kafka.count);
        for (size_t i = 0; i < node->kafka.count; i++) {
            buf_put_sized(out, view_text(node->kafka.items[i].host));
            buf_put_u16(out, node->kafka.items[i].port);
        }
    }
}

/* `out` is zeroed. */
static void read_text(struct cursor *in, char *out, size_t room)
{
    struct view text = cursor_sized(in);
    if (text.size >= room)
        cursor_fail(in);
    else if (text.size > 0)
        memcpy(out, text.data, text.size);
}

static struct node read_node(struct cursor *in)
{
    struct node node = {.life = cursor_u64(in)};
    node.id = (int32_t)cursor_varint(in);
    node.lease_ms = (int32_t)cursor_varint(in);
    node.serving = cursor_u8(in);
    read_text(in, node.url, sizeof node.url);
    size_t listeners = cursor_count(in);
    if (listeners == 0 || listeners > NODE_LISTENERS_MAX)
        cursor_fail(in);
    for (; !in->failed && node.kafka.count < listeners; node.kafka.count++) {
        struct address *address = &node.kafka.items[node.kafka.count];
        read_text(in, address->host, sizeof address->host);
        address->port = cursor_u16(in);
    }
    return node;
}

struct roster *roster_decode(struct view bytes)
{
    struct roster *roster = mem_zeroed(sizeof *roster);
    struct cursor in = cursor_of(bytes);
    atomic_init(&roster->references, 1);
    roster->epoch = (int32_t)cursor_varint(&in);
    while (cursor_left(&in) > 0 && roster->nodes.count < NODES_MAX)
        vec_push(&roster->nodes, read_node(&in));
    vec_each(node, &roster->nodes)
        if (node->serving)
            vec_push(&roster->serving, node);
    if (!cursor_done(&in))
        roster_release(&roster);
    return roster;
}

struct roster *roster_retain(struct roster *roster)
{
    if (roster != NULL)
        atomic_fetch_add(&roster->references, 1);
    return roster;
}

void roster_release(struct roster **roster)
{
    struct roster *ended = *roster;
    *roster = NULL;
    if (ended == NULL || atomic_fetch_sub(&ended->references, 1) > 1)
        return;
    vec_free(&ended->nodes);
    vec_free(&ended->serving);
    free(ended);
}

const struct node *roster_find(const struct roster *roster, uint64_t life)
{
    vec_each(node, &roster->nodes)
        if (node->life == life)
            return node;
    return NULL;
}

const struct node *roster_stream_owner(const struct roster *roster, uint64_t stream)
{
    return roster->serving.count ? roster->serving.items[stream % roster->serving.count] : NULL;
}

const struct node *roster_name_owner(const struct roster *roster, struct view name)
{
    const struct node *owner = NULL;
    uint64_t best = 0;
    vec_each(node, &roster->serving) {
        uint64_t score = XXH3_64bits_withSeed(name.data, name.size, (uint64_t)(*node)->id);
        if (score >= best) {
            best = score;
            owner = *node;
        }
    }
    return owner;
}

const struct node *roster_table_owner(const struct roster *roster, const struct table_name *name)
{
    char text[sizeof *name];
    snprintf(text, sizeof text, "%s.%s", name->space, name->name);
    return roster_name_owner(roster, view_text(text));
}

const struct node *roster_steward(const struct roster *roster)
{
    return roster->serving.count ? roster->serving.items[0] : NULL;
}
