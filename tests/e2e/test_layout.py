"""Tables that are laid out for their queries: fewer bytes read, and the same rows and records."""

import json
import math
import random
import threading

import pyarrow
import pytest
from pyiceberg.expressions import And, EqualTo, GreaterThanOrEqual, IsNull, LessThan

import every_type
import odd_records
from engine_tools import commit_deletes, describe_file, with_ids
from harness import Server, problem_of, wait_until
from sql_tools import live_files, objects_of, results
from table_tools import convert, duckdb_rows, load, plain_duckdb, read_files, send_records

SETTINGS = {"brain.enable": "false", "brain.cpu.percent": "100"}
SMALL = {"layout.min-file-size-bytes": "4000"}
CITIES = ["Oslo", "Zürich", "北京", "", "a name that is longer than any bound", None]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("layout"), SETTINGS).start()
    yield server
    server.stop()


def trips(first, count):
    rng = random.Random(first)

    def trip(n):
        due = rng.randrange(1000)
        return {
            "n": n,
            "due": due,
            "done": None if n % 6 == 0 else due + rng.randint(-20, 20),
            "city": rng.choice(CITIES),
            "fare": rng.choice([None, math.nan, -0.0, math.inf, *[rng.uniform(-50, 50)] * 8]),
            "car": None if n % 7 == 0 else {"seats": rng.choice([2, 5, 9, None])},
            "stops": rng.choice([None, [], [n, None]]),
        }

    return pyarrow.Table.from_pylist([trip(n) for n in range(first, first + count)])


def create(server, name, count=8000, **properties):
    rows = trips(0, count)
    table = server.catalog().create_table(
        f"default.{name}", rows.schema, properties=SMALL | properties
    )
    table.append(rows)
    return table


def compare(kind, term, value):
    return {"type": kind, "term": term, "value": value}


def within(term, low, high):
    return {"type": "and", "left": compare("gt-eq", term, low), "right": compare("lt", term, high)}


def ranges(term, end, count=20):
    return [within(term, n * end // count, (n + 1) * end // count) for n in range(count)]


def scan(server, name, filters):
    """Plans each, as an engine would. Returns the share of the bytes that they skip."""
    plans = [server.admin("POST", f"tables/default/{name}/plan", {"filter": f}) for f in filters]
    skipped = sum(plan["skipped-bytes"] for plan in plans)
    return skipped / (skipped + sum(file["bytes"] for plan in plans for file in plan["files"]))


def optimize(server, name, **body):
    return server.admin("POST", f"tables/default/{name}/optimize", body).get("layout")


def explain(server, name):
    return server.admin("GET", f"tables/default/{name}/brain")["layout"]


def relayouts_in_a_round(server, name):
    decisions = server.admin("POST", f"tables/default/{name}/brain/round", {})["decisions"]
    return sum(decision["action"] == "relayout" for decision in decisions)


def percent(text):
    return float(text.removesuffix("%"))


def random_condition(rng):
    due, fare = rng.randrange(1000), rng.randint(-50, 50)
    return rng.choice(
        [
            f"due between {due} and {due + 80}",
            f"done {rng.choice(['<', '<=', '>', '>=', '=', '<>'])} due",
            f"due {rng.choice(['<', '>='])} done and due < {due}",
            f"not (due < done) and city = '{rng.choice(CITIES[:-1])}'",
            f"fare {rng.choice(['<', '>', '<>', '='])} {rng.choice([fare, 0])}",
            f"fare = 'nan' or done > {due}",
            rng.choice(["fare", "done", "city", "car.seats"]) + rng.choice([" isnull", " notnull"]),
            f"car.seats in (2, 9) and city > 'P' and due <> {due}",
            "city like 'a name that is longer than a%'",
        ]
    )


def test_answers_stay_the_same_with_nulls_nans_and_comparisons_of_columns(lake):
    create(lake, "answers")
    rng = random.Random(1)
    conditions = [random_condition(rng) for _ in range(50)]
    queries = [f"select count(*) c, sum(n)::bigint s from answers where {c}" for c in conditions]
    db = plain_duckdb(answers=trips(0, 8000))
    expected = [duckdb_rows(db, query) for query in queries]
    everything = "select t::varchar from answers t order by n"
    *seen, rows = results(lake, *queries[:25], everything)
    assert seen == expected[:25]

    report = optimize(lake, "answers")
    assert report["action"] == "relayout" and report["files_added"] > 8
    assert results(lake, *queries, everything) == [*expected, rows]
    assert load(lake, "answers").current_snapshot().summary.operation.value == "replace"


def test_a_comparison_of_two_columns_skips_files_and_changes_rows_rightly(lake):
    create(lake, "pairs")
    late = "explain select sum(n) from pairs where done > due"
    assert lake.sql(late)[0]["files_skipped"] == 0
    assert optimize(lake, "pairs")["tree"][0] == "due < done"
    swapped = "explain from (select done as due, due as done from pairs) where done >= due"
    assert [rows[0]["files_read"] for rows in results(lake, late, swapped)] == [1, 1]

    db = plain_duckdb(pairs=trips(0, 8000))
    changes = ["update pairs set done = due + 1 where n < 50", "delete from pairs where done < due"]
    check = "select count(*) c, sum(n)::bigint s from pairs where done > due"
    for change in changes:
        db.execute(change)
        assert results(lake, change, check)[1] == duckdb_rows(db, check)


def test_pyiceberg_skips_by_bounds(lake):
    table = create(lake, "bounds")
    filters = [
        And(GreaterThanOrEqual("due", 250), LessThan("due", 300)),
        EqualTo("city", "Oslo"),
        IsNull("done"),
    ]
    before = [sorted(table.scan(f).to_arrow()["n"].to_pylist()) for f in filters]
    workload = [
        *ranges("due", 1000),
        *[compare("eq", "city", "Oslo"), {"type": "is-null", "term": "done"}] * 10,
    ]
    report = optimize(lake, "bounds", workload=workload)
    table.refresh()
    assert len(table.scan().plan_files()) == report["files_added"]
    for wanted, rows in zip(filters, before, strict=True):
        assert sum(task.file.record_count for task in table.scan(wanted).plan_files()) < 4000
        assert sorted(table.scan(wanted).to_arrow()["n"].to_pylist()) == rows


def test_every_type_can_be_cut_by(lake):
    tiny = {"layout.min-file-size-bytes": "100"}
    table = lake.catalog().create_table("default.kinds", every_type.SCHEMA, properties=tiny)
    table.append(pyarrow.concat_tables(every_type.arrow_rows(3 * n) for n in range(100)))
    everything = "select t::varchar from kinds t order by id"
    rows = lake.sql(everything)
    for name, kind in [("flag", True), ("wide", 0.1), ("huge", "9" * 28), ("code", "fffefd")]:
        report = optimize(lake, "kinds", workload=[compare("eq", name, kind)], dry_run=True)
        assert name in report["tree"][0] and percent(report["predicted_skipping"]) > 60, name
    queries = [
        f"explain from kinds where {name} = {every_type.literal(name, 1)}"
        for name in every_type.PRIMITIVES
    ]
    results(lake, *queries)
    assert optimize(lake, "kinds")["action"] == "relayout"
    assert lake.sql(everything) == rows


def test_the_background_waits_until_it_pays_and_follows_drift_without_flapping(lake):
    create(lake, "drift")
    by_due, by_fare = ranges("due", 1000), ranges("fare", 40)
    scan(lake, "drift", by_due)
    assert relayouts_in_a_round(lake, "drift") == 0
    scan(lake, "drift", by_due * 2)
    assert relayouts_in_a_round(lake, "drift") == 1

    skipped = scan(lake, "drift", [within("due", n, n + 50) for n in range(7, 950, 47)])
    about = explain(lake, "drift")
    assert about["tree"][0].startswith("due < ") and about["observed_scans"] == 21
    assert percent(about["observed_skipping"]) == pytest.approx(100 * skipped, abs=0.1)
    assert percent(about["predicted_skipping"]) > 90 and skipped > 0.8

    assert scan(lake, "drift", by_fare) < 0.1
    assert relayouts_in_a_round(lake, "drift") == 0
    scan(lake, "drift", by_fare * 4)
    assert relayouts_in_a_round(lake, "drift") == 1
    files = live_files(lake, "drift")
    for filters in [by_due, by_fare] * 2:
        assert scan(lake, "drift", filters * 5) > 0.5
        assert relayouts_in_a_round(lake, "drift") == 0
    assert optimize(lake, "drift")["action"] == "keep"
    assert live_files(lake, "drift") == files


def test_the_background_can_be_turned_off_and_leaves_useless_predicates(lake):
    create(lake, "off", 2000, **{"layout.enable": "false"})
    create(lake, "useless", 2000)
    scan(lake, "off", ranges("due", 1000) * 3)
    scan(lake, "useless", [compare("gt-eq", "due", 1)] * 60)
    assert relayouts_in_a_round(lake, "off") == relayouts_in_a_round(lake, "useless") == 0
    assert optimize(lake, "off")["action"] == "relayout"
    assert "skip much more" in optimize(lake, "useless")["reason"]


def test_partitions_stay_apart_and_large_leaves_are_cut(lake):
    sizes = "'layout.min-file-size-bytes' = '500', 'write.target-file-size-bytes' = '5000'"
    rows = "select i as n, i % 2 as side, (hash(i) % 1000)::int as due from range(20000) t(i)"
    lake.sql(f"create table sides partitioned by (side) tblproperties ({sizes}) as {rows}")
    everything = "select side, count(*), sum(n * due) from sides group by all order by all"
    before = lake.sql(everything)
    assert optimize(lake, "sides", workload=[compare("lt", "due", 100)])["action"] == "relayout"
    files = load(lake, "sides").inspect.files().to_pylist()
    assert lake.sql(everything) == before and len(files) > 8
    for file in files:
        side = file["readable_metrics"]["side"]
        assert side["lower_bound"] == side["upper_bound"] == file["partition"]["side"]


def test_rows_that_delete_files_name_stay_deleted(lake):
    table = create(lake, "thinned")
    (path,) = live_files(lake, "thinned")
    positions = [0, 15, 16, 4095, 7999]
    by_place = {"file_path": [path] * len(positions), "pos": positions}
    commit_deletes(table, with_ids(by_place, [2147483546, 2147483545]))
    commit_deletes(table, with_ids({"due": list(range(100, 300))}, [2]), [2])
    everything = "select t::varchar from thinned t order by n"
    rows = lake.sql(everything)
    scan(lake, "thinned", ranges("due", 1000) * 3)
    assert relayouts_in_a_round(lake, "thinned") == 1
    assert lake.sql(everything) == rows and len(rows) < 7000
    assert table.refresh().current_snapshot().summary["total-delete-files"] == "0"


def test_a_file_that_cannot_be_read_is_left_out_of_its_window(lake):
    table = create(lake, "mixed")
    file = describe_file(table, with_ids({"n": ["not a number"]}, [1]), ())
    with table.transaction() as change, change.update_snapshot().fast_append() as append:
        append.append_data_file(file)
    report = optimize(lake, "mixed", workload=ranges("due", 1000))
    assert (report["action"], report["files_removed"]) == ("relayout", 1)
    assert file.file_path in report["warning"] and file.file_path in live_files(lake, "mixed")


WORKLOAD = """\ufeff-- Saved from a notebook; it's long.\r
SET spark.sql.shuffle.partitions = 8;\r
USE lake.default;\r
SELECT collect_set(n) FROM lake.default.saved WHERE `due` < 100 AND city <> 'a;b';\r
\\timing\r
CREATE OR REPLACE TEMP VIEW v AS SELECT * FROM saved s WHERE s.due BETWEEN 100 AND 300;\r
SELECT n FROM saved WHERE due >= 900\r
UNION ALL\r
SELECT n FROM saved WHERE due >= 950\r
WITH late AS (SELECT * FROM saved WHERE due > 500 AND due < 600)\r
SELECT count(*) FROM late\r
GO\r
SELECT n FROM saved WHERE missing = 1;\r
DELETE FROM saved WHERE due = 700;\r
DROP TABLE saved;\r
SELECT 1\r
"""


def test_a_file_of_queries(lake, tmp_path):
    create(lake, "saved")
    file = tmp_path / "queries.sql"
    file.write_bytes(WORKLOAD.encode())
    command = ["table", "optimize", "saved", "--workload", file]
    files = live_files(lake, "saved")

    trial = lake.cli(*command, "--dry-run")
    (warning,) = trial.stderr.decode().splitlines()
    assert "line 13 is left out" in warning and "missing" in warning
    assert b"due < 900" in trial.stdout
    assert live_files(lake, "saved") == files and explain(lake, "saved")["declared_filters"] == 0

    (report,) = objects_of(lake, *command)
    assert percent(report["layout"]["predicted_skipping"]) > 75
    assert explain(lake, "saved")["declared_filters"] == 5
    assert b"due < 900" in lake.cli("brain", "explain", "saved").stdout
    assert lake.sql("select count(*) c from saved") == [{"c": 8000}]

    # They go on counting, for rows that come later.
    load(lake, "saved").append(trips(8000, 8000))
    assert relayouts_in_a_round(lake, "saved") == 1
    for text, problem in [(b"select 1", "no query"), ("select".encode("utf-16"), "not UTF-8")]:
        file.write_bytes(text)
        assert problem in problem_of(lake.cli(*command, check=False))


def test_the_log_is_bounded_and_outlives_a_restart(start_server):
    server = start_server(SETTINGS)
    create(server, "kept", 2000)
    huge = {"type": "in", "term": "n", "values": list(range(5000))}
    nonsense = [{"type": "eq", "term": "missing", "value": 1}, compare("lt", "due", "x"), True]
    scan(server, "kept", [*ranges("due", 1000, 300), huge, *nonsense])
    about = explain(server, "kept")
    assert (about["recorded_filters"], about["observed_scans"]) == (256, 304)
    server.restart()
    assert explain(server, "kept") == about
    assert relayouts_in_a_round(server, "kept") == 1


def messages(server, topic):
    return [
        (m.partition(), m.offset(), m.timestamp(), m.key(), m.headers(), m.value())
        for m in server.read_all(topic)
    ]


def event(rng, n):
    value = {"n": n, "user": rng.choice([None, *range(99)]), "noise": rng.randbytes(20).hex()}
    return {"value": json.dumps(value, indent=n % 2 or None).encode(), "partition": n % 3}


def start_topic(server, name):
    server.create_table_topic(name, 3, {"table.freshness.ms": "3600000"})
    send_records(server, name, [event(random.Random(n), n) for n in range(6000)])
    convert(server, name)
    server.sql(f"alter table {name} set tblproperties ('layout.min-file-size-bytes' = '2000')")


def test_a_topic_replays_exactly_from_a_capped_number_of_files(lake):
    start_topic(lake, "odd")
    rng = random.Random(5)
    send_records(lake, "odd", [odd_records.record(rng, 3) for _ in range(300)])
    convert(lake, "odd")
    lake.sql("alter table odd drop column noise")
    lake.await_only_parquet("odd")
    before, rows = messages(lake, "odd"), read_files(lake, "odd")
    for workload in [ranges("user", 100, 50), ranges("n", 6000, 50)]:
        assert optimize(lake, "odd", workload=workload)["files_added"] == 16
        assert len(live_files(lake, "odd")) == 16 and scan(lake, "odd", workload) > 0.8
        assert messages(lake, "odd") == before
    assert read_files(lake, "odd").equals(rows)


def test_upserts_and_erasure_find_their_rows_in_the_leaves(lake):
    def put(users, version):
        values = [{"user": user, "version": version, "noise": hash((user, 1))} for user in users]
        records = [{"key": str(v["user"]), "value": json.dumps(v)} for v in values]
        send_records(lake, "latest", records)
        convert(lake, "latest")

    lake.create_table_topic("latest", 2, {"table.mode": "upsert"})
    put(range(3000), 1)
    lake.sql("alter table latest set tblproperties ('layout.min-file-size-bytes' = '2000')")
    assert optimize(lake, "latest", workload=ranges("user", 3000))["files_added"] > 4
    put(range(0, 3000, 10), 2)
    lake.await_only_parquet("latest")
    before = messages(lake, "latest")

    lake.cli("erase", "latest", "--where", '"user" = 1500')
    about = explain(lake, "latest")
    assert "tree" not in about and about["recorded_filters"] == about["declared_filters"] == 0
    versions = lake.sql("select version, count(*) c from latest group by all order by all")
    assert versions == [{"version": 1, "c": 2700}, {"version": 2, "c": 299}]
    kept = [m[-1] for m in before if m[3] != b"1500"]
    assert sorted(lake.cli("consume", "latest").stdout.splitlines()) == sorted(kept)


def test_ingestion_updates_and_crashes_meanwhile(start_server):
    server = start_server(SETTINGS)
    start_topic(server, "busy")
    sent = [event(random.Random(n), n) for n in range(6000)]
    workloads = [ranges("user", 100), ranges("n", 9000)]
    relayouts = []

    def keep_optimizing(stop):
        while not stop.is_set():
            body = {"workload": workloads[len(relayouts) % 2]}
            try:
                if optimize(server, "busy", **body)["action"] == "relayout":
                    relayouts.append(body)
            except (OSError, AssertionError):  # killed, or it lost to an update
                stop.wait(0.01)

    for life in range(3):
        stop = threading.Event()
        optimizer = threading.Thread(target=keep_optimizing, args=[stop])
        optimizer.start()
        try:
            for _ in range(2):
                more = [event(random.Random(n), n) for n in range(len(sent), len(sent) + 500)]
                send_records(server, "busy", more)
                sent += more
                convert(server, "busy")
            server.sql(f"update busy set noise = 'changed' where n = {life}")
            goal = len(relayouts) + 1
            wait_until(lambda goal=goal: len(relayouts) >= goal, "another layout")
            server.kill()
        finally:
            stop.set()
            optimizer.join()
        server.start()

    server.await_only_parquet("busy")
    by_partition = sorted(sent, key=lambda record: record["partition"])
    assert [m.value() for m in server.read_all("busy")] == [r["value"] for r in by_partition]
    expected = [json.loads(record["value"]) for record in sent]
    for row in expected[:3]:
        row["noise"] = "changed"
    assert server.sql('select n, "user", noise from busy order by n') == expected
