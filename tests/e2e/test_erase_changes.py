"""`streamlake erase` on tables whose files, columns or topics have changed."""

import http.server
import threading

import pytest
import requests

from cluster import Cluster
from harness import run
from records import produce, replay
from sql_tools import live_files, shared_server
from table_tools import convert, load
from test_erase import MANUAL, SECRET, erase, fill, history, others
from traces import traces

lake = pytest.fixture(scope="module")(shared_server)


def send(server, topic, *files):
    sent = {}
    for values in files:
        sent |= produce(server.producer(), topic, [(0, None, value) for value in values])
        convert(server, topic)
    return sent


def create(server, topic, *files):
    server.create_table_topic(topic, 1, MANUAL)
    return send(server, topic, *files)


def shown(server, table):
    return [row["n"] for row in server.sql(f"SELECT n FROM {table} ORDER BY n")]


def offsets(server, topic):
    return sorted(offset for _, offset in replay(server, topic))


def ever_shown(server, table):
    return sorted({row["n"] for rows in history(load(server, table)).values() for row in rows})


def test_matches_in_several_files_of_one_hold(server):
    # Some of these files lose a few rows, and some lose all.
    server.create_table_topic("people", 2, MANUAL | {"table.partition.by": "truncate(4, n)"})
    sent = fill(server, "people", [*range(24), 33], range(40, 60))
    server.await_only_parquet("people")
    assert erase(server, "people")["table_rows"] == 6
    assert traces(server, SECRET) == set()
    assert replay(server, "people") == others(sent)


def test_matches_in_the_files_of_a_layout(lake, tmp_path):
    sent = create(lake, "laid", [{"n": n, "due": n * 37 % 1000} for n in range(8000)])
    lake.await_only_parquet("laid")
    with load(lake, "laid").transaction() as transaction:
        transaction.set_properties({"layout.min-file-size-bytes": "4000"})
    queries = (f"SELECT n FROM laid WHERE due BETWEEN {n} AND {n + 99};" for n in (0, 400, 800))
    (tmp_path / "queries.sql").write_text("\n".join(queries))
    lake.cli("table", "optimize", "laid", "--workload", tmp_path / "queries.sql")
    assert len(live_files(lake, "laid")) > 1
    assert erase(lake, "laid", "n < 100")["table_rows"] == 100
    assert replay(lake, "laid") == {at: record for at, record in sent.items() if at[1] >= 100}


@pytest.mark.parametrize(
    ("name", "values", "retypes", "nulls", "match"),
    [
        ("by_itself", [1, 2, 3.5], [], "v IS NULL", "v = 2"),
        ("sibling", [1, 2, "3"], ["v long"], "v IS NULL", "v = 2"),
        ("folded", ["a", 2, "c"], ["v string"], "v IS NULL", "v = '2'"),
        ("twice", [1, 2, 3.5], ["v decimal(5,1)"], "v IS NULL", "v = 2"),
        ("nested", [{"x": [1]}, {"x": [2]}, {"x": [0.5]}], [], "v.x IS NULL", "v.x[1] = 2"),
        (
            "mapped",
            [{"a": 1}, {"b": 2}, {"a": 3}],
            ["v map<string,long>"],
            "v IS NULL",
            "v['b'] = 2",
        ),
    ],
)
def test_a_retyped_column_is_read_in_older_files(lake, name, values, retypes, nulls, match):
    records = [{"n": n, "v": value} for n, value in enumerate(values)]
    create(lake, name, records[:2])
    lake.sql(f"DELETE FROM {name} WHERE n = 1")
    send(lake, name, records[2:], [{"n": 3}])
    for words in retypes:
        lake.cli("table", "retype", name, *words.split())
    lake.await_only_parquet(name)

    assert erase(lake, name, nulls)["table_rows"] == 1
    assert (shown(lake, name), offsets(lake, name)) == ([0, 2], [0, 1, 2])
    assert erase(lake, name, match)["table_rows"] == 0
    assert shown(lake, name) == offsets(lake, name) == ever_shown(lake, name) == [0, 2]


def test_live_rows_stay_when_the_column_cannot_be_cast(lake):
    create(lake, "spelt", [{"n": 0, "v": "a"}, {"n": 1, "v": "b"}, {"n": 2}])
    lake.cli("table", "retype", "spelt", "v", "json")
    lake.await_only_parquet("spelt")
    erase(lake, "spelt", "v IS NULL")
    assert shown(lake, "spelt") == offsets(lake, "spelt") == ever_shown(lake, "spelt") == [0, 1]

    lake.sql("DELETE FROM spelt WHERE n = 1")
    (sentence,) = erase(lake, "spelt", """v = '"b"'""", status=1)["unreached"]
    assert "cannot be compared" in sentence
    assert shown(lake, "spelt") == offsets(lake, "spelt") == ever_shown(lake, "spelt") == [0]


def test_a_column_that_was_dropped_and_came_again(lake):
    create(lake, "again", [{"n": 0, "v": "a"}], [{"n": 1, "v": "b"}], [{"n": 2, "v": "c"}])
    lake.sql("ALTER TABLE again DROP COLUMN v")
    send(lake, "again", [{"n": 3, "v": "d"}])
    lake.sql("UPDATE again SET v = 'kept' WHERE n = 0")
    lake.sql("DELETE FROM again WHERE n = 1")
    lake.cli("table", "optimize", "again")
    lake.await_only_parquet("again")

    erase(lake, "again", "v = 'b'")
    assert offsets(lake, "again") == ever_shown(lake, "again") == [0, 2, 3]
    (sentence,) = erase(lake, "again", "v = 'c'", status=1)["unreached"]
    assert "dropped" in sentence
    assert shown(lake, "again") == [0, 2, 3]
    erase(lake, "again", "v IS NULL")
    assert shown(lake, "again") == offsets(lake, "again") == [0, 3]


def test_a_live_row_stays_whatever_its_other_forms_are(lake):
    create(lake, "forms", [{"n": 0}, {"n": 1}])
    first = load(lake, "forms").current_snapshot().snapshot_id
    lake.sql("ALTER TABLE forms ADD COLUMN v string")
    lake.sql("UPDATE forms SET v = 'undone' WHERE n = 0")
    load(lake, "forms").manage_snapshots().rollback_to_snapshot(first).commit()
    erase(lake, "forms", "v = 'undone'")
    assert shown(lake, "forms") == offsets(lake, "forms") == [0, 1]

    lake.sql("UPDATE forms SET v = 'filled' WHERE n = 0")
    erase(lake, "forms", "v IS NULL")
    assert shown(lake, "forms") == [0]


def test_earlier_forms_go_after_the_topic_is_deleted(lake):
    create(lake, "orphan", [{"n": 0, "v": "a"}, {"n": 1, "v": "b"}])
    lake.sql("UPDATE orphan SET v = 'forget' WHERE n = 1")
    lake.cli("topic", "delete", "orphan")
    erase(lake, "orphan", "v = 'forget'")
    assert ever_shown(lake, "orphan") == [0]


@pytest.mark.parametrize(("name", "lead"), [("same_ids", {}), ("other_ids", {"first": 1})])
def test_files_of_an_earlier_table_whose_column_has_another_type(lake, name, lead):
    create(lake, name, [lead | {"n": n, "v": v, "t": 1} for n, v in enumerate(["7", "8", "x"])])
    lake.await_only_parquet(name)
    lake.sql(f"DROP TABLE {name} PURGE")
    send(lake, name, [{"n": 3, "v": 9, "t": {"a": 1}}])
    erase(lake, name, "v = 7")
    assert offsets(lake, name) == [1, 2, 3]
    assert "cannot be compared" in erase(lake, name, "t IS NULL", status=1)["unreached"][0]
    assert offsets(lake, name) == [1, 2, 3]


def erase_until(server, table, where, changes):
    """Runs it through a proxy that fails after so many requests to remove something."""

    class Proxy(http.server.BaseHTTPRequestHandler):
        def forward(self):
            nonlocal changes
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            changes -= self.path.endswith(("/rows", "/records"))
            if changes < 0:
                return self.send_error(400)
            reply = requests.request(
                self.command, server.url + self.path, data=body, headers=self.headers, timeout=60
            )
            self.send_response(reply.status_code)
            self.send_header("Content-Type", reply.headers.get("Content-Type", ""))
            self.end_headers()
            return self.wfile.write(reply.content)

        do_GET = do_POST = forward  # noqa: N815

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02]).start()
        try:
            url = f"http://127.0.0.1:{proxy.server_port}"
            return run("erase", table, "--where", where, "--server", url)
        finally:
            proxy.shutdown()


@pytest.mark.parametrize("changes", [1, 2])
def test_a_rerun_finds_the_record_of_a_row_that_an_update_made_match(lake, changes):
    name = f"cut{changes}"
    lake.create_table_topic(name, 1, MANUAL | {"table.buffer.ms": "-1"})
    send(lake, name, [{"n": 0, "v": "a"}, {"n": 1, "v": "b"}])
    lake.sql(f"UPDATE {name} SET v = 'forget' WHERE n = 1")
    cut = erase_until(lake, name, "v = 'forget'", changes)
    erase(lake, name, "v = 'forget'")
    assert offsets(lake, name) == ever_shown(lake, name) == [0]
    assert b"run it again" in cut.stderr


def test_an_upsert_table_in_a_cluster(services, tmp_path):
    with Cluster(services, tmp_path, relayed=False) as cluster:
        cluster.add_nodes(2)
        cluster.await_serving()
        settings = {"table.buffer.ms": "-1", "table.mode": "upsert"}
        cluster.create_table_topic("people", 2, MANUAL | settings)
        sent = fill(cluster, "people", range(40), range(40, 80))
        (database,) = erase(cluster, "people", status=1)["unreached"]
        assert "VACUUM FULL" in database
        assert replay(cluster, "people") == others(sent)
        assert cluster.sql("SELECT count(*) n FROM people") == [{"n": 14}]
