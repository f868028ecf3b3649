"""`streamlake sql` gives what plain DuckDB gives on the same rows."""

import csv
import io
import json
import random

import pytest

from harness import Server, problem_of
from table_tools import assert_sql_agrees, duckdb_rows, fill, load, plain_duckdb, read_files, send


def event(i):
    value = {
        "score": i / 4 - 5,
        "id": i,
        "name": None if i % 7 == 0 else f"{'nN'[i % 2]}ame{i:02}",
        "digits": str(i),
        "at": f"2026-01-{i // 2 + 1:02}T{i % 2 * 12:02}:00:00Z",
        "ok": i >= 30,
        "user": None if i % 9 == 0 else {"id": i % 5, "age": i},
        "items": [{"n": n} for n in range(i % 3)],
    }
    if i >= 20:
        value["late"] = i
        value["user"] = {"id": i % 5, "age": i, "home": {"zip": i}}
        value["items"].append({"n": 9, "tags": ["x"]})
    return value


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """LakeBrain would merge the files that tests count."""
    server = Server(tmp_path_factory.mktemp("sql"), {"brain.enable": "false"}).start()
    try:
        fill(server, "t", *[list(map(event, range(at, at + 10))) for at in range(0, 40, 10)])
        fill(server, "users", *[[{"id": i, "city": f"city{i % 2}"}] for i in range(4)])
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="module")
def plain(lake):
    return plain_duckdb(t=read_files(lake, "t"), users=read_files(lake, "users"))


STATEMENTS = [
    "select * from t order by id",
    "select count(*) n from t",
    "select ok, count(*) n, avg(score) a, max(name) m from t group by all order by 1",
    "select t.id, city from t join users on t.user.id = users.id where t.id > 25 order by 1",
    "select t.id, city from t left join users u on t.id = u.id and u.id = 2 order by 1",
    "select t.id, u.id u from t full join users u on t.id = u.id where u.id is null order by 1",
    "select a.id, b.id b from t a join t b on a.id + 30 = b.id where a.id < 2 order by 1",
    "select a.id, b.id b from t a, t b where a.id = 1 and b.id = 39",
    "select a.id, count(*) n from t a, t b where a.id = 1 group by 1",
    "with c as (select * from t) select id from c where id = 1 union all "
    "select id from c where id = 35 order by 1",
    "with c as materialized (from t) select (select count(*) from c where id < 5) a, "
    "(select count(*) from c) b",
    "with t as (select 1 id) select * from t",
    "with recursive r(n) as (select id from t where id = 0 union all "
    "select t.id from r join t on t.id = n + 13) select * from r order by 1",
    "select id from t where id < 3 and score < (select max(score) from t) - 9.4 order by 1",
    "select id from t where id in (select id + 20 from users where city = 'city1') order by 1",
    "select id from t a where id > 30 and not exists (from t b where b.id = a.id - 35) order by 1",
    "select id from t where id < 12 except select id from t where id > 2 order by 1",
    "select * from (select id, row_number() over (order by id) r from t) where id = 25",
    "select * from (select id from t order by id limit 12) where id > 9 order by 1",
    "select id, late from t order by late desc nulls first, id limit 3 offset 19",
    "select count(*) n from (from t limit 15)",
    "select id, unnest(items, recursive := true) from t where id in (2, 22) order by 1, 2",
    "select user.home.zip, user from t where id in (9, 10, 20) order by id",
    "select id, id, 1 as id from t where id = 3",
    "select count(*) n from query_table('t') a, t b where b.id = 1",
    "select count(*) n from T where ID = 1",
    "select min(id) a, max(id) b, count(late) c from t",
    "select ';' a, 'it''s -- default.t' b /* ; */, $$;$$ c, e'\\';' d",
]
CONDITIONS = [
    *("id = 10", "id <> 10", "id >= 19", "id < 10", "id between 9 and 10", "not (id > 9)"),
    *("id in (1, 35)", "id not in (1, 35)", "id in (1, null)", "id = 1 or id = 35"),
    *("id < 2 or id > 37", "id = 1 or name = 'Name35'", "id = 1 or late is null", "id = null"),
    *("id > 9.5", "id = 10.0", "id + 1 = 10", "-id < -29", "id::varchar = '5'", "id % 10 = 0"),
    *("id < 9223372036854775807", "id < 18446744073709551614", "id::tinyint = 12"),
    *("score = 0", "score <= -2.5", "score < 'nan'::double", "score > '-inf'::double"),
    *("score::int = 2", "score::float > 2.2", "score in (-5, 4.75)", "score > 1e-320"),
    *("name is null", "name is not null", "name is distinct from 'name02'", "name > 'name2'"),
    *("name like 'name1%'", "name ilike 'NAME1%'", "name like '%5'", "lower(name) = 'name11'"),
    *("name collate nocase = 'NAME12'", "name collate nocase < 'NAME12'", "name > ''"),
    *("digits::int > 25", "digits > '4'", "try_cast(name as int) is null", "digits = 12"),
    *("\"at\" >= '2026-01-15'", "\"at\"::date = '2026-01-06'", '"at" < now() - interval 1 day'),
    *("\"at\" < timestamp '2026-01-06 00:00:01'", "\"at\" < 'infinity'", 'day("at") = 11'),
    *("\"at\" = '2026-01-06 02:00:00+02'", "date_trunc('day', \"at\") = '2026-01-05'"),
    *("ok", "not ok", "ok = true", "ok is not true", "late is null", "late is not null"),
    *("late > 25", "coalesce(late, 0) = 0", "user is null", "user.age is null", "user.age = 11"),
    *("user.age::varchar < '2'", "user.age::double > 30.5", "user.home.zip = 31"),
    *("user.home is null", "user.home.zip is null", "user.id in (1, 4)", "items[1].n = 9"),
    *("_kafka_offset >= 30", "_kafka_partition = 0", "_kafka_key is null", "_text = 'x'"),
    # Constants that make the plan hard to read as JSON.
    "id = 35 and name <> 'a' || chr(0)",
    "user.age >= 35 and id::hugeint * 10000000000000000000 > 9999999999999999999",
    "id > 30 and hash(id) <> 9300000000000000000::ubigint",
]


def test_statements(lake, plain):
    found = lake.sql("".join(f"{statement}; select true as done;" for statement in STATEMENTS))
    for statement in STATEMENTS:
        end = found.index({"done": True})
        assert found[:end] == duckdb_rows(plain, statement), statement
        del found[: end + 1]


def test_pushdown_never_loses_a_row(lake, plain):
    rng = random.Random(1)
    conditions = CONDITIONS + [
        "({}) {} ({})".format(
            rng.choice(CONDITIONS), rng.choice(["and", "or", "and not"]), rng.choice(CONDITIONS)
        )
        for _ in range(30)
    ]
    statements = [f"select list(id order by id) ids from t where {c}" for c in conditions]
    found = lake.sql(";".join(statements))
    for statement, row in zip(statements, found, strict=True):
        assert [row] == duckdb_rows(plain, statement), statement


def test_pushdown_skips_files(lake):
    cases = [
        ("id = 10", 1),
        ("id > 100", 0),
        ("id in (1, 35)", 2),
        ("id < 2 or id > 37", 2),
        ("id + 1 = 10", 1),
        ("score <= -2.5", 2),
        ("digits like '0%'", 1),
        ("\"at\" >= '2026-01-16'", 1),
        ("_ingested < now() - interval 1 day", 0),
        ("ok", 1),
        ("user.age = 11", 1),
        ("id is null", 0),
        ("id = 35 and name <> 'a' || chr(0)", 1),
        ("id > 30 and hash(id) <> 9300000000000000000::ubigint", 1),
    ]
    plans = lake.sql("".join(f"explain select count(*) from t where {c};" for c, _ in cases))
    total = lake.admin("GET", "tables/default/t")["bytes"]
    for (condition, files), plan in zip(cases, plans, strict=True):
        assert (plan["files_read"], plan["files_skipped"]) == (files, 4 - files), condition
        assert plan["bytes_read"] + plan["bytes_skipped"] == total, condition


def test_explain_shows_people_the_plan_too(lake):
    for words, detail in [("explain", "READ_PARQUET"), ("explain analyze", "Total Time")]:
        text = lake.cli("sql", f"{words} select name from t where id = 10").stdout.decode()
        assert text.splitlines()[1].split()[:2] == ["default.t", "1"] and detail in text


def test_odd_names(server):
    names = ['a"b', "it's", "a b", "a.b", "select", "漢", "filename", "file_row_number", "rowid"]
    names += ["*", "a;--", "%s", "_streamlake_row", "_streamlake_element_0", "t", "0"]
    first = {name: i for i, name in enumerate(names)}
    fill(server, "t", [first | {"o": [first]}], [{"o": [{"new": 1}], 'a"b': 50}])
    assert_sql_agrees(server, "t")
    assert server.sql('select "a.b" as x from t where "a""b" = 0 and rowid = 8') == [{"x": 3}]


def test_table_names(server):
    fill(server, "web.log-1", [{"id": 1}])
    fill(server, "other", [{"id": 2}], settings={"table.name": "logs.Events"})
    fill(server, "empty")
    for name in ("web_log_1", '"web.log-1"', "default.web_log_1", '"default".WEB_LOG_1'):
        assert server.sql(f"select id from {name}") == [{"id": 1}]
    assert server.sql("select id from logs.events") == [{"id": 2}]
    assert server.sql("select count(*) n from empty") == [{"n": 0}]
    assert server.sql("describe logs.events")[0]["column_type"] == "BIGINT"


def test_tables_whose_names_differ_only_in_case_are_never_confused(server):
    for number, name in enumerate(["logs.events", "logs.Events", "logs.other"]):
        fill(server, f"t{number}", [{"id": number}], settings={"table.name": name})
    assert server.sql("select id from logs.events; select id from logs.Events") == [
        {"id": 0},
        {"id": 1},
    ]
    both = "select a.id a, b.id b from logs.{} a, logs.{} b"
    assert server.sql(both.format("other", "OTHER")) == [{"a": 2, "b": 2}]
    problem = problem_of(server.cli("sql", both.format("events", "Events"), check=False))
    assert "logs.events and logs.Events" in problem and "letter case" in problem


def test_a_table_with_many_schemas(server):
    fill(server, "t")
    for i in range(30):
        send(server, "t", [{"o": {f"k{i}": i}}])
        server.admin("GET", "tables/default/t")
    assert len(load(server, "t").schemas()) == 31
    assert_sql_agrees(server, "t")


def test_formats(lake):
    statement = "select id, name, 'a,\"b\"' || chr(10) || chr(27) s from t where id < 2 order by 1"
    assert lake.cli("sql", statement).stdout.decode().splitlines() == [
        "id  name    s",
        '0   NULL    a,"b"\\n\\x1b',
        '1   Name01  a,"b"\\n\\x1b',
    ]
    text = lake.cli("sql", statement, "--format", "csv").stdout.decode()
    assert list(csv.reader(io.StringIO(text))) == [
        ["id", "name", "s"],
        ["0", "", 'a,"b"\n\x1b'],
        ["1", "Name01", 'a,"b"\n\x1b'],
    ]
    assert lake.cli("sql", "select id from t where id < 0", "--format", "csv").stdout == b"id\n"


def test_json_output_is_json_even_for_numbers_that_it_lacks(lake):
    statement = "select 'nan'::double a, ['-inf'::double] b, 'NaN \"Infinity\\' c, 1e308 * 10 d"
    line = lake.cli("sql", statement, "--format", "json").stdout
    assert json.loads(line, parse_constant=pytest.fail) == {
        "a": "NaN",
        "b": ["-Infinity"],
        "c": 'NaN "Infinity\\',
        "d": "Infinity",
    }


def test_csv_cells_cannot_be_formulas(lake):
    statement = "select '=1+1' \"=h\", '+a' b, '-a' c, '@a' d, -5 e, '-' f"
    text = lake.cli("sql", statement, "--format", "csv").stdout
    assert text == b"'=h,b,c,d,e,f\n'=1+1,'+a,'-a,'@a,-5,-\n"


def test_the_shell_reads_standard_input_and_stops_at_an_error(lake):
    script = b"select 1 a;; -- one; two\nselect\n count(*) a from t; /* a /* b; */ ; */ select 3 a"
    assert lake.cli("sql", "--format", "csv", input=script).stdout == b"a\n1\na\n40\na\n3\n"
    result = lake.cli("sql", "--format", "csv", input=b"select 1 a; oops; select 2", check=False)
    assert (result.returncode, result.stdout) == (1, b"a\n1\n")


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("create view v as select 1", "kind of create statement is not supported"),
        ("begin", "each statement commits by itself"),
        ("set s3_endpoint = ''", "the settings are memory_limit"),
        ("explain drop table t", "EXPLAIN takes a query"),
        ("explain analyze delete from t", "takes only a query"),
        ("explain select nmae from t", '"nmae" not found'),
        ("selec 1", 'syntax error at or near "selec"'),
        ("select 'open", "unterminated"),
        ("select * from missing", "missing does not exist"),
        ("select nmae from t", '"nmae" not found'),
        ("select name::int from t", "Could not convert"),
        ("select '\udcff'", "UTF-8"),
    ],
)
def test_a_failure_is_one_line_that_names_the_cause(lake, statement, complaint):
    result = lake.cli("sql", statement, check=False)
    assert complaint in problem_of(result) and result.stdout == b""
