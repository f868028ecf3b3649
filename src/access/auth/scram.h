/* The server's side of SCRAM (RFC 5802), without channel binding, as Kafka has it. */
#pragma once

#include "access/auth/directory.h"

/* Start one zeroed but for its hash. */
struct scram {
    enum scram_hash hash;
    struct buf user;
    int64_t stamp; /* 0 if the exchange is a pretence, for a user that does not exist */
    struct verifier verifier;
    struct buf expected; /* how the client's last message must start: the header, and a comma */
    struct buf nonce;
    struct buf transcript; /* empty until the first step has been taken */
};

/* Each takes a message of the client's, and appends the answer. False ends the exchange. */
MUST_USE bool scram_first(struct scram *scram, const struct directory *directory,
                          struct view message, struct buf *answer);
MUST_USE bool scram_final(struct scram *scram, struct view message, struct buf *answer);
void scram_free(struct scram *scram);
