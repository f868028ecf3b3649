/* Secrets, and what is kept of them: the verifiers of SCRAM (RFC 5802), from which no secret and no
 * proof of one can be made. */
#pragma once

#include "base/digest.h"

enum scram_hash {
    SCRAM_SHA_256,
    SCRAM_SHA_512,
    SCRAM_HASHES,
};

enum {
    SCRAM_ITERATIONS_MIN = 4096, /* Kafka's limits */
    SCRAM_ITERATIONS_MAX = 16384,
    SCRAM_SALT_BYTES = 24,
    SECRET_MIN_BYTES = 8,
    SECRET_MAX_BYTES = 1024,
};

struct verifier {
    int32_t iterations; /* 0 if there is none */
    struct digest salt;
    struct digest stored_key;
    struct digest server_key;
    bool is_separate; /* it was set by itself, not made with the others from one secret */
};

const char *scram_name(enum scram_hash hash);
enum digest_kind scram_digest(enum scram_hash hash);

/* For SHA-1, SHA-256 and SHA-512. */
struct digest hash_of(enum digest_kind kind, struct view bytes);
struct digest hmac_of(enum digest_kind kind, struct view key, struct view bytes);
/* In a time that does not depend on where they differ. */
bool secrets_equal(struct view a, struct view b);
struct digest secret_random(size_t size);
/* 160 random bits, as text. */
struct digest_text secret_generate(void);

/* These two take a millisecond or more, so no event loop calls them. */
struct verifier verifier_of_secret(enum scram_hash hash, struct view secret);
bool verifier_accepts(enum scram_hash hash, const struct verifier *verifier, struct view secret);
struct verifier verifier_of_salted(enum scram_hash hash, int32_t iterations, struct digest salt,
                                   struct view salted_secret);
