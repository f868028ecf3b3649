#include "cli/backup_mend.h"

#include "format/plog_entry.h"

/* False if they have different entries in one place: a server that was set back to an older state
 * gives out ids again. */
static bool copy_entries(uint64_t id, struct view from, uint8_t *to)
{
    for (uint64_t at = 0; at < from.size;) {
        struct plog_entry known;
        struct plog_entry own;
        if (!entry_parse(view_from(from, at), id, at, &known))
            break;
        if (entry_parse(view_of(to + at, from.size - at), id, at, &own) &&
            !view_equal(own.payload, known.payload))
            return false;
        memcpy(to + at, from.data + at, PLOG_ENTRY_HEADER_BYTES + known.payload.size);
        at = entry_position_after(at, &known);
    }
    return true;
}

enum status backup_mend_plog(struct backup_folder *folder, const struct wanted_plog *wanted,
                             struct error *err)
{
    uint64_t id = wanted->plog.id;
    OWNED(parcel_free) struct parcel earlier = {0};
    OWNED(parcel_free) struct parcel fetched = {0};
    if (wanted->earlier_pack == NULL ||
        backup_get_plog(folder, wanted->earlier_pack, id, &earlier, err) != OK)
        return OK;
    TRY(backup_get_plog(folder, NEW_PACK_FILE, id, &fetched, err));
    earlier.payload.size = MIN(earlier.payload.size, fetched.payload.size);
    return copy_entries(id, view_from(buf_view(&earlier.payload), LISTED_PLOG_BYTES),
                        fetched.payload.data + LISTED_PLOG_BYTES)
               ? backup_replace_plog(folder, &fetched, err)
               : OK;
}
