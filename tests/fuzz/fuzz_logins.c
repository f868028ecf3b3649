/* What strangers send before they are known: SCRAM messages, tokens, signatures and hosts. */
#include "access/auth/scram.h"
#include "access/auth/token.h"
#include "access/http/gate.h"
#include "access/s3/signature.h"
#include "fuzz.h"

/* The two messages are on a line each. Without a secret, none logs in. */
static void run_scram(struct view input)
{
    struct directory directory = {.key = {32}};
    OWNED(scram_free) struct scram scram = {input.size % SCRAM_HASHES};
    OWNED(buf_free) struct buf answer = {0};
    if (!scram_first(&scram, &directory, view_split(&input, '\n'), &answer))
        return;
    scram.nonce.size = 1; /* the rest is random */
    ASSERT(!scram_final(&scram, input, &answer));
}

static void seed_scram(struct seeds *seeds)
{
    seed_texts(seeds, "n,,n=ann,r=x\nc=biws,r=x,p=NhCmhg==", "y,a=ann,n=ann,r=x,e=1\nc=,");
}

static void run_token(struct view input)
{
    struct auth auth = {.options.clock = &system_clock};
    struct directory directory = {.key = {32}};
    OWNED(arena_free) struct arena arena = {0};
    struct caller caller = {&auth, &directory};
    struct token read;
    struct error err;
    ASSERT(token_read(&caller, input, &arena, &read, &err) == ERR_INVALID);
    struct token token = {TOKEN_S3, INT64_MAX, .detail = view_of(input.data, MIN(input.size, 513))};
    ASSERT(token_read(&caller, view_text(token_sign(&directory, &token, &arena)), &arena, &read,
                      &err) == OK);
    ASSERT(view_equal(read.detail, token.detail));
}

static void seed_tokens(struct seeds *seeds)
{
    seed_texts(seeds,
               "62"
               "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f",
               "6");
}

static void run_header(struct view input)
{
    struct signature_claim claim = signature_claim_parse(input);
    ASSERT(claim.credential.size + claim.headers.size + claim.signature.size <= input.size);
    ASSERT(!signature_time_parse(input, &(int64_t){0}) || input.size == 16);
    ASSERT(host_is_safe(input, "lake.example, *"));
    struct http_request request = {0};
    struct view name;
    struct view secret;
    gate_decode_basic(&request, input, &name, &secret);
    ASSERT(name.size + secret.size <= input.size);
    arena_free(&request.arena);
}

static void seed_headers(struct seeds *seeds)
{
    seed_texts(seeds, "Credential=ann/20260331/r/s3/aws4_request, SignedHeaders=host,Signature=0f",
               "20260331T080000Z", "lake.svc:8181", "YW5uOnNlY3JldA==");
}

static void run_acl(struct view input)
{
    json_auto_t *json = json_from_view(input);
    struct acl acl;
    if (acl_from_json(json, &acl, &(struct error){0}) != OK)
        return;
    OWNED(acl_index_free) struct acl_index index = {0};
    acl_index_add(&index, &acl);
    ASSERT(acl_index_allows(&index, acl.user, acl.host,
                            (struct acl_question){acl.right, acl.resource, acl.name}) !=
           acl.denies);
}

static void seed_acls(struct seeds *seeds)
{
    seed_texts(seeds, "{\"user\":\"*\",\"right\":\"alter\",\"resource\":\"cluster\"}",
               "{\"user\":\"ann\",\"right\":\"all\",\"resource\":\"table\",\"name\":\"a.\","
               "\"prefix\":true,\"permission\":\"deny\",\"host\":\"::1\"}");
}

const struct subject logins_subjects[] = {
    {run_scram, seed_scram},
    {run_token, seed_tokens},
    {run_header, seed_headers},
    {run_acl, seed_acls},
    {0},
};
