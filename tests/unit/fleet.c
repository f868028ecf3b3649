#include "fleet.h"

#include "cluster/internal.h"
#include "meta/embedded.h"

static struct link *link_of(struct meta *meta)
{
    return CONTAINER_OF(meta, struct link, meta);
}

static enum status check_link(struct link *link, struct error *err)
{
    return link->cut ? error_set(err, ERR_UNAVAILABLE, "the link is cut") : OK;
}

static enum status scan(struct meta *meta, struct view prefix, struct view from, meta_visit *visit,
                        void *context, struct error *err)
{
    struct meta *real = link_of(meta)->real;
    TRY(check_link(link_of(meta), err));
    return real->ops->scan(real, prefix, from, visit, context, err);
}

static enum status get(struct meta *meta, struct view key, struct buf *value, struct error *err)
{
    struct meta *real = link_of(meta)->real;
    TRY(check_link(link_of(meta), err));
    return real->ops->get(real, key, value, err);
}

static bool is_pulse(const struct meta_batch *batch)
{
    struct map_walk walk = {0};
    return batch->writes.count == 1 && map_next(&batch->writes, &walk) &&
           walk.key.data[0] == KEY_PULSE;
}

static enum status commit(struct meta *meta, const struct meta_batch *batch, struct error *err)
{
    struct link *link = link_of(meta);
    TRY(check_link(link, err));
    bool counts = !is_pulse(batch) && link->commits_left != 0;
    if (!counts || --link->commits_left > 0)
        return link->real->ops->commit(link->real, batch, err);
    link->cut = true;
    if (link->lands)
        (void)!link->real->ops->commit(link->real, batch, err);
    return error_set(err, ERR_UNKNOWN_OUTCOME, "the reply was lost");
}

static const struct meta_ops link_ops = {.scan = scan, .get = get, .commit = commit};

static enum status open_bucket(const struct disk_opener *opener, const char *path, bool create,
                               struct disk **out, struct error *err)
{
    const struct disk_opener *sim =
        sim_disk_opener(CONTAINER_OF(opener, struct fleet, opener)->home->disk);
    return sim->open(sim, path + strlen("s3://"), create, out, err);
}

void fleet_start(struct fleet *fleet, size_t node)
{
    struct rig *rig = fleet->nodes[node] = rig_new(1);
    struct lake_options *options = &rig->options;
    fleet->links[node] = (struct link){{&link_ops}, fleet->meta};
    options->clock = options->disks.clock = &fleet->home->clock;
    options->disks.opener = &fleet->opener;
    options->disks.tiers[TIER_HOT].disks = "s3://sim1";
    options->shared_meta = &fleet->links[node].meta;
    options->node =
        (struct node){.id = (int32_t)node, .lease_ms = 10 * MINUTE_MS, .kafka.count = 1};
    assert_ok(rig_open(rig, &err));
    assert_ok(lake_serve(&rig->lake, &err));
}

struct fleet *fleet_new(uint64_t seed)
{
    struct fleet *fleet = mem_zeroed(sizeof *fleet);
    fleet->home = rig_new(seed);
    fleet->opener.open = open_bucket;
    struct disk *bucket = sim_disk_beside(fleet->home->disk);
    const struct lake_options *options = &fleet->home->options;
    struct embedded_options embedded = {options->index_path, NULL, 64 * MIB};
    assert_ok(members_open(&options->disks, &fleet->members, &err));
    assert_ok(embedded_open(fleet->members, &embedded, &fleet->meta, &err));
    for (size_t node = 0; node < FLEET_NODES; node++)
        fleet_start(fleet, node);
    disk_free(bucket);
    return fleet;
}

void fleet_stop(struct fleet *fleet, size_t node)
{
    rig_free(&fleet->nodes[node]);
    fleet->nodes[node] = NULL;
}

void fleet_free(struct fleet **fleet)
{
    for (size_t node = 0; node < FLEET_NODES; node++)
        if ((*fleet)->nodes[node] != NULL)
            fleet_stop(*fleet, node);
    meta_close((*fleet)->meta);
    members_close((*fleet)->members);
    rig_free(&(*fleet)->home);
    free(*fleet);
}

int fleet_setup(void **state)
{
    *state = fleet_new(1);
    return 0;
}

int fleet_teardown(void **state)
{
    fleet_free(&(struct fleet *){*state});
    return 0;
}

static bool is_well(const struct fleet *fleet, size_t node)
{
    return fleet->nodes[node] != NULL && !fleet->links[node].cut &&
           !fleet->nodes[node]->lake.cluster->over;
}

static struct lake *any_well(struct fleet *fleet)
{
    size_t node = 0;
    while (node < FLEET_NODES && !is_well(fleet, node))
        node++;
    ASSERT(node < FLEET_NODES);
    return &fleet->nodes[node]->lake;
}

void fleet_evict(struct fleet *fleet, size_t node)
{
    fleet->links[node].cut = true;
    uint64_t life = cluster_life(fleet->nodes[node]->lake.cluster);
    assert_ok(lease_end(any_well(fleet)->cluster, life, &err));
}

void fleet_fail_commit(struct fleet *fleet, size_t node, int nth, bool lands)
{
    fleet->links[node].lands = lands;
    fleet->links[node].commits_left = nth;
}

void fleet_heal(struct fleet *fleet, size_t node)
{
    fleet->links[node].commits_left = 0;
    fleet->links[node].cut = false;
}

void fleet_sync(struct fleet *fleet)
{
    for (size_t node = 0; node < FLEET_NODES; node++)
        if (is_well(fleet, node))
            (void)!feed_sync(fleet->nodes[node]->lake.cluster, &(struct error){0});
}

static struct roster *newest_roster(struct fleet *fleet)
{
    fleet_sync(fleet);
    return cluster_roster(any_well(fleet)->cluster);
}

size_t fleet_leader(struct fleet *fleet, const char *topic, int partition)
{
    OWNED(roster_release) struct roster *roster = newest_roster(fleet);
    OWNED(topic_release) struct topic *found = topic_find(any_well(fleet)->streams, view_text(topic));
    return (size_t)stream_owner(topic_stream(found, partition), roster)->id;
}

size_t fleet_coordinator(struct fleet *fleet, const char *name)
{
    OWNED(roster_release) struct roster *roster = newest_roster(fleet);
    return (size_t)roster_name_owner(roster, view_text(name))->id;
}

size_t fleet_steward(struct fleet *fleet)
{
    OWNED(roster_release) struct roster *roster = newest_roster(fleet);
    return (size_t)roster_steward(roster)->id;
}

void fleet_maintain(struct fleet *fleet, int64_t after_ms)
{
    fleet->home->now_ms += after_ms;
    for (size_t node = 0; node < FLEET_NODES; node++) {
        fleet_sync(fleet);
        if (!is_well(fleet, node))
            continue;
        struct lake *lake = &fleet->nodes[node]->lake;
        assert_ok(lake_maintain(lake, &err));
        assert_ok(streams_reclaim_shared(lake->streams, &err));
        assert_ok(blobs_reclaim(lake->blobs, &err));
    }
    fleet_sync(fleet);
}

size_t fleet_count_plogs(struct fleet *fleet, enum plog_kind kind)
{
    OWNED(vec_free) struct plog_infos plogs = {0};
    assert_ok(pool_list_all(&any_well(fleet)->pool, kind, &plogs, &err));
    return plogs.count;
}
