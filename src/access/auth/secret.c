#include "access/auth/secret.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

enum {
    GENERATED_BYTES = 20
};

const char *scram_name(enum scram_hash hash)
{
    return hash == SCRAM_SHA_256 ? "SCRAM-SHA-256" : "SCRAM-SHA-512";
}

enum digest_kind scram_digest(enum scram_hash hash)
{
    return hash == SCRAM_SHA_256 ? DIGEST_SHA256 : DIGEST_SHA512;
}

static const EVP_MD *method_of(enum digest_kind kind)
{
    return kind == DIGEST_SHA1 ? EVP_sha1() : kind == DIGEST_SHA256 ? EVP_sha256() : EVP_sha512();
}

struct digest hash_of(enum digest_kind kind, struct view bytes)
{
    struct digest out = {(size_t)EVP_MD_get_size(method_of(kind))};
    int done = EVP_Digest(bytes.data, bytes.size, out.bytes, NULL, method_of(kind), NULL);
    ASSERT(done);
    return out;
}

struct digest hmac_of(enum digest_kind kind, struct view key, struct view bytes)
{
    struct digest out = {(size_t)EVP_MD_get_size(method_of(kind))};
    const uint8_t *done =
        HMAC(method_of(kind), key.data, (int)key.size, bytes.data, bytes.size, out.bytes, NULL);
    ASSERT(done != NULL);
    return out;
}

bool secrets_equal(struct view a, struct view b)
{
    return a.size == b.size && a.size > 0 && CRYPTO_memcmp(a.data, b.data, a.size) == 0;
}

struct digest secret_random(size_t size)
{
    struct digest out = {size};
    int done = RAND_bytes(out.bytes, (int)size);
    ASSERT(done == 1);
    return out;
}

struct digest_text secret_generate(void)
{
    return digest_hex(secret_random(GENERATED_BYTES));
}

struct verifier verifier_of_salted(enum scram_hash hash, int32_t iterations, struct digest salt,
                                   struct view salted_secret)
{
    enum digest_kind kind = scram_digest(hash);
    struct digest client_key = hmac_of(kind, salted_secret, view_text("Client Key"));
    return (struct verifier){iterations, salt, hash_of(kind, digest_view(&client_key)),
                             hmac_of(kind, salted_secret, view_text("Server Key"))};
}

static struct verifier derive(enum scram_hash hash, int32_t iterations, struct digest salt,
                              struct view secret)
{
    const EVP_MD *method = method_of(scram_digest(hash));
    struct digest salted = {(size_t)EVP_MD_get_size(method)};
    int done =
        PKCS5_PBKDF2_HMAC((const char *)secret.data, (int)secret.size, salt.bytes, (int)salt.size,
                          iterations, method, (int)salted.size, salted.bytes);
    ASSERT(done);
    return verifier_of_salted(hash, iterations, salt, digest_view(&salted));
}

struct verifier verifier_of_secret(enum scram_hash hash, struct view secret)
{
    return derive(hash, SCRAM_ITERATIONS_MIN, secret_random(SCRAM_SALT_BYTES), secret);
}

bool verifier_accepts(enum scram_hash hash, const struct verifier *verifier, struct view secret)
{
    struct verifier tried = derive(hash, verifier->iterations, verifier->salt, secret);
    return secrets_equal(digest_view(&tried.stored_key), digest_view(&verifier->stored_key));
}
