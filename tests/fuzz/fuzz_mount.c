/* What a mount reads from S3: objects' metadata, which any writer chooses, and listings. */
#include "fuzz.h"
#include "mount/remote.h"

/* Whatever is read can be stored, and then reads the same. */
static void run_facts(struct view input)
{
    if (input.size > 0 && memchr(input.data, 0, input.size) != NULL)
        return; /* curl refuses a header with a NUL */
    OWNED(facts_free) struct facts facts = facts_parse(input, S_IFREG);
    ASSERT(S_ISREG(facts.mode) || S_ISLNK(facts.mode));
    OWNED(arena_free) struct arena arena = {0};
    OWNED(vec_free) struct header_lines lines = {0};
    OWNED(buf_free) struct buf stored = {0};
    facts_put_headers(&facts, &arena, &lines);
    vec_each(line, &lines)
        buf_printf(&stored, "%s\n", *line);
    OWNED(facts_free) struct facts again = facts_parse(buf_view(&stored), S_IFREG);
    ASSERT(again.mode == facts.mode && again.uid == facts.uid && again.gid == facts.gid);
    ASSERT(again.modified.tv_sec == facts.modified.tv_sec &&
           again.modified.tv_nsec == facts.modified.tv_nsec);
}

static void seed_facts(struct seeds *seeds)
{
    seed_texts(
        seeds,
        "ETag:\"ab\"\nContent-Length:5\nLast-Modified:Tue, 02 Jan 2024 03:04:05 GMT\n"
        "content-type:text/plain\nx-amz-meta-empty:\n",
        "x-amz-meta-mode:120777\nx-amz-meta-mtime:-2.75\nx-amz-meta-uid:7\nx-amz-meta-gid:8");
}

static void run_page(struct view input)
{
    OWNED(remote_page_free) struct remote_page page = {0};
    if (remote_page_parse(input, "d/", &page))
        for (size_t i = 1; i < page.names.count; i++)
            ASSERT(strcmp(page.names.items[i - 1], page.names.items[i]) <= 0);
}

static void seed_pages(struct seeds *seeds)
{
    seed_texts(seeds, "<ListBucketResult><NextContinuationToken>d/c</NextContinuationToken>"
                      "<Contents><Key>d/b%20c</Key></Contents>"
                      "<CommonPrefixes><Prefix>d/a/</Prefix></CommonPrefixes></ListBucketResult>");
}

const struct subject mount_subjects[] = {
    {run_facts, seed_facts},
    {run_page, seed_pages},
    {0},
};
