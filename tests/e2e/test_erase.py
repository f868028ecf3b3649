"""`streamlake erase`: no byte of the records is left, and everything else is as it was."""

import itertools
import json
import subprocess
import threading

import pyarrow
import pytest
import requests
from pyiceberg.manifest import DataFileContent

from harness import BINARY, problem_of, wait_until
from iceberg_tools import (
    add_files,
    commit,
    create,
    data_paths,
    equality_deletes,
    ids,
    objects,
    plain_rows,
    position_deletes,
    reachable,
    snapshot_adding,
    sql_ids,
    write_file,
)
from records import produce, replay
from table_tools import convert, load
from test_archive import await_archive
from traces import traces

# Short enough to be a whole bound, and it sorts first.
SECRET = "0secret.7391"
WHERE = f"email = '{SECRET}'"
MANUAL = {"table.freshness.ms": "3600000"}


def erase(server, table, where=WHERE, *flags, status=0):
    result = server.cli("erase", table, "--where", where, *flags, "--format", "json", check=False)
    assert result.returncode == status, result
    return json.loads(result.stdout)


def people(numbers, every=10, partitions=2):
    """A secret record has the value in a column, its key, a residue and a shape."""
    for n in numbers:
        email = SECRET if n % every == 3 else f"user{n % 7}@example.org"
        value = (
            f'{{"n": {n}, "email": "{email}", "mixed": [1, "{email}"], "note": "\\u00e9{email}"}}'
        )
        yield n % partitions, email.encode(), value


def fill(server, topic, *steps, **options):
    sent = {}
    producer = server.producer(**options)
    for numbers in steps:
        sent |= produce(producer, topic, list(people(numbers)))
        convert(server, topic)
    return sent


def others(sent):
    return {at: fields for at, fields in sent.items() if SECRET.encode() not in (fields[1] or b"")}


def numbers_in(table, **scan):
    return sorted(table.scan(**scan).to_arrow()["n"].to_pylist())


def history(table):
    return {
        snapshot.snapshot_id: table.scan(snapshot_id=snapshot.snapshot_id).to_arrow().to_pylist()
        for snapshot in table.refresh().snapshots()
    }


def assert_history_lost_only(table, before, column):
    after = history(table)
    for snapshot, rows in before.items():
        kept = [row for row in rows if row.get(column) != SECRET]
        assert sorted(after[snapshot], key=repr) == sorted(kept, key=repr)


@pytest.mark.parametrize(("buffer", "codec"), [("0", "none"), ("-1", "zstd")])
def test_no_trace_is_left_and_the_rest_replays(server, buffer, codec):
    server.create_table_topic("people", 2, MANUAL | {"table.buffer.ms": buffer})
    server.create_topic("bystander")
    bystander = produce(server.producer(), "bystander", [(0, None, "untouched")] * 50)
    sent = fill(server, "people", range(100), [103], range(200, 300), compression_type=codec)
    table = load(server, "people")
    first = table.snapshots()[0].snapshot_id
    table.manage_snapshots().create_tag(first, "audit").commit()
    server.cli("table", "optimize", "people")
    sent |= fill(server, "people", range(300, 350), compression_type=codec)
    server.sql(f"SELECT count(*) FROM people WHERE {WHERE}")
    server.cli("table", "optimize", "people", "--dry-run")
    before = history(table)
    assert replay(server, "people") == sent
    assert traces(server, SECRET) >= {"parquet", "page", "avro", "journal", "index"}
    assert buffer == "0" or "batch" in traces(server, SECRET)

    counted = erase(server, "people", WHERE, "--dry-run")
    assert (counted["table_rows"], counted["snapshot_rows"]) == (26, 21)
    assert replay(server, "people") == sent
    receipt = erase(server, "people")
    assert (receipt["table_rows"], receipt["snapshot_rows"], receipt["unreached"]) == (26, 21, [])
    assert buffer == "0" or receipt["log_records"] == 26
    assert SECRET not in json.dumps(receipt)
    assert traces(server, SECRET) == set()

    assert replay(server, "people") == others(sent)
    server.kill()
    server.start()
    assert replay(server, "people") == others(sent)
    assert replay(server, "bystander") == bystander
    assert_history_lost_only(table, before, "email")
    assert table.snapshot_by_name("audit").snapshot_id == first
    assert server.sql(f"SELECT count(*) n FROM people FOR VERSION AS OF {first}") == [{"n": 90}]
    assert erase(server, "people")["files"] == 0

    # The table's keys still agree with its files: it takes records, and gives up its history.
    sent |= fill(server, "people", [400, 401])
    server.cli("table", "optimize", "people")
    server.cli("topic", "alter", "people", "--set", "table.snapshot.retention.ms=0")
    wait_until(lambda: len(table.refresh().snapshots()) == 2, "snapshots to expire")
    assert len(numbers_in(table)) == len(others(sent))
    assert replay(server, "people") == others(sent)


def test_rows_that_only_the_stream_or_old_snapshots_still_have(server):
    server.create_table_topic("people", 2, MANUAL | {"table.snapshot.retention.ms": "0"})
    sent = fill(server, "people", range(50), range(50, 100))
    server.await_only_parquet("people")
    server.sql(f"DELETE FROM people WHERE {WHERE} AND n < 50")
    server.sql(f"UPDATE people SET email = 'x', note = 'x', _extra = NULL, _kafka_key = NULL "
               f"WHERE {WHERE}")  # fmt: skip
    server.sql("UPDATE people SET note = 'forget me' WHERE n = 4")
    table = load(server, "people")
    wait_until(lambda: len(table.refresh().snapshots()) == 1, "snapshots to expire")
    assert replay(server, "people") == sent

    receipt = erase(server, "people", f"{WHERE} OR note = 'forget me'")
    assert receipt["table_rows"] == 1
    assert receipt["stream_rows"] >= 11
    assert traces(server, SECRET) == set()
    del sent[0, 2]
    assert replay(server, "people") == others(sent)
    assert numbers_in(table.refresh()) == [
        n for n in range(100) if n != 4 and (n % 10 != 3 or n > 50)
    ]


def test_aborted_open_unconverted_and_deleted_records_of_the_log(server):
    server.create_table_topic("people", 2, MANUAL | {"table.buffer.ms": "-1"})
    sent = fill(server, "people", range(20))
    producer = server.producer(transactional_id="t", compression_type="lz4")
    producer.init_transactions(30)
    producer.begin_transaction()
    aborted = produce(producer, "people", list(people(range(20, 40))))
    producer.abort_transaction(30)
    producer.begin_transaction()
    sent |= produce(producer, "people", list(people([43])))
    sent |= produce(producer, "people", list(people(range(44, 60))))

    assert erase(server, "people")["log_records"] == 6
    assert traces(server, SECRET) == set()
    sent |= produce(producer, "people", list(people([60, 61])))
    producer.commit_transaction(30)
    assert replay(server, "people") == others(sent)
    assert replay(server, "people", isolation_level="read_uncommitted") == others(sent | aborted)
    assert len(numbers_in(load(server, "people"))) == len(others(sent))

    server.cli("topic", "alter", "people", "--set", "table.enable=false")
    sent |= produce(server.producer(compression_type="gzip"), "people", list(people(range(70, 80))))
    assert erase(server, "people")["log_records"] == 1
    assert traces(server, SECRET) == set()
    assert replay(server, "people") == others(sent)


def test_an_archive_whose_columns_have_other_ids(server):
    server.create_table_topic("people", 2, MANUAL)
    sent = produce(server.producer(), "people", [(0, None, {"first": "a", "email": "x", "n": -1})])
    convert(server, "people")
    settings = ["--set", "table.enable=false", "--set", "archive.after.ms=0"]
    server.cli("topic", "alter", "people", *settings)
    sent |= produce(server.producer(), "people", list(people(range(30))))
    await_archive(server, "people")

    assert erase(server, "people")["stream_rows"] == 3
    assert traces(server, SECRET) == set()
    assert replay(server, "people") == others(sent)


def test_superseded_rows_of_an_upsert_table_on_a_compacted_topic(server):
    settings = {"table.mode": "upsert", "cleanup.policy": "compact"}
    server.create_table_topic("people", 1, MANUAL | settings)
    producer, latest = server.producer(), {}
    for step in range(4):
        rows = [
            {"n": n, "email": SECRET if (n + step) % 5 == 0 else f"step {step}"}
            for n in range(step * 7, step * 7 + 20)
        ]
        produce(producer, "people", [(0, str(row["n"]), row) for row in rows])
        latest |= {row["n"]: row["email"] for row in rows}
        convert(server, "people")
    table = load(server, "people")
    before = history(table)

    erase(server, "people")
    assert traces(server, SECRET) == set()
    assert_history_lost_only(table, before, "email")
    produce(producer, "people", [(0, "1", {"n": 1, "email": "again"}), (0, "22", None)])
    latest |= {1: "again", 22: SECRET}
    expected = [{"n": n, "email": email} for n, email in sorted(latest.items()) if email != SECRET]
    assert server.sql("SELECT n, email FROM people ORDER BY n") == expected


def test_partition_values_branches_and_summaries_of_another_engine(server):
    table = create(server, "plain")
    with table.transaction() as transaction:
        transaction.set_properties({"write.summary.partition-limit": "100"})
        transaction.update_spec().add_identity("kind").commit()
    table.append(pyarrow.concat_tables([plain_rows([1, 2], SECRET), plain_rows([3, 4])]))
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "side").commit()
    table.append(plain_rows([5], SECRET), branch="side")
    table.append(plain_rows([6, 7]), branch="side")
    table.append(plain_rows([8], SECRET))
    table.delete("id = 8")
    stale = load(server, "plain")
    before = history(table)

    server.cli("erase", "plain", "--where", "-", input=f"kind = '{SECRET}' -- a request".encode())
    assert traces(server, SECRET) == set()
    assert_history_lost_only(table, before, "kind")
    erase(server, "plain", "plain.id IN (3, 6)")
    assert ids(table) == [4]
    assert ids(table, snapshot_id=table.snapshot_by_name("side").snapshot_id) == [4, 7]
    assert table.current_snapshot().summary["total-records"] == "1"
    stale.refresh().append(plain_rows([9]), branch="side")
    table.manage_snapshots().rollback_to_snapshot(next(iter(before))).commit()
    assert server.sql("SELECT id FROM plain") == [{"id": 4}]

    server.sql("DROP TABLE plain PURGE")
    assert server.s3().list_objects_v2(Bucket="warehouse")["KeyCount"] == 0


def test_another_engines_delete_files(server):
    table = create(server, "plain", range(10))
    (old,) = data_paths(table)
    add_files(server, table, position_deletes(server, table, old, [1, 4, 8]))
    erase(server, "plain", "id IN (0, 4, 5)")
    assert ids(table) == sql_ids(server, "plain") == [2, 3, 6, 7, 9]
    assert objects(server, table) == reachable(table)

    columns = {("file_path", 2147483546): [old], ("pos", 2147483545): [2]}
    bounds = {side: {2147483546: old.encode()} for side in ("lower_bounds", "upper_bounds")}
    late = write_file(server, table, columns, DataFileContent.POSITION_DELETES, **bounds)
    assert commit(server, "plain", snapshot_adding(table, [late])).status_code == 409
    add_files(server, table, equality_deletes(server, table, [3]))
    assert "equality delete" in erase(server, "plain", "id = 3", status=1)["unreached"][0]
    assert sql_ids(server, "plain") == [2, 6, 7, 9]


def test_it_is_run_again_after_crashes_while_records_arrive(server):
    server.create_table_topic("people", 2, {"table.freshness.ms": "700", "table.buffer.ms": "500"})
    sent = fill(server, "people", *(range(n, n + 100) for n in range(0, 400, 100)))
    command = [BINARY, "erase", "people", "--where", WHERE, "--server", server.url]
    for progress in (1, 2):
        before = server.describe("people")
        version = server.admin("GET", "tables/default/people")["version"]
        where = f"{WHERE} AND n < {progress * 150}"
        with subprocess.Popen([*command[:4], where, *command[5:]], stderr=subprocess.DEVNULL):
            wait_until(
                lambda v=version: server.admin("GET", "tables/default/people")["version"] > v,
                "a part of the erasure",
            )
            server.kill()
        server.start()
        assert server.describe("people")["offsets"][0]["end"] == before["offsets"][0]["end"]

    done = threading.Event()

    def keep_sending():
        producer = server.producer()
        for n in itertools.count(10000, 10):
            sent.update(produce(producer, "people", list(people([n, n + 1]))))
            if done.wait(0.1):
                return

    sender = threading.Thread(target=keep_sending)
    sender.start()
    try:
        erase(server, "people")
    finally:
        done.set()
        sender.join()
    assert traces(server, SECRET) == set()
    assert replay(server, "people") == others(sent)
    assert len(numbers_in(load(server, "people"))) == len(others(sent))


def test_the_receipt_lists_a_disk_that_is_away_and_a_stray_object(start_server, tmp_path):
    disks = [tmp_path / "server-0" / f"disk-{n}" for n in range(3)]
    away = tmp_path / "away"
    server = start_server(
        {"pool.hot.disks": ",".join(map(str, disks)), "pool.hot.redundancy": "replica:2"}
    )
    server.create_table_topic("people", 2, MANUAL)
    sent = fill(server, "people", range(50), range(50, 100))
    stray = load(server, "people").location().removeprefix("s3://warehouse/") + "/data/stray"
    server.s3().put_object(Bucket="warehouse", Key=stray, Body=SECRET.encode())
    server.stop()
    disks[0].rename(away)
    server.start()

    strays, disk = erase(server, "people", status=1)["unreached"]
    assert "1 object in the table's folder" in strays
    assert disk.endswith(str(disks[0]))
    server.s3().delete_object(Bucket="warehouse", Key=stray)
    server.stop()
    away.rename(disks[0])
    server.start()
    assert b"Never reached: backups" in server.cli("erase", "people", "--where", WHERE).stdout
    assert traces(server, SECRET) == set()
    assert replay(server, "people") == others(sent)


def test_bad_input_changes_nothing(server):
    server.create_table_topic("people", 2, MANUAL)
    sent = fill(server, "people", range(10))

    def refusal(*words, status=1):
        return problem_of(server.cli("erase", *words, check=False), status)

    assert "--where" in refusal("people", status=2)
    assert "nobody" in refusal("nobody", "--where", "true")
    assert "mail_address" in refusal("people", "--where", "mail_address = 'x'")
    assert refusal("people", "--where", "false) OR (true")
    listed = server.admin("POST", "tables/default/people/erase/list", {})["files"][0]["path"]
    for action, body in [
        ("rows", {"files": []}),
        ("rows", {"files": [{"path": listed, "rows": [5, 11]}]}),
        ("rows", {"files": [{"path": listed, "rows": [3, 4, 1, 2]}]}),
        ("rows", {"files": [{"path": listed, "rows": [0, 1]}] * 2}),
        ("records", {"topic": "people", "partition": 0, "offsets": [-1, 1]}),
        ("records", {"topic": "people", "partition": 2, "offsets": [0, 1]}),
        ("log", {"topic": "other", "partition": 0}),
    ]:
        url = f"{server.url}/admin/v1/tables/default/people/erase/{action}"
        assert requests.post(url, json=body, timeout=60).status_code in (400, 404), body
    assert replay(server, "people") == sent
    assert numbers_in(load(server, "people")) == list(range(10))
