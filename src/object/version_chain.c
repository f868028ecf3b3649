#include "object/version_chain.h"

#include "base/hex.h"
#include "object/name_index.h"

#include <inttypes.h>
#include <stdio.h>

struct key chain_links_key(const struct chain_head *head)
{
    struct key key = key_of_tag(KEY_VERSIONS, 'v');
    key_add(&key, MAP_KEY(head->id));
    return key;
}

struct key chain_link_key(const struct chain_head *head, uint64_t number)
{
    struct key key = chain_links_key(head);
    key_add_u64(&key, ~number); /* the newest first */
    return key;
}

/* An id names its chain too, so none is used again after a name has lost all its versions. */
uint64_t chain_stamp(const struct chain_head *head)
{
    struct cursor in = cursor_of(view_from(MAP_KEY(head->id), 8));
    return cursor_u64(&in);
}

struct version_id chain_version_id(const struct chain_head *head, uint64_t number)
{
    struct version_id id = {NULL_VERSION};
    if (number != head->null)
        snprintf(id.text, sizeof id.text, "%016" PRIx64 "%016" PRIx64, chain_stamp(head), number);
    return id;
}

static bool parse_id(struct view id, uint64_t *stamp, uint64_t *number)
{
    OWNED(buf_free) struct buf bytes = {0};
    bool is_hex = id.size < sizeof(struct version_id) && hex_decode(id, &bytes);
    struct cursor in = cursor_of(buf_view(&bytes));
    *stamp = cursor_u64(&in);
    *number = cursor_u64(&in);
    return is_hex && cursor_done(&in);
}

bool version_id_is_valid(struct view id)
{
    return view_is(id, NULL_VERSION) || parse_id(id, &(uint64_t){0}, &(uint64_t){0});
}

uint64_t chain_number_of(const struct chain_head *head, struct view id)
{
    if (id.data == NULL)
        return head->newest;
    if (view_is(id, NULL_VERSION))
        return head->null;
    uint64_t stamp;
    uint64_t number;
    return parse_id(id, &stamp, &number) && stamp == chain_stamp(head) && number != head->null
               ? number
               : 0;
}

enum status chain_head_decode(struct view value, struct chain_head *out, struct error *err)
{
    struct cursor in = cursor_of(value);
    cursor_copy(&in, &out->id, sizeof out->id);
    out->last = cursor_uvarint(&in);
    out->newest = cursor_uvarint(&in);
    out->null = cursor_uvarint(&in);
    return value.data == NULL || cursor_done(&in) ? OK : meta_damaged(err, "a name's versions");
}

bool chain_link_decode(const struct chain_head *head, uint64_t number, struct view value,
                       struct chain_link *out)
{
    struct cursor in = cursor_of(value);
    *out = (struct chain_link){number, .version.id = chain_version_id(head, number)};
    out->newer = cursor_uvarint(&in);
    out->older = cursor_uvarint(&in);
    out->version.is_marker = cursor_u8(&in) != 0;
    out->version.lock = object_lock_decode(&in);
    out->version.target = named_blob_decode(&in);
    out->version.is_latest = out->newer == 0;
    out->version.has_older = out->older != 0;
    return cursor_done(&in);
}

void chain_head_encode(const struct chain_head *head, struct buf *out)
{
    buf_put_view(out, MAP_KEY(head->id));
    buf_put_uvarint(out, head->last);
    buf_put_uvarint(out, head->newest);
    buf_put_uvarint(out, head->null);
}

void chain_link_encode(const struct chain_link *link, struct buf *out)
{
    buf_put_uvarint(out, link->newer);
    buf_put_uvarint(out, link->older);
    buf_put_u8(out, link->version.is_marker);
    object_lock_encode(link->version.lock, out);
    named_blob_encode(&link->version.target, out);
}
