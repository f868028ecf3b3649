"""Spark, PyIceberg and `streamlake sql` write to the same tables, and read what the others did."""

import json
import threading
from datetime import UTC, datetime

import pyarrow
import pytest

import every_type
from cluster import Cluster
from harness import wait_until
from program import ProgramError
from spark_session import column, start_spark

# Spark cannot read a file that has a column of Iceberg's type time.
COLUMNS = [name for name in every_type.SCHEMA.names if name != "clock"]
SPARK_ROWS = """VALUES
 (6, false, -2147483648, -1, -1.5F, double('-inf'), -5.00, -0.0000000001, DATE '1969-12-31',
  TIMESTAMP_NTZ '1969-12-31 23:59:59.999999', TIMESTAMP '1901-01-01 00:00:00Z', '',
  '00000000-0000-0000-0000-000000000001', X'000102', X'00', array(), map(),
  named_struct('x', NULL, 'tags', array())),
 (7, true, 34, 9223372036854775807, 0.25F, 0.1D, 14.20, 9999999999999999999999999999,
  DATE '2017-11-16', TIMESTAMP_NTZ '2017-11-16 22:31:08', TIMESTAMP '2026-03-31 03:17:37.260514Z',
  'ice/berg 北京😀', 'f79c3e09-677c-4bbd-a479-3f349cb785e7', X'FFFEFD', X'FF6162', array(1, NULL),
  map('a', 1, 'b', NULL), named_struct('x', 1, 'tags', array('t'))),
 (8""" + ", NULL" * (len(COLUMNS) - 1) + ")"  # fmt: skip


@pytest.fixture(scope="module")
def spark(server, tmp_path_factory):
    with start_spark(server, tmp_path_factory.mktemp("spark")) as program:
        yield program.ask


def load(server, name):
    return server.catalog().load_table(f"default.{name}")


def assert_all_read(server, spark, name, expected):
    spark(f"REFRESH TABLE {name}")
    assert spark(f"SELECT * FROM {name} ORDER BY id") == expected
    assert server.sql(f"SELECT * FROM {name} ORDER BY id") == expected
    assert load(server, name).scan().to_arrow().sort_by("id").to_pylist() == expected


def test_every_type(server, spark):
    first = every_type.arrow_rows(0).select(COLUMNS)
    table = server.catalog().create_table("default.types", first.schema)
    table.append(first)
    second = f"({every_type.sql_rows(3)}) AS given({', '.join(every_type.SCHEMA.names)})"
    server.sql(f"INSERT INTO types SELECT * EXCLUDE (clock) FROM {second}")
    spark(f"INSERT INTO types {SPARK_ROWS}")
    expected = [{name: row[name] for name in COLUMNS} for row in every_type.expected_rows(3)]
    assert table.refresh().scan().to_arrow().sort_by("id").to_pylist() == expected
    for rows in (server.sql("FROM types ORDER BY id"), spark("SELECT * FROM types ORDER BY id")):
        # Each engine spells values its own way, and must spell the other writers' as its own.
        assert [row | {"id": 0} for row in rows] == [row | {"id": 0} for row in rows[:3]] * 3

    # Spark and the server agree on partitions, whichever of them wrote the file and the manifest.
    parts = "bucket(5, uid), bucket(3, price), truncate(2, text), month(moment), code, day, huge"
    spark(f"CREATE TABLE parts PARTITIONED BY ({parts}) AS SELECT * FROM types WHERE id < 3")
    server.sql("INSERT INTO parts SELECT id + 3, * EXCLUDE (id) FROM parts")
    spark("REFRESH TABLE parts")
    assert column(spark, "SELECT file_count FROM default.parts.partitions") == [2, 2, 2]
    assert column(spark, "SELECT id FROM parts WHERE price = -5 ORDER BY id") == [0, 3]


def test_nested_fields_are_renamed_dropped_and_added_again(server, spark):
    spark(
        "CREATE TABLE nest (id long, s struct<a: long, b: string>,"
        " l array<struct<p: long, q: long>>)"
    )
    spark(
        "INSERT INTO nest SELECT 1, named_struct('a', 1, 'b', 'x'),"
        " array(named_struct('p', 1, 'q', 2))"
    )
    spark("ALTER TABLE nest RENAME COLUMN s.a TO c")
    spark("ALTER TABLE nest DROP COLUMN l.element.p")
    server.sql("INSERT INTO nest VALUES (2, {c: 2, b: 'y'}, [{q: 3}])")
    with load(server, "nest").update_schema() as change:
        change.delete_column("s.b").rename_column("l.element.q", "p")
    spark("REFRESH TABLE nest")
    spark("ALTER TABLE nest ADD COLUMNS (s.a long, s.b string, l.element.q long)")
    newest = {"id": 3, "s": {"c": 3, "a": 4, "b": "z"}, "l": [{"p": 5, "q": 6}]}
    table = load(server, "nest")
    table.append(pyarrow.Table.from_pylist([newest], table.schema().as_arrow()))
    older = [
        {"id": n, "s": {"c": n, "a": None, "b": None}, "l": [{"p": n + 1, "q": None}]}
        for n in (1, 2)
    ]
    assert_all_read(server, spark, "nest", [*older, newest])


def test_merge_on_read_branches_and_procedures(server, spark):
    modes = ", ".join(f"'write.{verb}.mode' = 'merge-on-read'" for verb in ("update", "delete"))
    spark(
        f"CREATE TABLE mor PARTITIONED BY (bucket(2, id)) TBLPROPERTIES ({modes})"
        " AS SELECT id, 0L AS n FROM range(6)"
    )
    spark("DELETE FROM mor WHERE id % 3 = 0")
    spark("UPDATE mor SET n = 1 WHERE id % 2 = 0")
    assert server.admin("GET", "tables/default/mor")["delete-files"] > 0
    rows = [{"id": n, "n": 1 - n % 2} for n in (1, 2, 4, 5)]
    assert_all_read(server, spark, "mor", rows)
    server.sql("DELETE FROM mor WHERE id = 5")
    spark("REFRESH TABLE mor")
    spark("ALTER TABLE mor CREATE BRANCH audit")
    spark("INSERT INTO default.mor.branch_audit VALUES (9, 9)")
    assert_all_read(server, spark, "mor", rows[:3])
    spark("CALL system.fast_forward('default.mor', 'main', 'audit')")
    spark("CALL system.rewrite_manifests('default.mor')")
    rows[3] = {"id": 9, "n": 9}
    assert_all_read(server, spark, "mor", rows)
    assert spark("SELECT * FROM planned.default.mor WHERE id > 1 ORDER BY id") == rows[1:]
    spark("CREATE VIEW odd AS SELECT id FROM mor WHERE id % 2 = 1")
    assert column(spark, "SELECT * FROM odd ORDER BY id") == [1, 9]
    spark("CREATE OR REPLACE TABLE mor AS SELECT 7L AS id, 'text' AS n")
    assert_all_read(server, spark, "mor", [{"id": 7, "n": "text"}])
    folder = load(server, "mor").location().removeprefix("s3://warehouse/")
    spark("DROP TABLE mor PURGE")
    assert server.s3().list_objects_v2(Bucket="warehouse", Prefix=f"{folder}/data")["KeyCount"] == 0


def test_upserts_beside_sparks_own_changes_and_then_an_erasure(server, spark):
    def send(*rows):
        producer = server.producer()
        for key, n in rows:
            producer.produce("keyed", n and json.dumps({"id": key, "n": n}), str(key))
        assert producer.flush(60) == 0

    def seen(source="keyed"):
        spark("REFRESH TABLE keyed")
        return {row["id"]: row["n"] for row in spark(f"SELECT id, n FROM {source}")}

    server.create_table_topic("keyed", settings={"table.mode": "upsert"})
    send((1, 1), (2, 1), (3, 1), (4, 1), (1, 2), (2, None))
    assert seen() == {1: 2, 3: 1, 4: 1}
    spark("ALTER TABLE keyed CREATE TAG early")
    spark("CALL system.rewrite_data_files('default.keyed', options => map('rewrite-all', 'true'))")
    spark("ALTER TABLE keyed SET TBLPROPERTIES ('write.update.mode' = 'merge-on-read')")
    spark("UPDATE keyed SET n = 7 WHERE id = 3")
    send((3, 8), (5, 1))
    assert seen() == {1: 2, 3: 8, 4: 1, 5: 1}
    server.cli("erase", "keyed", "--where", "id = 1")
    assert seen() == {3: 8, 4: 1, 5: 1}
    assert seen("keyed VERSION AS OF 'early'") == {3: 1, 4: 1}


def test_merge_and_rewrite_while_the_topic_ingests_then_expire(server, spark):
    settings = {"table.freshness.ms": "0", "table.snapshot.retention.ms": "-1"}
    server.create_table_topic("live", settings=settings)
    load(server, "live").transaction().set_properties(
        {"compaction.min-input-files": "0"}
    ).commit_transaction()
    sent, done = [], threading.Event()
    producer = server.producer()

    def produce():
        while not done.wait(0.25):
            value = json.dumps({"id": len(sent), "state": "new"}, indent=len(sent) % 2).encode()
            producer.produce("live", value, partition=0)
            assert producer.flush(60) == 0
            sent.append(value)

    thread = threading.Thread(target=produce)
    thread.start()
    try:
        wait_until(lambda: len(sent) > 5, "records")
        spark(
            "MERGE INTO live USING (SELECT id FROM range(3)) AS seen ON live.id = seen.id"
            " WHEN MATCHED AND seen.id = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET state = 'seen'"
        )
        [rewritten] = spark(
            "CALL system.rewrite_data_files('default.live', options => map('min-input-files', '2'))"
        )
        assert rewritten["rewritten_data_files_count"] >= 2
    finally:
        done.set()
        thread.join()
    spark("REFRESH TABLE live")
    load(server, "live")
    now = datetime.now(UTC).isoformat()
    [expired] = spark(f"CALL system.expire_snapshots('default.live', TIMESTAMP '{now}')")
    assert expired["deleted_data_files_count"] > 0
    assert spark("CALL system.remove_orphan_files('default.live', prefix_listing => true)") == []
    expected = [{"id": n, "state": "seen" if n < 3 else "new"} for n in range(1, len(sent))]
    assert spark("SELECT id, state FROM live ORDER BY id") == expected
    assert server.sql("SELECT id, state FROM live ORDER BY id") == expected
    table = load(server, "live")
    assert (
        table.scan(selected_fields=("id", "state")).to_arrow().sort_by("id").to_pylist() == expected
    )

    # The files that held the first records have left the bucket, and consumers still get those.
    listed = server.s3().list_objects_v2(Bucket="warehouse", Prefix="default/live")["Contents"]
    assert sum("/data/" in item["Key"] for item in listed) == len(list(table.scan().plan_files()))
    server.await_only_parquet("live")
    assert [message.value() for message in server.read_all("live")] == sent


def test_a_job_runs_against_a_cluster_that_loses_a_node(spark, services, tmp_path):
    def totals(table):
        return f"SELECT int(n % 3) k, count(*) c, sum(n) s FROM {table} GROUP BY 1"

    with Cluster(services, tmp_path, {"cluster.lease.ms": 2000}, relayed=False) as cluster:
        first, second, third = cluster.add_nodes(3)
        for name, node in {"second": second, "third": third}.items():
            spark(f"SET spark.sql.catalog.{name}=org.apache.iceberg.spark.SparkCatalog")
            spark(f"SET spark.sql.catalog.{name}.type=rest")
            spark(f"SET spark.sql.catalog.{name}.uri={node.url}")
        cluster.create_table_topic("numbers", 6, {"table.sync.on.read": "strict"})
        first.cli("produce", "numbers", input=b"".join(b'{"n":%d}\n' % n for n in range(3000)))
        spark(f"CREATE TABLE second.default.totals AS {totals('second.default.numbers')}")
        first.kill()
        cluster.await_serving()
        third.cli("produce", "numbers", input=b'{"n":3000}\n')
        spark(
            f"MERGE INTO third.default.totals t USING ({totals('third.default.numbers')}) n"
            " ON t.k = n.k WHEN MATCHED THEN UPDATE SET *"
        )
        assert second.sql("select * from totals order by k") == [
            {"k": k, "c": len(range(k, 3001, 3)), "s": sum(range(k, 3001, 3))} for k in range(3)
        ]


def test_a_clone_and_a_lock(server, spark):
    merge_on_read = "TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')"
    spark(f"CREATE TABLE original (id bigint, odd int) PARTITIONED BY (odd) {merge_on_read}")
    spark("INSERT INTO original SELECT id, id % 2 FROM range(0, 6, 1, 1)")
    spark("DELETE FROM original WHERE id IN (1, 2)")
    spark("ALTER TABLE original RENAME COLUMN odd TO parity")
    server.cli("table", "clone", "original", "cloned")
    spark("DELETE FROM cloned WHERE id = 3")
    server.cli("table", "lock", "original", "--hold", "on")
    spark("INSERT INTO original VALUES (6, 0)")
    (rewritten,) = spark("CALL system.rewrite_manifests('default.original')")
    assert rewritten["rewritten_manifests_count"] > 0
    for statement in ("DELETE FROM original WHERE id = 0", "DROP TABLE original PURGE"):
        with pytest.raises(ProgramError, match="is locked"):
            spark(statement)
    for name, ids in (("original", [0, 3, 4, 5, 6]), ("cloned", [0, 4, 5])):
        assert_all_read(server, spark, name, [{"id": id, "parity": id % 2} for id in ids])
