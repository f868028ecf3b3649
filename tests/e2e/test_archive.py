"""A topic with no table keeps its old records as Parquet on the cold pool."""

import subprocess

from confluent_kafka import TopicPartition

from committed import read_to_end
from harness import GENERATOR, wait_until
from table_tools import assert_no_fallback, convert, scan, send_records

AT_ONCE = {"archive.after.ms": "0"}


def await_archive(server, topic, offsets=None):
    def has_left_the_log():
        parts = server.describe(topic)["offsets"]
        return [part["log_start"] for part in parts] == (offsets or [p["end"] for p in parts])

    wait_until(has_left_the_log, f"{topic} to be archived")


def contents(server, topic):
    return [
        (m.partition(), m.offset(), m.timestamp(), m.key(), m.headers(), m.value())
        for m in read_to_end(server, topic)
    ]


def test_records_move_to_the_cold_pool_and_replay_exactly(start_server, tmp_path, connect):
    cold = tmp_path / "cold"
    cold.mkdir()
    server = start_server({"pool.cold.disks": str(cold), "pool.cold.after.ms": "-1"})
    server.create_topic("t", 2)
    values = subprocess.check_output([GENERATOR, "3000"]).splitlines()
    values += [None, b"", b"text", b"\xff", b'{"a": 1.50}', b'{"a": "changed"}']
    records = [
        {"value": value, "partition": n % 2, "timestamp": 1 + n, "key": b"k" * (n % 3) or None}
        | ({"headers": [("h", None), ("h", b"1")]} if n % 5 == 0 else {})
        for n, value in enumerate(values)
    ]
    send_records(server, "t", records)
    before = contents(server, "t")
    server.cli("topic", "alter", "t", "--set", "archive.after.ms=0")
    await_archive(server, "t")

    def cold_bytes():
        return server.admin("GET", "pool")["pools"][1]["data_bytes"]

    wait_until(cold_bytes, "the file to reach the cold pool")
    assert cold_bytes() < sum(len(value or b"") for value in values) / 4
    assert any(b"PAR1" in file.read_bytes() for file in cold.glob("plog*"))
    assert server.admin("GET", "tables")["tables"] == []
    server.kill()
    server.start()
    assert contents(server, "t") == before
    assert connect(server).find_offset("t", 2000) == (0, 1000, 2001)

    admin = server.admin_client()
    [deleted] = admin.delete_records([TopicPartition("t", 0, 1200)]).values()
    assert deleted.result(60).low_watermark == 1200
    assert contents(server, "t") == before[1200:]
    assert connect(server).find_offset("t", 2000) == (0, 1200, 2401)

    server.cli("topic", "alter", "t", "--table")
    convert(server, "t")
    rows = scan(server, "t").select(["_kafka_partition", "_kafka_offset"]).to_pylist()
    assert [tuple(row.values()) for row in rows] == [record[:2] for record in before[1200:]]
    assert contents(server, "t") == before[1200:]
    wait_until(lambda: cold_bytes() == 0, "the archive to be freed")
    assert_no_fallback(server)


def test_only_what_is_committed_is_archived(server):
    server.create_topic("t", settings=AT_ONCE)
    producer = server.producer(transactional_id="id")
    producer.init_transactions(60)
    for value, end in [
        (b"kept", producer.commit_transaction),
        (b"aborted", producer.abort_transaction),
        (b"open", lambda _: None),
    ]:
        producer.begin_transaction()
        producer.produce("t", value)
        assert producer.flush(60) == 0
        end(60)
    send_records(server, "t", [{"value": b"%d" % n} for n in range(300)])
    assert [message.value() for message in read_to_end(server, "t")] == [b"kept"]
    assert server.describe("t")["offsets"][0]["log_start"] <= 4
    producer.abort_transaction(60)
    await_archive(server, "t")
    expected = [(0, b"kept")] + [(5 + n, b"%d" % n) for n in range(300)]
    assert [(m.offset(), m.value()) for m in read_to_end(server, "t")] == expected

    server.cli("topic", "alter", "t", "--table")
    convert(server, "t")
    rows = scan(server, "t").select(["_kafka_offset", "_text"]).to_pylist()
    assert [(row["_kafka_offset"], row["_text"].encode()) for row in rows] == expected
