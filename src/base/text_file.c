#include "base/text_file.h"

#include <errno.h>
#include <stdio.h>

enum status text_file_read(const char *path, size_t max_bytes, struct buf *out, struct error *err)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return error_from_errno(err, errno, "cannot read %s", path);
    out->size = fread(buf_reserve(out, max_bytes), 1, max_bytes, file);
    int cause = ferror(file) ? errno : 0;
    fclose(file);
    if (cause != 0 || out->size == max_bytes)
        return error_from_errno(err, cause ? cause : EFBIG, "cannot read %s", path);
    if (memchr(out->data, 0, out->size) != NULL)
        return error_set(err, ERR_INVALID, "%s is not UTF-8 text", path);
    return OK;
}
