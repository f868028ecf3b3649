/* Checksums and hashes of a stream of bytes, several in one pass, and their spellings. */
#pragma once

#include "base/buffer.h"

enum digest_kind {
    DIGEST_NONE,
    DIGEST_CRC32,
    DIGEST_CRC32C,
    DIGEST_CRC64NVME,
    DIGEST_MD5,
    DIGEST_SHA1,
    DIGEST_SHA256,
    DIGEST_SHA512,
    DIGEST_KINDS,
};

enum {
    DIGEST_MAX_BYTES = 64
};

/* A CRC is big-endian. */
struct digest {
    size_t size;
    uint8_t bytes[DIGEST_MAX_BYTES];
};

struct digest_text {
    char text[2 * DIGEST_MAX_BYTES + 1];
};

/* A zeroed one is ready to use. */
struct digester {
    bool wanted[DIGEST_KINDS];
    uint64_t crcs[DIGEST_KINDS];
    struct evp_md_ctx_st *hashes[DIGEST_KINDS];
};

/* Call it before the first bytes. DIGEST_NONE asks for nothing. */
void digester_want(struct digester *digester, enum digest_kind kind);
void digester_add(struct digester *digester, struct view bytes);
/* Of the bytes so far. */
struct digest digester_get(const struct digester *digester, enum digest_kind kind);
void digester_free(struct digester *digester);

static inline bool digest_is_crc(enum digest_kind kind)
{
    return kind >= DIGEST_CRC32 && kind <= DIGEST_CRC64NVME;
}

/* Goes on as if `size` bytes with this CRC had been added. */
void digester_add_crc(struct digester *digester, enum digest_kind kind, struct view crc,
                      uint64_t size);

static inline struct view digest_view(const struct digest *digest)
{
    return view_of(digest->bytes, digest->size);
}

struct digest_text digest_hex(struct digest digest); /* in lower case */
struct digest_text digest_base64(struct digest digest);
/* These give a size of 0 for text that is not a digest in that spelling. */
struct digest digest_from_hex(struct view text);
struct digest digest_from_base64(struct view text);
