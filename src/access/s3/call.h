/* One S3 call, and what its handlers share.
 *
 * A handler reads and stages through `batch` and writes its reply. s3.c then commits, and runs the
 * handler again if the batch lost a race, so slow work belongs in an operation's `prepare`.
 */
#pragma once

#include "access/s3/s3.h"
#include "access/s3/signature.h"
#include "format/xml.h"
#include "object/attributes.h"
#include "object/versions.h"

#define S3_PUT_MAX_BYTES (5 * KIB * MIB)

enum {
    S3_KEY_MAX_BYTES = 1024,
    S3_PAGE_MAX = 1000,
};

enum s3_fault {
    S3_NO_FAULT,
    S3_ACCESS_DENIED,
    S3_BAD_DIGEST,
    S3_BAD_SHA256,
    S3_BAD_SIGNATURE,
    S3_BUCKET_EXISTS,
    S3_BUCKET_NOT_EMPTY,
    S3_EXPIRED_TOKEN,
    S3_INCOMPLETE_BODY,
    S3_INTERNAL_ERROR,
    S3_INVALID_ARGUMENT,
    S3_INVALID_BUCKET_NAME,
    S3_INVALID_BUCKET_STATE,
    S3_INVALID_DIGEST,
    S3_INVALID_PART,
    S3_INVALID_PART_ORDER,
    S3_INVALID_RANGE,
    S3_INVALID_REQUEST,
    S3_INVALID_RETENTION,
    S3_INVALID_TAG,
    S3_INVALID_TOKEN,
    S3_KEY_TOO_LONG,
    S3_MALFORMED_AUTHORIZATION,
    S3_MALFORMED_XML,
    S3_METADATA_TOO_LARGE,
    S3_METHOD_NOT_ALLOWED,
    S3_NO_BUCKET_LOCK,
    S3_NO_OBJECT_LOCK,
    S3_NO_SUCH_BUCKET,
    S3_NO_SUCH_KEY,
    S3_NO_SUCH_UPLOAD,
    S3_NO_SUCH_VERSION,
    S3_NOT_IMPLEMENTED,
    S3_PRECONDITION_FAILED,
    S3_SLOW_DOWN,
    S3_TIME_SKEWED,
    S3_TOO_LARGE,
    S3_TOO_MANY_BUCKETS,
    S3_TOO_SMALL,
    S3_UNAVAILABLE,
};

/* A request's body, once its framing is off. */
struct s3_payload {
    struct blob_writer *writer; /* if NULL, the bytes go to the request's `body` */
    uint64_t size;
    struct digester digests;
    enum digest_kind checksum; /* the one to keep and to answer with */

    uint64_t limit_bytes;
    int64_t stated_bytes; /* -1 if unknown */
    const char *stated_checksum;
    bool checksum_in_trailer;
    enum {
        FRAMING_NONE,
        FRAMING_SIZE,
        FRAMING_DATA,
        FRAMING_DATA_END,
        FRAMING_TRAILER,
    } framing;
    uint64_t chunk_left;
    struct buf line;

    struct signature_chain chain;
    struct digester signed_part; /* the chunk, or the trailer, that is being read */
    struct buf stated_signature; /* the chunk's */
    bool has_unsigned_trailer;
};

struct s3_slice {
    struct uuid blob;
    uint64_t start;
    uint64_t size;
};

struct s3_call {
    struct http_receiver receiver;
    struct http_request *request;
    struct s3_service *service;
    struct arena *arena;
    const struct s3_operation *operation;
    struct view bucket;
    struct view key;
    struct view name;     /* "bucket/key", with a NUL after it */
    struct bucket record; /* of the bucket, unless the operation reads that itself */
    struct s3_payload payload;
    struct buf attributes;       /* for the object, part or upload that the call makes */
    struct s3_slice copied;      /* by UploadPartCopy */
    struct version_id copied_id; /* empty if the source's bucket has no versions */
    struct object_lock lock;     /* that is asked for the object that the call makes */
    struct meta_batch batch;
    json_t *events; /* for the audit log, once the batch is committed */
    int64_t now_ms;
    enum s3_fault fault;
    struct object_version marker; /* that is the reason for the fault */
};

typedef enum status s3_handler(struct s3_call *call, struct error *err);

/* Each part of the API, by file. */
s3_handler s3_list_buckets, s3_create_bucket, s3_delete_bucket, s3_head_bucket, s3_get_location;
s3_handler s3_get_versioning, s3_put_versioning;
s3_handler s3_get_lock_rule, s3_put_lock_rule, s3_get_retention, s3_put_retention,
    s3_get_legal_hold, s3_put_legal_hold;
s3_handler s3_list_objects, s3_list_versions, s3_list_uploads;
s3_handler s3_get_object;
s3_handler s3_prepare_put, s3_put_object, s3_copy_object;
s3_handler s3_delete_object, s3_delete_objects;
s3_handler s3_rename_object;
s3_handler s3_get_tags, s3_put_tags, s3_delete_tags;
s3_handler s3_create_upload, s3_prepare_part, s3_put_part, s3_prepare_part_copy, s3_copy_part,
    s3_list_parts, s3_abort_upload, s3_complete_upload;

/* call.c */

PRINTF_LIKE(4)
enum status s3_fail(struct s3_call *call, struct error *err, enum s3_fault fault,
                    const char *format, ...);
/* Gives a failure with the code `when` its S3 name, and passes any other outcome on. */
MUST_USE enum status s3_blame(struct s3_call *call, enum status status, enum status when,
                              enum s3_fault fault);
/* On an object, or on a bucket by its name and a slash. */
MUST_USE enum status s3_require(struct s3_call *call, enum right right, struct view name,
                                struct error *err);
unsigned s3_fault_status(enum s3_fault fault);
void s3_begin_xml(struct http_request *request, const char *root);
/* Writes Code and Message. */
void s3_put_fault(struct buf *out, enum s3_fault fault, const struct error *err);

static inline const char *s3_header(const struct s3_call *call, const char *name)
{
    return http_header(call->request, name);
}

bool s3_header_is_true(const struct s3_call *call, const char *name);
/* Adds an event about a name, for the caller to fill in. The call keeps the reference. */
json_t *s3_audit(struct s3_call *call, const char *kind, struct view name);

/* Leaves `out` as it is if the parameter is absent. */
MUST_USE enum status s3_query_count(struct s3_call *call, const char *name, int64_t *out,
                                    struct error *err);
MUST_USE enum status s3_xml_body(struct s3_call *call, const char *root,
                                 const struct xml_node **out, struct error *err);
/* Refuses a child that is not among the words of `known`, or is there twice. Accepts NULL. */
MUST_USE enum status s3_check_elements(struct s3_call *call, const struct xml_node *node,
                                       const char *known, struct error *err);
/* Whether a new object may have this key. */
MUST_USE enum status s3_check_key(struct s3_call *call, struct view key, struct error *err);
struct view s3_name_of(struct s3_call *call, struct view bucket, struct view key);
MUST_USE enum status s3_read_object(struct s3_call *call, struct view name, struct named_blob *out,
                                    struct error *err);
/* Reads x-amz-copy-source, and checks the conditions on it. */
MUST_USE enum status s3_read_source(struct s3_call *call, struct named_blob *out,
                                    struct error *err);
void s3_reply_copied(struct s3_call *call, const char *root, const struct named_blob *copy);
/* Adds a version or a delete marker, unless a table needs the name's bytes as they are. */
MUST_USE enum status s3_stage_version(struct s3_call *call, struct view name,
                                      struct object_version *version, struct error *err);
/* The same for the call's own name and lock, and it answers with the version's id. */
MUST_USE enum status s3_stage_object(struct s3_call *call, const struct named_blob *target,
                                     struct error *err);

/* versioning.c */

/* A null `id` passes here, and stands for the newest version in the next. */
MUST_USE enum status s3_check_version_id(struct s3_call *call, struct view id, struct error *err);
/* It gives a delete marker only by its id. */
MUST_USE enum status s3_read_version(struct s3_call *call, struct view name, struct view id,
                                     struct object_version *out, struct error *err);
/* Reads the version that the request names, which must be no marker, and answers with its id. */
MUST_USE enum status s3_read_addressed(struct s3_call *call, struct object_version *out,
                                       struct error *err);
void s3_send_version(struct s3_call *call, const struct object_version *version);
/* Adds the headers of a failure that a delete marker caused. */
void s3_explain_marker(struct s3_call *call);
MUST_USE enum status s3_parse_versioning(struct s3_call *call, bool *enabled, struct error *err);

/* locks.c */

bool s3_is_lock_header(const char *name);
/* Reads those headers into the call's lock. */
s3_handler s3_take_lock;
void s3_send_lock(struct s3_call *call, struct object_lock lock);
struct lock_warrant s3_warrant(const struct s3_call *call);
/* Names and audits a lock's refusal, and passes any outcome on. */
MUST_USE enum status s3_blame_lock(struct s3_call *call, enum status status, struct view name,
                                   struct error *err);
/* s3_audit, with the version's id and lock. */
json_t *s3_audit_lock(struct s3_call *call, const char *kind, struct view name,
                      const struct object_version *version);
MUST_USE enum status s3_stage_lock_rule(struct s3_call *call, struct retention_rule rule,
                                        struct error *err);
/* These read the body. The last two each change their own part of `lock`. */
MUST_USE enum status s3_parse_lock_rule(struct s3_call *call, struct retention_rule *out,
                                        struct error *err);
MUST_USE enum status s3_parse_retention(struct s3_call *call, struct object_lock *lock,
                                        struct error *err);
MUST_USE enum status s3_parse_legal_hold(struct s3_call *call, struct object_lock *lock,
                                         struct error *err);

/* conditions.c */

enum s3_verdict {
    S3_PASSES,
    S3_CHANGED,   /* If-Match or If-Unmodified-Since fails */
    S3_UNCHANGED, /* If-None-Match or If-Modified-Since fails */
};

struct s3_text {
    char text[48];
};

/* With its quotes. */
struct s3_text s3_etag(const struct named_blob *object);
/* Whether `etags`, with or without quotes, is `*` or lists the object's. */
bool s3_etag_matches(struct view etags, const struct named_blob *object);
struct s3_text s3_http_date(int64_t time_ms);
/* RFC 3339, to the millisecond. */
struct s3_text s3_exact_time(int64_t time_ms);
MUST_USE bool s3_parse_time(struct view text, int64_t *time_ms);
/* `prefix` stands before the names of the four headers. */
enum s3_verdict s3_judge(struct s3_call *call, const char *prefix, const struct named_blob *object);
/* Checks If-Match and If-None-Match on the name that the call is about to change. */
s3_handler s3_check_write_conditions;

/* metadata.c */

#define ATTRIBUTE_ETAG "etag"     /* without quotes */
#define ATTRIBUTE_UPLOAD "upload" /* the one that made the object */
#define ATTRIBUTE_TAGS "tags"     /* as attributes of their own */
#define ATTRIBUTE_LOCK "lock"     /* of an upload, for its object */
#define CHECKSUM_TYPE "x-amz-checksum-type"
#define CHECKSUM_ALGORITHM "x-amz-checksum-algorithm"

/* Adds the request's user metadata and content headers to the call's attributes. */
s3_handler s3_take_metadata;
/* Adds the x-amz-tagging header. In tags.c. */
s3_handler s3_take_tags;

extern const char *const s3_content_headers[]; /* ends with NULL */

bool s3_is_user_metadata(struct view attribute);
bool s3_is_metadata(struct view attribute); /* the user's, or a content header */
bool s3_is_tags(struct view attribute);
bool s3_is_checksum(struct view attribute);
/* The attributes that `wanted` picks are added to the call's own, or sent as headers. */
void s3_keep_attributes(struct s3_call *call, struct view attributes, bool (*wanted)(struct view));
void s3_send_attributes(struct s3_call *call, struct view attributes, bool (*wanted)(struct view));

struct s3_checksum {
    const char *algorithm;
    const char *header; /* also the name of its attribute */
    const char *element;
};

extern const struct s3_checksum s3_checksums[DIGEST_KINDS];

/* DIGEST_NONE for null. */
MUST_USE enum status s3_algorithm(struct s3_call *call, struct view name, enum digest_kind *out,
                                  struct error *err);
/* Writes the checksums among `attributes` as XML. */
void s3_put_checksums(struct buf *out, struct view attributes);

/* payload.c */

/* Makes the payload go to a blob. */
s3_handler s3_payload_store;
void s3_payload_free(struct s3_call *call);
/* Reads the headers that describe the body. With `checksummed`, x-amz-checksum-* are among them. */
MUST_USE enum status s3_payload_begin(struct s3_call *call, bool checksummed, struct error *err);
MUST_USE enum status s3_payload_add(struct s3_call *call, struct view bytes, struct error *err);
/* Checks the size and every digest, and makes a blob durable. */
s3_handler s3_payload_end;
/* Passes a slice through `digester`, and into the payload's blob if it has one. */
MUST_USE enum status s3_read_slice(struct s3_call *call, struct s3_slice slice,
                                   struct digester *digester, struct error *err);
/* Adds the ETag and the checksum to the call's attributes. */
void s3_payload_describe(struct s3_call *call);
/* Stages the body's blob, and answers with its ETag and checksum. */
struct named_blob s3_payload_stage(struct s3_call *call);
