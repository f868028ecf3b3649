"""LakeBrain's rounds and commands, and what its compaction must never change."""

import contextlib
import os
import random
import threading
import time

import pyarrow
import pytest
import requests

import odd_records
from harness import ROOT, Server, problem_of, run, wait_until
from sql_tools import live_files, objects_of, results, values
from table_tools import assert_no_fallback, convert, load, send_records

ON_REQUEST = {"brain.enable": "false", "brain.cpu.percent": "100"}
WATCHING_ROUNDS = 24
SEEDS = range(int(os.environ.get("STREAMLAKE_TEST_SEEDS", 1)))


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("brain"), ON_REQUEST).start()
    yield server
    server.stop()


def one_round(server, table, scans=0, where=None):
    for _ in range(scans):
        server.admin("POST", f"tables/default/{table}/plan", {"filter": where} if where else {})
    return server.admin("POST", f"tables/default/{table}/brain/round", {})["decisions"]


def watch(server, table, **options):
    for _ in range(WATCHING_ROUNDS):
        assert one_round(server, table, **options) == []


def explain(server, table):
    (about,) = objects_of(server, "brain", "explain", table)
    return about


def test_training_gives_the_shipped_weights():
    trained = run("brain", "train", "--seed", 1)
    assert trained.stdout == (ROOT / "src/brain/weights.def").read_bytes()
    assert problem_of(trained, 0) == "these are the weights that this build has"
    for seed in ("x", "-1", "1.5", ""):
        assert "whole number" in problem_of(run("brain", "train", "--seed", seed), 2)


def test_the_agent_compacts_what_is_scanned_and_says_why(lake):
    insert = (
        "insert into t select p, md5(i::varchar) from range(2) a(p), range({0}, {0} + 9000) b(i)"
    )
    create = "create table t (p int, s string) partitioned by (p)"
    results(lake, create, *(insert.format(n * 9000) for n in range(2)))
    hot = {"scans": 6, "where": {"type": "eq", "term": "p", "value": 1}}
    watch(lake, "t", **hot)
    assert "first watches" in explain(lake, "t")["partitions"][0]["reason"]
    lake.sql("alter table t set tblproperties ('compaction.rewrite-cost-percent' = '1600')")
    (decision,) = one_round(lake, "t", **hot)
    assert [decision[key] for key in ("action", "by", "partition")] == ["compact", "agent", "p=1"]
    assert "merging 2 of 2 files" in decision["reason"] and "scans" in decision["reason"]
    assert one_round(lake, "t", **hot) == []
    (waiting,) = explain(lake, "t")["partitions"]
    assert (waiting["partition"], waiting["action"]) == ("p=0", "wait")
    assert "with 0.0 scans" in waiting["reason"]

    lake.restart()
    assert [kept["reason"] for kept in explain(lake, "t")["decisions"]] == [decision["reason"]]
    assert decision["reason"] in lake.cli("brain", "explain", "t").stdout.decode()
    csv = lake.cli("brain", "explain", "t", "--format", "csv").stdout.decode()
    assert csv.startswith("time,action,by,") and ",compact,agent,p=1,2,1," in csv


def test_a_dry_run_changes_nothing(lake):
    results(lake, "create table dry (n int)", *(f"insert into dry values ({n})" for n in range(3)))
    before = live_files(lake, "dry")
    (planned,) = objects_of(lake, "table", "optimize", "dry", "--dry-run")
    assert b"dry run" in lake.cli("table", "optimize", "dry", "--dry-run").stdout
    assert live_files(lake, "dry") == before and explain(lake, "dry")["decisions"] == []
    (done,) = objects_of(lake, "table", "optimize", "dry")
    for key in ("files_removed", "files_added", "bytes_removed", "rows"):
        assert planned[key] == done[key] > 0
    assert [decision["by"] for decision in explain(lake, "dry")["decisions"]] == ["user"]


def test_bin_pack_leaves_a_layout_alone(lake, tmp_path):
    rows = "select hash(i) % 100 as k, md5(i::varchar) as s from range(20000) r(i)"
    leaves = "'layout.min-file-size-bytes' = '50000', 'compaction.min-input-files' = '2'"
    create = f"create table laid (k long, s string) tblproperties ({leaves})"
    results(lake, create, f"insert into laid {rows}")
    workload = tmp_path / "queries.sql"
    workload.write_text("".join(f"select * from laid where k = {k};\n" for k in range(0, 99, 9)))
    words = ["table", "optimize", "laid", "--workload", workload]
    assert (
        b"relayout" in lake.cli(*words, "--dry-run").stdout and len(live_files(lake, "laid")) == 1
    )
    lake.cli(*words)
    laid_out = live_files(lake, "laid")
    assert len(laid_out) > 2
    assert one_round(lake, "laid") == []
    results(lake, *["insert into laid values (1, 'x')"] * 2)
    (report,) = objects_of(lake, "table", "optimize", "laid")
    assert report["files_removed"] == 2 and laid_out < live_files(lake, "laid")
    about = explain(lake, "laid")
    assert [decision["action"] for decision in about["decisions"]] == ["relayout", "compact"]
    assert about["layout"]["tree"][0] in lake.cli("brain", "explain", "laid").stdout.decode()


def test_bad_requests_are_refused(lake, tmp_path):
    lake.sql("create table asked (n int)")
    (tmp_path / "binary").write_bytes(b"select \0")
    for words, cause in [
        (["brain", "explain", "absent"], "there is no table"),
        (["table", "optimize", "asked", "--workload", tmp_path / "absent"], "cannot read"),
        (["table", "optimize", "asked", "--workload", tmp_path / "binary"], "not UTF-8"),
    ]:
        assert cause in problem_of(lake.cli(*words, check=False))
    url = f"{lake.url}/admin/v1/tables/default"
    for body in ({"dry_run": "true"}, {"workload": "select 1"}):
        assert requests.post(f"{url}/asked/optimize", json=body, timeout=60).status_code == 400
    assert requests.post(f"{url}/absent/brain/round", json={}, timeout=60).status_code == 404


def test_a_property_turns_it_off(lake):
    properties = "'brain.enable' = 'false', 'compaction.min-input-files' = '4'"
    create = f"create table switched (n int) tblproperties ({properties})"
    results(lake, create, *["insert into switched values (1)"] * 4)
    assert one_round(lake, "switched") == []
    assert explain(lake, "switched")["background"] == "off by the table's properties"
    lake.sql("alter table switched set tblproperties ('brain.enable' = 'true')")
    assert [decision["by"] for decision in one_round(lake, "switched")] == ["threshold"]


def test_the_agent_does_not_make_pyicebergs_commits_fail(lake):
    rows = pyarrow.table({"n": [1]})
    table = lake.catalog().create_table("default.foreign", rows.schema)
    watch(lake, "foreign")
    for _ in range(5):
        table.append(rows)
        assert one_round(lake, "foreign", scans=20) == []
    assert "another engine" in explain(lake, "foreign")["partitions"][0]["reason"]


@contextlib.contextmanager
def eager_agent(server, tables, decisions):
    """Scans the tables and runs their rounds, over and over, and ends by killing the server."""

    def tend():
        with contextlib.suppress(requests.RequestException):
            while True:
                for table in tables:
                    decisions.extend((table, d["by"]) for d in one_round(server, table, scans=3))
                time.sleep(0.01)

    for table in tables:
        watch(server, table, scans=1)
    thread = threading.Thread(target=tend)
    thread.start()
    try:
        yield
        assert thread.is_alive()
    finally:
        server.kill()
        thread.join()
    server.start()


FLOATS = ["null", "'nan'", "'-inf'", "-0.0", "1.5", "7"]
FILTERS = ["true", "x is null", "isnan(x)", "x > 2", "x <= 1.5", "p is null", "p = 1 and x <> 7"]


def random_changes(rng, first):
    """Statements for a table whose name is left open."""
    for n in range(first, first + 8):
        rows = [f"({n}, {rng.choice(['null', 1])}, {rng.choice(FLOATS)}::double)" for _ in range(3)]
        yield f"insert into {{}} values {', '.join(rows)}"
        if n % 4 == 1:
            yield f"update {{}} set x = {rng.choice(FLOATS)}::double where n = {rng.randrange(n)}"
        if n % 4 == 3:
            yield f"delete from {{}} where n = {rng.randrange(n)} and {rng.choice(FILTERS)}"


def answers(server, table):
    queries = [f"select n, p, x::varchar from {table} where {f} order by all" for f in FILTERS]
    return results(server, *queries)


@pytest.mark.parametrize("seed", SEEDS)
def test_answers_and_replay_survive_appends_edits_and_crashes(start_server, seed):
    rng, server = random.Random(seed), start_server(ON_REQUEST)
    eager = "'compaction.rewrite-cost-percent' = '6'"
    for table in ("tended", "twin"):
        server.sql(f"create table {table} (n int, p int, x double) partitioned by (p)")
    server.create_table_topic("odd", 2)
    convert(server, "odd")
    results(server, *(f"alter table {t} set tblproperties ({eager})" for t in ("tended", "odd")))
    sent, decisions, deleted = [], [], 0

    def ingest(files):
        for _ in range(files):
            records = [odd_records.record(rng_of_records, 2) for _ in range(10)]
            send_records(server, "odd", records)
            sent.extend(records)
            convert(server, "odd")

    rng_of_records = random.Random(seed)
    for life in range(3):
        changes = list(random_changes(rng, 8 * life))
        results(server, *(change.format("twin") for change in changes))
        decisions.clear()
        with eager_agent(server, ["tended", "odd"], decisions):
            producer = threading.Thread(target=ingest, args=[6])
            producer.start()
            results(server, *(change.format("tended") for change in changes))
            assert answers(server, "tended") == answers(server, "twin")
            producer.join()
            wait_until(lambda: {("tended", "agent"), ("odd", "agent")} <= set(decisions), "merges")
            (edit,) = server.sql(f"delete from odd where _kafka_offset = {life}")
            deleted += edit["rows"]
            # This gives the agent work, in the middle of which the server may die.
            ingest(1)
            time.sleep(rng.random() * 0.05)

        assert answers(server, "tended") == answers(server, "twin")
        places = "select count(*) as n, count(distinct (_kafka_partition, _kafka_offset)) from odd"
        assert values(server.sql(places)) == [(len(sent) - deleted,) * 2]
    assert len(sent) == 3 * 70 and len(live_files(server, "tended")) < len(
        live_files(server, "twin")
    )
    assert load(server, "tended").scan().to_arrow().num_rows == len(answers(server, "twin")[0])
    server.await_only_parquet("odd")
    fields = ("partition", "timestamp", "key", "headers", "value")
    assert [
        (m.partition(), m.timestamp()[1], m.key(), m.headers() or [], m.value())
        for m in server.read_all("odd")
    ] == [tuple(map(record.get, fields)) for record in sorted(sent, key=lambda r: r["partition"])]
    assert_no_fallback(server)
