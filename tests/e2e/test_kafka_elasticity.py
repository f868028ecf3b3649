"""Partitions and workers change while clients go on, and no record moves."""

import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from confluent_kafka import KafkaError
from confluent_kafka.admin import ConfigResource, ConfigSource, NewPartitions

from harness import problem_of, wait_until
from kafka_tools import change, only, refusal
from wire import batch, on_partitions, records_of


def pool_bytes(server):
    return sum(file.stat().st_size for file in server.data_dir.rglob("plog-*"))


def worker_threads(server):
    names = []
    for thread in Path(f"/proc/{server.process.pid}/task").iterdir():
        with contextlib.suppress(OSError):  # it has just ended
            names.append((thread / "comm").read_text())
    return names.count("worker\n")


def test_added_partitions_take_writes_at_once_and_survive_a_crash(server, connect):
    server.create_table_topic("t", 2)
    client, admin = connect(server), server.admin_client()
    expected = []

    def write_to_all(count):
        records = {"records": batch([b"of %d" % count])}
        answer = client.call("produce", 9, acks=-1, topics=on_partitions("t", *[records] * count))
        assert {partition.error for partition in answer.topics[0].partitions} == {0}
        expected.extend((partition, b"of %d" % count) for partition in range(count))

    write_to_all(2)
    server.await_only_parquet("t")
    server.create_topic("between")
    only(admin.create_partitions([NewPartitions("t", 5)]))
    write_to_all(5)
    server.cli("topic", "alter", "t", "--partitions", 7, "--set", "segment.ms=7")
    write_to_all(7)
    server.kill()
    server.start()
    assert [(m.partition(), m.value()) for m in server.read_all("t")] == sorted(expected)
    assert server.sql("select count(*) as n from t") == [{"n": len(expected)}]
    server.admin("DELETE", "topics/t")
    server.restart()
    assert [topic["name"] for topic in server.admin("GET", "topics")["topics"]] == ["between"]


def test_growing_to_ten_thousand_partitions_moves_nothing(server, connect):
    server.create_topic("t", 1000)
    client, admin = connect(server), server.admin_client()
    client.produce("t", batch([bytes(100_000)]))
    before = pool_bytes(server)
    only(admin.create_partitions([NewPartitions("t", 10_000)]))
    server.cli("broker", "--workers", 5)
    assert pool_bytes(server) == before > 100_000
    topics = on_partitions("t", *[{"records": batch([b"v"])}] * 10_000)
    written = client.call("produce", 9, acks=-1, topics=topics).topics[0].partitions
    assert [(p.error, p.base_offset) for p in written] == [(0, 1)] + [(0, 0)] * 9999
    assert len(records_of(client.fetch("t", 0)[0])[0].value) == 100_000


def test_a_group_is_given_the_new_partitions(server):
    server.create_topic("t")
    brisk = {"topic_metadata_refresh_interval_ms": 100, "heartbeat_interval_ms": 100}
    with contextlib.closing(server.consumer(**brisk)) as consumer:
        consumer.subscribe(["t"])
        wait_until(lambda: consumer.poll(0.05) or len(consumer.assignment()) == 1, "one partition")
        server.cli("topic", "alter", "t", "--partitions", 3)
        producer = server.producer()
        producer.produce("t", b"new", partition=2)
        assert producer.flush(60) == 0
        message = consumer.poll(60)
        assert (message.partition(), message.value()) == (2, b"new")


def test_partitions_only_grow_and_within_the_limit(server):
    server.create_topic("t", 3)
    admin = server.admin_client()
    only(admin.create_partitions([NewPartitions("t", 4)], validate_only=True))
    for asked, code in [
        (NewPartitions("t", 3), KafkaError.INVALID_PARTITIONS),
        (NewPartitions("t", 2), KafkaError.INVALID_PARTITIONS),
        (NewPartitions("missing", 4), KafkaError.UNKNOWN_TOPIC_OR_PART),
        (NewPartitions("t", 5, [[0]]), KafkaError.INVALID_REPLICA_ASSIGNMENT),
    ]:
        assert refusal(admin.create_partitions([asked])).code() == code
    for count, cause in [(2, "can only grow"), (100_001, "1 to 100000")]:
        words = ["topic", "alter", "t", "--partitions", count, "--set", "segment.ms=7"]
        assert cause in problem_of(server.cli(*words, check=False))
    server.cli("topic", "alter", "t", "--partitions", 3)
    described = server.describe("t")
    assert (described["partitions"], described["settings"]) == (3, {})


def test_workers_change_under_load_and_keep_each_partitions_order(server):
    partitions = 7
    server.create_topic("t", partitions)
    # With no idempotence and no retries, only the server keeps these many requests in order.
    producer = server.producer(
        linger_ms=0, batch_num_messages=5, retries=0, compression_type="gzip"
    )
    counts, changes = [1, 6, 2, 16, 3, 1, 9] * 3, []

    def resize():
        for count in counts:
            changes.append(server.admin("PATCH", "broker", {"workers": count})["workers"])

    resizing = threading.Thread(target=resize)
    resizing.start()
    sent = 0
    while resizing.is_alive() or sent < 7000:
        for number in range(sent, sent := sent + 700):
            producer.produce("t", b"%d" % number, partition=number % partitions)
        while len(producer) > 5000:
            producer.poll(0.01)
    assert producer.flush(60) == 0 and changes == counts
    values = [int(message.value()) for message in server.read_all("t")]
    assert values == sorted(range(sent), key=lambda number: number % partitions)


def test_the_number_of_workers_is_a_dynamic_setting_of_the_broker(start_server):
    server = start_server({"stream.workers": 3})

    def described():
        admin = server.admin_client()
        entry = only(admin.describe_configs([ConfigResource("broker", "0")]))["stream.workers"]
        wait_until(lambda: worker_threads(server) == int(entry.value), "the threads")
        return entry.value, ConfigSource(entry.source), entry.is_read_only

    admin = server.admin_client()
    only(change(admin, "0", {"stream.workers": "9"}, "broker", validate_only=True))
    for changes, code in [
        ({"stream.workers": "0"}, KafkaError.INVALID_CONFIG),
        ({"stream.workers": "4", "num.partitions": "2"}, KafkaError.INVALID_REQUEST),
    ]:
        assert refusal(change(admin, "0", changes, "broker")).code() == code
    assert "1 to 256" in problem_of(server.cli("broker", "--workers", 0, check=False))
    assert described() == ("3", ConfigSource.STATIC_BROKER_CONFIG, False)
    only(change(admin, "0", {"stream.workers": "5"}, "broker"))
    server.kill()
    server.start()
    assert described() == ("5", ConfigSource.DYNAMIC_BROKER_CONFIG, False)
    shown = server.cli("broker", "--workers", "default", "--format", "json").stdout
    assert json.loads(shown)["workers"] == 3
    assert described() == ("3", ConfigSource.STATIC_BROKER_CONFIG, False)


def test_old_offsets_are_served_while_their_partition_changes_hands(server, connect):
    server.create_table_topic("t")
    client = connect(server)
    client.produce("t", batch([b"in Parquet"]))
    server.await_only_parquet("t")
    server.cli("topic", "alter", "t", "--set", "table.buffer.ms=-1")
    client.produce("t", batch([b"in the log"]))

    def reshape():
        for count in range(2, 12):
            server.admin("PATCH", "broker", {"workers": count})
            server.admin("PATCH", "topics/t", {"partitions": count})

    with ThreadPoolExecutor(1) as pool:
        reshaped, done = pool.submit(reshape), False
        while not done:
            done = reshaped.done()
            values = [records_of(client.fetch("t", offset)[0])[0].value for offset in (0, 1)]
            assert values == [b"in Parquet", b"in the log"]
        reshaped.result()
