#include "access/admin/groups.h"

#include "access/admin/topics.h"
#include "access/http/guard.h"
#include "format/consumer_protocol.h"
#include "stream/coordinator.h"

/* A partition that a group has an offset in, or has given to a member. */
struct place {
    struct view topic;
    int32_t partition;
    int64_t committed; /* negative if there is none */
    const struct member_summary *member;
};

struct report {
    struct http_request *request;
    struct streams *streams;
    struct arena arena;
    struct group_summary group;
    VEC(struct place) places;
    const struct member_summary *member; /* whose assignment is being read */
};

static void report_free(struct report *report)
{
    vec_free(&report->places);
    arena_free(&report->arena);
}

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left;
    const struct place *b = right;
    int order = view_compare(a->topic, b->topic);
    return order ? order : (a->partition > b->partition) - (a->partition < b->partition);
}

/* Sorts the places, and merges those of one partition. */
static void merge_places(struct report *report)
{
    if (report->places.count == 0)
        return;
    qsort(report->places.items, report->places.count, sizeof(struct place), compare_places);
    struct place *kept = report->places.items;
    vec_each(place, &report->places) {
        if (compare_places(kept, place) != 0)
            *++kept = *place;
        kept->committed = MAX(kept->committed, place->committed);
        kept->member = kept->member ? kept->member : place->member;
    }
    report->places.count = (size_t)(kept - report->places.items) + 1;
}

static void add_assigned(void *context, struct view topic, int32_t partition)
{
    struct report *report = context;
    if (report->places.count < (size_t)2 * STREAMS_MAX)
        vec_push(&report->places, (struct place){topic, partition, -1, report->member});
}

static void report_open(struct report *report, struct http_request *request, struct view name)
{
    report->request = request;
    report->streams = ((const struct admin_service *)request->service)->streams;
    report->group =
        coordinator_describe(streams_coordinator(report->streams), name, &report->arena);
    OWNED(vec_free) struct group_offset_list offsets = {0};
    group_offsets_list(report->streams, name, &report->arena, &offsets);
    vec_each(offset, &offsets)
        vec_push(&report->places, (struct place){offset->topic, offset->partition, offset->offset});
    if (view_is(report->group.protocol_type, CONSUMER_PROTOCOL_TYPE)) {
        vec_each(member, &report->group.members) {
            report->member = member;
            assignment_each_partition(member->assignment, add_assigned, report);
        }
    }
    merge_places(report);
}

static json_t *text_or_null(struct view text)
{
    return text.size > 0 ? json_lossy_string(text) : json_null();
}

static json_t *offset_or_null(int64_t offset)
{
    return offset < 0 ? json_null() : json_integer(offset);
}

/* Returns the lag: how many offsets are left to read, or -1 if nothing was committed. */
static int64_t describe_place(const struct report *report, const struct place *place, json_t *list)
{
    OWNED(topic_release) struct topic *topic = topic_find(report->streams, place->topic);
    struct stream *stream = topic_stream(topic, place->partition);
    if (stream == NULL ||
        !http_allows(report->request, RIGHT_DESCRIBE, RESOURCE_TOPIC, place->topic))
        return -1;
    struct stream_bounds bounds = stream_bounds(stream);
    int64_t lag =
        place->committed < 0 ? -1 : MAX(bounds.end - MAX(place->committed, bounds.start), 0);
    if (list != NULL)
        json_array_append_new(
            list, json_pack("{ss si so sI so so}", "topic", topic_name(topic), "partition",
                            place->partition, "committed", offset_or_null(place->committed), "end",
                            (json_int_t)bounds.end, "lag", offset_or_null(lag), "member",
                            place->member ? text_or_null(place->member->id) : json_null()));
    return lag;
}

static json_t *summarise(const struct report *report, json_t *offsets)
{
    const struct group_summary *group = &report->group;
    int64_t lag = -1;
    vec_each(place, &report->places) {
        int64_t own = describe_place(report, place, offsets);
        if (own >= 0)
            lag = MAX(lag, 0) + MIN(own, INT64_MAX - MAX(lag, 0));
    }
    return json_pack("{so ss so so sI sI so}", "name", json_lossy_string(group->name), "state",
                     group_state_name(group->state), "type", text_or_null(group->protocol_type),
                     "protocol", text_or_null(group->protocol), "members",
                     (json_int_t)group->members.count, "partitions",
                     (json_int_t)report->places.count, "lag", offset_or_null(lag));
}

enum status admin_list_groups(struct http_request *request, struct error *err)
{
    (void)err;
    const struct admin_service *service = request->service;
    struct group_summaries groups =
        coordinator_list_all(streams_coordinator(service->streams), &request->arena);
    json_t *list = json_array();
    bool sees_all = http_allows(request, RIGHT_DESCRIBE, RESOURCE_CLUSTER, (struct view){0});
    vec_each(group, &groups) {
        if (!sees_all && !http_allows(request, RIGHT_DESCRIBE, RESOURCE_GROUP, group->name))
            continue;
        OWNED(report_free) struct report report = {0};
        report_open(&report, request, group->name);
        json_array_append_new(list, summarise(&report, NULL));
    }
    return http_reply_json(request, json_pack("{so}", "groups", list));
}

static enum status no_group(const struct http_request *request, struct error *err)
{
    return error_set(err, ERR_NOT_FOUND, "there is no group %.*s", VIEW_ARGS(request->parts[0]));
}

enum status admin_get_group(struct http_request *request, struct error *err)
{
    OWNED(report_free) struct report report = {0};
    report_open(&report, request, request->parts[0]);
    if (report.group.state == GROUP_DEAD)
        return no_group(request, err);
    json_t *offsets = json_array();
    json_t *clients = json_array();
    json_t *out = summarise(&report, offsets);
    vec_each(member, &report.group.members)
        json_array_append_new(clients,
                              json_pack("{so so so so}", "member", text_or_null(member->id),
                                        "instance", text_or_null(member->instance_id), "client",
                                        text_or_null(member->client_id), "host",
                                        text_or_null(member->client_host)));
    json_object_set_new(out, "offsets", offsets);
    json_object_set_new(out, "clients", clients);
    return http_reply_json(request, out);
}

enum status admin_delete_group(struct http_request *request, struct error *err)
{
    const struct admin_service *service = request->service;
    struct view name = request->parts[0];
    enum group_result result =
        coordinator_delete_group(streams_coordinator(service->streams), name);
    if (result == GROUP_NOT_FOUND)
        return no_group(request, err);
    if (result == GROUP_NOT_EMPTY)
        return error_set(err, ERR_CONFLICT, "group %.*s has members; stop them first",
                         VIEW_ARGS(name));
    if (result != GROUP_OK)
        return error_set(err, ERR_UNAVAILABLE, "the log cannot be written");
    return http_reply_json(request, json_pack("{so}", "deleted", json_lossy_string(name)));
}

/* `choice` is NAME or NAME:PARTITION. */
static enum status add_chosen(struct report *report, struct view choice, struct error *err)
{
    struct view name = view_split(&choice, ':');
    TRY(http_require(report->request, RIGHT_READ, RESOURCE_TOPIC, name, err));
    OWNED(topic_release) struct topic *topic = NULL;
    TRY(admin_find_topic(report->streams, name, &topic, err));
    int64_t first = 0;
    int64_t end = topic_partitions(topic);
    if (choice.data != NULL && (!view_to_integer(choice, &first) || first < 0 || first >= end))
        return error_set(err, ERR_NOT_FOUND, "topic %s has no partition %.*s", topic_name(topic),
                         VIEW_ARGS(choice));
    end = choice.data ? first + 1 : end;
    if (report->places.count + (size_t)(end - first) > STREAMS_MAX)
        return error_set(err, ERR_TOO_LARGE, "more than %d partitions were named", STREAMS_MAX);
    for (int64_t partition = first; partition < end; partition++) {
        struct group_offset known = {name, (int32_t)partition, -1};
        group_offsets_get(report->streams, report->group.name, &report->arena, &known);
        vec_push(&report->places, (struct place){name, known.partition, known.offset});
    }
    return OK;
}

/* With none named, all partitions of the group's topics, for some may have no offset yet. */
static enum status choose_places(struct report *report, const json_t *topics, struct error *err)
{
    OWNED(vec_free) VEC(struct view) choices = {0};
    size_t i;
    const json_t *topic;
    json_array_foreach(topics, i, topic)
        vec_push(&choices, json_view(topic));
    if (choices.count == 0)
        vec_each(place, &report->places)
            if (choices.count == 0 || !view_equal(*vec_last(&choices), place->topic))
                vec_push(&choices, place->topic);
    if (choices.count == 0)
        return error_set(err, ERR_NOT_FOUND, "group %.*s has no offsets; name a topic",
                         VIEW_ARGS(report->group.name));
    report->places.count = 0;
    vec_each(choice, &choices)
        TRY(add_chosen(report, *choice, err));
    merge_places(report);
    return OK;
}

static enum status check_reset(const json_t *body, struct error *err)
{
    const json_t *topics = json_object_get(body, "topics");
    const json_t *dry_run = json_object_get(body, "dry_run");
    int targets = json_text_is(body, "to", "beginning") + json_text_is(body, "to", "end") +
                  json_is_integer(json_object_get(body, "offset")) +
                  json_is_integer(json_object_get(body, "time_ms")) +
                  json_is_integer(json_object_get(body, "by"));
    size_t known = 1 + (size_t)json_is_array(topics) + (size_t)json_is_boolean(dry_run);
    if (targets == 1 && json_object_size(body) == known)
        return OK;
    return error_set(err, ERR_INVALID,
                     "give one of to (beginning or end), offset, time_ms and by, and besides that "
                     "only topics (a list) and dry_run (a boolean)");
}

/* The result is within the partition, as a consumer would otherwise reset it by its own rule. */
static enum status find_target(struct streams *streams, const struct place *place,
                               const json_t *body, int64_t *out, struct error *err)
{
    OWNED(topic_release) struct topic *topic = topic_find(streams, place->topic);
    struct stream *stream = topic_stream(topic, place->partition);
    if (stream == NULL)
        return error_set(err, ERR_NOT_FOUND, "topic %.*s was deleted", VIEW_ARGS(place->topic));
    struct stream_bounds bounds = stream_bounds(stream);
    *out = json_text_is(body, "to", "end") ? bounds.end : json_get_integer(body, "offset");
    if (json_object_get(body, "time_ms") != NULL) {
        struct timed_offset found;
        TRY(stream_find_time(stream, MAX(json_get_integer(body, "time_ms"), 0), &found, err));
        *out = found.offset < 0 ? bounds.end : found.offset;
    } else if (json_object_get(body, "by") != NULL) {
        if (place->committed < 0)
            return error_set(err, ERR_INVALID, "there is no offset in %s:%d to move",
                             topic_name(topic), place->partition);
        *out = place->committed + MIN(json_get_integer(body, "by"), INT64_MAX - place->committed);
    }
    *out = MAX(bounds.start, MIN(*out, bounds.end));
    return OK;
}

enum status admin_reset_group(struct http_request *request, struct error *err)
{
    json_auto_t *body = NULL;
    TRY(http_json_body(request, &body, err));
    TRY(check_reset(body, err));
    OWNED(report_free) struct report report = {0};
    report_open(&report, request, request->parts[0]);
    TRY(choose_places(&report, json_object_get(body, "topics"), err));
    OWNED(vec_free) struct group_offset_list offsets = {0};
    json_auto_t *list = json_array();
    vec_each(place, &report.places) {
        struct group_offset target = {place->topic, place->partition, .leader_epoch = -1};
        TRY(find_target(report.streams, place, body, &target.offset, err));
        vec_push(&offsets, target);
        json_array_append_new(
            list, json_pack("{so si so sI}", "topic", json_lossy_string(place->topic), "partition",
                            place->partition, "was", offset_or_null(place->committed), "committed",
                            (json_int_t)target.offset));
    }
    if (!json_is_true(json_object_get(body, "dry_run")))
        TRY(coordinator_set_offsets(streams_coordinator(report.streams), report.group.name,
                                    &offsets, err));
    return http_reply_json(request, json_pack("{sO}", "offsets", list));
}
