/* Bytes and UUIDs as hexadecimal text. */
#pragma once

#include "base/buffer.h"
#include "base/random.h"

void hex_encode(struct view bytes, struct buf *out);
MUST_USE bool hex_decode(struct view text, struct buf *out);
/* Reads what uuid_format writes, in either case. */
MUST_USE bool uuid_parse(struct view text, struct uuid *out);
