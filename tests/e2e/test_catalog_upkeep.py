"""Drops, expiry and clean-up, and what they and other writers mean for a topic's table."""

import threading
import time

import pytest
from pyiceberg import exceptions
from pyiceberg.transforms import HourTransform
from pyiceberg.types import LongType, StringType

from harness import wait_until
from iceberg_tools import (
    PLAIN,
    at_head,
    await_snapshots,
    commit,
    create,
    data_paths,
    ids,
    objects,
    plain_rows,
    put,
    reachable,
    rest,
    set_ref,
    snapshot_adding,
    sql_ids,
)
from table_tools import assert_replays, convert, fill, load, rows, send


def set_property(table, name, value):
    table.refresh().transaction().set_properties({name: str(value)}).commit_transaction()


def dropped(server):
    return [table["name"] for table in server.admin("GET", "tables?dropped=true")["tables"]]


def undrop(server, name, **body):
    return rest(server, "POST", f"../admin/v1/tables/default/{name}/undrop", body)


def test_drop_undrop_and_purge(server):
    catalog = server.catalog()
    first = create(server, "t", [1])
    catalog.drop_table("default.t")
    server.restart()
    second = create(server, "t", [2])
    assert dropped(server) == ["t"] and undrop(server, "t").status_code == 409
    assert undrop(server, "t", **{"as": "before"}).ok and undrop(server, "t").status_code == 404
    assert (sql_ids(server, "before"), sql_ids(server, "t")) == ([1], [2])
    put(server, f"{second.location()}/stray", b"x")
    catalog.purge_table("default.t")
    assert objects(server, second) == set() and dropped(server) == []
    set_property(catalog.load_table("default.before"), "table.drop.retention.ms", 0)
    catalog.drop_table("default.before")
    wait_until(lambda: not objects(server, first) and not dropped(server), "the purge")


def test_a_table_whose_files_were_deleted_stays_dropped(server):
    table = create(server, "t", [1])
    (path,) = data_paths(table)
    server.catalog().drop_table("default.t")
    table.io.delete(path)
    assert "has been deleted" in undrop(server, "t").text and dropped(server) == ["t"]


def test_a_purge_leaves_others_files_in_a_chosen_location(server):
    other = put(server, "s3://warehouse/shared/notes.txt", b"x")
    catalog = server.catalog()
    a, b = (catalog.create_table(f"default.{n}", PLAIN, "s3://warehouse/shared") for n in "ab")
    a.append(plain_rows([1]))
    b.append(plain_rows([2]))
    catalog.purge_table("default.a")
    assert objects(server, b) == reachable(b) | {other} and ids(b) == [2]


def test_expiry_keeps_what_refs_need_and_deletes_the_rest(server):
    table = create(server, "t", [1], [2])
    second = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_branch(second, "work").commit()
    table.append(plain_rows([3]), branch="work")
    server.sql("UPDATE t SET id = id + 10")
    tagged = table.refresh().current_snapshot().snapshot_id
    assert commit(server, "t", [set_ref("v", tagged, "tag")]).ok
    server.sql("DELETE FROM t WHERE id = 11; INSERT INTO t VALUES (4, 'a'); UPDATE t SET id = -id")
    assert server.admin("GET", "tables/default/t")["history-bytes"] > 0
    set_property(table, "table.snapshot.retention.ms", 0)
    await_snapshots(server, table, 3)
    assert ids(table, snapshot_id=table.refs()["work"].snapshot_id) == [1, 2, 3]
    assert sql_ids(server, f"t AT (VERSION => {tagged})") == [11, 12]

    assert commit(server, "t", [set_ref("main", table.refs()["work"].snapshot_id)]).ok
    assert commit(server, "t", [set_ref("v", tagged, "tag", max_ref_age_ms=1)]).ok
    await_snapshots(server, table, 1)
    assert sql_ids(server, "t") == [1, 2, 3] and "v" not in table.refs()
    assert server.admin("GET", "tables/default/t")["history-bytes"] == 0


def test_files_go_with_the_branch_or_the_snapshot_that_had_them_last(server):
    table = create(server, "t", [1])
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "work").commit()
    table.append(plain_rows([2]), branch="work")
    table.overwrite(plain_rows([3]))
    set_property(table, "table.snapshot.retention.ms", 0)
    await_snapshots(server, table, 2)
    table.manage_snapshots().remove_branch("work").commit()
    await_snapshots(server, table, 1)
    assert sum("/data/" in path for path in objects(server, table)) == 1


def test_orphans_go_once_they_are_old(server):
    table = create(server, "t", [1])
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "work").commit()
    table.append(plain_rows([2]), branch="work")
    statistics = put(server, f"{table.location()}/metadata/table.stats", b"x")
    file = {"snapshot-id": table.current_snapshot().snapshot_id, "statistics-path": statistics}
    file |= {"file-size-in-bytes": 1, "file-footer-size-in-bytes": 1, "blob-metadata": []}
    assert commit(server, "t", [{"action": "set-statistics", "statistics": file}]).ok
    snapshot_adding(table, [])
    put(server, f"{table.location()}/data/abandoned.parquet", b"x")
    assert len(objects(server, table) - reachable(table)) == 3
    set_property(table, "table.orphan.retention.ms", 0)
    wait_until(lambda: objects(server, table) == reachable(table) | {statistics}, "the clean-up")


def test_rows_leave_by_their_time(server):
    server.sql(
        "CREATE TABLE t (id BIGINT, seen TIMESTAMPTZ) PARTITIONED BY (day(seen));"
        "INSERT INTO t SELECT id, to_timestamp(epoch(now()) - days * 86400)"
        " FROM (VALUES (1, 9), (2, 5), (3, 0)) AS ages(id, days)"
    )
    table = load(server, "t")
    set_property(table, "table.retention.ms", 7 * 86_400_000)
    wait_until(lambda: ids(table) == [2, 3], "the old row to go")
    assert table.current_snapshot().summary["deleted-records"] == "1"


def test_a_topics_settings_expire_its_rows_and_the_stream_keeps_them(server):
    values = [{"id": 1}, {"id": 2}]
    fill(server, "t", values[:1], values[1:])
    table = load(server, "t")
    settings = {"table.retention.ms": "1", "table.snapshot.retention.ms": "0"}
    server.admin("PATCH", "topics/t", {"settings": settings})
    wait_until(lambda: not any("/data/" in path for path in objects(server, table)), "the expiry")
    await_snapshots(server, table, 1)
    assert rows(server, "t") == [] and table.properties.items() >= settings.items()
    assert_replays(server, "t", values)


def test_a_topic_follows_its_table_through_drop_rollback_rename_and_purge(server):
    values = [{"id": number} for number in range(6)]
    catalog = server.catalog()
    fill(server, "t", values[:1], settings={"table.freshness.ms": "0"})
    catalog.drop_table("default.t")
    send(server, "t", values[1:2])
    wait_until(lambda: "dropped" in (server.describe("t")["lag_cause"] or ""), "the pause")
    assert catalog.list_tables("default") == [] and server.admin("GET", "status")["status"] == "ok"
    assert undrop(server, "t").ok and sql_ids(server, "t") == [0, 1]

    table = load(server, "t")
    assert commit(server, "t", [set_ref("main", table.snapshots()[0].snapshot_id)]).ok
    send(server, "t", values[2:3])
    assert ids(table) == [0, 2]

    catalog.rename_table("default.t", "default.u")
    send(server, "t", values[3:4])
    assert sql_ids(server, "u") == [0, 2, 3] and server.describe("t")["table"] == "default.u"
    catalog.purge_table("default.u")
    assert catalog.list_tables("default") == [] and objects(server, table) == set()
    send(server, "t", values[4:])
    assert sql_ids(server, "t") == [4, 5]
    assert_replays(server, "t", values)


def test_changes_that_would_break_conversion_are_refused(server):
    fill(server, "t", [{"id": 1, "user": {"name": "a"}, "gone": 1}])

    def change():
        return load(server, "t").update_schema(allow_incompatible_changes=True)

    for edit in [
        change().delete_column("_kafka_offset"),
        change().rename_column("_text", "text"),
        change().update_column("_kafka_partition", LongType()),
        change().add_column(("_kafka_headers", "more"), StringType()),
        change().update_column("id", required=True),
        change().add_column("_streamlake_shape", StringType()),
    ]:
        with pytest.raises(exceptions.BadRequestError, match="could not be converted"):
            edit.commit()
    change().rename_column("user.name", "login").delete_column("gone").commit()
    with load(server, "t").update_spec() as spec:
        spec.remove_field("_ingested_day").add_field("_ingested", HourTransform(), "_ingested_hour")
    send(server, "t", [{"id": 2, "user": {"name": "b"}, "gone": 2}])
    assert rows(server, "t") == [
        {"id": 1, "user": {"login": "a"}},
        {"id": 2, "user": {"login": "b"}, "gone": 2},
    ]
    assert sum("_ingested_hour=" in path for path in data_paths(load(server, "t"))) == 1
    load(server, "t").update_spec().remove_field("_ingested_hour").commit()
    send(server, "t", [{"id": 3}])
    assert ids(load(server, "t")) == [1, 2, 3]


def test_a_topic_does_not_take_over_a_table_that_lacks_its_columns(server):
    table = create(server, "t", [1])
    server.create_table_topic("t", settings={"table.freshness.ms": "0"})
    send(server, "t", [{"id": 2}])
    wait_until(lambda: "_kafka_partition" in server.describe("t")["lag_cause"], "the refusal")
    assert ids(table) == [1]
    server.catalog().rename_table("default.t", "default.mine")
    convert(server, "t")
    assert sql_ids(server, "t") == [2]


def test_ingestion_lets_a_slow_writer_in_and_loses_nothing(server):
    fill(server, "t", [{"id": 0}], settings={"table.freshness.ms": "0"})
    done = threading.Event()
    sent = [0]

    def produce():
        while not done.is_set():
            send(server, "t", [{"id": len(sent)}])
            sent.append(len(sent))

    def attempt():
        """Like Spark, it takes longer from its load to its commit than ingestion does."""
        updates = snapshot_adding(table, [])
        base, count = at_head(table), len(sent)
        wait_until(lambda: len(sent) > count + 2, "more records")
        time.sleep(0.3)
        return commit(server, "t", updates, [base]).status_code

    table = load(server, "t")
    producer = threading.Thread(target=produce)
    producer.start()
    try:
        wait_until(lambda: attempt() == 409, "a refusal")
        assert any(attempt() == 200 for _ in range(4))
    finally:
        done.set()
        producer.join()
    assert ids(table) == sent
