#include "mount/remote.h"

#include "format/xml.h"
#include "mount/exchange.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>

static bool take_names(const struct xml_node *root, const char *element, const char *member,
                       const char *prefix, struct remote_page *page)
{
    for (const struct xml_node *item = xml_child(root, element); item; item = xml_next(item)) {
        struct view encoded = xml_text(item, member);
        if (encoded.size == 0)
            return false;
        char *key = curl_easy_unescape(NULL, (const char *)encoded.data, (int)encoded.size, NULL);
        const char *kept = arena_text(&page->arena, view_text(key));
        curl_free(key);
        if (!view_starts_with(view_text(kept), view_text(prefix)))
            return false;
        vec_push(&page->names, kept + strlen(prefix));
    }
    return true;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool remote_page_parse(struct view xml, const char *prefix, struct remote_page *page)
{
    OWNED(arena_free) struct arena arena = {0};
    const struct xml_node *root = xml_parse(&arena, xml, "ListBucketResult");
    if (root == NULL || !take_names(root, "Contents", "Key", prefix, page) ||
        !take_names(root, "CommonPrefixes", "Prefix", prefix, page))
        return false;
    if (page->names.count > 0)
        qsort((void *)page->names.items, page->names.count, sizeof(char *), compare_names);
    page->next = arena_text(&page->arena, xml_text(root, "NextContinuationToken"));
    return true;
}

void remote_page_free(struct remote_page *page)
{
    vec_free(&page->names);
    arena_free(&page->arena);
    *page = (struct remote_page){0};
}

int remote_list(struct remote *remote, struct remote_query query, struct remote_page *page)
{
    OWNED(exchange_free) struct exchange exchange = {remote, .expected_refusal = 403};
    const char *prefix = exchange_whole_key(&exchange, query.prefix);
    const char *const *words = WORDS("list-type", "2", "encoding-type", "url", "prefix", prefix,
                                     "delimiter", query.is_deep ? "" : "/", "max-keys",
                                     arena_printf(&exchange.arena, "%d", query.limit),
                                     page->next ? "continuation-token" : NULL, page->next);
    PASS(exchange_run(&exchange, (struct port_request){"GET", NULL, words}));
    remote_page_free(page);
    return remote_page_parse(buf_view(&exchange.reply.body), prefix, page) ? 0 : EIO;
}

int remote_head(struct remote *remote, const char *key, uint32_t type, struct facts *out)
{
    OWNED(exchange_free) struct exchange exchange = {remote, .expected_refusal = 403};
    PASS(exchange_run(&exchange, (struct port_request){"HEAD", key}));
    facts_free(out);
    *out = facts_parse(buf_view(&exchange.reply.headers), type);
    return out->etag.text[0] ? 0 : EIO;
}

int remote_read(struct remote *remote, const char *key, const struct etag *etag, uint64_t start,
                size_t size, struct buf *out)
{
    OWNED(exchange_free) struct exchange exchange = {remote, .expected_refusal = 412};
    exchange.reply.body = *out;
    buf_reserve(&exchange.reply.body, size - MIN(size, out->size));
    exchange_header(&exchange, "If-Match: %s", etag->text);
    exchange_header(&exchange, "Range: bytes=%" PRIu64 "-%" PRIu64, start, start + size - 1);
    int failure = exchange_run(&exchange, (struct port_request){"GET", key});
    *out = exchange.reply.body;
    exchange.reply.body = (struct buf){0};
    if (failure != 0)
        return failure == ENOENT ? ESTALE : failure;
    return out->size == size ? 0 : EIO;
}

/* The server judges the writer and the key before the body, and no body has this checksum. */
int remote_may_write(struct remote *remote, const char *key)
{
    OWNED(exchange_free) struct exchange exchange = {remote, .expected_refusal = 400};
    exchange_header(&exchange, "x-amz-checksum-crc32c: /////w==");
    int failure =
        exchange_run(&exchange, (struct port_request){"PUT", key, .bytes = view_text("")});
    return failure == EBADMSG ? 0 : failure;
}

/* After a lost answer, the repeat finds its own link in the way. */
static int adopt_link(struct remote *remote, const char *key, struct facts *facts)
{
    OWNED(facts_free) struct facts found = {0};
    PASS(remote_head(remote, key, S_IFREG, &found));
    facts->etag = found.etag;
    return S_ISLNK(found.mode) && time_equal(found.modified, facts->modified) ? 0 : EEXIST;
}

int remote_put(struct remote *remote, const char *key, struct view bytes, struct facts *facts)
{
    OWNED(exchange_free) struct exchange exchange = {remote, .expected_refusal = 412};
    if (S_ISLNK(facts->mode))
        exchange_header(&exchange, "If-None-Match: *");
    facts_put_headers(facts, &exchange.arena, &exchange.headers);
    exchange_header(&exchange, "Content-Type: application/octet-stream");
    int failure = exchange_run(&exchange, (struct port_request){"PUT", key, .bytes = bytes});
    facts->size = bytes.size;
    if (failure == 0)
        facts->etag = exchange_etag(&exchange);
    return failure == ESTALE ? adopt_link(remote, key, facts) : failure;
}

int remote_describe(struct remote *remote, const char *key, const struct facts *facts)
{
    OWNED(exchange_free) struct exchange exchange = {remote, .expected_refusal = 412};
    facts_put_headers(facts, &exchange.arena, &exchange.headers);
    exchange_source(&exchange, "x-amz-copy-source", key);
    exchange_header(&exchange, "x-amz-copy-source-if-match: %s", facts->etag.text);
    exchange_header(&exchange, "x-amz-metadata-directive: REPLACE");
    int failure = exchange_run(&exchange, (struct port_request){"PUT", key});
    return failure == ENOENT ? ESTALE : failure;
}

int remote_rename(struct remote *remote, const char *from, const char *to, bool replaces)
{
    OWNED(exchange_free) struct exchange exchange = {remote, .expected_refusal = 412};
    exchange_source(&exchange, "x-amz-rename-source", from);
    if (!replaces)
        exchange_header(&exchange, "If-None-Match: *");
    int failure =
        exchange_run(&exchange, (struct port_request){"PUT", to, WORDS("renameObject", "")});
    return failure == ESTALE ? EEXIST : failure;
}

int remote_delete(struct remote *remote, const char *key)
{
    OWNED(exchange_free) struct exchange exchange = {remote};
    return exchange_run(&exchange, (struct port_request){"DELETE", key});
}
