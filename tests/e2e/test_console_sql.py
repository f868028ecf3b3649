"""The SQL box: its rights, its limits, and that it reaches nothing but tables.

The files and the other host that it must not reach are the tests' own.
"""

import http.client
import json
import os
import select
import socket
from pathlib import Path

import pytest

from certificates import make_certificates
from harness import Server, acl_of, wait_until

ENDLESS = "select sum(hash(range)) from range(1000000000000000)"


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sql-box")
    settings = {"auth.enable": "true", "console.sql.memory.bytes": 256 << 20}
    server = Server(folder, settings | make_certificates(folder)).start()
    server.ca_file = server.settings["tls.ca.file"]
    server.admin("POST", "sql", {"sql": "create table t as select 7 as n; create table u (n int)"})
    yield server
    server.stop()


def post(server, sql, **options):
    return server.http("POST", "/admin/v1/sql", json={"sql": sql}, **options)


def rows(server, sql):
    return server.admin("POST", "sql", {"sql": sql})["results"][-1]["rows"]


def refusal(server, sql):
    reply = post(server, sql)
    assert reply.status_code == 400, (sql, reply.text)
    return reply.json()["error"]["message"]


def test_a_script_gives_its_results_up_to_an_error(lake):
    script = "select null as a, ';' as a; explain from t at (timestamp => now()); from nowhere"
    reply = post(lake, script).json()
    assert reply["results"][0]["rows"] == [[None, ";"]]
    assert "PARQUET" in reply["results"][1]["plan"]
    assert "nowhere" in reply["error"]["message"]
    for body in ({}, {"sql": 1}, {"sql": "select 1", "rows": 5}):
        assert lake.http("POST", "/admin/v1/sql", json=body).status_code == 400
    assert post(lake, " " * 2**20).status_code == 413


def test_it_has_the_rights_of_the_user_at_their_address(lake):
    ann = lake.add_user("ann", "read table default.t", "all table default.u")
    assert rows(ann, "insert into u from t; update u set n = n + 1; from u") == [["8"]]
    assert "ann may not" in refusal(ann, "delete from t")
    assert rows(lake, "from t") == [["7"]]

    bob = lake.add_user("bob", "describe table default.t")
    # The child connects from the server's address, and must not get what is granted to that.
    acl = acl_of("bob", "read table default.t") | {"host": "127.0.0.1"}
    lake.admin("POST", "acls", {"add": [acl]})
    assert rows(bob, "from t") == [["7"]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", connect_from("127.0.0.2"))
        assert "bob may not" in refusal(bob, "from t")


def connect_from(host):
    connect = socket.socket.connect

    def bind_and_connect(self, address):
        self.bind((host, 0))
        connect(self, address)

    return bind_and_connect


def test_it_reaches_no_file_and_no_other_host(lake, tmp_path):
    private, pipe, made = tmp_path / "private.csv", tmp_path / "pipe.csv", tmp_path / "made.json"
    private.write_text("n\n123456789\n")
    os.mkfifo(pipe)
    lake.s3().create_bucket(Bucket="other")
    lake.s3().put_object(Bucket="other", Key="a.csv", Body=private.read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as mock:
        host = f"127.0.0.1:{mock.getsockname()[1]}"
        profile = f"enable_profiling(save_location := '{made}')"
        secret = f"create secret other (type s3, endpoint '{host}', use_ssl false)"
        refusals = {
            f"from '{private}'": "Permission",
            f"insert into u from '{pipe}'": "Permission",
            f"from 'http://{host}/a.parquet'": "Permission",
            "from 's3://other/a.csv'": "not allowed",
            "from 's3://warehouse/../other/a.csv'": "not allowed",
            'from "s3://warehouse/../other/a".csv': "not allowed",
            f"from read_text('{private}')": "read_text is not allowed",
            f"from query('from glob(''{tmp_path}/*'')')": "query is not allowed",
            f"from t at (version => (from {profile}))": "enable_profiling is not allowed",
            f"insert into u values ((pivot {profile} on n in (1)))": "is not allowed",
            "from duckdb_secrets()": "duckdb_secrets is not allowed",
            f"copy t to '{made}'": "not allowed",
            f"copy u from '{private}'": "not allowed",
            f"set temp_directory = '{tmp_path}'": "not allowed",
            f"attach '{made}'": "not supported",
            f"install spatial from 'http://{host}'": "not supported",
            f"load '{private}'": "not supported",
            f"export database '{made}'": "not supported",
            secret: "not supported",
            f"select $$;$$ /* {secret} */": "semicolon",
            "select getenv('PATH')": "getenv",
        }
        messages = {sql: refusal(lake, sql) for sql in refusals}
        assert {sql: text for sql, text in messages.items() if refusals[sql] not in text} == {}
        assert "123456789" not in str(messages)
        assert not select.select([mock], [], [], 0)[0]
    assert not made.exists()
    settings = "current_setting('lock_configuration'), current_setting('enable_external_access')"
    assert rows(lake, f"select {settings}") == [["true", "false"]]


def test_what_is_run_is_what_was_checked(lake):
    """Neither a string that DuckDB ends elsewhere, nor the checks of CSV files, run other SQL."""
    lake.s3().put_object(Bucket="warehouse", Key="loose.csv", Body=b"n\nprivate\n")
    other = "select error('ran ' || count(*)) from duckdb_secrets()"
    reader = "read_csv('s3://warehouse/loose.csv', columns = {n: 'int'}, header = true)"
    refusals = {
        f"insert into u (n --\r) {other} /*\n) default values */": "not allowed",
        f"insert into u (a$b$) {other} /* $b$) default values */": "double quotes",
        "select $1$ $1$": "double quotes",
        r"select e'a''\' as b --'": "E'' string",
        r"select 1e'\'": "E'' string",
        f"insert into u select {reader}": "Binder Error",
        f"update u set n = {reader}": "Binder Error",
    }
    messages = {sql: refusal(lake, sql) for sql in refusals}
    assert {sql: text for sql, text in messages.items() if refusals[sql] not in text} == {}
    assert "private" not in str(messages)
    usual = r"""select '\' as "a$b", $$'$$, $q$$$q$; select e'\t'""" + " -- one\r; select 2"
    results = lake.admin("POST", "sql", {"sql": usual})["results"]
    assert [result["rows"] for result in results] == [[["\\", "'", "$"]], [["\t"]], [["2"]]]


def test_a_table_outside_the_warehouse_can_be_read(lake):
    lake.s3().create_bucket(Bucket="elsewhere")
    schema = lake.admin("GET", "tables/default/t")["schema"]
    table = {"name": "away", "schema": schema, "location": "s3://elsewhere/away"}
    assert lake.http("POST", "/v1/namespaces/default/tables", json=table).ok
    assert rows(lake, "insert into away values (5); from away") == [["5"]]


def test_results_and_memory_are_limited(lake):
    many, after = lake.admin("POST", "sql", {"sql": "from range(1e12::long); from t"})["results"]
    assert (len(many["rows"]), many["cut"], after["rows"], after["cut"]) == (10000, True, [], True)
    assert len(rows(lake, "select repeat('x', 1000000) from range(20)")) == 8
    assert "Out of Memory" in refusal(lake, "from range(1e9::long) order by hash(range)")
    # DuckDB does not count this.
    assert "more than 256 MiB" in refusal(lake, "select len(range(200000000))")


def children(server):
    return [it for it in Path("/proc").glob("[0-9]*") if parent_of(it) == str(server.process.pid)]


def parent_of(process):
    """None once it has ended."""
    try:
        state, parent = (process / "stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return None
    return None if state == "Z" else parent


def start_endless(server):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    headers = {"Content-Type": "application/json"}
    connection.request("POST", "/admin/v1/sql", json.dumps({"sql": ENDLESS}), headers)
    [child] = wait_until(lambda: children(server), "the child")
    wait_until(lambda: (child / "cmdline").read_bytes().startswith(b"streamlake\0"), "its program")
    return connection, child


def test_a_child_inherits_nothing_and_outlives_nothing(server, tmp_path):
    server.stop()
    server.settings["console.sql.concurrency"] = 1
    with (tmp_path / "inherited").open("w") as inherited:
        environment = os.environ | {"DATABASE_PASSWORD": "private"}
        server.start(env=environment, pass_fds=[inherited.fileno()])
    connection, child = start_endless(server)
    assert (child / "cmdline").read_bytes() == b"streamlake\0console\0sql\0"
    variables = (child / "environ").read_bytes().split(b"\0")[:-1]
    assert all(variable.startswith(b"TMPDIR=") for variable in variables)
    assert not [fd for fd in (child / "fd").iterdir() if tmp_path in fd.resolve().parents]
    assert post(server, "select 1").status_code == 503
    connection.close()
    wait_until(lambda: post(server, "select 1").ok, "the end of a child whose client has left")

    for end in (server.stop, server.kill):
        connection, child = start_endless(server)
        end()
        wait_until(lambda child=child: parent_of(child) is None, "the child's end", 30)
        connection.close()
        server.settings["console.sql.timeout.ms"] = 300 if end == server.kill else 600000
        server.start()
    assert "ran for more than 0.3 s" in refusal(server, ENDLESS)
    assert children(server) == []

    assert post(server, "select 1", headers={"Origin": "http://localhost:1"}).status_code == 403
    form = server.http("POST", "/admin/v1/sql", data='{"sql": "select 1"}')
    assert "Content-Type" in form.json()["error"]["message"]
