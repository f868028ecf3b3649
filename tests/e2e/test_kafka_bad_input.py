"""Bad requests get the protocol's error or a closed connection, and harm nobody else."""

import contextlib
import random
import socket
import struct

import pytest
from confluent_kafka import KafkaError as Error

import wire
from harness import wait_until
from wire import batch, fetch_fields, framed, produce_fields, record, request


@pytest.fixture
def bystander(server, connect):
    """A client that is still served after the test."""
    server.create_topic("t")
    server.create_topic("untouched")
    client = connect(server)
    assert client.produce("untouched", batch([b"before"])).base_offset == 0
    yield client
    assert client.produce("untouched", batch([b"after"])).base_offset == 1


def test_bad_batches(bystander):
    good = batch([b"a", b"b"])
    corrupt, invalid = Error.INVALID_MSG, Error.INVALID_RECORD
    cases = {
        "wrong CRC": (good[:-2] + b"c\0", corrupt),
        "cut short": (good[:-1], corrupt),
        "cut within the header": (good[:30], corrupt),
        "null": (None, invalid),
        "two batches": (good + good, invalid),
        "old format": (batch([b"a"], magic=1), invalid),
        "no records": (batch([]), invalid),
        "count too high": (batch([b"a"], count=2**31 - 1), invalid),
        "count too low": (batch([b"a", b"b"], count=1, last_delta=0), invalid),
        "negative count": (batch([b"a"], count=-1), invalid),
        "wrong last offset": (batch([b"a"], last_delta=5), invalid),
        "offsets skip": (batch([b"a", b"b"], records=record(0, b"a") + record(2, b"b")), invalid),
        "record cut short": (batch([b"abc"], records=record(0, b"abc")[:-2]), invalid),
        "no transactional id": (batch([b"a"], attributes=0x10, producer=(1, 0, 0)), 53),
        "control": (batch([b"a"], attributes=0x20), invalid),
        "negative sequence": (batch([b"a"], producer=(1, 0, -5)), invalid),
    }
    for name, (records, error) in cases.items():
        result = bystander.produce("t", records)
        assert (result.error, result.base_offset) == (error, -1), name
    for codec in range(1, 8):
        bodies = [b"", b"not compressed"]
        if codec < len(wire.COMPRESSORS):
            whole = wire.COMPRESSORS[codec](record(0, b"a"))
            bodies += [whole[:-1], whole + b"more"]
        for body in bodies:
            result = bystander.produce("t", batch([b"a"], records=body, attributes=codec))
            assert result.error in (corrupt, invalid), (codec, body)
    answer = bystander.call("produce", 9, **produce_fields("t", good, acks=2))
    assert answer.topics[0].partitions[0].error == Error.INVALID_REQUIRED_ACKS
    assert bystander.produce("t", good).base_offset == 0


def test_a_partition_takes_one_batch_from_a_request(bystander):
    twice = wire.on_partitions("t", *[{"index": 0, "records": batch([b"v"])}] * 2)
    answer = bystander.call("produce", 9, acks=-1, topics=twice * 2)
    errors = [partition.error for topic in answer.topics for partition in topic.partitions]
    assert errors == [0] + [Error.INVALID_RECORD] * 3
    assert bystander.find_offset("t", -1)[1] == 1


def test_decompression_bombs(bystander):
    plain = record(0, bytes(129 << 20))
    for codec, compress in list(enumerate(wire.COMPRESSORS))[1:]:
        bomb = batch([b""], records=compress(plain), attributes=codec)
        assert bystander.produce("t", bomb).error == Error.MSG_SIZE_TOO_LARGE, codec


def test_bad_frames_close_the_connection(server, bystander, connect):
    metadata = request("metadata", 1, {"topics": []})[:-4]
    cases = {
        "too large": struct.pack(">i", 200 << 20),
        "negative size": struct.pack(">i", -1),
        "empty": framed(b""),
        "HTTP": b"GET / HTTP/1.1\r\n\r\n",
        "TLS": b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03",
        "unknown call": framed(struct.pack(">hhih", 999, 0, 1, -1)),
        "version too new": framed(struct.pack(">hhih", 3, 99, 1, -1)),
        "version too old": framed(struct.pack(">hhih", 1, 0, 1, -1)),
        "client id too long": framed(struct.pack(">hhih", 3, 1, 1, 30000)),
        "array too long": framed(metadata + struct.pack(">i", 2**31 - 1)),
        "array of negative length": framed(metadata + struct.pack(">i", -2)),
        "too many items": framed(metadata + struct.pack(">i", 10**6) + bytes(2 * 10**6)),
        "endless varint": framed(request("metadata", 12, {})[:15] + b"\xff" * 30),
    }
    whole = request("produce", 9, produce_fields("t", batch([b"v"])))
    cases |= {f"cut at {size}": framed(whole[:size]) for size in range(len(whole))}
    for name, data in cases.items():
        client = connect(server)
        client.socket.sendall(data)
        assert client.read_frame() is None, name
    assert server.describe("t")["records"] == 0


def mutate(chance, data):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 1, 2, 5])):
        at = chance.randrange(len(data))
        new = chance.choice(
            [b"\0", b"\1", b"\xff", b"\xff" * 4, b"\x7f\xff\xff\xff", b"\x80\0\0\0"]
        )
        new = chance.choice([new, chance.randbytes(1)])
        data[at : at + chance.choice([len(new)] * 6 + [0, len(new) + 1])] = new
    return bytes(data)


def test_mutated_requests(start_server, connect):
    server = start_server({"group.initial.rebalance.delay.ms": 0})
    server.create_topic("t")
    client = connect(server)
    ranges = {api.key: api for api in client.call("api_versions", 0).apis}
    chance = random.Random(1)
    answered = 0
    for call, (key, _) in wire.CALLS.items():
        for n in range(100):
            version = chance.randint(ranges[key].min_version, ranges[key].max_version)
            fields = wire.sample_fields(client, call, f"{call}-{n}")
            # A mutated count of partitions is a valid request, but a slow one.
            valid = request(call, version, fields | {"validate_only": True})
            with wire.Connection(server) as sender:
                sender.socket.sendall(framed(valid[:4] + mutate(chance, valid[4:])))
                sender.socket.settimeout(0.05)  # it may rightly be parked, or need no answer
                with contextlib.suppress(TimeoutError):
                    answered += sender.read_frame() is not None
    assert answered > 300
    server.restart()
    server.cli("produce", "fresh", input=b"still served\n")
    assert server.cli("consume", "fresh").stdout == b"still served\n"


def test_whatever_mutated_batch_is_accepted_can_be_read(server, connect):
    server.create_topic("t")
    client = connect(server)
    chance = random.Random(2)
    values = [b'{"n":%d}' % n for n in range(3)]
    plain = b"".join(record(n, value) for n, value in enumerate(values))
    accepted = 0
    for n in range(1500):
        compress = wire.COMPRESSORS[n % 5]
        body = compress(mutate(chance, plain)) if n % 2 else mutate(chance, compress(plain))
        accepted += client.produce("t", batch(values, records=body, attributes=n % 5)).error == 0
    assert 100 < accepted < 1400

    def read():
        records = []
        while fetched := wire.records_of(client.fetch("t", len(records))[0]):
            records += [(r.offset, r.key, r.value, r.timestamp) for r in fetched]
        by_librdkafka = [(m.offset(), m.key(), m.value()) for m in server.read_all("t")]
        assert by_librdkafka == [each[:3] for each in records]
        return records

    from_log = read()
    assert [offset for offset, *_ in from_log] == list(range(accepted * len(values)))
    server.cli("topic", "alter", "t", "--table", "--set", "table.buffer.ms=0")
    server.await_only_parquet("t")
    assert read() == from_log


def test_stalled_clients_hold_nobody_up(server, bystander, connect):
    for large in [batch([bytes(1 << 20)])] * 8:
        bystander.produce("t", large)
    # There are more of each kind than the server has threads.
    for _ in range(20):
        connect(server).socket.sendall(b"\0\0")
        connect(server).socket.sendall(struct.pack(">i", 50 << 20) + b"and no more")
        connect(server).send("fetch", 12, **fetch_fields("t", 8, min_bytes=1, max_wait_ms=300000))
        deaf = connect(server)
        for _ in range(20):
            deaf.send("fetch", 12, **fetch_fields("t", 0, partition_bytes=4 << 20))
    assert len(bystander.fetch("t", 0)[0].records) > 1 << 20


def test_requests_that_swell_when_decoded_are_not_read_far_ahead(server, bystander, connect):
    client = connect(server)
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
    client.send("fetch", 12, **fetch_fields("t", 0, min_bytes=1, max_wait_ms=300000))
    swelling = framed(request("describe_groups", 5, {"groups": [""] * 200000}))
    client.socket.settimeout(1)
    with pytest.raises(TimeoutError):
        for _ in range(100):  # 20 MB, and 16 times that when decoded
            client.socket.sendall(swelling)


def test_connections_over_the_limit_are_closed(start_server, connect):
    server = start_server({"max.connections": 2})
    first, second = connect(server), connect(server)
    assert first.call("api_versions", 0).error == second.call("api_versions", 0).error == 0
    assert connect(server).read_frame() is None
    first.close()

    def is_served():
        with wire.Connection(server) as client:
            client.send("api_versions", 0)
            return client.read_frame()

    wait_until(is_served, "room for a connection")
