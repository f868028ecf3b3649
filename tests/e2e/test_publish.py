"""`table publish` sends each row once, whatever happens to the table, the client or the server."""

import contextlib
import json
import random
import signal
import subprocess
import time

import pyarrow
import pytest

import every_type
from committed import read_to_end
from every_type_json import EVERY_TYPE
from harness import BINARY, problem_of, wait_until
from iceberg_tools import (
    add_files,
    await_snapshots,
    create,
    data_paths,
    equality_deletes,
    plain_rows,
    position_deletes,
    write_file,
)
from sql_tools import objects_of, results, shared_server
from table_tools import send, send_records

lake = pytest.fixture(scope="module")(shared_server)


def publish(server, table, topic, *flags):
    return objects_of(server, "table", "publish", table, "--to", topic, *flags)[0]


def published(server, topic):
    return list(map(json.loads, server.cli("consume", topic).stdout.splitlines()))


def ids_in(server, topic):
    return [row["id"] for row in published(server, topic)]


@contextlib.contextmanager
def running(server, table, topic, *flags):
    words = [BINARY, "table", "publish", table, "--to", topic, *flags, "--server", server.url]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def test_every_type_and_a_key(lake):
    table = lake.catalog().create_table("default.typed", every_type.SCHEMA)
    table.append(every_type.arrow_rows(0))
    assert publish(lake, "typed", "typed_out", "--key", "DAY")["records"] == 3
    messages = read_to_end(lake, "typed_out")
    assert [message.value().decode() for message in messages] == EVERY_TYPE
    assert [message.key() for message in messages] == [b"1969-12-31", b"2017-11-16", None]
    assert lake.describe("typed_out")["table"] is None


def test_a_topics_rows_become_its_records_again(lake):
    lake.create_table_topic("source", 2)
    lake.create_topic("copy", 2)
    headers = [("a", b"1"), ("a", None)]
    send_records(
        lake,
        "source",
        [
            {
                "value": b'{"n":1,"o":{"x":"y"},"":2}',
                "partition": 0,
                "headers": headers,
                "timestamp": 5,
            },
            {"value": b"a line", "partition": 1, "timestamp": 6},
            {"value": b"\xff", "partition": 1, "timestamp": 7},
            {"value": b'{"o":{"z":[1]}}', "key": b"k", "partition": 0, "timestamp": 8},
        ],
    )
    publish(lake, "source", "copy", "--since", "2020-01-01")

    def contents(topic):
        found = sorted(read_to_end(lake, topic), key=lambda message: message.timestamp())
        return [
            (m.timestamp(), m.key(), m.value(), m.headers(), m.key() or m.partition())
            for m in found
        ]

    assert contents("copy") == contents("source")


def test_filters_snapshots_and_time_ranges(lake):
    _, (first,), (second,), _ = results(
        lake,
        "create table days (id int, at_ timestamptz, due date) partitioned by (month(at_))",
        "insert into days values (2, '2026-02-01', '2026-03-01'), (1, '2026-01-31 23:59', null)",
        "insert into days values (3, '2026-02-02', '2026-01-01'), (4, '2026-03-01', '2026-03-02')",
        "alter table days rename column id to n; alter table days add column id int",
    )
    first, second = str(first["snapshot_id"]), str(second["snapshot_id"])
    history = objects_of(lake, "table", "history", "days")
    cases = [
        ([], [1, 2, 3, 4]),
        (["--where", "n % 2 = 0 and days.n > 2 -- comment"], [4]),
        (["--where", "id is null and n < 2"], [1]),
        (["--where", "false"], []),
        (["--since", "2026-02-01", "--until", "2026-03-01"], [2, 3]),
        (["--until", "2026-03-02", "--time-column", "due"], [2, 3]),
        (["--after", first], [3, 4]),
        (["--after", "now"], []),
    ]
    for number, (flags, expected) in enumerate(cases):
        assert publish(lake, "days", f"days{number}", *flags)["records"] == len(expected), flags
        assert [row["n"] for row in published(lake, f"days{number}")] == expected, flags
    assert publish(lake, "days", "then", "--snapshot", first, "--where", "id < 9")["records"] == 2
    publish(lake, "days", "then", "--after", history[0]["time"], "--snapshot", second)
    assert ids_in(lake, "then") == [1, 2, 3, 4]


def test_refusals_make_no_topic(lake):
    create(lake, "plain", [1])
    lake.create_table_topic("own")
    for words, (status, cause) in {
        "plain": (2, "needs --to"),
        "plain --to x --rate 0": (2, "--rate must"),
        "plain --to x --rate 5k": (2, "--rate must"),
        "plain --to x --since soon": (2, "--since must"),
        "plain --to x --snapshot 1 --follow": (2, "cannot go with --follow"),
        "absent --to x": (1, "no table absent"),
        "plain --to x --where nope=1": (1, "nope"),
        "plain --to x --where true);select(1": (1, ")"),
        "plain --to x --key nope": (1, "no column nope"),
        "plain --to x --snapshot 1": (1, "snapshot"),
        "plain --to x --since 2026-01-01": (1, "give --time-column"),
        "own --to own": (1, "fills this very table"),
    }.items():
        result = lake.cli("table", "publish", *words.split(), check=False)
        assert cause in problem_of(result, status), words
    assert "x" not in [topic["name"] for topic in lake.admin("GET", "topics")["topics"]]


def test_running_it_again_sends_only_what_is_new(lake):
    table = create(lake, "grows", [1, 2, 2], [3, 4])
    sent = []

    def expect(*new):
        report = publish(lake, "grows", "grown")
        assert (report["records"], report["earlier_records"]) == (len(new), len(sent))
        sent.extend(new)
        assert ids_in(lake, "grown") == sent

    add_files(lake, table, equality_deletes(lake, table, [3]))
    expect(1, 2, 2, 4)
    expect()
    table.refresh().append(plain_rows([5, 6]))
    results(lake, "update grows set id = 2 where id = 1", "delete from grows where id = 5")
    lake.cli("table", "optimize", "grows")
    lake.sql("insert into grows values (7, 'a')")
    expect(5, 6, 2, 7)

    # As an engine that merges on read updates a row, and upserts a key twice in one commit.
    before = table.refresh().current_snapshot().snapshot_id
    added = write_file(lake, table, {("id", 1): [8, 9], ("kind", 2): ["a", "a"]})
    old = position_deletes(lake, table, data_paths(table)[0], [0])
    add_files(lake, table, added, old, position_deletes(lake, table, added.file_path, [0]))
    expect(9)
    table.refresh().manage_snapshots().rollback_to_snapshot(before).commit()
    table.refresh().append(plain_rows([10]))
    expect(10)

    assert publish(lake, "grows", "grown", "--restart")["records"] == 7
    lake.cli("topic", "delete", "grown")
    assert publish(lake, "grows", "grown")["records"] == 7


def test_an_expired_place_is_reported(lake):
    table = create(lake, "brief", [1], table_snapshot_retention_ms=0)
    publish(lake, "brief", "briefly")
    table.append(plain_rows([2]))
    await_snapshots(lake, table, 1)
    problem = problem_of(lake.cli("table", "publish", "brief", "--to", "briefly", check=False))
    assert "is gone" in problem and "--restart" in problem


def test_an_erasure_repeats_nothing(lake):
    table = create(lake, "people", [1, 2], [3, 4, 5], [6, 7])
    lake.sql("update people set kind = repeat('x', 500) where id = 5")
    for topic in ("before", "within"):
        lake.create_topic(topic, settings={"max.message.bytes": "400"})
        assert lake.cli("table", "publish", "people", "--to", topic, check=False).returncode == 1
        lake.cli("topic", "alter", topic, "--unset", "max.message.bytes")
    assert ids_in(lake, "before") == [1, 2, 6, 7, 3, 4]
    lake.cli("erase", "people", "--where", "id = 1")
    assert publish(lake, "people", "before")["records"] == 1
    lake.cli("erase", "people", "--where", "id = 3")
    table.refresh().append(plain_rows([8]))
    publish(lake, "people", "before")
    assert ids_in(lake, "before") == [1, 2, 6, 7, 3, 4, 5, 8]
    result = lake.cli("table", "publish", "people", "--to", "within", check=False)
    assert "an erasure has rewritten" in problem_of(result)


def test_an_upsert_table_gives_its_new_rows(lake):
    lake.create_table_topic("latest", settings={"table.mode": "upsert"})
    for changes in [{1: "a", 2: "b"}, {1: "c", 2: None}]:
        records = [
            {"key": b"%d" % key, "value": value and json.dumps({"v": value})}
            for key, value in changes.items()
        ]
        send_records(lake, "latest", records)
        publish(lake, "latest", "changes")
    found = [
        (message.key(), json.loads(message.value())) for message in read_to_end(lake, "changes")
    ]
    assert found == [(b"1", {"v": "a"}), (b"2", {"v": "b"}), (b"1", {"v": "c"})]


def test_a_row_that_is_too_large_stops_it_until_the_topic_takes_it(lake):
    lake.sql("create table large as select id, repeat('x', id * 100) s from range(5) t(id)")
    lake.create_topic("narrow", settings={"max.message.bytes": "350"})
    problem = problem_of(lake.cli("table", "publish", "large", "--to", "narrow", check=False))
    assert "3 records published" in problem and "max.message.bytes" in problem
    lake.cli("topic", "alter", "narrow", "--unset", "max.message.bytes")
    publish(lake, "large", "narrow")
    assert ids_in(lake, "narrow") == [0, 1, 2, 3, 4]


def test_the_rate_is_not_passed(lake):
    create(lake, "paced", range(30))
    began = time.monotonic()
    publish(lake, "paced", "slowly", "--rate", "25")
    assert time.monotonic() - began >= 1
    assert ids_in(lake, "slowly") == list(range(30))


def test_following_a_topics_table_as_its_schema_grows(lake):
    lake.create_table_topic("live", settings={"table.freshness.ms": "0"})
    lake.create_topic("echo")
    with running(lake, "live", "echo", "--follow") as first:
        send(lake, "live", [{"id": 1}])
        wait_until(lambda: published(lake, "echo"), "the first row")
        with running(lake, "live", "echo", "--follow") as second:
            send(lake, "live", [{"id": 2, "new": True}])

            def first_is_fenced():
                send(lake, "live", [{"id": 3}])
                return first.poll() is not None

            wait_until(first_is_fenced, "the first to be fenced")
            assert b"started elsewhere" in first.stderr.read()
            count = lake.describe("live")["records"]
            wait_until(lambda: len(published(lake, "echo")) >= count, "every row")
            second.send_signal(signal.SIGINT)
            assert second.wait(60) == 0
    assert published(lake, "echo") == [{"id": 1}, {"id": 2, "new": True}] + [{"id": 3}] * (
        count - 2
    )


def test_kills_of_client_and_server_leave_each_row_once(server):
    chance = random.Random(3)
    table = create(server, "big", range(3000), range(3000, 4000))
    add_files(server, table, equality_deletes(server, table, pyarrow.array(range(0, 4000, 7))))
    expected = [n for n in range(4000) if n % 7]
    server.create_topic("out")

    def await_more():
        before = len(ids_in(server, "out"))
        wait_until(lambda: len(ids_in(server, "out")) > before, "a commit")
        time.sleep(chance.random() / 2)

    for turn in range(4):
        with running(server, "big", "out", "--follow", "--rate", "1000"):
            await_more()
            new = range(10000 * (turn + 1), 10000 * (turn + 1) + 1500)
            table.refresh().append(plain_rows(new))
            expected += new
            if turn % 2 == 1:
                server.kill()
                server.start()
            if turn == 1:
                await_more()
        server.cli("table", "optimize", "big")
    report = publish(server, "big", "out")
    assert 0 < report["earlier_records"] == len(expected) - report["records"]
    assert ids_in(server, "out") == expected
    assert len(read_to_end(server, "out", isolation_level="read_uncommitted")) > len(expected)
