/* UTF-8 and doubles, by way of C++ libraries that do them faster than C's. */
#pragma once

#include "base/buffer.h"

enum {
    DOUBLE_MAX_BYTES = 400
};

bool utf8_is_valid(struct view text);
/* False if the number is too large or too small for a double. */
MUST_USE bool double_parse(struct view text, double *out);
/* The fewest digits that read back as `value`, with no exponent. Stored files depend on this. */
uint8_t *double_print(uint8_t *to, double value);
uint8_t *float_print(uint8_t *to, float value);
MUST_USE bool float_parse(struct view text, float *out);
