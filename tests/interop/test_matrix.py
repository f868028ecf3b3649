"""Every client of matrix.py produces, consumes in a group, administers, and runs transactions."""

import pytest
from kafka.record import MemoryRecords

from harness import wait_until
from matrix import CLIENTS, CODECS
from peers import in_order, make_messages

PARTITIONS = 3


@pytest.fixture(scope="module", params=CLIENTS, ids=lambda client: client.name + client.version)
def client(request):
    return request.param


@pytest.fixture(scope="module")
def act(client, broker, tmp_path_factory):
    with client.start(broker.kafka, tmp_path_factory.mktemp("client")) as actions:
        yield actions


def messages_for(client, turn):
    """The next 100 messages of each partition."""
    numbers = range(turn * 100 * PARTITIONS, (turn + 1) * 100 * PARTITIONS)
    return make_messages(numbers, PARTITIONS, client.odd_nulls)


def test_produce(client, act, broker, topic, connect):
    broker.create(topic, PARTITIONS)
    sent = []
    for turn, codec in enumerate(client.codecs):
        messages = messages_for(client, turn)
        settings = {"compression.type": codec}
        offsets = act("produce", topic=topic, messages=messages, settings=settings)
        assert offsets == [message["offset"] for message in messages]
        sent += messages
    assert broker.read(topic) == in_order(sent)

    # Clients fall back to no compression in silence, if they doubt the broker.
    stored = MemoryRecords(connect(broker).fetch(topic, 0, replica_id=-1)[0].records)
    codecs = {CODECS[batch.compression_type] for batch in iter(stored.next_batch, None)}
    assert codecs == set(client.codecs)


def test_group_goes_on_from_its_commit(client, act, broker, topic):
    """The first member reads each codec from the log, and the second reads from Parquet."""
    broker.create(topic, PARTITIONS)
    sent = []
    for turn, codec in enumerate(client.codecs):
        broker.produce(topic, messages_for(client, turn), {"compression.type": codec})
        sent += messages_for(client, turn)
    assert in_order(act("consume", topic=topic, group=topic, count=len(sent))) == in_order(sent)
    assert broker.committed(topic, topic) == [len(sent) // PARTITIONS] * PARTITIONS

    more = messages_for(client, len(client.codecs))
    broker.produce(topic, more)
    broker.move_to_parquet(topic)
    assert in_order(act("consume", topic=topic, group=topic, count=len(more))) == in_order(more)


def test_admin(act, broker, topic):
    def describes(partitions, given):
        expected = {"partitions": partitions, "given": given}
        wait_until(lambda: broker.describe(topic) == expected, expected)  # Kafka takes a moment
        described = act("describe", topic=topic)
        assert (described["partitions"], described["given"]) == (partitions, given)

    act("create", topic=topic, partitions=2, settings={"retention.ms": "-1"})
    wait_until(lambda: topic in act("list"), "the topic to be listed")
    describes(2, {"retention.ms": "-1"})
    changed = {"retention.ms": "9000000000000", "retention.bytes": "1000000"}
    act("alter", topic=topic, settings=changed)
    act("grow", topic=topic, partitions=PARTITIONS)
    describes(PARTITIONS, changed)

    broker.produce(topic, make_messages(range(30), PARTITIONS))
    act("trim", topic=topic, offset=4)
    assert broker.bounds(topic) == [(4, 10), (0, 10), (0, 10)]

    broker.commit(topic, topic, [5, 6, 7])
    assert topic in act("groups")
    assert act("committed", group=topic, topic=topic) == [5, 6, 7]
    act("delete_group", group=topic)
    assert topic not in broker.groups()

    act("delete", topic=topic)
    wait_until(lambda: topic not in broker.list(), "the topic to go")


def test_transactions(client, act, broker, topic):
    target = f"{topic}_target"
    for name in (topic, target):
        broker.create(name, PARTITIONS)
    sent = messages_for(client, 0)
    broker.produce(topic, sent)
    copy = {"topic": topic, "target": target, "group": topic, "count": len(sent)}

    def await_markers(end):
        wait_until(lambda: broker.bounds(target) == [(0, end)] * PARTITIONS, "the markers")

    act("copy", **copy, commit=False)
    await_markers(101)
    assert (broker.read(target), broker.committed(topic, topic)) == ([], [])
    act("copy", **copy, commit=True)
    await_markers(202)
    wait_until(lambda: broker.committed(topic, topic) == [100] * PARTITIONS, "the offsets")

    copied = in_order(message | {"offset": message["offset"] + 101} for message in sent)
    assert in_order(act("consume", topic=target, group=f"{topic}_log", count=len(sent))) == copied
    broker.move_to_parquet(target)
    assert in_order(act("consume", topic=target, group=f"{topic}_table", count=len(sent))) == copied
