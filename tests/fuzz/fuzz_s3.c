/* What S3 clients send: XML, aws-chunked bodies, escaped names and digests. */
#include "access/s3/call.h"
#include "fuzz.h"

/* Whatever is read can be written, and then reads the same. */
static void check_node(const struct xml_node *node, struct arena *arena)
{
    for (const struct xml_node *child = node->children; child != NULL; child = child->next)
        check_node(child, arena);
    OWNED(buf_free) struct buf written = {0};
    xml_element(&written, "Key", node->text);
    const struct xml_node *again = xml_parse(arena, buf_view(&written), "Key");
    ASSERT(again != NULL && view_equal(again->text, node->text));
}

static void run_xml(struct view input)
{
    OWNED(arena_free) struct arena arena = {0};
    const struct xml_node *root = xml_parse(&arena, input, "Delete");
    if (root != NULL)
        check_node(root, &arena);
}

static void seed_xml(struct seeds *seeds)
{
    seed_texts(seeds,
               "<?xml version=\"1.0\"?><Delete xmlns=\"urn:s3\"><Object><Key>a&amp;&#13;é</Key>"
               "</Object><Object><Key><![CDATA[<]]></Key></Object><Quiet/></Delete>",
               "<!DOCTYPE Delete [<!ENTITY a \"b\">]><Delete>&a;</Delete>");
}

/* The request has no connection, and so no headers. */
static enum status unframe(struct view input, size_t step, struct buf *body)
{
    struct http_request request = {0};
    struct s3_call call = {.request = &request, .arena = &request.arena};
    call.payload = (struct s3_payload){
        .checksum = DIGEST_CRC32, .limit_bytes = KIB, .stated_bytes = -1, .framing = FRAMING_SIZE};
    digester_want(&call.payload.digests, DIGEST_CRC32);
    struct error err;
    enum status status = OK;
    for (size_t at = 0; status == OK && at < input.size; at += step)
        status = s3_payload_add(&call, view_of(input.data + at, MIN(step, input.size - at)), &err);
    if (status == OK)
        status = s3_payload_end(&call, &err);
    s3_payload_free(&call);
    arena_free(&request.arena);
    *body = request.body;
    return status;
}

/* How the network cuts a body up makes no difference. */
static void run_chunks(struct view input)
{
    OWNED(buf_free) struct buf whole = {0};
    OWNED(buf_free) struct buf pieced = {0};
    enum status status = unframe(input, input.size, &whole);
    ASSERT(unframe(input, 1 + input.size % 7, &pieced) == status);
    ASSERT(status != OK || view_equal(buf_view(&whole), buf_view(&pieced)));
}

static void seed_chunks(struct seeds *seeds)
{
    seed_texts(seeds, "5\r\nhello\r\n0\r\nx-amz-checksum-crc32:NhCmhg==\r\n\r\n",
               "a;chunk-signature=00ff\r\n0123456789\r\n1\r\n\n\r\n0;chunk-signature=0\r\n\r\n");
}

static void run_name(struct view input)
{
    OWNED(arena_free) struct arena arena = {0};
    OWNED(buf_free) struct buf encoded = {0};
    struct view name = http_decode_form(&arena, input);
    http_encode(name, &encoded);
    ASSERT(view_equal(http_decode(&arena, buf_view(&encoded)), name));
}

static void seed_names(struct seeds *seeds)
{
    seed_texts(seeds, "day%3D1/a+b%20%c3%A9", "%", "%0");
}

static void run_digest(struct view input)
{
    const struct digest found[] = {digest_from_hex(input), digest_from_base64(input)};
    for (size_t i = 0; i < COUNT_OF(found); i++) {
        struct digest again = digest_from_base64(view_text(digest_base64(found[i]).text));
        ASSERT(view_equal(digest_view(&again), digest_view(&found[i])));
    }
}

static void seed_digests(struct seeds *seeds)
{
    seed_texts(seeds, "NhCmhg==", "5d41402abc4b2a76b9719d911017c592");
}

/* A body that is taken asks for something within the limits, and any other has an S3 error. */
static void run_settings(struct view input)
{
    struct http_request request = {0};
    struct s3_call call = {.request = &request, .arena = &request.arena, .now_ms = 20000 * DAY_MS};
    buf_put_view(&request.body, input);
    struct error err;
    struct retention_rule rule;
    struct object_lock lock = {0};
    int64_t latest_ms =
        retention_rule_end_ms((struct retention_rule){.years = RETENTION_YEARS_MAX}, call.now_ms);
    ASSERT(s3_parse_versioning(&call, &(bool){0}, &err) == OK || call.fault != S3_NO_FAULT);
    if (s3_parse_lock_rule(&call, &rule, &err) == OK && rule.mode != RETENTION_NONE) {
        int64_t end_ms = retention_rule_end_ms(rule, call.now_ms);
        ASSERT(end_ms > call.now_ms && end_ms <= latest_ms);
    }
    if (s3_parse_retention(&call, &lock, &err) == OK && lock.mode != RETENTION_NONE) {
        int64_t again_ms;
        ASSERT(lock.until_ms > call.now_ms && lock.until_ms <= latest_ms);
        ASSERT(s3_parse_time(view_text(s3_exact_time(lock.until_ms).text), &again_ms) &&
               again_ms == lock.until_ms);
    }
    ASSERT(s3_parse_legal_hold(&call, &lock, &err) != OK || lock.hold != LEGAL_HOLD_UNSET);
    ASSERT(!version_id_is_valid(input) || input.size < sizeof(struct version_id));
    buf_free(&request.body);
    arena_free(&request.arena);
}

static void seed_settings(struct seeds *seeds)
{
    seed_texts(seeds,
               "<VersioningConfiguration><Status>Suspended</Status><MfaDelete>Disabled</"
               "MfaDelete></VersioningConfiguration>",
               "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</"
               "ObjectLockEnabled><Rule><DefaultRetention><Mode>COMPLIANCE</Mode><Years>7</Years></"
               "DefaultRetention></Rule></ObjectLockConfiguration>",
               "<Retention><Mode>GOVERNANCE</Mode><RetainUntilDate>2040-02-29T01:02:03.4567+01:00</"
               "RetainUntilDate></Retention>",
               "<LegalHold><Status>ON</Status></LegalHold>", "0123456789abcdef0000000000000001");
}

const struct subject s3_subjects[] = {
    {run_xml, seed_xml},        {run_chunks, seed_chunks},     {run_name, seed_names},
    {run_digest, seed_digests}, {run_settings, seed_settings}, {0},
};
