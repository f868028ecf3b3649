#include "base/settings_file.h"

#include "base/memory.h"

#include <errno.h>
#include <stdio.h>

#define FILE_MAX_BYTES MIB

enum status settings_file_read(const char *path, settings_line_visit *visit, void *context,
                               struct error *err)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return error_from_errno(err, errno, "cannot read %s", path);
    OWNED(buf_free) struct buf text = {0};
    text.size = fread(buf_reserve(&text, FILE_MAX_BYTES), 1, FILE_MAX_BYTES, file);
    int cause = ferror(file) ? errno : 0;
    fclose(file);
    if (cause != 0 || text.size == FILE_MAX_BYTES)
        return error_from_errno(err, cause ? cause : EFBIG, "cannot read %s", path);
    if (memchr(text.data, 0, text.size) != NULL)
        return error_set(err, ERR_INVALID, "%s is not UTF-8 text", path);

    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] == '\r' && (i + 1 == text.size || text.data[i + 1] != '\n'))
            text.data[i] = '\n';
    struct view rest = view_skip_bom(buf_view(&text));
    for (int number = 1; rest.data != NULL; number++) {
        struct view line = view_trim(view_split(&rest, '\n'));
        if (line.size > 0 && line.data[0] != '#' && visit(context, line, err) != OK)
            return error_prefix(err, "%s, line %d", path, number);
    }
    return OK;
}
