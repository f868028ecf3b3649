/* Remembers, in bounded memory, bytes that follow from their name alone and so are never out of
 * date. Any thread may call it. */
#pragma once

#include "base/buffer.h"

struct memo;

struct memo *memo_new(size_t capacity_bytes);
void memo_free(struct memo *memo);
/* False unless it has the name, with that many bytes. */
bool memo_get(struct memo *memo, struct view name, void *out, size_t size);
void memo_put(struct memo *memo, struct view name, struct view bytes);
void memo_forget(struct memo *memo, struct view name);
void memo_clear(struct memo *memo);
