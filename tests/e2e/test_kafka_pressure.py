"""Quotas, the read cache, and back-pressure. Times are checked only from below."""

import contextlib
import socket
import struct
import threading
import time
from pathlib import Path

import kafka
import pytest

import wire
from harness import wait_until
from wire import batch, fetch_fields, framed, on_partitions, produce_fields, records_of, request

MIB = 1 << 20
QUOTA = "quota.records.per.second"


def produce_large(server, topic, size, count=1):
    """One batch for each. Python's own CRC would take seconds."""
    producer = server.producer(batch_num_messages=1, message_max_bytes=16 * MIB)
    for _ in range(count):
        producer.produce(topic, bytes(size))
    assert producer.flush(60) == 0


def test_a_quota_slows_a_real_producer_and_loses_nothing(server):
    server.create_topic("t", settings={QUOTA: "1000"})
    throttles = []
    producer = server.producer(batch_num_messages=100, throttle_cb=throttles.append)
    began = time.monotonic()
    for number in range(2100):
        producer.produce("t", b"%d" % number)
    assert producer.flush(60) == 0
    assert time.monotonic() - began >= 0.95  # all but a second's worth and the last batch waited
    assert [int(message.value()) for message in server.read_all("t")] == list(range(2100))
    server.cli("topic", "alter", "t", "--set", f"{QUOTA}=1")
    for _ in range(5):
        producer.produce("t", b"over")
    wait_until(lambda: producer.poll(0.05) >= 0 and throttles, "word of the throttle")
    assert max(event.throttle_time for event in throttles) > 0


def test_a_quota_is_for_each_partition_and_holds_nobody_else_up(server, connect):
    server.create_topic("t", 2, {QUOTA: "10"})
    server.create_topic("free")

    def throttle_of(client, topic, partition, records):
        topics = on_partitions(topic, {"index": partition, "records": records})
        return client.call("produce", 9, acks=-1, topics=topics).throttle_ms

    greedy, other = connect(server), connect(server)
    assert throttle_of(other, "t", 1, batch([b"v"], count=10**9)) == 0  # refused, so not charged
    assert throttle_of(greedy, "t", 0, batch([b"v"] * 2010)) == 200_000
    greedy.send("produce", 9, **produce_fields("free", batch([b"held back"])))
    assert throttle_of(other, "t", 1, batch([b"v"] * 10)) == 0
    assert throttle_of(other, "free", 0, batch([b"v"] * 5000)) == 0
    assert other.find_offset("free", -1)[1] == 5000
    assert len(records_of(other.fetch("t", 0)[0])) == 2010
    assert throttle_of(connect(server), "t", 0, batch([b"v"])) > 100_000
    server.cli("topic", "alter", "t", "--unset", QUOTA)
    assert throttle_of(other, "t", 0, batch([b"v"])) == 0


@pytest.mark.parametrize("version, acks", [(3, -1), (9, 0)], ids=["old client", "no answers"])
def test_a_client_that_cannot_see_the_throttle_is_slowed_too(server, connect, version, acks):
    server.create_topic("t", settings={QUOTA: "100"})
    client, watcher = connect(server), connect(server)
    began = time.monotonic()
    for _ in range(16):
        client.send("produce", version, **produce_fields("t", batch([b"v"] * 10), acks))
    wait_until(lambda: watcher.find_offset("t", -1)[1] == 160, "all the records")
    assert time.monotonic() - began >= 0.45


def test_a_reader_of_old_data_cannot_flush_the_cache(start_server, connect):
    server = start_server({"cache.bytes": MIB})
    client = connect(server)
    for topic, enabled in [("old", "true"), ("hot", "true"), ("cold", "false")]:
        server.create_topic(topic, settings={"cache.enable": enabled})
    produce_large(server, "old", 200_000, 40)
    for topic in ("hot", "cold"):
        client.fetch(topic, 0)
        produce_large(server, topic, 20_000, 10)

    def hits_of_reading(topic, size):
        before = server.admin("GET", "broker")["cache_hits"]
        assert len(client.fetch(topic, 0, partition_bytes=16 * MIB)[0].records) > size
        return server.admin("GET", "broker")["cache_hits"] - before

    assert hits_of_reading("old", 8_000_000) == hits_of_reading("cold", 200_000) == 0
    assert hits_of_reading("hot", 200_000) == 10
    produce_large(server, "hot", 200_000, 10)
    assert MIB / 2 < server.admin("GET", "broker")["cache_bytes"] <= MIB


def test_a_full_fetch_leaves_later_partitions_for_the_next(server, connect):
    server.create_topic("t", 12)
    producer = server.producer()
    for partition in range(12):
        producer.produce("t", bytes(900_000), partition=partition)
    assert producer.flush(60) == 0
    client = connect(server)
    first = client.fetch("t", *[0] * 11, 5)
    assert [bool(each.records) for each in first] == [True] * 10 + [False] * 2
    assert [(each.error, each.high_watermark) for each in first[10:]] == [(0, 1), (1, -1)]
    assert all(each.records for each in client.fetch("t", *[0] * 12, min_bytes=10_000_000))
    assert len(server.read_all("t")) == 12


def peak_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def cut_offs(server):
    return server.log.read_text().count("it has stalled")


def test_senders_that_stall_are_cut_off_when_memory_is_short(start_server, connect):
    server = start_server({"queued.max.request.bytes": 8 * MIB})
    server.create_topic("t")
    honest, idle = connect(server), connect(server)
    idle.socket.sendall(struct.pack(">i", 90 * MIB) + b"it holds next to nothing")
    for _ in range(6):
        connect(server).socket.sendall(struct.pack(">i", 90 * MIB) + bytes(3 * MIB // 2))
    assert honest.produce("t", batch([b"small"])).base_offset == 0
    produce_large(server, "t", 12 * MIB)
    assert honest.find_offset("t", -1)[1] == 2
    wait_until(lambda: cut_offs(server) >= 4, "the stalled to be cut off")
    idle.socket.setblocking(False)
    with pytest.raises(BlockingIOError):
        idle.socket.recv(1)


def test_many_large_senders_take_turns_in_bounded_memory(start_server):
    server = start_server({"queued.max.request.bytes": 4 * MIB})
    server.create_topic("t")
    # A wrong CRC spares the disk. The whole request is in memory all the same.
    damaged = batch([b"v"]) + bytes(15 * MIB)
    frame = framed(request("produce", 9, produce_fields("t", damaged)))
    with contextlib.ExitStack() as opened:
        clients = [opened.enter_context(wire.Connection(server)) for _ in range(40)]
        before = peak_bytes(server)
        senders = [threading.Thread(target=c.socket.sendall, args=[frame]) for c in clients]
        for sender in senders:
            sender.start()
        answers = [wire.response("produce", 9, client.read_frame(), 0) for client in clients]
    assert all(answer.topics[0].partitions[0].error for answer in answers)
    assert peak_bytes(server) - before < len(clients) * len(frame) / 2


def test_readers_that_stall_are_cut_off_when_memory_is_short(start_server, connect):
    server = start_server({"queued.max.response.bytes": 32 * MIB})
    server.create_topic("t")
    honest = connect(server)
    produce_large(server, "t", MIB, 20)
    everything = fetch_fields("t", 0, partition_bytes=50 * MIB)
    for _ in range(3):
        deaf = connect(server)
        deaf.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        for _ in range(10):
            deaf.send("fetch", 12, **everything)
        deaf.socket.recv(1)

    def bytes_of_a_fetch():
        return len(honest.call("fetch", 12, **everything).topics[0].partitions[0].records)

    assert honest.produce("t", batch([b"v"])).base_offset == 20
    wait_until(lambda: bytes_of_a_fetch() > 20 * MIB and cut_offs(server), "whole fetches again")


def test_a_slow_client_is_left_alone_while_there_is_memory(server, connect):
    server.create_topic("t")
    slow = connect(server)
    frame = framed(request("produce", 9, produce_fields("t", batch([bytes(200_000)]))))
    slow.socket.sendall(frame[:-1])
    waited = connect(server).fetch("t", 0, min_bytes=1, max_wait_ms=2500)
    assert waited[0].records == b""
    slow.socket.sendall(frame[-1:])
    assert wire.response("produce", 9, slow.read_frame(), 0).topics[0].partitions[0].error == 0


def test_idle_connections_are_closed_and_each_address_has_a_limit(start_server, connect):
    server = start_server({"connections.max.idle.ms": 500, "max.connections.per.ip": 3})
    server.create_topic("t")
    parked = connect(server)
    fetched = parked.send("fetch", 12, **fetch_fields("t", 0, min_bytes=1, max_wait_ms=60000))
    idle = [connect(server), connect(server)]
    assert connect(server).read_frame() is None
    assert "max.connections.per.ip" in server.log.read_text()
    assert [client.read_frame() for client in idle] == [None, None]
    with contextlib.closing(kafka.KafkaProducer(bootstrap_servers=server.kafka)) as producer:
        producer.send("t", b"v").get(60)
    assert records_of(fetched().topics[0].partitions[0])[0].value == b"v"
