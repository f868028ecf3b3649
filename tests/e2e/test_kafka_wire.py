"""The protocol's details, on a bare socket."""

import importlib
import io
import pkgutil
import select
import struct

import kafka.protocol
import pytest
from confluent_kafka import KafkaError as Error
from kafka.protocol.api import Response
from kafka.record import MemoryRecords

import wire
from harness import wait_until
from wire import batch, fetch_fields, join_fields, on_partitions, produce_fields


@pytest.fixture
def client(server, connect):
    server.create_topic("t", 2)
    return connect(server)


def values_of(partition):
    return [record.value for record in wire.records_of(partition)]


def errors_in(answer):
    """Every error code that is not 0, however deep."""
    if isinstance(answer, list):
        return set().union(*map(errors_in, answer))
    fields = getattr(answer, "__dict__", {})
    return ({fields.get("error", 0)} | errors_in(list(fields.values()))) - {0} if fields else set()


def kafka_python_responses():
    """Its layouts, by key and version."""
    for module in pkgutil.iter_modules(kafka.protocol.__path__):
        importlib.import_module(f"kafka.protocol.{module.name}")
    found = Response.__subclasses__()
    for each in found:
        found += each.__subclasses__()
    return {(each.API_KEY, each.API_VERSION): each for each in found}


def test_every_advertised_version_is_served(start_server, connect):
    server = start_server({"group.initial.rebalance.delay.ms": 0})
    server.create_topic("t")
    client = connect(server)
    ranges = {api.key: api for api in client.call("api_versions", 0).apis}
    assert set(ranges) == {key for key, _ in wire.CALLS.values()}
    their_responses = kafka_python_responses()
    checked_by_them = set()
    unknown_tag = b"\x01\x63\x02ab"

    for call, (key, flexible_from) in wire.CALLS.items():
        for version in range(ranges[key].min_version, ranges[key].max_version + 1):
            fields = wire.sample_fields(client, call, f"{call}-{version}")
            client.socket.sendall(wire.framed(wire.request(call, version, fields, 7, unknown_tag)))
            frame = client.read_frame()
            expected = set()
            if call == "produce" and version < 3:
                expected = {Error.UNSUPPORTED_VERSION}
            if call == "join_group" and version >= 4:
                expected = {Error.MEMBER_ID_REQUIRED}
            if call.endswith("_acls"):
                expected = {Error.SECURITY_DISABLED}
            if call.startswith("sasl_"):
                expected = {Error.ILLEGAL_SASL_STATE}
            assert errors_in(wire.response(call, version, frame, 7)) == expected, (call, version)

            if (key, version) in their_responses and version < flexible_from:
                body = io.BytesIO(frame[4:])
                their_responses[key, version].decode(body)
                assert body.read() == b"", (call, version)
                checked_by_them.add(call)
    known_to_them = {
        call
        for call, (key, flexible) in wire.CALLS.items()
        if any((key, version) in their_responses for version in range(flexible))
    }
    assert checked_by_them == known_to_them and len(known_to_them) >= 28


def test_api_versions_that_is_too_new_gets_the_oldest_layout(client):
    client.socket.sendall(wire.framed(struct.pack(">hhi", 18, 99, 5) + b"\xffnot parsed"))
    answer = wire.response("api_versions", 0, client.read_frame(), 5)
    assert answer.error == Error.UNSUPPORTED_VERSION
    (own,) = (api for api in answer.apis if api.key == 18)
    assert client.call("api_versions", own.max_version).error == 0


def test_an_empty_topic_list_means_all_only_in_version_0(client):
    asked = [(0, []), (1, []), (1, None)]
    assert [len(client.call("metadata", v, topics=t).topics) for v, t in asked] == [1, 0, 1]


def test_topics_by_id(client):
    topic_id = client.call("metadata", 12, topics=None).topics[0].id
    known, unknown = client.call(
        "metadata", 12, topics=[{"id": topic_id}, {"id": b"x" * 16}]
    ).topics
    assert (known.name, known.error, unknown.error) == ("t", 0, Error.UNKNOWN_TOPIC_ID)
    assert client.call("delete_topics", 6, topics=[{"id": topic_id}]).topics[0].name == "t"
    assert client.call("metadata", 12, topics=None).topics == []


def test_pipelined_requests_are_answered_in_order(client):
    """There are more of them than the server reads ahead, behind one that waits."""
    parked = client.send("fetch", 12, **fetch_fields("t", 0, min_bytes=1, max_wait_ms=200))
    answers = []
    for n in range(300):
        client.send("produce", 9, **produce_fields("t", batch([b"unanswered"]), acks=0))
        answers.append(client.send("produce", 9, **produce_fields("t", batch([b"%d" % n]))))
        if n % 50 == 49:
            latest = on_partitions("t", {"timestamp": -1})
            answers.append(client.send("list_offsets", 7, topics=latest))
    assert parked().topics[0].partitions[0].records == b""
    end = 0
    for answer in answers:
        result = answer().topics[0].partitions[0]
        if hasattr(result, "base_offset"):
            assert result.base_offset == end + 1
            end += 2
        else:
            assert result.offset == end
    assert end == 600


def test_with_no_acks_an_error_closes_the_connection(client):
    client.send("produce", 9, **produce_fields("missing", batch([b"v"]), acks=0))
    assert client.read_frame() is None


def test_with_no_acks_records_sent_just_before_closing_count(server, client, connect):
    with wire.Connection(server) as hasty:
        for _ in range(400):
            hasty.send("produce", 9, **produce_fields("t", batch([b"v"]), acks=0))
    wait_until(lambda: client.find_offset("t", -1)[1] == 400, "every record")


@pytest.mark.parametrize("crash", [False, True])
def test_sequences(server, client, connect, crash):
    producer_id = client.call("init_producer_id", 4).producer_id

    def send(epoch, sequence, count=2):
        result = client.produce("t", batch([b"v"] * count, producer=(producer_id, epoch, sequence)))
        return result.error, result.base_offset

    assert [send(0, n) for n in range(0, 12, 2)] == [(0, n) for n in range(0, 12, 2)]
    if crash:
        server.kill()
        client = connect(server.start())
    assert client.call("init_producer_id", 4).producer_id > producer_id
    assert [send(0, n) for n in range(2, 12, 2)] == [(0, n) for n in range(2, 12, 2)]
    out_of_order = (Error.OUT_OF_ORDER_SEQUENCE_NUMBER, -1)
    forgotten, gap, overlap, new_epoch = send(0, 0), send(0, 13), send(0, 10, 3), send(1, 12)
    assert forgotten == gap == overlap == new_epoch == out_of_order
    assert send(1, 0) == (0, 12)
    assert send(0, 12) == (Error.INVALID_PRODUCER_EPOCH, -1)
    assert client.find_offset("t", -1)[1] == 14


def test_sequences_wrap(client):
    results = [client.produce("t", batch([b"v"] * 3, producer=(9, 0, n))) for n in (2**31 - 2, 1)]
    assert [(result.error, result.base_offset) for result in results] == [(0, 0), (0, 3)]


def test_the_greatest_timestamp_is_computed(client):
    records = wire.record(0, b"a", 500) + wire.record(1, b"b", -500)
    client.produce("t", batch([b"a", b"b"], records=records, timestamp=1000, max_timestamp=-1))
    (partition,) = client.fetch("t", 0)
    assert values_of(partition) == [b"a", b"b"]
    assert MemoryRecords(partition.records).next_batch().max_timestamp == 1500
    assert client.find_offset("t", 1200) == (0, 0, 1500)


def test_zstd_needs_a_new_enough_version(client):
    zstd = batch([b"v"], attributes=4)
    assert client.produce("t", zstd, version=6).error == Error.UNSUPPORTED_COMPRESSION_TYPE
    assert client.produce("t", zstd, version=7).error == 0
    assert client.fetch("t", 0, version=9)[0].error == Error.UNSUPPORTED_COMPRESSION_TYPE
    assert values_of(client.fetch("t", 0, version=10)[0]) == [b"v"]


@pytest.mark.parametrize("place", ["log", "parquet"])
def test_only_the_first_batch_may_pass_the_limits(server, client, place):
    large = [b"a" * 5000, b"b" * 5000]
    for value in large:
        both = on_partitions("t", *[{"records": batch([value])}] * 2)
        client.call("produce", 9, acks=-1, topics=both)
    if place == "parquet":
        settings = {"table.enable": "true", "table.buffer.ms": "0"}
        server.admin("PATCH", "topics/t", {"settings": settings})
        server.await_only_parquet("t")

    def fetch(*offsets, **limits):
        return [values_of(partition) for partition in client.fetch("t", *offsets, **limits)]

    assert fetch(0, 0) == [large, large]
    assert fetch(0, 0, max_bytes=1) == [large[:1], []]
    assert fetch(0, 0, partition_bytes=1) == [large[:1], []]
    assert fetch(2, 1, max_bytes=0) == [[], large[1:]]
    assert fetch(0, 0, partition_bytes=6000) == [large[:1], large[:1]]
    assert fetch(0, 0, max_bytes=16000) == [large, large[:1]]


def test_fetch_at_and_beyond_the_edges(client):
    client.produce("t", batch([b"a", b"b", b"c"]))
    assert values_of(client.fetch("t", 1)[0]) == [b"a", b"b", b"c"]
    at_end, beyond, missing = client.fetch("t", 3, 1, 0, min_bytes=1, max_wait_ms=300000)
    assert (at_end.error, at_end.high_watermark, at_end.last_stable_offset) == (0, 3, 3)
    assert (beyond.error, missing.error) == (Error.OFFSET_OUT_OF_RANGE, Error.UNKNOWN_TOPIC_OR_PART)
    for failed in (beyond, missing):
        assert failed.high_watermark == failed.last_stable_offset == failed.log_start_offset == -1
    assert client.find_offset("missing", -1) == (Error.UNKNOWN_TOPIC_OR_PART, -1, -1)
    assert (
        client.call("fetch", 12, session_id=5, session_epoch=1).error
        == Error.FETCH_SESSION_ID_NOT_FOUND
    )


def test_one_leader_epoch_is_reported_everywhere(client):
    client.produce("t", batch([b"v"]))
    epoch = client.call("metadata", 12, topics=None).topics[0].partitions[0].leader_epoch
    assert MemoryRecords(client.fetch("t", 0)[0].records).next_batch().leader_epoch == epoch
    asked = on_partitions("t", *({"timestamp": -1, "leader_epoch": epoch + n} for n in (0, 1)))
    right, newer = client.call("list_offsets", 7, topics=asked).topics[0].partitions
    assert (right.leader_epoch, newer.error) == (epoch, Error.UNKNOWN_LEADER_EPOCH)
    asked = on_partitions("t", {"current_leader_epoch": epoch, "leader_epoch": epoch})
    (end,) = client.call("offset_for_leader_epoch", 4, topics=asked).topics[0].partitions
    assert (end.leader_epoch, end.end_offset) == (epoch, 1)


def test_a_long_poll_waits_for_enough_bytes(server, client, connect):
    """Its wait is far longer than the socket's time-out, so only being woken can end it."""
    waiter = connect(server)
    answer = waiter.send("fetch", 12, **fetch_fields("t", 0, 0, min_bytes=1000, max_wait_ms=300000))
    client.produce("t", batch([b"small"]))
    assert select.select([waiter.socket], [], [], 0.3)[0] == []
    second = on_partitions("t", {"index": 1, "records": batch([b"x" * 1000])})
    client.call("produce", 9, acks=-1, topics=second)
    assert list(map(values_of, answer().topics[0].partitions)) == [[b"small"], [b"x" * 1000]]

    answer = waiter.send("fetch", 12, **fetch_fields("t", 1, min_bytes=1, max_wait_ms=300000))
    client.call("delete_topics", 5, names=["t"])
    assert answer().topics[0].partitions[0].error == Error.UNKNOWN_TOPIC_OR_PART


def test_stopping_does_not_wait_for_parked_requests(start_server, connect):
    server = start_server({"group.initial.rebalance.delay.ms": 300000})
    server.create_topic("t")
    clients = [connect(server) for _ in range(40)]
    fetches, joins = [], []
    for n, client in enumerate(clients):
        if n % 2:
            fields = fetch_fields("t", 0, min_bytes=1, max_wait_ms=300000)
            fetches.append(client.send("fetch", 12, **fields))
        joins.append(client.send("join_group", 3, **join_fields("g")))
        client.send("metadata", 12)
        client.socket.sendall(b"\0\0\1\0half a request")
    for client in clients[:10]:
        client.close()
    watcher = connect(server)
    wait_until(lambda: len(watcher.describe_group("g").members) == 20, "the joins")
    server.stop()
    assert [answer().topics[0].partitions[0].error for answer in fetches[5:]] == [0] * 15
    assert [answer().error for answer in joins[10::2]] == [15] * 15  # COORDINATOR_NOT_AVAILABLE
    for client in clients[10:]:
        assert None in [client.read_frame() for _ in range(3)]
