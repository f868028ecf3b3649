"""Kafka's own Java producer, consumer and admin client."""

import pytest

from harness import wait_until
from jvm import JavaError
from matrix import start_java
from peers import FIRST_TIME, in_order, make_messages

FROM_START = {"auto.offset.reset": "earliest", "enable.auto.commit": "false"}
STORES = ["log", "parquet"]


@pytest.fixture(scope="module")
def java(server, tmp_path_factory):
    with start_java("kafka", server.kafka, tmp_path_factory.mktemp("java")) as actions:
        yield actions


def produce(java, topic, messages, settings=None):
    offsets = java("produce", topic=topic, messages=messages, settings=settings or {})
    assert offsets == [message["offset"] for message in messages]


def poll(java, members, count):
    """What each member has received, once they have that many between them."""
    received = [[] for _ in members]

    def has_all():
        for member, messages in zip(members, received, strict=True):
            messages += java("poll", member=member)
        return sum(map(len, received)) >= count

    wait_until(has_all, f"{count} records")
    return received


def move_to(store, server, java, topic):
    if store == "parquet":
        java("alter", topic=topic, settings={"table.enable": "true", "table.buffer.ms": "0"})
        server.await_only_parquet(topic)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_round_trip(server, java, topic, codec, store):
    messages = make_messages(range(3000), 3)
    java("create", topic=topic, partitions=3)
    produce(java, topic, messages, {"compression.type": codec})
    move_to(store, server, java, topic)
    java("assign", member=topic, topic=topic, partitions=3, settings=FROM_START)
    assert in_order(poll(java, [topic], len(messages))[0]) == in_order(messages)
    java("close", member=topic)


def test_read_committed_runs_from_parquet_into_the_log(server, java, topic):
    messages = make_messages(range(2000), 1)
    java("create", topic=topic, partitions=1)
    produce(java, topic, messages[:1000])
    move_to("parquet", server, java, topic)
    java("alter", topic=topic, settings={"table.freshness.ms": "3600000"})
    produce(java, topic, messages[1000:])
    assert server.describe(topic)["offsets"][0]["log_start"] == 1000
    settings = FROM_START | {"isolation.level": "read_committed"}
    java("assign", member=topic, topic=topic, partitions=1, settings=settings)
    assert poll(java, [topic], len(messages)) == [messages]
    java("close", member=topic)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("assignor", ["RangeAssignor", "CooperativeStickyAssignor"])
def test_group_of_two(server, java, topic, assignor, store):
    settings = FROM_START | {
        "group.id": topic,
        "heartbeat.interval.ms": "200",
        "partition.assignment.strategy": f"org.apache.kafka.clients.consumer.{assignor}",
    }
    members = [f"{topic} 1", f"{topic} 2"]
    java("create", topic=topic, partitions=4)

    def shares_if_even():
        assert [java("poll", member=member) for member in members] == [[], []]
        shares = [java("assignment", member=member) for member in members]
        return [len(share) for share in shares] == [2, 2] and shares

    for member in members:
        java("subscribe", member=member, topic=topic, settings=settings)
    shares = wait_until(shares_if_even, "two partitions for each member")
    described = java("describe_group", group=topic)
    assert described == {"state": "Stable", "listed": True, "shares": [2, 2]}

    first = make_messages(range(2000), 4)
    produce(java, topic, first)
    move_to(store, server, java, topic)
    for share, received in zip(shares, poll(java, members, len(first)), strict=True):
        assert in_order(received) == in_order(m for m in first if m["partition"] in share)
    for member in members:
        java("commit", member=member)
    assert java("committed", group=topic) == [500] * 4
    for member in members:
        java("close", member=member)

    second = make_messages(range(2000, 3000), 4)
    produce(java, topic, second)
    move_to(store, server, java, topic)
    server.restart()
    java("subscribe", member=topic, topic=topic, settings=settings)
    assert in_order(poll(java, [topic], len(second))[0]) == in_order(second)
    java("close", member=topic)


@pytest.mark.parametrize("store", STORES)
def test_offsets_by_time(server, java, topic, store):
    messages = make_messages(range(2000), 2)
    java("create", topic=topic, partitions=2)
    produce(java, topic, messages, {"compression.type": "zstd", "batch.size": "2000"})
    move_to(store, server, java, topic)
    java("assign", member=topic, topic=topic, partitions=2, settings=FROM_START)
    assert java("bounds", member=topic) == [[0, 0], [1000, 1000]]
    places = [[[m["offset"], m["timestamp"]] for m in messages[p::2]] for p in range(2)]
    last = max(message["timestamp"] for message in messages)
    for time in [0, *range(FIRST_TIME, last, 997), last, last + 1]:
        expected = [next((at for at in part if at[1] >= time), None) for part in places]
        assert java("find_time", member=topic, time=time) == expected
    assert java("newest", topic=topic) == max(places[0], key=lambda at: at[1])
    java("close", member=topic)


def test_producer_creates_its_topic(java, topic):
    produce(java, topic, make_messages(range(10), 1))
    assert java("describe", topic=topic)["partitions"] == 1


def test_producer_is_told_of_a_record_that_is_too_large(java, topic):
    java("create", topic=topic, partitions=1, settings={"max.message.bytes": "1000"})
    [small] = make_messages([0], 1)
    with pytest.raises(JavaError, match="RecordTooLargeException"):
        produce(java, topic, [small | {"value": "x" * 2000}])
    produce(java, topic, [small])


def test_admin_manages_a_topic(server, java, topic):
    assert java("cluster") == [server.kafka]
    java("create", topic=topic, partitions=3, settings={"retention.ms": "60000"})
    assert topic in java("list")
    described = java("describe", topic=topic)
    assert (described["partitions"], described["given"]) == (3, {"retention.ms": "60000"})
    assert described["defaults"]["cleanup.policy"] == "delete"

    java("alter", topic=topic, settings={"retention.ms": None, "table.enable": "true"})
    described = java("describe", topic=topic)
    assert described["given"] == {"table.enable": "true"}
    assert described["defaults"]["retention.ms"] == "604800000"

    java("delete", topic=topic)
    assert topic not in java("list")
    for action in ("describe", "delete"):
        with pytest.raises(JavaError, match="UnknownTopicOrPartitionException"):
            java(action, topic=topic)


def test_admin_is_told_of_its_mistakes(java, topic):
    java("create", topic=topic, partitions=1)
    with pytest.raises(JavaError, match="TopicExistsException"):
        java("create", topic=topic, partitions=1)
    with pytest.raises(JavaError, match="InvalidTopicException"):
        java("create", topic="a b", partitions=1)
    with pytest.raises(JavaError, match="InvalidPartitionsException"):
        java("create", topic="no_partitions", partitions=0)
    with pytest.raises(JavaError, match="InvalidConfigurationException.*retension.ms"):
        java("alter", topic=topic, settings={"retension.ms": "1"})
