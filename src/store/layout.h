/* What metadata says about a PLog: its state, and the pieces that it is stored as. */
#pragma once

#include "disk/members.h"
#include "store/pool.h"

/* A replica or a shard: one file. No name is ever given to other bytes. */
struct piece {
    uint32_t disk_id;
    uint32_t tag; /* tells its file from the PLog's earlier ones */
    bool damaged; /* it is to be replaced, but its sound parts are still read */
};

struct plog_layout {
    enum tier tier;
    struct redundancy shape;
    struct piece pieces[PIECES_MAX]; /* the data shards first */
};

struct plog_record {
    struct plog_info info;
    uint16_t shard; /* the logical one */
    struct plog_layout layout;
    int64_t sealed_ms; /* 0 if that is not known; INT64_MIN if it is cold from the start */
    bool has_hole;     /* some entry is damaged in every replica */
};

/* A bit for each of a layout's pieces. */
typedef uint32_t piece_set;

static inline size_t layout_width(const struct plog_layout *layout)
{
    return redundancy_width(layout->shape);
}

static inline bool layout_is_striped(const struct plog_layout *layout)
{
    return layout->shape.data > 1;
}

/* Whether they name the same files. */
bool layout_same_files(const struct plog_layout *a, const struct plog_layout *b);
/* A piece with a name of its own, for a disk. */
struct piece piece_on(const struct member *member);
struct disk_name piece_name(uint64_t plog, uint32_t tag);
bool piece_name_parse(const char *name, uint64_t *plog, uint32_t *tag);
/* The size of each piece's file. */
uint64_t piece_bytes(uint64_t plog_size, struct redundancy shape);

struct key plog_key(uint64_t id);
void plog_record_stage(struct meta_batch *batch, const struct plog_record *record);
/* ERR_NOT_FOUND if it is dead, too. */
MUST_USE enum status plog_record_get(struct meta *meta, uint64_t id, struct plog_record *out,
                                     struct error *err);
MUST_USE enum status plog_record_decode(uint64_t id, struct view value, struct plog_record *out,
                                        struct error *err);

typedef bool plog_record_visit(void *context, const struct plog_record *record);

/* Oldest first, from an id on. */
MUST_USE enum status plog_records_scan(struct meta *meta, uint64_t from, plog_record_visit *visit,
                                       void *context, struct error *err);
