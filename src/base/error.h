/* An error has a code for programs and a sentence for people. */
#pragma once

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

enum status {
    OK,
    ERR_INVALID,     /* the caller's input is wrong */
    ERR_TOO_LARGE,   /* a stated limit was passed */
    ERR_UNSUPPORTED, /* valid, but not something this version does */
    ERR_NOT_FOUND,
    ERR_EXISTS,
    ERR_CONFLICT,     /* a condition of a commit no longer held; nothing was applied */
    ERR_OUT_OF_RANGE, /* an offset outside a stream */
    ERR_SEQUENCE,     /* a producer skipped a sequence number */
    ERR_FENCED,       /* the caller's epoch is over */
    ERR_CORRUPT,      /* bytes fail their checksum, or make no sense */
    ERR_IO,
    ERR_FULL,            /* no space on a disk */
    ERR_UNAVAILABLE,     /* worth trying again shortly */
    ERR_UNKNOWN_OUTCOME, /* a commit may or may not survive; free nothing that it names */
};

struct error {
    enum status code;
    char message[512];
};

/* Each of these returns the error's code. */
PRINTF_LIKE(3) enum status error_set(struct error *err, enum status code, const char *format, ...);
PRINTF_LIKE(2) enum status error_prefix(struct error *err, const char *format, ...);
PRINTF_LIKE(3) enum status error_from_errno(struct error *err, int number, const char *format, ...);

/* For work that goes on after a failure: returns the first so far, which it keeps in `err`. */
static inline enum status error_keep_first(enum status so_far, enum status next,
                                           const struct error *next_err, struct error *err)
{
    if (so_far == OK && next != OK)
        *err = *next_err;
    return so_far != OK ? so_far : next;
}

/* Returns a failure to the caller. What the function owns must be OWNED, or released by then. */
#define TRY(call)                   \
    do {                            \
        enum status tried = (call); \
        if (tried != OK)            \
            return tried;           \
    } while (0)

/* Checks our own logic, in every build. No byte from a client or a disk may reach one. */
#define ASSERT(condition) ((condition) ? (void)0 : assertion_failed(__FILE__, __LINE__, #condition))
/* States what a type guarantees, for the static analyzer alone. */
#ifdef __clang_analyzer__
#define INVARIANT(condition) ASSERT(condition)
#else
#define INVARIANT(condition) ((void)0)
#endif
__attribute__((noreturn)) void assertion_failed(const char *file, int line, const char *condition);
