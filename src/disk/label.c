#include "disk/label.h"

#include "base/checksum.h"
#include "base/cursor.h"

#include <inttypes.h>
#include <stdio.h>

#define LABEL_PREFIX "label."
#define LABEL_MAGIC "SLDL"
#define LABEL_MAX_BYTES (4 * MIB)

enum {
    FORMAT_VERSION = 1,
    POOL_DIGITS = 16,
};

const char *tier_name(enum tier tier)
{
    return tier == TIER_HOT ? "hot" : "cold";
}

void membership_free(struct membership *membership)
{
    vec_free(&membership->members);
}

struct membership membership_copy(const struct membership *membership)
{
    struct membership copy = {0};
    membership_merge(&copy, membership);
    return copy;
}

struct member_record *membership_find(const struct membership *membership, uint32_t id)
{
    vec_each(record, &membership->members)
        if (record->id == id)
            return record;
    return NULL;
}

void membership_add(struct membership *membership, const struct member_record *record)
{
    vec_push(&membership->members, *record);
    struct member_record *at = vec_last(&membership->members);
    for (; at > membership->members.items && at[-1].id > record->id; at--)
        at[0] = at[-1];
    *at = *record;
}

void membership_merge(struct membership *into, const struct membership *other)
{
    bool newer = other->epoch > into->epoch;
    if (newer) {
        into->pool_id = other->pool_id;
        into->epoch = other->epoch;
        memcpy(into->tiers, other->tiers, sizeof into->tiers);
    }
    vec_each(record, &other->members) {
        struct member_record *known = membership_find(into, record->id);
        if (known == NULL) {
            membership_add(into, record);
            continue;
        }
        enum member_role role = MAX(known->role, record->role);
        if (newer)
            *known = *record;
        known->role = role;
    }
}

size_t membership_count_active(const struct membership *membership, enum tier tier)
{
    size_t count = 0;
    vec_each(record, &membership->members)
        count += record->tier == tier && record->role == MEMBER_ACTIVE;
    return count;
}

static void encode(const struct membership *membership, struct buf *out)
{
    buf_put_text(out, LABEL_MAGIC);
    buf_put_u8(out, FORMAT_VERSION);
    for (enum tier tier = 0; tier < TIERS; tier++) {
        buf_put_u8(out, membership->tiers[tier].redundancy.data);
        buf_put_u8(out, membership->tiers[tier].redundancy.spare);
        buf_put_u8(out, membership->tiers[tier].chosen);
    }
    buf_put_uvarint(out, membership->members.count);
    vec_each(record, &membership->members) {
        buf_put_u32(out, record->id);
        buf_put_u8(out, record->tier);
        buf_put_u8(out, record->role);
        buf_put_u8(out, record->vacated);
        buf_put_u64(out, record->capacity_bytes);
        buf_put_sized(out, view_text(record->path));
    }
}

bool membership_equal(const struct membership *a, const struct membership *b)
{
    OWNED(buf_free) struct buf left = {0};
    OWNED(buf_free) struct buf right = {0};
    encode(a, &left);
    encode(b, &right);
    return view_equal(buf_view(&left), buf_view(&right));
}

static void decode_member(struct cursor *in, struct membership *out)
{
    struct member_record record = {.id = cursor_u32(in)};
    record.tier = cursor_u8(in);
    record.role = cursor_u8(in);
    record.vacated = cursor_u8(in);
    record.capacity_bytes = cursor_u64(in);
    struct view path = cursor_sized(in);
    snprintf(record.path, sizeof record.path, "%.*s", VIEW_ARGS(path));
    if (record.tier >= TIERS || record.role > MEMBER_GONE || out->members.count == MEMBERS_MAX)
        cursor_fail(in);
    else
        membership_add(out, &record);
}

/* Gives ERR_CORRUPT if this copy is damaged. */
static enum status decode(struct view copy, const char *name, struct membership *out,
                          struct error *err)
{
    struct cursor in = cursor_of(copy);
    uint32_t crc = cursor_u32(&in);
    if (in.failed || crc != crc32c(crc32c(0, view_text(name)), view_from(copy, sizeof crc)))
        return error_set(err, ERR_CORRUPT, "%s is damaged", name);
    if (!view_is(cursor_bytes(&in, 4), LABEL_MAGIC) || cursor_u8(&in) != FORMAT_VERSION)
        return error_set(err, ERR_UNSUPPORTED, "%s is from a newer version of StreamLake", name);
    for (enum tier tier = 0; tier < TIERS; tier++) {
        out->tiers[tier].redundancy.data = cursor_u8(&in);
        out->tiers[tier].redundancy.spare = cursor_u8(&in);
        out->tiers[tier].chosen = cursor_u8(&in);
        if (!redundancy_is_valid(out->tiers[tier].redundancy))
            cursor_fail(&in);
    }
    for (size_t left = cursor_count(&in); left > 0 && !in.failed; left--)
        decode_member(&in, out);
    return cursor_done(&in) ? OK : error_set(err, ERR_CORRUPT, "%s makes no sense", name);
}

struct disk_name label_name(uint64_t pool_id, uint32_t disk_id, uint64_t epoch)
{
    char kind[32];
    snprintf(kind, sizeof kind, LABEL_PREFIX "%016" PRIx64 ".%08" PRIx32, pool_id, disk_id);
    return disk_name(kind, epoch);
}

static bool parse_name(const char *name, struct label *out)
{
    if (strlen(name) != strlen(label_name(0, 0, 0).text))
        return false;
    const char *pool = name + strlen(LABEL_PREFIX);
    out->pool_id = strtoull(pool, NULL, 16);
    out->disk_id = (uint32_t)strtoul(pool + POOL_DIGITS + 1, NULL, 16);
    out->epoch = strtoull(name + strlen(name) - POOL_DIGITS, NULL, 16);
    return strcmp(label_name(out->pool_id, out->disk_id, out->epoch).text, name) == 0;
}

static bool is_data(const char *name)
{
    const char *const kinds[] = {JOURNAL_FILES "-", CHECKPOINT_FILES "-", PLOG_FILES "-",
                                 PLOG_FILES "."};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (view_starts_with(view_text(name), view_text(kinds[i])))
            return true;
    return false;
}

/* The file holds its contents twice, as a pool's only disk must not hang on one bit. */
static enum status merge_file(struct disk *disk, const struct disk_entry *entry,
                              const struct label *identity, struct membership *into,
                              struct error *err)
{
    OWNED(disk_close) struct disk_file *file = NULL;
    OWNED(buf_free) struct buf bytes = {0};
    if (entry->size > LABEL_MAX_BYTES)
        return OK;
    TRY(disk_open(disk, entry->name.text, DISK_READ, &file, err));
    TRY(disk_sync(file, err));
    TRY(disk_load(file, &bytes, err));
    for (size_t half = bytes.size / 2, i = 0; i < 2; i++) {
        OWNED(membership_free) struct membership found = {identity->pool_id, identity->epoch};
        enum status status =
            decode(view_of(buf_view(&bytes).data + i * half, half), entry->name.text, &found, err);
        if (status == OK)
            membership_merge(into, &found);
        if (status != ERR_CORRUPT)
            return status;
    }
    return OK;
}

static bool is_ours(const char *name)
{
    return is_data(name) || strcmp(name, BALLAST_FILE) == 0 || parse_name(name, &(struct label){0});
}

enum status label_read(struct disk *disk, struct label *out, struct error *err)
{
    OWNED(vec_free) struct disk_entries entries = {0};
    struct label found;
    TRY(disk_list_all(disk, &entries, err));
    vec_each(entry, &entries) {
        out->holds_data |= is_data(entry->name.text);
        out->used_bytes += is_ours(entry->name.text) ? entry->size : 0;
        if (parse_name(entry->name.text, &found) && found.epoch > out->epoch) {
            out->pool_id = found.pool_id;
            out->disk_id = found.disk_id;
            out->epoch = found.epoch;
        }
    }
    vec_each(entry, &entries)
        if (parse_name(entry->name.text, &found) && found.pool_id == out->pool_id)
            TRY(merge_file(disk, entry, &found, &out->membership, err));
    return OK;
}

enum status label_write(struct disk *disk, uint32_t disk_id, const struct membership *membership,
                        struct error *err)
{
    struct disk_name name = label_name(membership->pool_id, disk_id, membership->epoch);
    OWNED(buf_free) struct buf contents = {0};
    OWNED(buf_free) struct buf twice = {0};
    encode(membership, &contents);
    for (int copy = 0; copy < 2; copy++) {
        buf_put_u32(&twice, crc32c(crc32c(0, view_text(name.text)), buf_view(&contents)));
        buf_put_view(&twice, buf_view(&contents));
    }
    return disk_store(disk, name.text, buf_view(&twice), err);
}

void label_prune(struct disk *disk, struct disk_name kept)
{
    OWNED(vec_free) struct disk_entries entries = {0};
    struct error ignored;
    (void)!disk_list_all(disk, &entries, &ignored);
    vec_each(entry, &entries)
        if (parse_name(entry->name.text, &(struct label){0}) &&
            strcmp(entry->name.text, kept.text) != 0)
            (void)!disk_remove(disk, entry->name.text, &ignored);
}

enum status label_clear_data(struct disk *disk, struct error *err)
{
    OWNED(vec_free) struct disk_entries entries = {0};
    TRY(disk_list_all(disk, &entries, err));
    vec_each(entry, &entries)
        if (is_data(entry->name.text))
            TRY(disk_remove(disk, entry->name.text, err));
    return disk_remove(disk, BALLAST_FILE, err);
}
