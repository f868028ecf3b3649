/* A backup's parcels, as a restore is sent them. */
#include "format/parcel.h"
#include "fuzz.h"

static void run_parcels(struct view input)
{
    OWNED(file_close) FILE *file = fmemopen((void *)input.data, input.size, "r");
    OWNED(parcel_free) struct parcel parcel = {0};
    struct error err;
    while (parcel_read(file, &parcel, &err) == OK && parcel.type != PARCEL_NONE)
        ASSERT(parcel.payload.size + PARCEL_HEADER_BYTES <= input.size);
}

static void seed_parcels(struct seeds *seeds)
{
    char bytes[64];
    OWNED(file_close) FILE *file = fmemopen(bytes, sizeof bytes, "w");
    parcel_write(file, PARCEL_HEAD, view_text("{"), view_text("}"));
    parcel_write(file, PARCEL_KEYS, (struct view){0}, view_text("\2k\2v"));
    fflush(file);
    seed_bytes(seeds, view_of(bytes, (size_t)ftello(file)));
}

static void run_list(struct view input)
{
    OWNED(vec_free) struct listed_plogs plogs = {0};
    if (listed_plogs_decode(input, &plogs, &(struct error){0}) != OK)
        return;
    vec_each(plog, &plogs) {
        OWNED(buf_free) struct buf again = {0};
        listed_plog_put(&again, plog);
        struct cursor in = cursor_of(buf_view(&again));
        struct listed_plog read = listed_plog_take(&in);
        ASSERT(cursor_done(&in) && listed_plog_serves(plog, &read) &&
               listed_plog_serves(&read, plog));
    }
}

static void seed_list(struct seeds *seeds)
{
    OWNED(buf_free) struct buf list = {0};
    listed_plog_put(&list, &(struct listed_plog){7, 8192, 1, 3, true});
    seed_bytes(seeds, buf_view(&list));
}

const struct subject backups_subjects[] = {
    {run_parcels, seed_parcels},
    {run_list, seed_list},
    {0},
};
