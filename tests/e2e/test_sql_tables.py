"""Defining, altering, dropping and looking at tables, from SQL and from the table commands."""

import time

import pytest

from harness import problem_of, wait_until
from sql_tools import objects_of, refusal, results, shared_server, stored_files, values
from table_tools import fill, load, send

lake = pytest.fixture(scope="module")(shared_server)


def test_a_definition_reads_back_as_it_was_given(lake):
    columns = (
        "(id long NOT NULL COMMENT 'it''s the key', \"a b\" decimal(9, 2), ts timestamptz, "
        "f fixed[4], o struct<n int NOT NULL, l list<string NOT NULL>>, m map<string, list<uuid>>) "
        "PARTITIONED BY (day(ts), bucket(8, id), o.n)"
    )
    duckdb_style = (
        "(id BIGINT not null comment 'it''s the key', \"a b\" numeric(9,2), "
        "ts timestamp with time zone, f fixed(4), "
        "o STRUCT(n INTEGER NOT NULL, l array<varchar(5) not null>), m MAP(text, uuid[]),) "
        "using iceberg partitioned by (days(TS), bucket(id, 8), identity(o.n))"
    )
    for name, text in [("shown", columns), ("styled", duckdb_style)]:
        _, (shown,), properties, described = results(
            lake,
            f"create table {name} {text} tblproperties ('a' = 'b''c', x.y = 12)",
            f"show create table {name}",
            f"show tblproperties {name}",
            f"describe {name}",
        )
        assert shown["statement"].startswith(
            f'CREATE TABLE "default".{name} {columns} TBLPROPERTIES ('
        )
        assert {("a", "b'c"), ("x.y", "12")} <= set(values(properties))
        assert [row[:3] for row in values(described)[:2]] == [
            ("id", "BIGINT", "NO"),
            ("a b", "DECIMAL(9,2)", "YES"),
        ]
    assert [field.name for field in load(lake, "shown").spec().fields] == [
        "ts_day",
        "id_bucket_8",
        "o.n",
    ]

    (table,) = objects_of(lake, "table", "describe", "default.shown")
    assert (table["rows"], table["partitioned_by"]) == (0, "day(ts), bucket(8, id), o.n")
    assert table["columns"][0] == {
        "column": "id",
        "type": "long",
        "required": True,
        "comment": "it's the key",
    }
    assert b"map<string, list<uuid>>" in lake.cli("table", "describe", "SHOWN").stdout


def test_a_query_gives_a_table_its_types(lake):
    lake.sql(
        "create table inferred as select 1::tinyint a, sum(2) b, 3::ubigint c, '{}'::json d, "
        "'x'::enum('x', 'y)') e, [1, 2]::int[2] f, {\"g h\": map {1: 2.5}} g, null h"
    )
    (table,) = objects_of(lake, "table", "describe", "inferred")
    assert [column["type"] for column in table["columns"]] == [
        *("int", "decimal(38, 0)", "decimal(20, 0)", "string", "string", "list<int>"),
        *('struct<"g h" map<int, decimal(2, 1)>>', "int"),
    ]
    assert values(lake.sql("from inferred")) == [
        (1, 2, 3, "{}", "x", [1, 2], {"g h": {"1": 2.5}}, None)
    ]


def test_bad_definitions_are_refused_and_leave_no_table(server):
    server.sql("create table t (a int, o struct(x int), l int[]) partitioned by (a)")
    server.sql("insert into t values (1, {x: 2}, [3])")
    for statement, cause in {
        "create table T (a int)": "default.t already exists",
        "create table u": "expected columns in brackets",
        "create table u (a int, A int)": "A is there twice",
        "create table u (a interval)": "no type for interval",
        "create table u (a decimal(40, 1))": "from 1 to 38",
        "create table u (a int primary key)": "no constraint but NOT NULL",
        "create table u (a int" + "[]" * 100 + ")": "nested at most",
        "create table u (a int) partitioned by (b)": "no column b",
        "create table u (a int) partitioned by (day(a))": "day",
        "create table u (a int) partitioned by (week(a))": "not a partition transform",
        "create table u as select interval 1 day x": "cast the column x",
        "create table u as select i, error('late') e from range(3) r(i)": "late",
        "create table nowhere.u (a int)": "namespace nowhere does not exist",
        "alter table t add column A int": "already exists",
        "alter table t add column a.b int": "a is not a struct",
        "alter table t drop column o.x": "last column",
        "alter table t drop column a": "partition",
        "alter table t rename column l.element to e": "only the type",
        "alter table t alter column o.x type string": "cannot move or change its type",
        "alter table t add b int, drop nope": "no column nope",
        "alter table t drop partition field bucket(2, a)": "not partitioned by",
        "drop table u": "default.u does not exist",
    }.items():
        assert cause in refusal(server, statement), statement
    assert values(server.sql("show all tables")) == [("default", "t")]
    assert len(load(server, "t").schemas()) == 1


def test_nested_columns_change_by_id(lake):
    *_, rows, filtered = results(
        lake,
        "create table nest (id int, o struct(a int, b float), l struct(n int)[], "
        "m map(text, struct(v int)))",
        "insert into nest values (1, {a: 1, b: 0.5}, [{n: 1}, null], map {'k': {v: 1}}), "
        "(2, null, null, null)",
        "alter table nest rename column o.a to was_a, add column o.a string first",
        "alter table nest alter column o.b type double, alter id set data type bigint",
        "alter table nest add column l.extra int, drop column l.element.n",
        "alter table nest add columns (l.n int after extra, z date comment 'new')",
        "alter table nest rename m.value.v to w",
        "alter table nest alter column z first",
        "alter table nest add column if not exists z int, drop column if exists nope",
        "insert into nest (id, o, l) values (3, {a: 'x', was_a: 3, b: 1.5}, [{extra: 4, n: 5}])",
        "update nest set z = '2026-01-01' where id = 2",
        "insert into nest (id) values (5000000000)",
        "from nest where id < 5 order by id",
        "select id from nest where o.was_a = 1 or o.a = 'x' order by 1",
    )
    assert values(rows) == [
        (
            None,
            1,
            {"a": None, "was_a": 1, "b": 0.5},
            [{"extra": None, "n": None}, None],
            {"k": {"w": 1}},
        ),
        ("2026-01-01", 2, None, None, None),
        (None, 3, {"a": "x", "was_a": 3, "b": 1.5}, [{"extra": 4, "n": 5}], None),
    ]
    assert values(filtered) == [(1,), (3,)]


def test_partitioning_and_properties_change(lake):
    insert = "insert into evolve select i, date '2026-01-30' + i::int from range(4) r(i)"
    found = results(
        lake,
        "create table evolve (i long, d date) tblproperties ('a' = '1', 'b' = '2')",
        *("alter table evolve add partition field month(d) as m", insert),
        *("alter table evolve replace partition field m with day(d)", insert),
        *("alter table evolve set partitioned by (truncate(3, i), month(d))", insert),
        *("alter table evolve drop partition field truncate(3, i)", insert),
        *("alter table evolve reset partitioned by", insert),
        "alter table evolve set tblproperties ('a' = '3'), unset tblproperties ('b')",
        "select count(*) from evolve where d = '2026-02-01'",
    )
    assert [rows[0]["files_added"] for rows in found[2:11:2]] == [2, 4, 3, 2, 1]
    assert values(found[-1]) == [(5,)]
    properties = load(lake, "evolve").properties
    assert (properties["a"], "b" in properties) == ("3", False)


def test_namespaces(server):
    found = results(
        server,
        "create namespace sales; create schema if not exists SALES; create schema sales.eu",
        "create table Sales.EU.t as select 1 a; create table t as select 2 a",
        "show namespaces; show schemas in sales",
        "select t.a, d.a d from sales.eu.t, default.t d",
        "use sales.eu; update t set a = a + 10",
        "alter table t rename to u; show tables; from u",
        "alter table u rename to sales.v; use default; drop namespace sales.eu",
        "show tables from sales; show all tables",
    )
    assert values(found[2]) == [("default",), ("sales",), ("sales.eu",)]
    assert values(found[3]) == [(1, 2)]
    assert values(found[5]) == [("sales.eu", "u"), (11,)]
    assert values(found[7]) == [("sales", "v"), ("default", "t"), ("sales", "v")]
    assert "not empty" in refusal(server, "drop namespace sales")
    assert "sales.eu does not exist" in refusal(server, "use sales.eu")


def test_time_travel(lake):
    first = lake.sql("create table past as select 1 a")[0]["snapshot_id"]
    (snapshot,) = objects_of(lake, "table", "history", "past")
    wait_until(
        lambda: time.time() * 1000 > load(lake, "past").metadata.last_updated_ms + 1, "a later time"
    )
    lake.sql("alter table past rename a to b; update past set b = 2")
    load(lake, "past").manage_snapshots().create_tag(first, "v1").commit()
    then = snapshot["time"]
    for table in [
        f"past at (version => {first})",
        f"past p at (timestamp => '{then}')",
        f"default.past version as of {first} p",
        "past for version as of 'v1' as p",
        f"past timestamp as of '{then}' where true",
        f"(from past for system_time as of timestamp '{then}' + interval 0 day)",
    ]:
        assert lake.sql(f"from {table}") == [{"a": 1}], table
    assert lake.sql("select a, b from past version as of 'v1' old, past") == [{"a": 1, "b": 2}]
    assert "snapshot" in refusal(lake, "from past version as of 12")
    assert "snapshot" in refusal(lake, "from past timestamp as of now() - interval 1 day")

    replaced = (
        "create or replace table past partitioned by (c) as "
        "select a + 2 c from past version as of 'v1'"
    )
    assert values(lake.sql(f"{replaced}; from past; from past version as of {first}"))[1:] == [
        (3,),
        (1,),
    ]
    history = objects_of(lake, "table", "history", "past")
    assert [(row["operation"], row["total_records"], row["current"]) for row in history] == [
        ("append", 1, False),
        ("overwrite", 1, False),
        ("overwrite", 1, True),
    ]
    assert (history[0]["snapshot_id"], history[0]["refs"]) == (first, ["v1"])


def test_drop_is_soft_until_purged(server):
    server.sql("create table t as select 1 a; drop table t; drop table if exists t")
    assert "does not exist" in refusal(server, "from t")
    assert [row["name"] for row in objects_of(server, "table", "list", "--dropped")] == ["t"]
    server.sql("create table t as select 2 a")
    assert "exists" in problem_of(server.cli("table", "undrop", "t", check=False))
    assert objects_of(server, "table", "undrop", "t", "--as", "old") == [
        {"undropped": "default.old"}
    ]
    assert server.sql("from old; from t") == [{"a": 1}, {"a": 2}]

    locations = [server.admin("GET", f"tables/default/{name}")["location"] for name in ("t", "old")]
    assert all(stored_files(server, location) for location in locations)
    server.sql("drop table t purge; drop table old; drop table old purge")
    assert objects_of(server, "table", "list", "--dropped") == []
    wait_until(lambda: not any(stored_files(server, at) for at in locations), "the files to go")


def test_a_topic_is_deleted_with_its_table(server):
    fill(server, "web.log", [{"id": 1}])
    send(server, "web.log", [{"id": 2}])
    (deleted,) = objects_of(server, "topic", "delete", "web.log", "--drop-table")
    assert deleted["dropped_table"] == "default.web_log"
    assert objects_of(server, "table", "list") == []
    server.cli("table", "undrop", "web.log")
    assert values(server.sql("select id from web_log order by 1")) == [(1,), (2,)]
