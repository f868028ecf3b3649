/* relocate FILE FROM TO [FROM TO]...: rewrites the paths that are compiled into a binary.
 *
 * Each FROM inside a C string becomes its TO, in the order given. Nothing else in the file moves:
 * a string that grows takes the NULs after it, which conda leaves for this purpose.
 */
#include "base/buffer.h"
#include "base/memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* `at` is where `from` stands. Returns false if there is no room. */
static bool replace(char *at, const char *end, const char *from, const char *to)
{
    size_t old_size = strnlen(at, (size_t)(end - at));
    OWNED(buf_free) struct buf text = {0};
    buf_put_text(&text, to);
    buf_put(&text, at + strlen(from), old_size - strlen(from));
    for (size_t i = old_size; i <= text.size; i++)
        if (at + i >= end || at[i] != 0)
            return false;
    memset(at, 0, old_size);
    memcpy(at, buf_text(&text), text.size);
    return true;
}

static bool replace_all(char *at, const char *end, const char *from, const char *to)
{
    for (; (at = memmem(at, (size_t)(end - at), from, strlen(from))) != NULL; at += strlen(to))
        if (!replace(at, end, from, to))
            return false;
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 4 || argc % 2 != 0) {
        fputs("Usage: relocate FILE FROM TO [FROM TO]...\n", stderr);
        return 2;
    }
    struct stat facts;
    int file = open(argv[1], O_RDWR);
    char *bytes = MAP_FAILED;
    if (file >= 0 && fstat(file, &facts) == 0)
        bytes = mmap(NULL, (size_t)facts.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (bytes == MAP_FAILED) {
        perror(argv[1]);
        return 1;
    }
    for (int i = 2; i < argc; i += 2) {
        if (!replace_all(bytes, bytes + facts.st_size, argv[i], argv[i + 1])) {
            fprintf(stderr, "%s has no room for %s\n", argv[1], argv[i + 1]);
            return 1;
        }
    }
    return 0;
}
