/* What the parts of inference share: inference.c keeps the columns by key, placement.c chooses
 * among them, and inference_notes.c keeps what the schema cannot say. */
#pragma once

#include "convert/inference.h"

enum {
    KEY_MAX_NAME_BYTES = 1024
};

struct primary {
    struct field *field;
    VEC(struct field *) siblings;
    uint64_t object; /* the last in which its key was met, and where */
    size_t node;
    bool by_alias;
};

/* A map key of a parent's id and a JSON key, with a NUL after it. */
struct lookup {
    size_t size;
    struct {
        int32_t parent;
        char key[KEY_MAX_NAME_BYTES + 1];
    } bytes;
};

static inline struct view lookup_view(const struct lookup *lookup)
{
    return view_of(&lookup->bytes, sizeof(int32_t) + lookup->size);
}

/* False for a key that cannot name a column. */
bool lookup_set(struct lookup *lookup, int32_t parent, struct view key);
/* Sets `lookup` to the field's key. */
struct primary *primary_of(const struct inference *inference, const struct field *field,
                           struct lookup *lookup);
/* `*by_alias` says that the key is a column's new name, or a declared one in another letter case.
 */
struct primary *primary_find(const struct inference *inference, const struct lookup *lookup,
                             bool *by_alias);
/* For a struct that no file has yet. False if the names of its key and value are taken. */
bool inference_turn_into_map(struct inference *inference, struct field *field,
                             const struct field *map);

enum note {
    NOTE_IN_EXTRA, /* some of its values went there */
    NOTE_FORM,     /* it was declared, with this enum json_form */
    NOTE_WIDEST,   /* of an inferred struct: the most members of an object that it grew for */
};

void source_set(struct inference *inference, const struct field *field, const char *key);
/* -1 if the field has no such note. */
int64_t note_get(const struct inference *inference, enum note note, const struct field *field);
void note_set(struct inference *inference, enum note note, const struct field *field,
              int64_t value);
/* Its source too. */
void notes_forget(struct inference *inference, const struct field *field);
