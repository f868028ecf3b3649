"""Kafka's topic settings, DeleteRecords and the import route, as clients meet them."""

import random
import time

import kafka
import pytest
import requests
from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import NewTopic

from committed import COMPACT_AT_ONCE, read_to_end
from harness import wait_until
from table_tools import send_records
from wire import batch, on_partitions, record, records_of

CODECS = ["uncompressed", "gzip", "snappy", "lz4", "zstd"]


def test_compaction_keeps_each_keys_last_record_and_then_drops_tombstones(server, connect):
    server.create_topic("t", 1, COMPACT_AT_ONCE)
    chance, last, offset = random.Random(1), {}, 0
    for codec in ["none", *CODECS[1:]]:
        producer = server.producer(compression_type=codec)
        for _ in range(300):
            key = b"%d" % chance.randrange(400)
            value = chance.choice([None, b"", b"value %d " % offset * 9])
            producer.produce("t", value, key, timestamp=offset + 1, headers=[("h", key)])
            last[key] = (offset, offset + 1, key, value, [("h", key)])
            offset += 1
        assert producer.flush(60) == 0
    send_records(server, "t", [{"key": b"last", "value": None, "timestamp": 1}])
    expected = [*sorted(last.values()), (offset, 1, b"last", None, None)]

    def read():
        messages = read_to_end(server, "t")
        return [(m.offset(), m.timestamp()[1], m.key(), m.value(), m.headers()) for m in messages]

    wait_until(lambda: read() == expected, "compaction")
    server.admin("PATCH", "topics/t", {"settings": {"delete.retention.ms": "0"}})
    expected = [each for each in expected if each[3] is not None]
    wait_until(lambda: read() == expected, "tombstones to go")
    server.kill()
    server.start()
    assert read() == expected

    consumer = kafka.KafkaConsumer(
        "t", bootstrap_servers=server.kafka, auto_offset_reset="earliest"
    )
    assert [next(consumer).offset for _ in expected] == [each[0] for each in expected]
    consumer.close()
    assert connect(server).produce("t", batch([b"no key"])).error == KafkaError.INVALID_RECORD


def test_delete_records_moves_the_start_for_good(server, connect):
    server.create_topic("t")
    server.create_topic("compacted", 1, COMPACT_AT_ONCE)
    send_records(server, "t", [{"value": b"%d" % n} for n in range(10)])
    admin = server.admin_client()

    def delete(topic, offset):
        [future] = admin.delete_records([TopicPartition(topic, 0, offset)]).values()
        try:
            return future.result(60).low_watermark
        except KafkaException as refusal:
            return refusal.args[0].name()

    assert [delete("t", offset) for offset in (4, 2, 11)] == [4, 4, "OFFSET_OUT_OF_RANGE"]
    assert delete("compacted", 0) == "POLICY_VIOLATION"
    server.kill()
    server.start()
    client = connect(server)
    assert [message.offset() for message in read_to_end(server, "t")] == list(range(4, 10))
    assert client.fetch("t", 3)[0].error == KafkaError.OFFSET_OUT_OF_RANGE
    assert client.find_offset("t", 0)[1] == 4
    answer = client.call("delete_records", 2, topics=on_partitions("t", {"offset": -1}, {}))
    assert [(p.error, p.low_watermark) for p in answer.topics[0].partitions] == [(0, 10), (3, -1)]
    wait_until(lambda: server.describe("t")["log_bytes"] == 0, "the log to be freed")


def test_retention_by_size_keeps_the_newest_records(server, connect):
    server.create_topic("t", 1, {"retention.bytes": "100000"})
    client = connect(server)
    for _ in range(10):
        client.produce("t", batch([b"x" * 100] * 300))
    wait_until(lambda: client.find_offset("t", -2)[1] == 1800, "retention")
    assert len(read_to_end(server, "t")) == 1200


def test_log_append_time_replaces_timestamps_in_the_log_and_the_table(server, connect):
    settings = {"message.timestamp.type": "LogAppendTime", "message.timestamp.before.max.ms": "0"}
    server.create_table_topic("t", 1, settings | {"table.freshness.ms": "3600000"})
    client, before = connect(server), int(time.time() * 1000)
    times = [client.produce("t", batch([b"a", b"b"])).log_append_time_ms for _ in range(2)]
    assert before <= times[0] <= times[1] <= time.time() * 1000
    expected = [(TIMESTAMP_LOG_APPEND_TIME, each) for each in times for _ in range(2)]
    assert [message.timestamp() for message in read_to_end(server, "t")] == expected
    server.await_only_parquet("t")
    assert [message.timestamp() for message in read_to_end(server, "t")] == expected
    assert client.find_offset("t", before) == (0, 0, times[0])
    assert server.sql("select epoch_ms(min(_kafka_timestamp)) ms from t") == [{"ms": times[0]}]


@pytest.mark.parametrize(
    ("limit", "errors"),
    [("before", [32, 0, 0, 0]), ("after", [0, 0, 32, 0]), ("difference", [32, 0, 32, 0])],
)
def test_timestamps_beyond_the_limits_are_refused(server, connect, limit, errors):
    server.create_topic("t", 1, {f"message.timestamp.{limit}.max.ms": "3600000"})
    client, now = connect(server), int(time.time() * 1000)
    times = [now - 7200000, now, now + 7200000, -1]
    assert [client.produce("t", batch([b"a"], timestamp=each)).error for each in times] == errors


def test_the_topics_codec_replaces_the_producers(server, connect):
    client = connect(server)
    values = [b"%d " % n * 300 for n in range(100)]
    for number, codec in enumerate(CODECS):
        server.create_topic(codec, 1, {"compression.type": codec})
        for sent in range(5):
            assert client.produce(codec, batch(values, attributes=sent)).error == 0
            [fetched] = client.fetch(codec, 100 * sent)
            assert fetched.records[22] & 7 == number
            assert [each.value for each in records_of(fetched)] == values
        assert [message.value() for message in read_to_end(server, codec)] == values * 5
    server.create_topic(
        "small", 1, {"compression.type": "uncompressed", "max.message.bytes": "9999"}
    )
    assert client.produce("small", batch(values, attributes=4)).error == 10


def test_the_settings_of_streams_and_connect_are_taken_and_bad_ones_refused(start_server):
    server = start_server({"topic.defaults.table.enable": "true"})
    admin = server.admin_client()

    def create(name, config):
        admin.create_topics([NewTopic(name, 1, config=config)])[name].result(60)
        return server.describe(name)["table"]

    stamped = {"message.timestamp.type": "CreateTime"}
    windowed = {"cleanup.policy": "compact,delete", "retention.ms": "90000000"}
    repartition = {"cleanup.policy": "delete", "segment.bytes": "52428800", "retention.ms": "-1"}
    assert create("connect-offsets", {"cleanup.policy": "compact"}) is None
    assert create("changelog", stamped | windowed | {"min.compaction.lag.ms": "86400000"}) is None
    assert create("repartition", stamped | repartition) == "default.repartition"
    for config in [
        {"cleanup.policy": "compact,"},
        {"min.cleanable.dirty.ratio": "nan"},
        {"min.compaction.lag.ms": "2", "max.compaction.lag.ms": "1"},
        {"compression.type": "brotli"},
        {"remote.storage.enable": "true"},
        {"leader.replication.throttled.replicas": "0:1"},
    ]:
        with pytest.raises(KafkaException, match=f"INVALID_CONFIG.*{next(iter(config))}"):
            create("refused", config)


def test_an_import_keeps_offsets_and_refuses_what_does_not_follow_on(server):
    server.create_topic("t", 1, {"message.timestamp.type": "LogAppendTime"})

    def sparse(first, *deltas, **header):
        records = b"".join(record(delta, b"v") for delta in deltas)
        made = batch(deltas, records=records, last_delta=deltas[-1], **header)
        return first.to_bytes(8, signed=True) + made[8:]

    def post(body, partition=0, **query):
        url = f"{server.url}/admin/v1/topics/t/partitions/{partition}/import"
        return requests.post(url, body, params=query, timeout=60)

    body = sparse(100, 0, 5) + sparse(200, 0)
    assert post(body, start=90, end=300, **{"from": 0}).json() == {"start": 90, "end": 300}
    assert post(body, **{"from": 0}).status_code == 409
    assert post(body).status_code == 400
    assert post(body, 1, **{"from": 300}).status_code == 404
    good = sparse(300, 0)
    for bad in [
        good,
        good[:-1],
        sparse(400, 3, 2),
        sparse(-5, 0),
        sparse(2**63 - 1, 0, 1),
        sparse(400, 0, producer=(1, 0, 0)),
    ]:
        assert post(good + bad, **{"from": 300}).status_code == 400
    read = [(message.offset(), message.timestamp()[1]) for message in read_to_end(server, "t")]
    assert read == [(100, 1000), (105, 1000), (200, 1000)]
    assert server.describe("t")["offsets"][0]["end"] == 300
