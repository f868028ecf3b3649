#include "access/auth/scram.h"

#include <openssl/evp.h>

/* Takes "LETTER=VALUE" off the list, and gives the value, or null. */
static struct view take(struct view *list, char letter)
{
    struct view item = view_split(list, ',');
    if (item.size < 2 || item.data[0] != (uint8_t)letter || item.data[1] != '=')
        return (struct view){0};
    return view_from(item, 2);
}

/* For a name that is nobody's, the same salt comes each time, as it would for a user. */
static void choose_verifier(struct scram *scram, const struct directory *directory)
{
    const struct user *user = directory_user(directory, buf_view(&scram->user));
    if (user != NULL && user->verifiers[scram->hash].iterations > 0) {
        scram->stamp = user->stamp;
        scram->verifier = user->verifiers[scram->hash];
        return;
    }
    scram->verifier.iterations = SCRAM_ITERATIONS_MIN;
    scram->verifier.salt =
        directory_derive(directory, scram_name(scram->hash), buf_view(&scram->user));
    scram->verifier.salt.size = SCRAM_SALT_BYTES;
}

static void expect_header(struct scram *scram, struct view header)
{
    buf_put_text(&scram->expected, "c=");
    uint8_t *to = buf_reserve(&scram->expected, header.size / 3 * 4 + 5);
    scram->expected.size += (size_t)EVP_EncodeBlock(to, header.data, (int)header.size);
    buf_put_u8(&scram->expected, ',');
}

bool scram_first(struct scram *scram, const struct directory *directory, struct view message,
                 struct buf *answer)
{
    struct view rest = message;
    struct view binding = view_split(&rest, ',');
    struct view acting_as = view_split(&rest, ',');
    struct view bare = rest;
    struct view name = take(&rest, 'n');
    struct view nonce = take(&rest, 'r');
    if ((!view_is(binding, "n") && !view_is(binding, "y")) || name.size == 0 || nonce.size == 0 ||
        (acting_as.size > 0 && !view_equal(take(&acting_as, 'a'), name)))
        return false;
    buf_put_view(&scram->user, name); /* no user's name needs SCRAM's escapes */
    choose_verifier(scram, directory);
    expect_header(scram, view_of(message.data, message.size - bare.size));
    buf_put_view(&scram->nonce, nonce);
    buf_put_text(&scram->nonce, secret_generate().text);
    buf_put_text(answer, "r=");
    buf_put_view(answer, buf_view(&scram->nonce));
    buf_printf(answer, ",s=%s,i=%d", digest_base64(scram->verifier.salt).text,
               scram->verifier.iterations);
    buf_put_view(&scram->transcript, bare);
    buf_put_u8(&scram->transcript, ',');
    buf_put_view(&scram->transcript, buf_view(answer));
    buf_put_u8(&scram->transcript, ',');
    return true;
}

/* librdkafka before 2.6.1 puts its own nonce in front once more, and Kafka lets that pass. */
static bool has_nonce(const struct scram *scram, struct view fields)
{
    struct view nonce = take(&fields, 'r');
    return nonce.size >= scram->nonce.size &&
           view_equal(view_from(nonce, nonce.size - scram->nonce.size), buf_view(&scram->nonce));
}

bool scram_final(struct scram *scram, struct view message, struct buf *answer)
{
    if (!view_starts_with(message, buf_view(&scram->expected)) ||
        !has_nonce(scram, view_from(message, scram->expected.size)))
        return false;
    const uint8_t *comma = memrchr(message.data, ',', message.size);
    struct view proven = view_of(message.data, (size_t)(comma - message.data));
    struct view last = view_from(message, proven.size + 1);
    struct digest client_key = digest_from_base64(take(&last, 'p'));
    buf_put_view(&scram->transcript, proven);

    enum digest_kind kind = scram_digest(scram->hash);
    const struct verifier *verifier = &scram->verifier;
    struct view transcript = buf_view(&scram->transcript);
    struct digest mask = hmac_of(kind, digest_view(&verifier->stored_key), transcript);
    for (size_t i = 0; i < mask.size; i++)
        client_key.bytes[i] ^= mask.bytes[i];
    struct digest stored_key = hash_of(kind, digest_view(&client_key));
    if (!secrets_equal(digest_view(&stored_key), digest_view(&verifier->stored_key)))
        return false;
    buf_printf(answer, "v=%s",
               digest_base64(hmac_of(kind, digest_view(&verifier->server_key), transcript)).text);
    return true;
}

void scram_free(struct scram *scram)
{
    buf_free(&scram->user);
    buf_free(&scram->expected);
    buf_free(&scram->nonce);
    buf_free(&scram->transcript);
}
