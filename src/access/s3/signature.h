/* Checks that a request is signed: by Signature Version 4, in a header or a presigned URL, or by
 * Version 2 in a presigned URL, which is what boto3 makes unless it is told otherwise. */
#pragma once

#include "base/digest.h"

struct s3_call;

/* Each chunk of a signed body has a signature that goes on from the one before. */
struct signature_chain {
    bool is_used;
    struct digest key;
    const char *time_and_scope; /* two lines */
    struct digest_text last;
};

/* What a request says of its own signature. */
struct signature_claim {
    struct view credential; /* USER/DAY/REGION/s3/aws4_request */
    struct view headers;    /* those that are signed, separated by ';' */
    struct view signature;
};

/* Logs the request's caller in. */
MUST_USE enum status s3_log_in(struct s3_call *call, struct error *err);
/* Reads what follows the algorithm's name in an Authorization header. */
struct signature_claim signature_claim_parse(struct view fields);
/* Reads a time such as 20260331T080000Z. */
MUST_USE bool signature_time_parse(struct view text, int64_t *ms);
/* Whether this is the next signature, of a chunk or of the trailer, which has that SHA-256. */
MUST_USE bool signature_chain_step(struct signature_chain *chain, bool is_trailer,
                                   struct digest hash, struct view signature);

/* In canonical.c: the texts that are signed. With `as_sent`, the path is not encoded anew. */
void s3_put_canonical_request(struct s3_call *call, struct view signed_headers, const char *payload,
                              bool as_sent, struct buf *out);
void s3_put_version_2_text(struct s3_call *call, struct buf *out);
/* A header that could change what the request does, and is not among those; or NULL. */
const char *s3_find_unsigned_header(struct s3_call *call, struct view signed_headers);
