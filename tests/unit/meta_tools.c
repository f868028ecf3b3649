#include "meta_tools.h"

#include "meta/postgres.h"
#include "meta/postgres_link.h"

struct key test_key(const char *name)
{
    return key_of_bytes('9', view_text(name));
}

enum status try_put_value(struct meta *meta, const char *name, const char *value, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = meta};
    batch_put(&batch, test_key(name), view_text(value));
    return batch_commit(&batch, err);
}

void put_value(struct meta *meta, const char *name, const char *value)
{
    assert_ok(try_put_value(meta, name, value, &err));
    assert_ok(meta_maintain(meta, &err));
}

void expect_stored(struct meta *meta, const char *name, const char *expected)
{
    OWNED(buf_free) struct buf value = {0};
    assert_status(meta_get(meta, test_key(name), &value, &err), expected ? OK : ERR_NOT_FOUND);
    if (expected != NULL)
        assert_view_is(buf_view(&value), expected);
}

const char *postgres_url(void)
{
    const char *url = getenv("POSTGRES_UNDER_TEST");
    if (url == NULL)
        fail_msg("run this program through tests/postgres.py, as ctest does");
    return url;
}

int64_t postgres_run(const char *statements)
{
    OWNED(link_close) struct link link = {0};
    OWNED(result_free) PGresult *result = NULL;
    assert_ok(link_open(&link, postgres_url(), &err));
    assert_ok(link_run(&link, statements, &result, &err));
    return PQntuples(result);
}

struct meta *postgres_open_empty(const char *url)
{
    struct meta *meta;
    postgres_run("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
    assert_ok(postgres_open(url, &meta, &err));
    return meta;
}
