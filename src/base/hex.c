#include "base/hex.h"

#include "base/memory.h"

#include <openssl/crypto.h>

void hex_encode(struct view bytes, struct buf *out)
{
    for (size_t i = 0; i < 2 * bytes.size; i++)
        buf_put_u8(out, "0123456789ABCDEF"[bytes.data[i / 2] >> (i % 2 ? 0 : 4) & 0xf]);
}

bool hex_decode(struct view text, struct buf *out)
{
    INVARIANT(text.data != NULL || text.size == 0);
    for (size_t i = 0; i + 1 < text.size; i += 2) {
        int high = OPENSSL_hexchar2int(text.data[i]);
        int low = OPENSSL_hexchar2int(text.data[i + 1]);
        if (high < 0 || low < 0)
            return false;
        buf_put_u8(out, (uint8_t)(high << 4 | low));
    }
    return text.size % 2 == 0;
}

bool uuid_parse(struct view text, struct uuid *out)
{
    static const size_t groups[] = {8, 4, 4, 4, 12};
    OWNED(buf_free) struct buf bytes = {0};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        struct view group = text.data ? view_split(&text, '-') : text;
        if (group.size != groups[i] || !hex_decode(group, &bytes))
            return false;
    }
    memcpy(out, buf_view(&bytes).data, bytes.size);
    return text.data == NULL;
}
