/* Immutable, reference-counted blobs on PLogs. Any thread may call these.
 *
 * 1. A blob's bytes are durable before a commit names it.
 * 2. A PLog goes only when no blob lies in it and no writer, finished or not, has written to it.
 *    Reclaim may move a blob, so a commit that retains, releases or joins one can conflict.
 */
#pragma once

#include "store/plog.h"

struct blobs;
struct blob_writer;
struct blob_reader;

struct blobs *blobs_new(struct pool *pool);
void blobs_free(struct blobs *blobs); /* Accepts NULL. */
/* Frees the space of blobs that are gone. */
MUST_USE enum status blobs_reclaim(struct blobs *blobs, struct error *err);
/* Waits for the writers and pinned readers that there are now. False if the deadline came first. */
bool blobs_await_users(struct blobs *blobs, int64_t deadline_ms);
/* Frees every byte of the blobs that are gone, and of those that writers under way will abandon.
 * ERR_UNAVAILABLE if a writer or a pinned reader is still in the way at the deadline. */
MUST_USE enum status blobs_purge(struct blobs *blobs, int64_t deadline_ms, struct error *err);

/* Once a write has failed, so does every later call, as the blob would have a gap. */
struct blob_writer *blob_writer_new(struct blobs *blobs);
/* However small, it has PLogs of its own, which go to the cold pool if there is one. */
struct blob_writer *blob_writer_new_cold(struct blobs *blobs);
/* Up to a megabyte, it shares a PLog. That takes one sync, but its space returns later. */
struct blob_writer *blob_writer_new_packed(struct blobs *blobs);
MUST_USE enum status blob_write(struct blob_writer *writer, struct view bytes, struct error *err);
MUST_USE enum status blob_finish(struct blob_writer *writer, struct error *err);
/* Adds a finished blob to `batch` with no references, so the same batch must retain it. Keep the
 * writer until the batch has been committed. */
struct uuid blob_stage(const struct blob_writer *writer, struct meta_batch *batch);
uint64_t blob_written_bytes(const struct blob_writer *writer);
void blob_writer_free(struct blob_writer **writer);

/* Adds a blob, with no references, whose bytes are those of `parts` in order. No data moves, and
 * the parts may then be released. */
MUST_USE enum status blob_stage_joined(struct meta_batch *batch, const struct uuid *parts,
                                       size_t count, struct uuid *out, struct error *err);

MUST_USE enum status blob_retain(struct meta_batch *batch, struct uuid blob, struct error *err);
/* The last release deletes the blob. */
MUST_USE enum status blob_release(struct meta_batch *batch, struct uuid blob, struct error *err);

/* A reader is for one thread at a time. It fails with ERR_NOT_FOUND once the blob is gone. */
MUST_USE enum status blob_open(struct blobs *blobs, struct uuid blob, struct blob_reader **out,
                               struct error *err);
/* Keeps the bytes readable until the reader is closed, even if the blob is released. */
void blob_pin(struct blob_reader *reader);
/* For a long read in order: it then takes large steps, past the page cache. */
void blob_expect_long_read(struct blob_reader *reader);
uint64_t blob_size(const struct blob_reader *reader);
MUST_USE enum status blob_read(struct blob_reader *reader, uint64_t position, size_t size,
                               uint8_t *to, struct error *err);
void blob_close(struct blob_reader **reader);
