/* For tests of the metadata stores themselves. */
#pragma once

#include "meta/meta.h"
#include "support.h"

/* In a space that no part of the lake uses. */
struct key test_key(const char *name);
enum status try_put_value(struct meta *meta, const char *name, const char *value,
                          struct error *err);
void put_value(struct meta *meta, const char *name, const char *value);
/* NULL expects the key to be absent. */
void expect_stored(struct meta *meta, const char *name, const char *expected);

/* Of the server that tests/postgres.py has started. */
const char *postgres_url(void);
/* Returns the count of rows. */
int64_t postgres_run(const char *statements);
/* Removes whatever earlier tests left. */
struct meta *postgres_open_empty(const char *url);
