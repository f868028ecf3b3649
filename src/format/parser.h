/* Reads a statement token by token. We parse only its frame: expressions and queries are cut out as
 * text, for DuckDB. A parser is a value, so a copy of it looks ahead. */
#pragma once

#include "base/arena.h"

struct parser {
    struct view rest;
    struct arena *arena; /* holds the names that it reads */
};

enum {
    PATH_MAX_PARTS = 32
};

/* Names joined by dots. */
struct path {
    const char *items[PATH_MAX_PARTS];
    size_t count;
};

#define PHRASES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The size of the token, comment or blank that starts `text`, which is not empty. */
size_t token_size(struct view text);

/* The next token, which is empty at the end. */
struct view parser_peek(const struct parser *parser);
struct view parser_next(struct parser *parser);
/* A phrase is keywords or symbols with a space between them. Letter case does not matter. */
bool parser_accept(struct parser *parser, const char *phrase);
bool parser_accept_any(struct parser *parser, const char *const *phrases);
bool parser_sees(const struct parser *parser, const char *const *phrases);
/* Whether the phrase comes anywhere in what is left. */
bool parser_finds(const struct parser *parser, const char *phrase);
bool parser_sees_name(const struct parser *parser);
bool parser_sees_string(const struct parser *parser);

/* Reports that something else stands where `wanted` should. */
enum status parser_fail(const struct parser *parser, const char *wanted, struct error *err);
MUST_USE enum status parser_expect(struct parser *parser, const char *phrase, struct error *err);
MUST_USE enum status parser_expect_end(const struct parser *parser, struct error *err);
MUST_USE enum status parser_name(struct parser *parser, const char **out, struct error *err);
MUST_USE enum status parser_path(struct parser *parser, struct path *out, struct error *err);
MUST_USE enum status parser_string(struct parser *parser, const char **out, struct error *err);
MUST_USE enum status parser_integer(struct parser *parser, int64_t least, int64_t most,
                                    int64_t *out, struct error *err);
/* Takes the text up to one of `stops`, a closing bracket or the end, passing over whatever is in
 * brackets or in a CASE. It may be empty, and never ends in a comment. `stops` may be NULL. */
const char *parser_until(struct parser *parser, const char *const *stops);
/* The same, but it must not be empty. */
MUST_USE enum status parser_expression(struct parser *parser, const char *const *stops,
                                       const char **out, struct error *err);
