"""`table clone`. test_clone.c cuts the power under one, and clones in many commits."""

import json
import os

import pyarrow
import pytest

import iceberg_tools as iceberg
from harness import Server, problem_of, wait_until
from records import replay
from s3_tools import bytes_on_disk
from sql_tools import objects_of, results
from table_tools import convert, fill, load, send_records


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("clones"), {"brain.enable": "false"}).start()
    yield server
    server.stop()


def clone(server, *words):
    (reply,) = objects_of(server, "table", "clone", *words)
    return load(server, reply["table"])


def assert_reads(server, table, ids):
    assert iceberg.ids(table) == ids
    assert iceberg.sql_ids(server, ".".join(table.name())) == ids
    assert all(path.startswith(table.location()) for path in iceberg.reachable(table))


def test_a_clone_moves_no_data_and_the_space_returns(start_server):
    server = start_server({"brain.enable": "false"})
    pool = server.data_dir / "pool"
    empty = bytes_on_disk(pool)
    source = iceberg.create(server, "big")
    for first in range(0, 8000, 2000):
        noise = [os.urandom(1000).hex() for _ in range(2000)]
        source.append(pyarrow.table([list(range(first, first + 2000)), noise], iceberg.PLAIN))
    full = bytes_on_disk(pool)
    copy = clone(server, "big", "copy")
    assert full - empty > 7 << 20
    assert bytes_on_disk(pool) - full < 1 << 20
    server.sql("DROP TABLE big PURGE")
    assert_reads(server, copy, list(range(8000)))
    server.sql("DROP TABLE copy PURGE")
    wait_until(lambda: bytes_on_disk(pool) - empty < 1 << 20, "the space to return")


def test_each_goes_its_own_way(server):
    source = iceberg.create(server, "left_one", [1, 2], [3], table_snapshot_retention_ms=0)
    copy = clone(server, "left_one", "deep.er.right_one")
    assert copy.metadata.table_uuid != source.metadata.table_uuid
    source.delete("id = 1")
    copy.append(iceberg.plain_rows([4]))
    server.sql("DELETE FROM deep.er.right_one WHERE id = 3")
    server.cli("table", "optimize", "deep.er.right_one")
    for table, ids in ((source, [2, 3]), (copy, [1, 2, 4])):
        iceberg.await_snapshots(server, table, 1)
        assert_reads(server, table, ids)


def test_deletes_apply_to_the_same_rows(server):
    source = iceberg.create(server, "holes", [0, 1, 2], [3, 4, 5])
    for path in iceberg.data_paths(source):
        iceberg.add_files(server, source, iceberg.position_deletes(server, source, path, [1]))
    assert_reads(server, clone(server, "holes", "by_position"), [0, 2, 3, 5])
    iceberg.add_files(server, source, iceberg.equality_deletes(server, source, [0, 5]))
    server.sql("INSERT INTO holes VALUES (5, 'again')")
    clone(server, "holes", "by_equality")
    server.sql("DROP TABLE holes PURGE")
    assert iceberg.sql_ids(server, "by_equality") == [2, 3, 5]
    server.cli("table", "optimize", "by_equality")
    assert_reads(server, load(server, "by_equality"), [2, 3, 5])


def test_an_upsert_topics_table(server):
    fill(server, "latest", settings={"table.mode": "upsert", "table.partition.by": "kind"})
    for numbers in (range(10), range(10, 14)):
        events = [{"id": number, "kind": "ab"[number % 2]} for number in numbers]
        records = [{"key": str(e["id"] % 10), "value": json.dumps(e)} for e in events]
        send_records(server, "latest", records)
        convert(server, "latest")
    records = replay(server, "latest")
    copy = clone(server, "latest", "frozen")
    send_records(server, "latest", [{"key": "5", "value": None}])
    assert_reads(server, copy, list(range(4, 14)))
    server.sql("DROP TABLE frozen PURGE")
    assert replay(server, "latest").items() > records.items()


def test_old_snapshots_branches_and_evolved_schemas(server):
    source = iceberg.create(server, "evolved", [1])
    first = source.current_snapshot().snapshot_id
    source.manage_snapshots().create_branch(first, "side").commit()
    source.append(iceberg.plain_rows([7]), branch="side")
    results(
        server,
        "ALTER TABLE evolved RENAME COLUMN kind TO sort",
        "ALTER TABLE evolved ADD COLUMN kind int",
        "ALTER TABLE evolved ADD PARTITION FIELD kind",
        "INSERT INTO evolved VALUES (2, 'b', 5)",
    )
    old = {"id": 1, "sort": "a", "kind": None}
    for name, flags, expected in [
        ("newest", [], [old, {"id": 2, "sort": "b", "kind": 5}]),
        ("oldest", ["--snapshot", first], [{"id": 1, "kind": "a"}]),
        ("branched", ["--snapshot", "side"], [old, old | {"id": 7}]),
    ]:
        copy = clone(server, "evolved", name, *flags)
        assert copy.scan().to_arrow().sort_by("id").to_pylist() == expected
        server.sql(f"INSERT INTO {name} (id) VALUES (0)")
        assert server.sql(f"FROM {name} WHERE id > 0 ORDER BY id") == expected
        assert len(copy.refresh().scan().to_arrow()) == len(expected) + 1


def test_odd_tables_and_mistakes(server):
    iceberg.create(server, "first_format", [1], **{"format-version": 1})
    assert_reads(server, clone(server, "first_format", "second_format"), [1])
    iceberg.create(server, "empty")
    copy = clone(server, "empty", "also_empty")
    copy.append(iceberg.plain_rows([1]))
    assert_reads(server, copy, [1])
    for words, message in [
        (["empty", "also_empty"], "already exists"),
        (["missing", "other"], "no table"),
        (["empty", "other", "--snapshot", "5"], "no snapshot"),
        (["empty", "default."], "name"),
    ]:
        assert message in problem_of(server.cli("table", "clone", *words, check=False))


def test_no_receipt_is_clean_while_a_relative_has_the_records(server):
    def unreached(table, condition):
        result = server.cli("erase", table, "--where", condition, "--format", "json", check=False)
        sentences = json.loads(result.stdout)["unreached"]
        assert result.returncode == bool(sentences)
        return sorted(sentence.split("default.")[1] for sentence in sentences)

    fill(server, "people", [{"id": 1}, {"id": 2}], [{"id": 3}])
    clone(server, "people", "child")
    clone(server, "child", "grandchild")
    server.cli("table", "optimize", "grandchild")  # it now shares no blob
    has = ", which has matching records; erase there too"
    assert unreached("child", "id = 1") == ["grandchild" + has, "people" + has]
    assert iceberg.sql_ids(server, "people") == [1, 2, 3]
    assert unreached("people", "id = 1") == ["grandchild" + has]
    assert unreached("grandchild", "id = 1") == []
    server.sql("DROP TABLE child")
    server.sql("ALTER TABLE grandchild RENAME COLUMN id TO other")
    dropped, renamed = unreached("people", "id = 2")
    assert dropped.startswith("child, which was dropped")
    assert renamed.startswith("grandchild, which could not be searched")
    results(server, "DROP TABLE child PURGE", "DROP TABLE grandchild PURGE")
    assert unreached("people", "id = 2") == []
