/* Copies consumer groups' commits. */
#include "client/import/internal.h"

#include <xxhash.h>

static void release_places(void *list)
{
    rd_kafka_topic_partition_list_destroy(list);
}

void commits_free(struct map *commits)
{
    map_free_with(commits, release_places);
}

enum status import_read_commits(struct import *import, struct map *out, struct error *err)
{
    json_auto_t *groups = json_array();
    if (cluster_groups(import->source, groups, err) != OK)
        return error_prefix(err, "listing the groups of %s", import->plan->source);
    size_t i;
    json_t *group;
    json_array_foreach(groups, i, group) {
        places *commits = NULL;
        enum status status =
            cluster_commits(import->source, json_string_value(group), &commits, err);
        if (status == OK)
            commits = map_put(out, json_view(group), commits);
        places_free(&commits);
        if (status != OK)
            return error_prefix(err, "group %s", json_string_value(group));
    }
    return OK;
}

/* Keeps the commits in imported partitions, and returns their digest. A commit passes the server's
 * end only if the group reads open transactions. The source's leader epochs mean nothing here. */
static uint64_t select_commits(const struct import *import, const char *group, const places *all,
                               places *out)
{
    uint64_t digest = 0;
    for (int i = 0; i < all->cnt; i++) {
        const rd_kafka_topic_partition_t *commit = &all->elems[i];
        const struct imported_partition *partition =
            import_partition(import, commit->topic, commit->partition);
        if (partition == NULL || commit->offset < 0)
            continue;
        json_object_set_new(partition->topic->groups, group, json_true());
        rd_kafka_topic_partition_t *copy =
            rd_kafka_topic_partition_list_add(out, commit->topic, commit->partition);
        copy->offset = MIN(commit->offset, partition->stored_end);
        if (commit->metadata_size > 0) {
            copy->metadata = view_to_text(view_of(commit->metadata, commit->metadata_size));
            copy->metadata_size = commit->metadata_size;
        }
        const uint64_t parts[] = {(uintptr_t)partition, (uint64_t)copy->offset};
        digest += XXH3_64bits(parts, sizeof parts);
    }
    return digest;
}

static enum status advance_group(struct import *import, const char *group, places *commits,
                                 struct error *err)
{
    OWNED(places_free) places *present = NULL;
    TRY(cluster_commits(import->server, group, &present, err));
    for (int i = commits->cnt; i-- > 0;) {
        const rd_kafka_topic_partition_t *commit = &commits->elems[i];
        const rd_kafka_topic_partition_t *there =
            rd_kafka_topic_partition_list_find(present, commit->topic, commit->partition);
        if (there != NULL && there->offset >= commit->offset)
            rd_kafka_topic_partition_list_del_by_idx(commits, i);
    }
    enum status status = commits->cnt ? cluster_commit(import->server, group, commits, err) : OK;
    if (status != ERR_CONFLICT)
        return status;
    import_warn(import, "group %s has members on the server, so its commits are not copied", group);
    return OK;
}

enum status import_write_commits(struct import *import, const struct map *commits,
                                 struct error *err)
{
    for (struct map_walk walk = {0}; map_next(commits, &walk);) {
        OWNED(mem_release) char *group = view_to_text(walk.key);
        OWNED(places_free) places *selected = rd_kafka_topic_partition_list_new(0);
        int64_t digest = (int64_t)select_commits(import, group, walk.value, selected);
        if (digest == json_get_integer(import->mirrored, group))
            continue;
        if (advance_group(import, group, selected, err) != OK)
            return error_prefix(err, "group %s", group);
        json_set_integer(import->mirrored, group, digest);
    }
    return OK;
}
