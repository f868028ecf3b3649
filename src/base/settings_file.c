#include "base/settings_file.h"

#include "base/memory.h"
#include "base/text_file.h"

#define FILE_MAX_BYTES MIB

enum status settings_file_read(const char *path, settings_line_visit *visit, void *context,
                               struct error *err)
{
    OWNED(buf_free) struct buf text = {0};
    TRY(text_file_read(path, FILE_MAX_BYTES, &text, err));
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
