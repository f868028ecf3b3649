/* ListObjects, versions 1 and 2, ListObjectVersions and ListMultipartUploads. */
#include "access/auth/objects.h"
#include "access/s3/call.h"
#include "object/uploads.h"

struct listing {
    const struct caller *caller;
    struct view root; /* the bucket, and a slash */
    struct view prefix;
    struct view delimiter;
    bool url_encoded;
    int64_t room;
    int64_t count;
    struct buf contents;
    struct buf prefixes;
    struct buf last; /* the key or common prefix that was listed last */
    bool last_is_prefix;
    struct view last_id; /* of the version that was listed last, or is to be gone on from */
    struct version_id last_id_text;
    bool truncated;
};

static void listing_free(struct listing *listing)
{
    buf_free(&listing->contents);
    buf_free(&listing->prefixes);
    buf_free(&listing->last);
}

static void put_key(const struct listing *listing, struct buf *out, const char *name,
                    struct view key)
{
    OWNED(buf_free) struct buf encoded = {0};
    http_encode(key, &encoded);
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

/* Lists a key's common prefix if it has one. Returns whether the key itself is to be listed. */
static bool take_key(struct listing *listing, struct view key)
{
    listing->truncated = listing->count == listing->room;
    if (listing->truncated)
        return false;
    struct view shared = common_prefix(listing, key);
    listing->count++;
    listing->last.size = 0;
    buf_put_view(&listing->last, shared.data ? shared : key);
    listing->last_is_prefix = shared.data != NULL;
    listing->last_id = (struct view){0};
    if (listing->last_is_prefix) {
        buf_put_text(&listing->prefixes, "<CommonPrefixes>");
        put_key(listing, &listing->prefixes, "Prefix", shared);
        buf_put_text(&listing->prefixes, "</CommonPrefixes>");
    }
    return !listing->last_is_prefix;
}

static void put_object(struct buf *out, const struct named_blob *object)
{
    xml_element(out, "ETag", view_text(s3_etag(object).text));
    xml_integer(out, "Size", (int64_t)object->size);
    buf_put_text(out, "<StorageClass>STANDARD</StorageClass>");
}

/* Stops after a common prefix, so that the scan can jump over all its keys. So does the next. */
static bool list_name(void *context, struct view name, const struct named_blob *object)
{
    struct listing *listing = context;
    struct view key = view_from(name, listing->root.size);
    if (!object_is_visible(listing->caller, name))
        return true;
    if (!take_key(listing, key))
        return false;
    struct buf *out = &listing->contents;
    buf_put_text(out, "<Contents>");
    put_key(listing, out, "Key", key);
    xml_time(out, "LastModified", object->modified_ms);
    put_object(out, object);
    buf_put_text(out, "</Contents>");
    return true;
}

static bool list_version(void *context, struct view name, const struct object_version *version)
{
    struct listing *listing = context;
    struct view key = view_from(name, listing->root.size);
    if (!object_is_visible(listing->caller, name))
        return true;
    if (!take_key(listing, key))
        return false;
    listing->last_id_text = version->id;
    listing->last_id = view_text(listing->last_id_text.text);
    struct buf *out = &listing->contents;
    buf_put_text(out, version->is_marker ? "<DeleteMarker>" : "<Version>");
    put_key(listing, out, "Key", key);
    xml_element(out, "VersionId", listing->last_id);
    xml_boolean(out, "IsLatest", version->is_latest);
    /* rclone tells versions apart by their times. */
    xml_element(out, "LastModified", view_text(s3_exact_time(version->target.modified_ms).text));
    if (!version->is_marker)
        put_object(out, &version->target);
    buf_put_text(out, version->is_marker ? "</DeleteMarker>" : "</Version>");
    return true;
}

static enum status collect(struct meta *meta, struct listing *listing, bool versions,
                           struct error *err)
{
    OWNED(buf_free) struct buf prefix = {0};
    OWNED(buf_free) struct buf from = {0};
    buf_put_view(&prefix, listing->root);
    buf_put_view(&prefix, listing->prefix);
    struct view shared = common_prefix(listing, buf_view(&listing->last));
    listing->last_is_prefix = shared.data != NULL;
    if (listing->last_is_prefix)
        listing->last.size = shared.size;
    do {
        from.size = 0;
        buf_put_view(&from, listing->root);
        buf_put_view(&from, buf_view(&listing->last));
        struct view after_id = listing->last_is_prefix ? (struct view){0} : listing->last_id;
        if (after_id.data == NULL)
            buf_put_u8(&from, listing->last_is_prefix ? 0xff : 0); /* no UTF-8 has a byte 255 */
        listing->last_is_prefix = false;
        struct version_range range = {buf_view(&prefix), buf_view(&from), after_id};
        TRY(versions ? versions_scan(meta, range, list_version, listing, err)
                     : names_scan(meta, range.prefix, range.from, list_name, listing, err));
    } while (listing->last_is_prefix && !listing->truncated);
    return OK;
}

static enum status listing_begin(struct s3_call *call, const char *limit, struct listing *out,
                                 struct error *err)
{
    *out = (struct listing){
        .caller = call->request->caller,
        .root = call->name,
        .prefix = http_query(call->request, "prefix"),
        .delimiter = http_query(call->request, "delimiter"),
        .url_encoded = view_is(http_query(call->request, "encoding-type"), "url"),
        .room = S3_PAGE_MAX,
    };
    TRY(s3_blame(
        call, object_require_listing(out->caller, s3_name_of(call, call->bucket, out->prefix), err),
        ERR_INVALID, S3_ACCESS_DENIED));
    TRY(s3_query_count(call, limit, &out->room, err));
    out->room = MIN(out->room, S3_PAGE_MAX);
    return OK;
}

static void listing_end(const struct listing *listing, const char *root, struct buf *out)
{
    xml_boolean(out, "IsTruncated", listing->truncated);
    put_key(listing, out, "Prefix", listing->prefix);
    if (listing->delimiter.size > 0)
        put_key(listing, out, "Delimiter", listing->delimiter);
    if (listing->url_encoded)
        buf_put_text(out, "<EncodingType>url</EncodingType>");
    buf_put_view(out, buf_view(&listing->contents));
    buf_put_view(out, buf_view(&listing->prefixes));
    buf_printf(out, "</%s>", root);
}

enum status s3_list_objects(struct s3_call *call, struct error *err)
{
    struct http_request *request = call->request;
    OWNED(listing_free) struct listing listing = {0};
    TRY(listing_begin(call, "max-keys", &listing, err));
    bool second_version = view_is(http_query(request, "list-type"), "2");
    struct view token = http_query(request, "continuation-token");
    struct view after = http_query(request, second_version ? "start-after" : "marker");
    buf_put_view(&listing.last, token.size > 0 ? http_decode(call->arena, token) : after);
    if (listing.room > 0)
        TRY(collect(call->service->meta, &listing, false, err));

    struct buf *out = &request->reply;
    s3_begin_xml(request, "ListBucketResult");
    xml_element(out, "Name", call->bucket);
    xml_integer(out, "MaxKeys", listing.room);
    if (after.data != NULL || !second_version)
        put_key(&listing, out, second_version ? "StartAfter" : "Marker", after);
    if (second_version)
        xml_integer(out, "KeyCount", listing.count);
    /* A token is always encoded, as XML cannot hold every key. */
    if (listing.truncated && second_version)
        put_key(&(struct listing){.url_encoded = true}, out, "NextContinuationToken",
                buf_view(&listing.last));
    else if (listing.truncated)
        put_key(&listing, out, "NextMarker", buf_view(&listing.last));
    listing_end(&listing, "ListBucketResult", out);
    return OK;
}

enum status s3_list_versions(struct s3_call *call, struct error *err)
{
    OWNED(listing_free) struct listing listing = {0};
    TRY(listing_begin(call, "max-keys", &listing, err));
    struct view after_key = http_query(call->request, "key-marker");
    struct view after_id = http_query(call->request, "version-id-marker");
    if (after_id.size > 0 && after_key.size == 0)
        return s3_fail(call, err, S3_INVALID_ARGUMENT, "version-id-marker needs a key-marker");
    buf_put_view(&listing.last, after_key);
    listing.last_id = after_id.size > 0 ? after_id : (struct view){0};
    TRY(s3_check_version_id(call, listing.last_id, err));
    if (listing.room > 0)
        TRY(collect(call->service->meta, &listing, true, err));

    struct buf *out = &call->request->reply;
    s3_begin_xml(call->request, "ListVersionsResult");
    xml_element(out, "Name", call->bucket);
    xml_integer(out, "MaxKeys", listing.room);
    put_key(&listing, out, "KeyMarker", after_key);
    xml_element(out, "VersionIdMarker", after_id);
    if (listing.truncated)
        put_key(&listing, out, "NextKeyMarker", buf_view(&listing.last));
    /* After a common prefix the id means nothing, but clients expect the markers as a pair. */
    if (listing.truncated)
        xml_element(out, "NextVersionIdMarker",
                    listing.last_id.data ? listing.last_id : view_text(NULL_VERSION));
    listing_end(&listing, "ListVersionsResult", out);
    return OK;
}

/* An upload, or a common prefix, whose id is empty. */
struct listed_upload {
    struct buf key;
    struct uuid_text id;
    int64_t created_ms;
};

/* Uploads are not stored in order, so one pass keeps the first page of them, and one more. */
struct upload_page {
    const struct listing *listing;
    struct view after_key;
    struct view after_id;
    VEC(struct listed_upload) firsts;
};

static void upload_page_free(struct upload_page *page)
{
    vec_each(upload, &page->firsts)
        buf_free(&upload->key);
    vec_free(&page->firsts);
}

static bool consider_upload(void *context, const struct upload *upload)
{
    struct upload_page *page = context;
    if (!view_starts_with(upload->name, page->listing->root))
        return true;
    struct view key = view_from(upload->name, page->listing->root.size);
    if (!view_starts_with(key, page->listing->prefix) ||
        !object_is_visible(page->listing->caller, upload->name))
        return true;
    struct listed_upload listed = {.created_ms = upload->created_ms};
    struct view shared = common_prefix(page->listing, key);
    if (shared.data != NULL)
        key = shared;
    else
        listed.id = uuid_format(upload->id);
    int order = view_compare(key, page->after_key);
    if (order == 0 && page->after_id.size > 0)
        order = view_compare(view_text(listed.id.text), page->after_id);
    if (order <= 0)
        return true;
    size_t at = page->firsts.count;
    for (; at > 0; at--) {
        const struct listed_upload *other = &page->firsts.items[at - 1];
        order = view_compare(key, buf_view(&other->key));
        if (order == 0 && shared.data != NULL)
            return true;
        if (order >= 0) /* ids come in order */
            break;
    }
    buf_put_view(&listed.key, key);
    vec_push(&page->firsts, listed);
    struct listed_upload *items = page->firsts.items;
    memmove(items + at + 1, items + at, (page->firsts.count - 1 - at) * sizeof listed);
    items[at] = listed;
    if (page->firsts.count > (size_t)page->listing->room + 1)
        buf_free(&items[--page->firsts.count].key);
    return true;
}

enum status s3_list_uploads(struct s3_call *call, struct error *err)
{
    OWNED(listing_free) struct listing listing = {0};
    TRY(listing_begin(call, "max-uploads", &listing, err));
    OWNED(upload_page_free) struct upload_page page = {&listing, http_query(call->request, "key-marker"),
                                     http_query(call->request, "upload-id-marker")};
    TRY(uploads_scan(call->service->meta, consider_upload, &page, err));
    vec_each(upload, &page.firsts) {
        if (!take_key(&listing, buf_view(&upload->key)))
            continue;
        buf_put_text(&listing.contents, "<Upload>");
        put_key(&listing, &listing.contents, "Key", buf_view(&upload->key));
        xml_element(&listing.contents, "UploadId", view_text(upload->id.text));
        xml_time(&listing.contents, "Initiated", upload->created_ms);
        buf_put_text(&listing.contents, "<StorageClass>STANDARD</StorageClass></Upload>");
    }
    struct buf *out = &call->request->reply;
    s3_begin_xml(call->request, "ListMultipartUploadsResult");
    xml_element(out, "Bucket", call->bucket);
    xml_integer(out, "MaxUploads", listing.room);
    if (listing.truncated && listing.count > 0) {
        put_key(&listing, out, "NextKeyMarker", buf_view(&listing.last));
        xml_element(out, "NextUploadIdMarker",
                    view_text(page.firsts.items[listing.count - 1].id.text));
    }
    listing_end(&listing, "ListMultipartUploadsResult", out);
    return OK;
}
