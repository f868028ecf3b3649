/* The headers that are kept with an object, as attributes with the same names in lower case. */
#include "access/s3/call.h"

#include <ctype.h>

#define METADATA_MAX_BYTES (8 * KIB)

const struct s3_checksum s3_checksums[DIGEST_KINDS] = {
    [DIGEST_CRC32] = {"CRC32", "x-amz-checksum-crc32", "ChecksumCRC32"},
    [DIGEST_CRC32C] = {"CRC32C", "x-amz-checksum-crc32c", "ChecksumCRC32C"},
    [DIGEST_CRC64NVME] = {"CRC64NVME", "x-amz-checksum-crc64nvme", "ChecksumCRC64NVME"},
    [DIGEST_MD5] = {"MD5", "x-amz-checksum-md5", "ChecksumMD5"},
    [DIGEST_SHA1] = {"SHA1", "x-amz-checksum-sha1", "ChecksumSHA1"},
    [DIGEST_SHA256] = {"SHA256", "x-amz-checksum-sha256", "ChecksumSHA256"},
    [DIGEST_SHA512] = {"SHA512", "x-amz-checksum-sha512", "ChecksumSHA512"},
};

const char *const s3_content_headers[] = {"cache-control",
                                          "content-disposition",
                                          "content-encoding",
                                          "content-language",
                                          "content-type",
                                          "expires",
                                          NULL};

bool s3_is_user_metadata(struct view attribute)
{
    return view_starts_with(attribute, view_text("x-amz-meta-"));
}

bool s3_is_metadata(struct view attribute)
{
    for (const char *const *name = s3_content_headers; *name != NULL; name++)
        if (view_is(attribute, *name))
            return true;
    return s3_is_user_metadata(attribute);
}

bool s3_is_checksum(struct view attribute)
{
    return view_starts_with(attribute, view_text("x-amz-checksum-"));
}

bool s3_is_tags(struct view attribute)
{
    return view_is(attribute, ATTRIBUTE_TAGS);
}

/* aws-chunked describes the request, and not the object. */
static struct view without_framing(struct arena *arena, struct view encodings)
{
    OWNED(buf_free) struct buf kept = {0};
    while (encodings.data != NULL) {
        struct view encoding = view_split(&encodings, ',');
        if (!view_is(view_trim(encoding), "aws-chunked"))
            buf_printf(&kept, "%s%.*s", kept.size ? "," : "", VIEW_ARGS(encoding));
    }
    return arena_copy(arena, view_trim(buf_view(&kept)));
}

static void take_header(void *context, const char *name, const char *text)
{
    struct s3_call *call = context;
    char *lower = (char *)arena_text(call->arena, view_text(name));
    for (char *at = lower; *at != 0; at++)
        *at = (char)tolower((uint8_t)*at);
    struct view value = view_text(text);
    if (strcmp(lower, "content-encoding") == 0)
        value = without_framing(call->arena, value);
    if ((value.size > 0 ? s3_is_metadata : s3_is_user_metadata)(view_text(lower)))
        attribute_put(&call->attributes, view_text(lower), value);
}

enum status s3_take_metadata(struct s3_call *call, struct error *err)
{
    size_t before = call->attributes.size;
    http_each_header(call->request, take_header, call);
    if (call->attributes.size - before > METADATA_MAX_BYTES)
        return s3_fail(call, err, S3_METADATA_TOO_LARGE, "metadata is limited to 8 KiB");
    return OK;
}

void s3_keep_attributes(struct s3_call *call, struct view attributes, bool (*wanted)(struct view))
{
    struct cursor in = cursor_of(attributes);
    for (struct attribute found; attribute_next(&in, &found);)
        if (wanted(found.name))
            attribute_put(&call->attributes, found.name, found.value);
}

void s3_send_attributes(struct s3_call *call, struct view attributes, bool (*wanted)(struct view))
{
    struct cursor in = cursor_of(attributes);
    for (struct attribute found; attribute_next(&in, &found);)
        if (wanted(found.name))
            http_set_header(call->request, arena_text(call->arena, found.name), "%.*s",
                            VIEW_ARGS(found.value));
}

enum status s3_algorithm(struct s3_call *call, struct view name, enum digest_kind *out,
                         struct error *err)
{
    *out = DIGEST_NONE;
    if (name.data == NULL)
        return OK;
    for (*out = DIGEST_NONE + 1; *out < DIGEST_KINDS; ++*out)
        if (strcasecmp(arena_text(call->arena, name), s3_checksums[*out].algorithm) == 0)
            return OK;
    *out = DIGEST_NONE;
    return s3_fail(call, err, S3_NOT_IMPLEMENTED, "the checksum '%.*s' is not supported",
                   VIEW_ARGS(name));
}

void s3_put_checksums(struct buf *out, struct view attributes)
{
    for (size_t kind = DIGEST_NONE + 1; kind < DIGEST_KINDS; kind++) {
        struct view value = attribute_get(attributes, s3_checksums[kind].header);
        if (value.data != NULL)
            xml_element(out, s3_checksums[kind].element, value);
    }
    struct view type = attribute_get(attributes, CHECKSUM_TYPE);
    if (type.data != NULL)
        xml_element(out, "ChecksumType", type);
}
