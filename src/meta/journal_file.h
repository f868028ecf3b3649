/* The records that journal files and checkpoints are made of, and reading them from whichever
 * replica has each one whole. */
#pragma once

#include "disk/file_set.h"

enum {
    RECORD_HEADER_BYTES = 30
};

enum record_type {
    /* Starts a journal file. Its number is that of the commit to come. Its payload, if it has one,
     * is the commit before that. */
    RECORD_OPEN = 1,
    RECORD_COMMIT = 2,
    RECORD_STATE = 3, /* a part of a checkpoint */
    RECORD_END = 4,   /* ends a checkpoint; its number is that of the commit to come */
};

struct journal_record {
    uint8_t version;
    enum record_type type;
    uint64_t number;
    struct view payload;
};

/* A file being written, as replicas. */
struct record_writer {
    struct file_set files;
    uint64_t size;
};

/* On failure it leaves no file, where it can. */
MUST_USE enum status record_writer_create(struct record_writer *writer, struct members *members,
                                          struct disk_name name, uint64_t number,
                                          struct error *err);
MUST_USE enum status record_write(struct record_writer *writer, enum record_type type,
                                  uint64_t number, struct view payload, struct error *err);

struct replica_window {
    struct member *member;
    struct disk_file *file;
    uint64_t start;
    struct buf bytes;
    struct error failure; /* of a read for the record in hand */
    bool lacking;         /* it did not have a record that another had */
};

struct record_reader {
    struct disk_name name;
    VEC(struct replica_window) replicas;
    uint64_t position;
};

/* Syncs what it opens: after a kill, bytes can be visible that a power cut would still take. */
MUST_USE enum status record_reader_open(struct record_reader *reader, struct members *members,
                                        struct disk_name name, struct error *err);
/* ERR_NOT_FOUND once no replica has a whole record next. The payload lasts until the next call. */
MUST_USE enum status record_read(struct record_reader *reader, struct journal_record *out,
                                 struct error *err);
/* Whether there is a whole record further on, which a torn write cannot explain. */
bool record_reader_has_more(struct record_reader *reader);
/* The disks whose replicas had every record so far. */
struct member_list record_reader_holders(const struct record_reader *reader);
void record_reader_free(struct record_reader *reader);
