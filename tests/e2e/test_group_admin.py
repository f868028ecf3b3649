"""What administrators do to consumer groups: through Kafka's calls, and with `streamlake group`."""

import contextlib
import json

import kafka
import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, TopicPartition

from harness import problem_of, wait_until
from kafka_tools import only, refusal
from wire import batch, on_partitions


@pytest.fixture
def client(server, connect):
    """Each of the two partitions of `t` has offsets 0 to 9, made at second 0 to 9 of 2001."""
    server.create_topic("t", 2)
    server.create_topic("other")
    client = connect(server)
    for second in range(10):
        records = {"records": batch([b"%d" % second], timestamp=(978307200 + second) * 1000)}
        client.call("produce", 9, acks=-1, topics=on_partitions("t", records, records))
    return client


def commit(server, group, *places):
    offsets = [TopicPartition(*place) for place in places]
    admin = server.admin_client()
    only(admin.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(group, offsets)]))


def committed(server, group):
    admin = server.admin_client()
    found = only(admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]))
    return [(each.topic, each.partition, each.offset) for each in found.topic_partitions]


@contextlib.contextmanager
def member_of(server, group):
    options = {"group_id": group, "client_id": "reader", "enable_auto_commit": False}
    with contextlib.closing(server.consumer(**options)) as consumer:
        consumer.subscribe(["t"])
        wait_until(lambda: consumer.poll(0.05) or consumer.assignment(), "an assignment")
        yield consumer


def rows(server, *words):
    output = server.cli("group", *words, "--format", "json").stdout
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_deleted_group_stays_deleted(server, client, end):
    for group in ("doomed", "reborn", "kept"):
        commit(server, group, ("t", 0, 3), ("t", 1, 4))
    server.restart()  # so that a checkpoint has the offsets
    admin = server.admin_client()
    with member_of(server, "doomed"):
        assert (
            refusal(admin.delete_consumer_groups(["doomed"])).code() == KafkaError.NON_EMPTY_GROUP
        )
    only(admin.delete_consumer_groups(["doomed"]))
    only(admin.delete_consumer_groups(["reborn"]))
    commit(server, "reborn", ("t", 1, 7))
    assert refusal(admin.delete_consumer_groups(["doomed"])).code() == KafkaError.GROUP_ID_NOT_FOUND
    for _ in range(2):
        getattr(server, end)()
        server.start()
        assert [group["name"] for group in rows(server, "list")] == ["kept", "reborn"]
        assert committed(server, "doomed") == []
        assert committed(server, "reborn") == [("t", 1, 7)]
    with contextlib.closing(kafka.KafkaAdminClient(bootstrap_servers=server.kafka)) as theirs:
        assert theirs.delete_consumer_groups(["kept"]) == [("kept", kafka.errors.NoError)]


def test_offsets_are_deleted_unless_their_topic_is_in_use(server, client):
    def delete(group, *places):
        topics = [{"name": name, "partitions": [partition]} for name, partition in places]
        answer = client.call("offset_delete", 0, group=group, topics=topics)
        return answer.error, [topic.partitions[0].error for topic in answer.topics]

    commit(server, "g", ("t", 0, 3), ("t", 1, 4), ("other", 0, 0))
    assert delete("unknown", ("t", 0)) == (KafkaError.GROUP_ID_NOT_FOUND, [])
    with member_of(server, "g"):
        errors = [KafkaError.GROUP_SUBSCRIBED_TO_TOPIC, 0, KafkaError.UNKNOWN_TOPIC_OR_PART]
        assert delete("g", ("t", 0), ("other", 0), ("missing", 0)) == (0, errors)
    assert delete("g", ("t", 1)) == (0, [0])
    server.kill()
    assert committed(server.start(), "g") == [("t", 0, 3)]


def test_list_and_describe_show_lag_and_readers(server, client):
    name = "a b/é?"
    commit(server, name, ("t", 0, 3))
    commit(server, "done", ("t", 0, 10), ("t", 1, 99))
    with member_of(server, name):
        listed = [(g["name"], g["state"], g["members"], g["lag"]) for g in rows(server, "list")]
        assert listed == [(name, "Stable", 1, 7), ("done", "Empty", 0, 0)]
        (group,) = rows(server, "describe", name)
        (reader,) = group["clients"]
        assert (reader["client"], group["protocol"]) == ("reader", "range")
        shared = {"topic": "t", "end": 10, "member": reader["member"]}
        assert group["offsets"] == [
            shared | {"partition": 0, "committed": 3, "lag": 7},
            shared | {"partition": 1, "committed": None, "lag": None},
        ]
        lines = [line.split() for line in server.cli("group", "describe", name).stdout.splitlines()]
        assert [b"t", b"0", b"3", b"10", b"7", reader["member"].encode()] in lines
        for words in (["reset", name, "--to", "end"], ["delete", name]):
            assert "has members" in problem_of(server.cli("group", *words, check=False))
    server.cli("group", "delete", name)
    assert "no group" in problem_of(server.cli("group", "describe", name, check=False))


def test_reset(server, client):
    commit(server, "g", ("t", 0, 3))
    for words, expected in [
        ("--to end --dry-run", [3]),
        ("--by 2 --topic t:0", [5]),
        ("--to 8", [8, 8]),
        ("--by -100 --topic t:1", [8, 0]),
        (f"--by {2**63 - 1}", [10, 10]),
        ("--to beginning --topic t --topic t:1", [0, 0]),
        ("--to 2001-01-01T00:00:03.5Z", [4, 4]),
        ("--to 2002-01-01 --topic t:1", [4, 10]),
    ]:
        server.cli("group", "reset", "g", *words.split())
        assert [offset for *_, offset in committed(server, "g")] == expected, words
    moved = rows(server, "reset", "new", "--to", "6", "--topic", "t:1")
    assert moved == [{"topic": "t", "partition": 1, "was": None, "committed": 6}]
    server.kill()
    with contextlib.closing(server.start().consumer(group_id="g")) as consumer:
        consumer.subscribe(["t"])
        assert consumer.poll(60).value() == b"4"


def test_a_bad_reset_changes_nothing(server, client):
    commit(server, "g", ("t", 0, 3))
    for words, status, cause in [
        ("g", 2, "either --to or --by"),
        ("g --to end --by 1", 2, "either --to or --by"),
        ("g --to soon", 2, "--to must be"),
        ("g --by x", 2, "whole number"),
        ("g --by 1", 1, "no offset in t:1"),
        ("g --to end --topic t --topic missing", 1, "no topic missing"),
        ("g --to end --topic t:2", 1, "no partition 2"),
        ("unknown --to end", 1, "name a topic"),
        ("g" * 500 + " --to end --topic t", 1, "490 bytes"),
    ]:
        assert cause in problem_of(
            server.cli("group", "reset", *words.split(), check=False), status
        )
    assert committed(server, "g") == [("t", 0, 3)]
