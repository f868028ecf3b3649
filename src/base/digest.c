#include "base/digest.h"

#include "base/checksum.h"
#include "base/hex.h"
#include "base/memory.h"

#include <ctype.h>
#include <isa-l/crc64.h>
#include <openssl/evp.h>

static const struct {
    size_t size;
    uint64_t polynomial; /* reflected */
    const EVP_MD *(*hash)(void);
} kinds[DIGEST_KINDS] = {
    [DIGEST_CRC32] = {4, 0xedb88320},
    [DIGEST_CRC32C] = {4, 0x82f63b78},
    [DIGEST_CRC64NVME] = {8, 0x9a6c9329ac4bc9b5},
    [DIGEST_MD5] = {16, .hash = EVP_md5},
    [DIGEST_SHA1] = {20, .hash = EVP_sha1},
    [DIGEST_SHA256] = {32, .hash = EVP_sha256},
    [DIGEST_SHA512] = {64, .hash = EVP_sha512},
};

void digester_want(struct digester *digester, enum digest_kind kind)
{
    digester->wanted[kind] = true;
    if (kinds[kind].hash == NULL || digester->hashes[kind] != NULL)
        return;
    digester->hashes[kind] = EVP_MD_CTX_new();
    bool started = digester->hashes[kind] != NULL &&
                   EVP_DigestInit_ex(digester->hashes[kind], kinds[kind].hash(), NULL);
    ASSERT(started);
}

void digester_add(struct digester *digester, struct view bytes)
{
    uint64_t *crcs = digester->crcs;
    if (digester->wanted[DIGEST_CRC32])
        crcs[DIGEST_CRC32] = crc32_gzip_refl((uint32_t)crcs[DIGEST_CRC32], bytes.data, bytes.size);
    if (digester->wanted[DIGEST_CRC32C])
        crcs[DIGEST_CRC32C] = crc32c((uint32_t)crcs[DIGEST_CRC32C], bytes);
    if (digester->wanted[DIGEST_CRC64NVME])
        crcs[DIGEST_CRC64NVME] =
            crc64_rocksoft_refl(crcs[DIGEST_CRC64NVME], bytes.data, bytes.size);
    for (size_t kind = 0; kind < DIGEST_KINDS; kind++)
        if (digester->hashes[kind] != NULL)
            EVP_DigestUpdate(digester->hashes[kind], bytes.data, bytes.size);
}

struct digest digester_get(const struct digester *digester, enum digest_kind kind)
{
    ASSERT(digester->wanted[kind]);
    struct digest digest = {kinds[kind].size};
    if (digest_is_crc(kind)) {
        store_u64(digest.bytes, digester->crcs[kind] << (64 - 8 * digest.size));
    } else if (kind != DIGEST_NONE) {
        EVP_MD_CTX *copy = EVP_MD_CTX_dup(digester->hashes[kind]);
        bool ended = copy != NULL && EVP_DigestFinal_ex(copy, digest.bytes, NULL);
        ASSERT(ended);
        EVP_MD_CTX_free(copy);
    }
    return digest;
}

void digester_free(struct digester *digester)
{
    for (size_t kind = 0; kind < DIGEST_KINDS; kind++)
        EVP_MD_CTX_free(digester->hashes[kind]);
    *digester = (struct digester){0};
}

/* The polynomial 1. In reflected order, the top bit is the lowest power. */
static uint64_t crc_one(enum digest_kind kind)
{
    return (uint64_t)1 << (8 * kinds[kind].size - 1);
}

static uint64_t crc_multiply(enum digest_kind kind, uint64_t a, uint64_t b)
{
    uint64_t product = 0;
    for (uint64_t bit = crc_one(kind); bit != 0; bit >>= 1) {
        product ^= a & bit ? b : 0;
        b = (b >> 1) ^ (b & 1 ? kinds[kind].polynomial : 0);
    }
    return product;
}

/* crc(A B) = crc(A) * x^(8 * size of B) + crc(B). */
void digester_add_crc(struct digester *digester, enum digest_kind kind, struct view crc,
                      uint64_t size)
{
    ASSERT(digest_is_crc(kind));
    uint64_t *whole = &digester->crcs[kind];
    for (uint64_t power = crc_one(kind) >> 8; size != 0; size >>= 1) {
        if (size & 1)
            *whole = crc_multiply(kind, *whole, power);
        power = crc_multiply(kind, power, power);
    }
    uint64_t next = 0;
    for (size_t i = 0; i < crc.size; i++)
        next = next << 8 | crc.data[i];
    *whole ^= next;
}

struct digest_text digest_hex(struct digest digest)
{
    struct digest_text out = {0};
    OWNED(buf_free) struct buf text = {0};
    hex_encode(digest_view(&digest), &text);
    for (size_t i = 0; i < text.size; i++)
        out.text[i] = (char)tolower(text.data[i]);
    return out;
}

struct digest_text digest_base64(struct digest digest)
{
    struct digest_text out;
    EVP_EncodeBlock((uint8_t *)out.text, digest.bytes, (int)digest.size);
    return out;
}

struct digest digest_from_hex(struct view text)
{
    OWNED(buf_free) struct buf bytes = {0};
    if (!hex_decode(text, &bytes) || bytes.size > DIGEST_MAX_BYTES)
        return (struct digest){0};
    struct digest digest = {bytes.size};
    memcpy(digest.bytes, buf_text(&bytes), bytes.size);
    return digest;
}

struct digest digest_from_base64(struct view text)
{
    uint8_t bytes[DIGEST_MAX_BYTES + 2];
    if (text.size == 0 || text.size > sizeof bytes / 3 * 4)
        return (struct digest){0};
    int size = EVP_DecodeBlock(bytes, text.data, (int)text.size);
    for (size_t end = text.size; end > 0 && text.data[end - 1] == '='; end--)
        size--;
    if (size <= 0 || size > DIGEST_MAX_BYTES)
        return (struct digest){0};
    struct digest digest = {(size_t)size};
    memcpy(digest.bytes, bytes, digest.size);
    return digest;
}
