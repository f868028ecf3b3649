"""Records through confluent-kafka and kafka-python."""

import contextlib
import random

import kafka
import pytest
from confluent_kafka import KafkaError, TopicPartition

from harness import wait_until

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
# Key, value, headers and timestamp. Null and empty differ everywhere.
RECORDS = [
    (b"key", b"value", [("a", b"1"), ("a", b"2"), ("é", b"")], 5000),
    (b"gone", None, [], 4000),
    (b"", b"", [], 1),
    (b"\xff\0", random.Random(1).randbytes(70000), [], 2**42),
    *((None, b'{"n": %d}' % n + b" " * 500, [], 6000 + n) for n in range(200)),
]


def send_with_confluent(server, topic, records, **options):
    """Returns the offsets that were acknowledged."""
    producer = server.producer(**options)
    outcomes = []
    for key, value, headers, timestamp in records:
        producer.produce(
            topic,
            value,
            key,
            partition=0,
            headers=headers,
            timestamp=timestamp,
            on_delivery=lambda error, message: outcomes.append(error or message.offset()),
        )
    assert producer.flush(60) == 0
    return outcomes


def send_with_kafka_python(server, topic, records, **options):
    # With acks=0 it leaves a request unsent until another follows, such as one for metadata.
    options["metadata_max_age_ms"] = 200
    before = server.describe(topic)["records"]
    with contextlib.closing(kafka.KafkaProducer(bootstrap_servers=server.kafka, **options)) as out:
        sent = [out.send(topic, v, k, h, 0, t) for k, v, h, t in records]
        offsets = [future.get(60).offset for future in sent]
        wait_until(lambda: server.describe(topic)["records"] == before + len(records), "storing")
    return offsets


def read_with_confluent(server, topic):
    messages = server.read_all(topic)
    return [(m.key(), m.value(), m.headers() or [], m.timestamp()[1]) for m in messages]


def read_with_kafka_python(server, topic, count):
    consumer = kafka.KafkaConsumer(
        topic,
        bootstrap_servers=server.kafka,
        group_id=f"of-{topic}",
        auto_offset_reset="earliest",
        consumer_timeout_ms=60000,
        fetch_max_wait_ms=20,
    )
    with contextlib.closing(consumer):
        messages = [next(consumer) for _ in range(count)]
    return [(m.key, m.value, m.headers, m.timestamp) for m in messages]


@pytest.mark.parametrize("codec", CODECS)
def test_each_client_reads_what_both_wrote(server, connect, codec):
    expected = RECORDS * 2
    offsets = send_with_confluent(server, "t", RECORDS, compression_type=codec, linger_ms=50)
    python_codec = None if codec == "none" else codec
    offsets += send_with_kafka_python(
        server, "t", RECORDS, compression_type=python_codec, linger_ms=50
    )
    assert offsets == list(range(len(expected)))
    assert read_with_confluent(server, "t") == expected
    assert read_with_kafka_python(server, "t", len(expected)) == expected

    # Clients fall back to no compression in silence, if they doubt the broker.
    stored = kafka.record.MemoryRecords(connect(server).fetch("t", 0)[0].records)
    batches = list(iter(stored.next_batch, None))
    for part in (range(len(RECORDS)), range(len(RECORDS), len(expected))):
        assert CODECS.index(codec) in {b.compression_type for b in batches if b.base_offset in part}


@pytest.mark.parametrize("acks", [0, 1, "all", "idempotent"])
def test_acks(server, acks):
    server.create_topic("t")
    records = RECORDS[4:]
    options = {"enable_idempotence": True} if acks == "idempotent" else {"acks": acks}
    send_with_confluent(server, "t", records, batch_num_messages=7, **options)
    wait_until(lambda: server.describe("t")["records"] == len(records), "the first half")
    send_with_kafka_python(server, "t", records, batch_size=2000, **options)
    assert read_with_confluent(server, "t") == records * 2


def test_a_header_may_be_null(server):
    records = [(None, b"v", [("null", None), ("empty", b""), ("", b"nameless")], 1)]
    send_with_confluent(server, "t", records)
    assert read_with_confluent(server, "t") == records


def test_a_record_larger_than_the_fetch_limits_is_delivered(server):
    records = [(None, bytes([n]) * size, [], 1) for n, size in enumerate([10, 3_000_000, 10])]
    send_with_confluent(server, "t", records, message_max_bytes=4_000_000)
    limits = {"message_max_bytes": 1000, "fetch_max_bytes": 1000, "max_partition_fetch_bytes": 500}
    with contextlib.closing(server.consumer(fetch_wait_max_ms=20, **limits)) as consumer:
        consumer.assign([TopicPartition("t", 0, 0)])
        assert [m.value() for m in consumer.consume(3, 60)] == [r[1] for r in records]


def test_a_record_over_the_topics_limit_is_refused(server):
    server.create_topic("t", settings={"max.message.bytes": "1000"})
    records = [(None, b"x" * 2000, [], 1), (None, b"fits", [], 1)]
    refusal, offset = send_with_confluent(server, "t", records, batch_num_messages=1)
    assert (refusal.code(), offset) == (KafkaError.MSG_SIZE_TOO_LARGE, 0)


@pytest.mark.parametrize("place", ["log", "restarted", "parquet"])
def test_offsets_by_time(server, connect, place):
    server.create_table_topic("t", settings={"table.enable": str(place == "parquet")})
    times = [1000, 3000, 2000, 3000, 9000, 500, 9000, 7000]
    records = [(None, b'{"a":1}', [], time) for time in times]
    send_with_confluent(server, "t", records, batch_num_messages=3, compression_type="lz4")
    if place == "parquet":
        server.await_only_parquet("t")
    if place != "log":
        server.restart()

    expected = {0: 0, 1000: 0, 1001: 1, 2000: 1, 3001: 4, 9000: 4, 9001: -1}
    with contextlib.closing(server.consumer()) as consumer:
        for time, offset in expected.items():
            assert (
                consumer.offsets_for_times([TopicPartition("t", 0, time)], 60)[0].offset == offset
            )
        assert consumer.get_watermark_offsets(TopicPartition("t", 0), 60) == (0, len(times))
    with contextlib.closing(kafka.KafkaConsumer(bootstrap_servers=server.kafka)) as consumer:
        (found,) = consumer.offsets_for_times({kafka.TopicPartition("t", 0): 3001}).values()
        assert (found.offset, found.timestamp) == (4, 9000)
    greatest_timestamp = -3
    assert connect(server).find_offset("t", greatest_timestamp) == (0, 4, 9000)


@pytest.mark.parametrize("table", [False, True], ids=["log", "parquet"])
def test_retention(server, connect, table):
    server.create_table_topic("t", settings={"table.enable": str(table)})
    send_with_confluent(server, "t", RECORDS[4:14])
    if table:
        server.await_only_parquet("t")
    server.admin("PATCH", "topics/t", {"settings": {"retention.ms": "1"}})
    wait_until(lambda: server.describe("t")["records"] == 0, "the records to expire")
    server.admin("PATCH", "topics/t", {"settings": {"retention.ms": "-1"}})
    server.restart()

    wire = connect(server)
    assert [wire.find_offset("t", time) for time in (0, -3)] == [(0, -1, -1)] * 2
    assert [wire.find_offset("t", end) for end in (-2, -1)] == [(0, 10, -1)] * 2
    assert wire.fetch("t", 9)[0].error == KafkaError.OFFSET_OUT_OF_RANGE
    assert send_with_confluent(server, "t", RECORDS[:1]) == [10]
    with contextlib.closing(server.consumer(fetch_wait_max_ms=20)) as consumer:
        consumer.assign([TopicPartition("t", 0, 3)])
        assert consumer.poll(60).offset() == 10
    if table:
        assert server.sql("select count(*) as n from t") == [{"n": 11}]
