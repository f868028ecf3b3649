/* 1. The disks are listed before the metadata is read, so a file that is being written is named.
 * 2. A commit comes between the two. It voids any of unknown outcome, which could name a file.
 * 3. A PLog's other files go only while its own are enough to read it.
 */
#include "store/inspect.h"
#include "store/pool_internal.h"

#define AUDIT_COUNTER "audit"

struct found_file {
    uint64_t plog;
    uint32_t tag;
    struct member *member;
    uint64_t size;
    bool wanted;
};

struct audit {
    struct pool *pool;
    VEC(struct found_file) files; /* by PLog */
    size_t next_file;
    struct disk_numbers doubtful;
};

static void audit_free(struct audit *audit)
{
    vec_free(&audit->files);
    vec_free(&audit->doubtful);
}

static int compare_files(const void *left, const void *right)
{
    const struct found_file *a = left;
    const struct found_file *b = right;
    return (a->plog > b->plog) - (a->plog < b->plog);
}

static enum status list_files(struct audit *audit, struct error *err)
{
    struct member_roll roll = members_roll(audit->pool->members);
    vec_each(member, &roll) {
        OWNED(vec_free) struct disk_entries entries = {0};
        if ((*member)->health != MEMBER_UP)
            continue;
        TRY(disk_list_all(&(*member)->disk, &entries, err));
        vec_each(entry, &entries) {
            struct found_file file = {.member = *member, .size = entry->size};
            if (piece_name_parse(entry->name.text, &file.plog, &file.tag))
                vec_push(&audit->files, file);
        }
    }
    if (audit->files.count > 0)
        qsort(audit->files.items, audit->files.count, sizeof *audit->files.items, compare_files);
    return OK;
}

/* Returns whether the piece is among the files, and long enough. */
static bool claim(struct found_file *files, size_t count, struct piece piece, uint64_t size)
{
    for (size_t i = 0; i < count; i++) {
        if (files[i].member->id == piece.disk_id && files[i].tag == piece.tag) {
            files[i].wanted = true;
            return files[i].size >= size;
        }
    }
    return false;
}

static bool match_record(void *context, const struct plog_record *record)
{
    struct audit *audit = context;
    const struct plog_layout *layout = &record->layout;
    size_t first = audit->next_file;
    while (first < audit->files.count && audit->files.items[first].plog < record->info.id)
        first++;
    size_t count = 0;
    while (first + count < audit->files.count &&
           audit->files.items[first + count].plog == record->info.id)
        count++;
    audit->next_file = first + count;

    struct found_file *files = count > 0 ? &audit->files.items[first] : NULL;
    size_t whole = 0;
    bool doubtful = false;
    for (size_t i = 0; i < layout_width(layout); i++) {
        struct piece piece = layout->pieces[i];
        const struct member *member = members_find(audit->pool->members, piece.disk_id);
        bool is_there = claim(files, count, piece, piece_bytes(record->info.size, layout->shape));
        whole += is_there && !piece.damaged;
        doubtful |= !is_there && !piece.damaged && member != NULL && member->health == MEMBER_UP;
    }
    bool sealed = record->info.state == PLOG_SEALED;
    if (sealed && doubtful)
        vec_push(&audit->doubtful, record->info.id);
    for (size_t i = 0; i < count && (!sealed || whole < layout->shape.data); i++)
        files[i].wanted = true;
    return true;
}

static enum status commit_barrier(struct pool *pool, struct error *err)
{
    OWNED(batch_free) struct meta_batch batch = {.meta = pool->meta};
    TRY(batch_take_ids(&batch, AUDIT_COUNTER, 1, &(uint64_t){0}, err));
    return batch_commit(&batch, err);
}

enum status audit_pool(struct pool *pool, uint64_t *found, struct error *err)
{
    OWNED(audit_free) struct audit audit = {pool};
    uint64_t next_id;
    TRY(list_files(&audit, err));
    TRY(commit_barrier(pool, err));
    TRY(pool_next_id(pool, &next_id, err));
    TRY(plog_records_scan(pool->meta, 0, match_record, &audit, err));
    /* The listing may only have been too early, so each is looked at again. */
    vec_each(id, &audit.doubtful)
        TRY(scrub_sizes(pool, *id, found, err));
    vec_each(file, &audit.files)
        if (!file->wanted && file->plog < next_id && !members_is_salvaging(pool->members))
            TRY(disk_remove(&file->member->disk, piece_name(file->plog, file->tag).text, err));
    return OK;
}

static bool want_files(void *context, const struct plog_record *record)
{
    struct audit *audit = context;
    for (; audit->next_file < audit->files.count; audit->next_file++) {
        struct found_file *file = &audit->files.items[audit->next_file];
        if (file->plog > record->info.id)
            break;
        file->wanted = file->plog == record->info.id;
    }
    return true;
}

enum status audit_count_orphans(struct pool *pool, size_t *count, struct error *err)
{
    OWNED(audit_free) struct audit audit = {pool};
    TRY(list_files(&audit, err));
    TRY(plog_records_scan(pool->meta, 0, want_files, &audit, err));
    *count = 0;
    vec_each(file, &audit.files)
        *count += !file->wanted;
    return OK;
}
