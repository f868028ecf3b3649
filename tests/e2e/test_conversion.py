"""When records reach the table, and how a topic and its table are tied."""

import contextlib
import resource
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import requests
from confluent_kafka import KafkaException

from harness import Server, problem_of, wait_until
from table_tools import assert_replays, convert, fill, load, rows, scan, send, send_records

NEVER = {"table.freshness.ms": "3600000"}


def numbered(*numbers):
    return [{"n": n} for n in numbers]


def alter(server, topic, settings):
    server.admin("PATCH", f"topics/{topic}", {"settings": settings})


def await_rows(server, topic, count):
    """Describing a topic does not make it convert."""
    wait_until(lambda: server.describe(topic)["table_rows"] == count, f"{count} rows")


def test_one_record_on_a_quiet_topic_reaches_the_table_unasked(server):
    server.create_table_topic("t", settings={"table.freshness.ms": "500"})
    for count in (1, 2):
        send(server, "t", numbered(count))
        await_rows(server, "t", count)


def test_enough_records_are_converted_at_once(server):
    server.create_table_topic("t", settings=NEVER | {"table.freshness.records": "10"})
    send(server, "t", numbered(*range(9)))
    let_the_converter_run(server)
    assert server.describe("t")["table_rows"] == 0
    send(server, "t", numbered(9))
    await_rows(server, "t", 10)


def let_the_converter_run(server):
    """Once another topic has been converted and freed, ours would have been too."""
    server.create_table_topic("other", settings={"table.freshness.ms": "0"})
    send(server, "other", numbered(0))
    await_rows(server, "other", 1)
    server.await_only_parquet("other")


@pytest.mark.parametrize("mode", ["wait", "strict"])
def test_a_load_sees_what_was_acknowledged(server, mode):
    server.create_table_topic("t", settings=NEVER | {"table.sync.on.read": mode})
    for n in range(0, 6, 2):
        send(server, "t", numbered(n))
        assert rows(server, "t") == numbered(*range(n + 1))
        send(server, "t", numbered(n + 1))
        assert server.sql("select max(n) as n from t") == numbered(n + 1)


def test_loads_at_the_same_time_share_one_conversion(server):
    server.create_table_topic("t", settings=NEVER)
    send(server, "t", numbered(*range(1000)))
    with ThreadPoolExecutor(8) as pool:
        loads = list(pool.map(lambda _: server.admin("GET", "tables/default/t"), range(8)))
    assert [(found["rows"], found["files"]) for found in loads] == [(1000, 1)] * 8


def test_with_sync_off_a_load_converts_nothing_and_describe_says_why(server):
    server.create_table_topic("t", settings=NEVER | {"table.sync.on.read": "off"})
    send(server, "t", numbered(1, 2))
    let_the_converter_run(server)
    assert rows(server, "t") == []
    described = server.describe("t")
    assert described["lag"] == 2 and "table.freshness.ms" in described["lag_cause"]
    alter(server, "t", {"table.sync.on.read": None})
    assert rows(server, "t") == numbered(1, 2)


def test_a_table_that_cannot_be_written_says_why_and_then_catches_up(tmp_path):
    # The server inherits Python's ignoring of SIGXFSZ, so a write past the limit just fails.
    server = Server(tmp_path).start(restore_signals=False)
    try:
        fill(server, "t", numbered(1))
        assert rows(server, "t") == numbered(1)
        alter(server, "t", {"table.buffer.ms": "-1"})
        fill(server, "strict", settings={"table.sync.on.read": "strict"})
        send(server, "t", numbered(2))
        send(server, "strict", numbered(3))
        limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))

        with ThreadPoolExecutor() as pool:
            url = f"{server.url}/v1/namespaces/default/tables/strict"
            refusal = pool.submit(requests.get, url, timeout=60)
            assert rows(server, "t") == numbered(1)
        assert refusal.result().status_code == 503
        assert refusal.result().json()["error"]["type"] == "ServiceUnavailableException"
        described = server.describe("t")
        assert described["lag"] == 1 and "File too large" in described["lag_cause"]
        assert server.cli("status", check=False).returncode == 1

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
        convert(server, "t")
        assert rows(server, "t") == numbered(1, 2)
        assert rows(server, "strict") == numbered(3)
    finally:
        server.stop()


def test_turning_the_table_on_later_converts_what_the_topic_holds(server):
    server.create_topic("t")
    send(server, "t", numbered(1, 2, 3))
    assert server.catalog().list_tables("default") == []
    server.cli("topic", "alter", "t", "--set", "table.enable=true")
    send(server, "t", numbered(4, 5))
    assert rows(server, "t") == numbered(1, 2, 3, 4, 5)


def test_turning_the_table_off_pauses_it(server):
    fill(server, "t", numbered(1))
    server.await_only_parquet("t")
    alter(server, "t", {"table.enable": "false"})
    send(server, "t", numbered(2))
    assert rows(server, "t") == numbered(1)
    assert len(server.read_all("t")) == 2
    alter(server, "t", {"table.enable": "true"})
    assert rows(server, "t") == numbered(1, 2)
    assert_replays(server, "t", numbered(1, 2))


@pytest.mark.parametrize("buffer_ms", ["-1", "3600000"])
def test_converted_records_stay_in_the_log_for_the_buffer_time(server, buffer_ms):
    fill(server, "t", numbered(1, 2), settings={"table.buffer.ms": buffer_ms})
    let_the_converter_run(server)
    [part] = server.describe("t")["offsets"]
    assert (part["log_start"], part["converted"]) == (0, 2)
    alter(server, "t", {"table.buffer.ms": "1"})
    assert_replays(server, "t", numbered(1, 2))


def test_retention_takes_no_record_from_the_table(server):
    server.create_table_topic("t", settings=NEVER | {"retention.ms": "1"})
    send(server, "t", numbered(1, 2))
    let_the_converter_run(server)
    assert rows(server, "t") == numbered(1, 2)
    wait_until(lambda: server.describe("t")["held_files"] == 0, "the stream to let go")
    assert server.describe("t")["records"] == 0
    server.restart()
    assert rows(server, "t") == numbered(1, 2)


def test_a_time_finds_nothing_once_every_converted_record_has_expired(server, connect):
    fill(server, "t", numbered(1, 2), settings={"retention.ms": "1"})
    wait_until(lambda: server.describe("t")["records"] == 0, "the stream to let go")
    assert connect(server).find_offset("t", 0) == (0, -1, -1)


def delete_by_kafka(server, topic):
    admin = server.admin_client()
    admin.delete_topics([topic])[topic].result(60)


@contextlib.contextmanager
def failing_writes(server):
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
    try:
        yield
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)


def test_deleting_a_topic_converts_its_tail_unless_the_table_is_off(server):
    for topic in ("cli", "kafka", "off"):
        fill(server, topic, numbered(1))
        alter(server, topic, {"table.sync.on.read": "off"})
        send(server, topic, numbered(2, 3))
    server.cli("topic", "delete", "cli")
    delete_by_kafka(server, "kafka")
    alter(server, "off", {"table.enable": "false"})
    server.cli("topic", "delete", "off")
    assert server.admin("GET", "topics")["topics"] == []
    assert rows(server, "cli") == rows(server, "kafka") == numbered(1, 2, 3)
    assert rows(server, "off") == numbered(1)


def test_deleting_a_busy_topic_keeps_every_acknowledged_record(start_server):
    server = start_server({"auto.create.topics.enable": "false"})
    server.create_table_topic("t", 4)
    producer = server.producer(enable_idempotence=True, topic_metadata_propagation_max_ms=0)
    acknowledged = set()

    def note(error, message):
        if error is None:
            acknowledged.add((message.partition(), message.offset()))

    def produce_more():
        with contextlib.suppress(KafkaException):  # once it knows that the topic has gone
            producer.produce("t", b'{"n": 1}', on_delivery=note)
        producer.flush(0.002)

    for _ in range(100):
        produce_more()
    assert producer.flush(60) == 0
    assert acknowledged
    with ThreadPoolExecutor() as pool:
        deleting = pool.submit(server.cli, "topic", "delete", "t")
        while not deleting.done():
            produce_more()
        deleting.result()
    producer.flush(3)
    places = server.sql("select _kafka_partition p, _kafka_offset o from t")
    assert {(place["p"], place["o"]) for place in places} == acknowledged


def test_a_topic_whose_table_stays_behind_is_not_deleted(server):
    fill(server, "t", numbered(1))
    send(server, "t", numbered(2, 3))
    with failing_writes(server), ThreadPoolExecutor() as pool:
        by_kafka = pool.submit(delete_by_kafka, server, "t")
        problem = problem_of(server.cli("topic", "delete", "t", check=False))
        assert isinstance(by_kafka.exception(), KafkaException)
    for part in ("lacks 2 records", "File too large", "table.enable=false"):
        assert part in problem
    convert(server, "t")
    server.cli("topic", "delete", "t")
    assert rows(server, "t") == numbered(1, 2, 3)


def test_sql_warns_when_it_answers_from_a_table_that_is_behind(server):
    fill(server, "t", numbered(1))
    send(server, "t", numbered(2, 3))
    words = ("sql", "select count(*) n from t", "--format", "csv")
    with failing_writes(server):
        behind = server.cli(*words)
    assert behind.stdout == b"n\n1\n"
    assert b"warning: t: the table lacks 2 records" in behind.stderr
    assert b"File too large" in behind.stderr
    convert(server, "t")
    current = server.cli(*words)
    assert (current.stdout, current.stderr) == (b"n\n3\n", b"")


def test_a_topic_made_again_appends_to_its_table(server):
    fill(server, "t", numbered(1, 2))
    table_id = load(server, "t").metadata.table_uuid
    server.cli("topic", "delete", "t")
    server.restart()
    assert rows(server, "t") == numbered(1, 2)
    fill(server, "t", [{"n": 3, "more": True}])
    assert load(server, "t").metadata.table_uuid == table_id
    assert server.sql("select n, _kafka_offset o from t order by n") == [
        {"n": 1, "o": 0},
        {"n": 2, "o": 1},
        {"n": 3, "o": 0},
    ]
    assert_replays(server, "t", [{"n": 3, "more": True}])


def test_a_topic_made_again_is_warned_that_its_table_keeps_its_partitioning(server):
    fill(server, "t", numbered(1))
    server.cli("topic", "delete", "t")
    fill(server, "t", numbered(2), settings={"table.partition.by": "hour(_ingested)"})
    [warning] = server.describe("t")["warnings"]
    assert warning.startswith("table.partition.by has no effect") and warning.endswith("day")


def test_a_restart_converts_what_was_waiting(server):
    server.create_table_topic("t", settings=NEVER)
    send(server, "t", numbered(1))
    server.restart()
    await_rows(server, "t", 1)


def test_table_names(server):
    fill(server, "web.access-log", numbered(1))
    fill(server, "named", numbered(2), settings={"table.name": "logs.events"})
    assert rows(server, "web_access_log") == numbered(1)
    assert rows(server, "logs.events") == numbered(2)
    for words, complaint in [
        (["create", "web-access-log", "--table"], b"already writes to table"),
        (["create", "x", "--table", "--set", "table.name=logs.events"], b"already writes to table"),
        (["create", "x", "--table", "--set", "table.name=a/b"], b"NAMESPACE.TABLE"),
        (["alter", "named", "--set", "table.name=logs.other"], b"cannot change"),
    ]:
        result = server.cli("topic", *words, check=False)
        assert result.returncode == 1 and complaint in result.stderr


@pytest.mark.parametrize(
    ("unit", "folder"),
    [(None, "%Y-%m-%d"), ("hour", "%Y-%m-%d-%H"), ("month", "%Y-%m"), ("year", "%Y")],
)
def test_rows_are_partitioned_by_arrival(server, unit, folder):
    settings = {"table.partition.by": f"{unit}(_ingested)"} if unit else {}
    server.create_table_topic("t", settings=settings)
    before = datetime.now(UTC).replace(microsecond=0)
    send_records(server, "t", [{"value": b"{}", "timestamp": 1000}])
    [ingested] = scan(server, "t")["_ingested"].to_pylist()
    assert before <= ingested <= datetime.now(UTC)

    table = load(server, "t")
    [field] = table.spec().fields
    source = table.schema().find_field("_ingested")
    assert (str(field.transform), field.source_id) == (unit or "day", source.field_id)
    [task] = table.scan(f"_ingested = '{ingested.isoformat()}'").plan_files()
    assert task.file.partition[0] == field.transform.transform(source.field_type)(ingested)
    assert f"/data/{field.name}={ingested.strftime(folder)}/" in task.file.file_path
    assert list(table.scan("_ingested < '2020-01-01T00:00:00+00:00'").plan_files()) == []


def test_each_offset_has_one_row_when_the_server_is_killed_while_converting(server):
    server.create_table_topic("t", settings={"table.freshness.ms": "0"})
    for start in range(0, 60000, 20000):
        send(server, "t", numbered(*range(start, start + 20000)))
        server.kill()
        server.start()
    convert(server, "t")
    table = scan(server, "t")
    assert table["n"].to_pylist() == table["_kafka_offset"].to_pylist() == list(range(60000))
