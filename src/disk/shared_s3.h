/* An S3 prefix that several nodes use at once. Each file is one object, so it takes one sync only.
 * Nothing is cached, and opening a file asks nothing: only a read tells whether it is there. */
#pragma once

#include "disk/disk.h"

MUST_USE enum status shared_s3_open(const char *url, struct disk **out, struct error *err);
