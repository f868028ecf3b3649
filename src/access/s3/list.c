/* ListObjects, versions 1 and 2. */
#include "access/s3/reply.h"

#include <ctype.h>
#include <inttypes.h>

enum {
    KEYS_MAX = 1000
};

struct listing {
    struct view prefix;
    struct view delimiter;
    bool url_encoded;
    int64_t room;
    int64_t count;
    struct buf contents;
    struct buf prefixes;
    struct buf last; /* the key or common prefix that was listed last */
    bool last_is_prefix;
    bool truncated;
};

static void listing_free(struct listing *listing)
{
    buf_free(&listing->contents);
    buf_free(&listing->prefixes);
    buf_free(&listing->last);
}

static void percent_encode(struct view text, struct buf *out)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        buf_printf(out, isalnum(byte) || (byte && strchr("/-_.~", byte)) ? "%c" : "%%%02X", byte);
    }
}

static void put_key(const struct listing *listing, struct buf *out, const char *name,
                    struct view key)
{
    OWNED(buf_free) struct buf encoded = {0};
    percent_encode(key, &encoded);
    xml_element(out, name, listing->url_encoded ? buf_view(&encoded) : key);
}

/* The key up to its first delimiter after the prefix, or null. */
static struct view common_prefix(const struct listing *listing, struct view key)
{
    if (listing->delimiter.size == 0 || !view_starts_with(key, listing->prefix))
        return (struct view){0};
    struct view rest = view_from(key, listing->prefix.size);
    const uint8_t *found =
        memmem(rest.data, rest.size, listing->delimiter.data, listing->delimiter.size);
    return found ? view_of(key.data, (size_t)(found - key.data) + listing->delimiter.size)
                 : (struct view){0};
}

/* Stops after a common prefix, so that the scan can jump over all its keys. */
static bool list_name(void *context, struct view name, const struct named_blob *object)
{
    struct listing *listing = context;
    listing->truncated = listing->count == listing->room;
    if (listing->truncated)
        return false;
    struct view key = view_from(name, strlen(WAREHOUSE_BUCKET "/"));
    struct view shared = common_prefix(listing, key);
    listing->count++;
    listing->last.size = 0;
    buf_put_view(&listing->last, shared.data ? shared : key);
    listing->last_is_prefix = shared.data != NULL;
    if (listing->last_is_prefix) {
        buf_put_text(&listing->prefixes, "<CommonPrefixes>");
        put_key(listing, &listing->prefixes, "Prefix", shared);
        buf_put_text(&listing->prefixes, "</CommonPrefixes>");
        return false;
    }
    struct buf *out = &listing->contents;
    buf_put_text(out, "<Contents>");
    put_key(listing, out, "Key", key);
    xml_element(out, "LastModified",
                view_text(s3_time(object->modified_ms, "%Y-%m-%dT%H:%M:%S.000Z").text));
    xml_element(out, "ETag", view_text(s3_etag(object).text));
    buf_printf(out, "<Size>%" PRIu64 "</Size><StorageClass>STANDARD</StorageClass></Contents>",
               object->size);
    return true;
}

static enum status collect(struct meta *meta, struct listing *listing, struct error *err)
{
    OWNED(buf_free) struct buf prefix = {0};
    OWNED(buf_free) struct buf from = {0};
    buf_put_text(&prefix, WAREHOUSE_BUCKET "/");
    buf_put_view(&prefix, listing->prefix);
    struct view shared = common_prefix(listing, buf_view(&listing->last));
    listing->last_is_prefix = shared.data != NULL;
    if (listing->last_is_prefix)
        listing->last.size = shared.size;
    do {
        from.size = 0;
        buf_put_text(&from, WAREHOUSE_BUCKET "/");
        buf_put_view(&from, buf_view(&listing->last));
        buf_put_u8(&from, listing->last_is_prefix ? 0xff : 0); /* no UTF-8 has a byte 255 */
        listing->last_is_prefix = false;
        TRY(names_scan(meta, buf_view(&prefix), buf_view(&from), list_name, listing, err));
    } while (listing->last_is_prefix && !listing->truncated);
    return OK;
}

enum status s3_list_objects(struct http_request *request, struct error *err)
{
    static const char *const parameters[] = {
        "list-type", "prefix",      "delimiter",          "max-keys",    "encoding-type",
        "marker",    "start-after", "continuation-token", "fetch-owner", NULL};
    TRY(s3_check_request(request, parameters, err));
    OWNED(listing_free) struct listing listing = {
        .prefix = http_query(request, "prefix"),
        .delimiter = http_query(request, "delimiter"),
        .url_encoded = view_is(http_query(request, "encoding-type"), "url"),
        .room = KEYS_MAX,
    };
    struct view max_keys = http_query(request, "max-keys");
    if (max_keys.data != NULL && (!view_to_integer(max_keys, &listing.room) || listing.room < 0))
        return error_set(err, ERR_INVALID, "max-keys must be a whole number");
    listing.room = MIN(listing.room, KEYS_MAX);
    bool second_version = view_is(http_query(request, "list-type"), "2");
    struct view token = http_query(request, "continuation-token");
    buf_put_view(&listing.last,
                 token.size > 0 ? token
                                : http_query(request, second_version ? "start-after" : "marker"));
    if (listing.room > 0)
        TRY(collect(((struct s3_service *)request->service)->meta, &listing, err));

    struct buf *out = &request->reply;
    xml_begin(request, "ListBucketResult");
    buf_printf(out, "<Name>" WAREHOUSE_BUCKET "</Name><MaxKeys>%" PRId64 "</MaxKeys>",
               listing.room);
    buf_printf(out, "<IsTruncated>%s</IsTruncated>", listing.truncated ? "true" : "false");
    put_key(&listing, out, "Prefix", listing.prefix);
    if (listing.delimiter.size > 0)
        put_key(&listing, out, "Delimiter", listing.delimiter);
    if (listing.url_encoded)
        buf_put_text(out, "<EncodingType>url</EncodingType>");
    if (second_version)
        buf_printf(out, "<KeyCount>%" PRId64 "</KeyCount>", listing.count);
    if (listing.truncated && second_version)
        xml_element(out, "NextContinuationToken", buf_view(&listing.last));
    else if (listing.truncated)
        put_key(&listing, out, "NextMarker", buf_view(&listing.last));
    buf_put_view(out, buf_view(&listing.contents));
    buf_put_view(out, buf_view(&listing.prefixes));
    buf_put_text(out, "</ListBucketResult>");
    return OK;
}
