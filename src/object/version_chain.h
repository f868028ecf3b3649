/* The stored form of a name's versions: a head, and a chain that is linked both ways, with a key
 * for each link. No I/O. Private to this folder. */
#pragma once

#include "object/versions.h"

/* Versions are numbered from 1, and 0 stands for none. */
struct chain_head {
    struct uuid id;
    uint64_t last; /* the number that was given out last; 0 if the name has no chain */
    uint64_t newest;
    uint64_t null; /* of the null version. It stays when that goes, for a listing to go on from. */
};

struct chain_link {
    uint64_t number; /* 0 for an object with no chain */
    uint64_t newer;
    uint64_t older;
    struct object_version version;
};

struct key chain_links_key(const struct chain_head *head);
struct key chain_link_key(const struct chain_head *head, uint64_t number);
uint64_t chain_stamp(const struct chain_head *head);
struct version_id chain_version_id(const struct chain_head *head, uint64_t number);
/* 0 if the chain cannot have that id. A null id stands for the newest version. */
uint64_t chain_number_of(const struct chain_head *head, struct view id);

/* A null value gives the head of a name with no chain. */
MUST_USE enum status chain_head_decode(struct view value, struct chain_head *out,
                                       struct error *err);
MUST_USE bool chain_link_decode(const struct chain_head *head, uint64_t number, struct view value,
                                struct chain_link *out);
void chain_head_encode(const struct chain_head *head, struct buf *out);
void chain_link_encode(const struct chain_link *link, struct buf *out);
