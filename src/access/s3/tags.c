/* An object's tags. Changing them leaves its bytes, ETag and time as they are. */
#include "access/s3/call.h"
#include "format/text.h"

enum {
    TAGS_MAX = 10,
    TAG_KEY_MAX_BYTES = 4 * 128,
    TAG_VALUE_MAX_BYTES = 4 * 256,
};

struct tags {
    struct buf attributes;
    size_t count;
};

static void tags_free(struct tags *tags)
{
    buf_free(&tags->attributes);
}

static bool is_plain_text(struct view text, size_t max_bytes)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] < ' ')
            return false;
    return text.data != NULL && text.size <= max_bytes && utf8_is_valid(text);
}

/* `key` has a NUL after it. */
static enum status add_tag(struct s3_call *call, struct tags *tags, struct view key,
                           struct view value, struct error *err)
{
    if (++tags->count > TAGS_MAX || key.size == 0 || !is_plain_text(key, TAG_KEY_MAX_BYTES) ||
        !is_plain_text(value, TAG_VALUE_MAX_BYTES) ||
        attribute_get(buf_view(&tags->attributes), (const char *)key.data).data != NULL)
        return s3_fail(call, err, S3_INVALID_TAG,
                       "an object takes %d tags, with distinct keys of 1 to %d bytes of text and "
                       "values of up to %d",
                       TAGS_MAX, TAG_KEY_MAX_BYTES, TAG_VALUE_MAX_BYTES);
    attribute_put(&tags->attributes, key, value);
    return OK;
}

static void keep_tags(struct s3_call *call, const struct tags *tags)
{
    if (tags->count > 0)
        attribute_put(&call->attributes, view_text(ATTRIBUTE_TAGS), buf_view(&tags->attributes));
}

enum status s3_take_tags(struct s3_call *call, struct error *err)
{
    struct view rest = view_text(s3_header(call, "x-amz-tagging"));
    OWNED(tags_free) struct tags tags = {0};
    while (rest.size > 0) {
        struct view value = view_split(&rest, '&');
        struct view key = http_decode_form(call->arena, view_split(&value, '='));
        TRY(add_tag(call, &tags, key,
                    value.data ? http_decode_form(call->arena, value) : view_text(""), err));
    }
    keep_tags(call, &tags);
    return OK;
}

enum status s3_get_tags(struct s3_call *call, struct error *err)
{
    struct object_version version;
    TRY(s3_read_addressed(call, &version, err));
    struct buf *out = &call->request->reply;
    s3_begin_xml(call->request, "Tagging");
    buf_put_text(out, "<TagSet>");
    struct cursor in = cursor_of(attribute_get(version.target.attributes, ATTRIBUTE_TAGS));
    for (struct attribute tag; attribute_next(&in, &tag);) {
        buf_put_text(out, "<Tag>");
        xml_element(out, "Key", tag.name);
        xml_element(out, "Value", tag.value);
        buf_put_text(out, "</Tag>");
    }
    buf_put_text(out, "</TagSet></Tagging>");
    return OK;
}

static bool is_not_tags(struct view attribute)
{
    return !s3_is_tags(attribute);
}

static enum status replace_tags(struct s3_call *call, const struct tags *tags, struct error *err)
{
    struct object_version version;
    TRY(s3_read_addressed(call, &version, err));
    call->attributes.size = 0;
    s3_keep_attributes(call, version.target.attributes, is_not_tags);
    keep_tags(call, tags);
    return version_set_attributes(&call->batch, call->name, view_text(version.id.text),
                                  buf_view(&call->attributes), err);
}

enum status s3_put_tags(struct s3_call *call, struct error *err)
{
    const struct xml_node *body;
    TRY(s3_xml_body(call, "Tagging", &body, err));
    OWNED(tags_free) struct tags tags = {0};
    const struct xml_node *set = xml_child(body, "TagSet");
    for (const struct xml_node *tag = xml_child(set, "Tag"); tag != NULL; tag = xml_next(tag))
        TRY(add_tag(call, &tags, xml_text(tag, "Key"), xml_text(tag, "Value"), err));
    return replace_tags(call, &tags, err);
}

enum status s3_delete_tags(struct s3_call *call, struct error *err)
{
    call->request->status = 204;
    return replace_tags(call, &(struct tags){0}, err);
}
