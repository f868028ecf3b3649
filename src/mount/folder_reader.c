#include "mount/folder_reader.h"

#include <limits.h>

struct folder_reader {
    struct tree *tree;
    struct inode *folder;
    struct arena arena;
    struct name_list new_files;
    struct remote_page page;
    bool has_page;
    uint64_t first; /* the number of the first of `entries` */
    struct folder_entries entries;

    /* Between the keys "a" and "a/" lie only keys that start with "a". So to list that name once,
     * it is enough to know which starts of the last name were files. */
    char last[NAME_MAX + 1];
    bool was_file[NAME_MAX + 1];
};

struct folder_reader *folder_reader_new(struct tree *tree, struct inode *folder)
{
    struct folder_reader *reader = mem_zeroed(sizeof *reader);
    *reader = (struct folder_reader){tree, folder};
    return reader;
}

static void reset(struct folder_reader *reader)
{
    arena_free(&reader->arena);
    vec_free(&reader->new_files);
    remote_page_free(&reader->page);
    vec_free(&reader->entries);
    *reader = (struct folder_reader){reader->tree, reader->folder};
}

void folder_reader_free(struct folder_reader *reader)
{
    reset(reader);
    free(reader);
}

/* NULL once the folder is gone. */
static const char *current_prefix(struct folder_reader *reader, struct arena *arena)
{
    CLAIMED(claim, reader->tree, reader->folder);
    return reader->folder->standing == INODE_NAMED ? folder_prefix(claim.key, arena) : NULL;
}

static void start(struct folder_reader *reader)
{
    reset(reader);
    const char *prefix = current_prefix(reader, &reader->arena);
    if (prefix != NULL)
        tree_list_new(reader->tree, prefix, &reader->arena, &reader->new_files);
    vec_push(&reader->entries, (struct folder_entry){".", true});
    vec_push(&reader->entries, (struct folder_entry){"..", true});
    vec_each(name, &reader->new_files)
        vec_push(&reader->entries, (struct folder_entry){*name});
}

static bool was_listed(struct folder_reader *reader, struct view name, bool is_folder)
{
    size_t shared = 0;
    while (shared < name.size && (uint8_t)reader->last[shared] == name.data[shared])
        shared++;
    memset(reader->was_file + shared + 1, 0, NAME_MAX - shared);
    *(char *)mempcpy(reader->last, name.data, name.size) = 0;
    bool listed = reader->was_file[name.size];
    reader->was_file[name.size] = !is_folder;
    vec_each(new_file, &reader->new_files)
        listed |= view_is(name, *new_file);
    return listed;
}

static void add_key(struct folder_reader *reader, struct view rest)
{
    struct view name = view_split(&rest, '/');
    bool is_folder = rest.data != NULL;
    bool is_valid =
        name.size > 0 && name.size <= NAME_MAX && !view_is(name, ".") && !view_is(name, "..");
    if (is_valid && !was_listed(reader, name, is_folder))
        vec_push(&reader->entries,
                 (struct folder_entry){arena_text(&reader->page.arena, name), is_folder});
}

static int turn_page(struct folder_reader *reader)
{
    OWNED(arena_free) struct arena arena = {0};
    const char *prefix = current_prefix(reader, &arena);
    reader->first += reader->entries.count;
    reader->entries.count = 0;
    if (prefix == NULL)
        remote_page_free(&reader->page);
    else
        PASS(remote_list(reader->tree->remote,
                         (struct remote_query){prefix, .limit = REMOTE_PAGE_MAX}, &reader->page));
    reader->has_page = true;
    vec_each(name, &reader->page.names)
        add_key(reader, view_text(*name));
    return 0;
}

int folder_reader_get(struct folder_reader *reader, uint64_t number, struct folder_entries *out)
{
    if (number == 0 || number < reader->first || reader->first + reader->entries.count == 0)
        start(reader);
    *out = (struct folder_entries){0};
    while (number >= reader->first + reader->entries.count) {
        if (reader->has_page && reader->page.next == NULL)
            return 0;
        PASS(turn_page(reader));
    }
    size_t skipped = number - reader->first;
    *out =
        (struct folder_entries){reader->entries.items + skipped, reader->entries.count - skipped};
    return 0;
}
