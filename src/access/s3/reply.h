/* What the S3 calls share in their replies. */
#pragma once

#include "access/s3/s3.h"
#include "object/names.h"

struct s3_text {
    char text[48];
};

void xml_begin(struct http_request *request, const char *root);
void xml_element(struct buf *out, const char *name, struct view text);
struct s3_text s3_etag(const struct named_blob *object);
struct s3_text s3_time(int64_t time_ms, const char *format);
/* Refuses a bucket that does not exist, and a parameter that would ask for something else. */
MUST_USE enum status s3_check_request(struct http_request *request, const char *const *parameters,
                                      struct error *err);
/* In list.c. */
MUST_USE enum status s3_list_objects(struct http_request *request, struct error *err);
