/* A prefix of an S3 bucket as a disk. Nothing locks it, so only one server may be given it. */
#pragma once

#include "disk/disk.h"

/* For the form of `url`, see s3_client_new. */
MUST_USE enum status s3_disk_open(const char *url, struct disk **out, struct error *err);
