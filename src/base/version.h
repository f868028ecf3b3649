#pragma once

#define STREAMLAKE_VERSION "0.1.0"

/* Raise it with any addition to the metadata that an earlier build would do harm by ignoring.
 * Version 2 has versions of objects, snapshots of buckets, locks and volumes. */
#define STREAMLAKE_DATA_VERSION 2
