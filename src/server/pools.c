#include "server/pools.h"

#include "disk/folder.h"
#include "disk/s3.h"
#include "disk/shared_s3.h"

#define BALLAST_BYTES (256 * KIB)

enum {
    DISK_THREADS = 16
};

static enum status open_disk(const struct disk_opener *opener, const char *path, bool create,
                             struct disk **out, struct error *err)
{
    (void)opener;
    if (disk_is_remote(path))
        return s3_disk_open(path, out, err);
    if (strstr(path, "://") != NULL)
        return error_set(err, ERR_INVALID, "%s is neither a folder nor s3://BUCKET/PREFIX", path);
    return folder_disk_open(path, create, out, err);
}

static enum status open_shared_disk(const struct disk_opener *opener, const char *path, bool create,
                                    struct disk **out, struct error *err)
{
    (void)opener, (void)create;
    return shared_s3_open(path, out, err);
}

static const struct disk_opener real_disks = {open_disk};
static const struct disk_opener shared_disks = {open_shared_disk};

struct members_options pools_disk_options(const struct config *config, const char *data_dir,
                                          struct arena *arena)
{
    struct members_options options = {
        .opener = config_text(config, "meta.url") ? &shared_disks : &real_disks,
        .clock = &system_clock,
        .default_disk = arena_printf(arena, "%s/pool", data_dir),
        .salvage = config_integer(config, "pool.salvage") != 0,
        .threads = DISK_THREADS,
        .ballast_bytes = BALLAST_BYTES,
    };
    for (enum tier tier = 0; tier < TIERS; tier++) {
        const char *name = tier_name(tier);
        options.tiers[tier] = (struct tier_options){
            config_text(config, arena_printf(arena, "pool.%s.disks", name)),
            config_text(config, arena_printf(arena, "pool.%s.redundancy", name)),
            (uint64_t)config_integer(config, arena_printf(arena, "pool.%s.disk.bytes", name)),
        };
    }
    return options;
}

struct keeper_options pools_keeper_options(const struct config *config)
{
    return (struct keeper_options){
        .rebuild_delay_ms = config_integer(config, "pool.rebuild.delay.ms"),
        .scrub_interval_ms = config_integer(config, "pool.scrub.interval.ms"),
        .cold_after_ms = config_integer(config, "pool.cold.after.ms"),
        .hot_fill_percent = config_integer(config, "pool.hot.fill.percent"),
    };
}
