"""INSERT, UPDATE, DELETE and MERGE leave what they leave in plain DuckDB."""

import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pyarrow
import pyarrow.parquet
import pytest

from harness import BINARY
from sql_tools import live_files, refusal, results, shared_server, stored_files, values
from table_tools import assert_replays, duckdb_rows, fill, plain_duckdb

lake = pytest.fixture(scope="module")(shared_server)

SEEDS = range(int(os.environ.get("STREAMLAKE_TEST_SEEDS", "3")))
LAYOUTS = ["", "(day(d))", "(bucket(3, k), truncate(1, s))", "(month(d), s)", "(truncate(20, k))"]
TYPES = {
    "k": "bigint",
    "n": "int",
    "s": "varchar",
    "d": "date",
    "x": "decimal(9,2)",
    "f": "double",
    "o": "struct(a int, l varchar[])",
}


class Statements:
    """Makes statements that mean the same to both sides, for a table whose columns change."""

    def __init__(self, seed, table):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.table = table
        self.extra = []
        self.added = 0

    def number(self):
        return self.random.randrange(-10, 60)

    def value(self, column):
        n = self.number()
        if self.random.random() < 0.1:
            return "NULL"
        return {
            "s": self.pick(["''", "'a'", "'ab'", "'b''; --'", "'é'"]),
            "d": f"'2026-0{n % 2 + 1}-0{n % 3 + 1}'",
            "x": f"{n}.25",
            "f": self.pick([f"{n}.5::double", f"{n}::double", "'nan'::double", "'inf'::double"]),
            "o": self.pick([f"{{a: {n}, l: ['p', NULL]}}", "{a: NULL, l: []}"]),
        }.get(column, str(n))

    def condition(self, of=""):
        n = self.number()
        tests = [
            *(f"{of}k < {n}", f"{of}k >= {n}", f"{of}k between {n} and {n + 9}", f"{of}k <> {n}"),
            *(f"{of}k % 5 = 1", f"{of}k in ({n}, 3, 30)", f"{of}n is null", f"{of}n > {n}"),
            *(f"{of}s = 'a'", f"{of}s like 'a%'", f"{of}s is distinct from 'a'", f"{of}s > 'a'"),
            *(f"{of}d = '2026-01-02'", f"{of}d < '2026-02-01'", f"{of}d is not null"),
            *(
                f"{of}x <= {n}.25",
                f"{of}f > {n}",
                f"{of}f < {n}",
                f"{of}o.a > {n}",
                f"{of}o is null",
            ),
            f"{of}n > (select avg(n) from {self.table})",
            f"case when {of}n > 9 then {of}k > 20 else false end",
            *(f"{of}{column} is null" for column in self.extra),
        ]
        return self.pick(["{}", "{} and {}", "{} and {}", "({} or {}) and {}", "not ({})"]).format(
            *self.random.sample(tests, 3)
        )

    def columns(self):
        return [*TYPES, *self.extra]

    def assignments(self, of="", more=()):
        chosen = self.random.sample(self.columns(), 2)
        computed = {
            "n": [f"{of}n + 1", f"{of}k", *more],
            "s": [f"upper({of}s)"],
            "k": [f"{of}k + 20"],
        }
        options = {c: [self.value(c), "default", *computed.get(c, []) * 2] for c in chosen}
        return ", ".join(f"{column} = {self.pick(options[column])}" for column in chosen)

    def source(self):
        keys = self.random.sample(range(-10, 60), 12)
        return "(values {}) src(key, v)".format(", ".join(f"({k}, {self.number()})" for k in keys))

    def insert(self):
        columns = self.pick([self.columns(), self.random.sample(self.columns(), 5)])
        rows = [", ".join(map(self.value, columns)) for _ in range(self.random.randrange(1, 15))]
        return f"insert into {self.table} ({', '.join(columns)}) values ({'), ('.join(rows)})"

    def insert_select(self):
        query = (
            f"select s, k + 1 as k, d, f from {self.table} where {self.condition()} and n % 2 = 0"
        )
        return f"insert into {self.table} by name {query}"

    def update(self):
        return f"update {self.table} set {self.assignments()} where {self.condition()}"

    def update_from(self):
        return (
            f"with c as (from {self.source()}) update {self.table} t "
            f"set {self.assignments('t.', ['c.v'])} from c where t.k = c.key"
        )

    def delete(self):
        return f"delete from {self.table} where {self.condition()} and {self.condition()}"

    def delete_using(self):
        return f"delete from {self.table} as t using {self.source()} where t.k = v and key < 20"

    def merge(self):
        clauses = [
            f"when matched and {self.condition('t.')} then delete",
            "when matched and v < 10 then do nothing",
            f"when matched then update set {self.assignments('t.', ['src.v'])}",
            "when not matched and v > 40 then insert (k, s) values (key, 'big')",
            "when not matched then insert (n, k, d) values (v, src.key, '2026-03-01')",
            "when not matched by source and t.k % 7 = 0 then delete",
            "when not matched by source and t.k < 0 then update set n = 0",
        ]
        chosen = [clause for clause in clauses if self.random.random() < 0.6] or clauses
        on = self.pick(["t.k = src.key", "t.k = key and t.d >= '2026-02-01'"])
        return f"merge into {self.table} t using {self.source()} on {on} {' '.join(chosen)}"

    def alter(self):
        self.added += 1
        if not self.extra or self.random.random() < 0.4:
            name = next(f"e{i}" for i in range(100) if f"e{i}" not in self.extra)
            self.extra.append(name)
            return f"alter table {self.table} add column {name} int"
        name = self.extra.pop(0)
        if self.random.random() < 0.5:
            return f"alter table {self.table} drop column {name}"
        self.extra.append(f"r{self.added}")
        return f"alter table {self.table} rename column {name} to r{self.added}"

    def next(self):
        kinds = [self.insert_select, self.update_from, self.delete_using, self.alter]
        return self.pick(kinds + [self.insert, self.update, self.delete, self.merge] * 2)()


@pytest.mark.parametrize("seed", SEEDS)
def test_random_statements_agree_with_duckdb(lake, seed):
    table = f"random{seed}"
    make = Statements(seed, table)
    plain = plain_duckdb()
    create = f"create table {table} ({', '.join(map(' '.join, TYPES.items()))})"
    plain.execute(create)
    script, expected = [create], [[]]
    for step in range(36):
        if step % 12 == 0 and (layout := LAYOUTS[(seed + step // 6) % len(LAYOUTS)]):
            script.append(f"alter table {table} set partitioned by {layout}")
            expected.append([])
        statement = make.insert() if step < 4 else make.next()
        counts = [count for (count,) in plain.execute(statement).fetchall()]
        condition = make.pick(["true", make.condition()])
        check = f"select t::varchar as whole from {table} t where {condition} order by 1"
        script += [statement, check]
        expected += [counts, duckdb_rows(plain, check)]
    script.append(f"select t::varchar as whole from {table} t order by 1")
    expected.append(duckdb_rows(plain, script[-1]))
    for at, rows in enumerate(results(lake, *script)):
        assert [row.get("rows", row) for row in rows] == expected[at], script[at - 1 : at + 1]


def test_only_files_with_matching_rows_are_rewritten(lake):
    lake.sql(
        "create table days partitioned by (day(at_)) as "
        "select i, timestamp '2026-01-01' + to_hours(i) at_ from range(120) r(i)"
    )
    location = lake.admin("GET", "tables/default/days")["location"]
    before = stored_files(lake, location)
    by_bounds, plan, by_count = results(
        lake,
        "delete from days where at_ < '2026-01-03'",
        "explain delete from days where at_::date = '2026-01-03'",
        "delete from days where day(at_) = 3",
    )
    assert values(by_bounds)[0][:3] == (48, 0, 2) and values(by_count)[0][:3] == (24, 0, 1)
    assert plan[0]["files_read"] == 0
    assert stored_files(lake, location) == before

    untouched = live_files(lake, "days")
    changes = results(
        lake,
        "update days set i = -i where i % 100 = 0",
        "delete from days where i in (101, 1000)",
        "merge into days using (select 102 i) s using (i) when matched then delete",
        "update days set i = 0 where i = 5000",
    )
    assert [row[:3] for (row,) in map(values, changes)] == [(1, 1, 1)] * 3 + [(0, 0, 0)]
    assert changes[-1][0]["snapshot_id"] is None
    assert len(untouched & live_files(lake, "days")) == 1
    assert values(lake.sql("truncate days; select count(*) from days"))[1] == (0,)


def test_a_file_of_nulls_is_distinct_from_a_value(lake):
    lake.sql("create table nulls as select null::text s; insert into nulls values ('a'), ('b')")
    assert lake.sql("delete from nulls where s is distinct from 'a' or s > 'a'")[0]["rows"] == 2


def test_a_condition_is_evaluated_once(lake):
    *_, (deleted,), (left,) = results(
        lake,
        "create table coin as from range(2000) r(i)",
        "delete from coin where random() < 0.5",
        "select count(*) n, count(distinct i) kinds from coin",
    )
    assert 0 < deleted["rows"] == 2000 - left["n"] == 2000 - left["kinds"] < 2000


def test_merge_takes_whole_rows(lake):
    upsert = (
        "merge into star t using {} on t.k = s.k "
        "when matched then update {} when not matched then insert {}"
    )
    *_, rows = results(
        lake,
        "create table star as select 1 k, 10 a, 100 b",
        upsert.format("(values (101, 1, 11), (202, 2, 22)) s(b, k, a)", "set *", "*"),
        upsert.format("(values (2, 23, 203), (3, 33, 303)) s(k, x, y)", "", ""),
        upsert.format("(values (304, 3), (404, 4)) s(b, k)", "by name", "by name"),
        upsert.format(
            "(values (4), (5)) s(k)", "set t.a = 44, (k, b) = (s.k, 0)", "values (k, 55, default)"
        ),
        "from star order by k",
    )
    assert values(rows) == [(1, 11, 101), (2, 23, 203), (3, 33, 304), (4, 44, 0), (5, 55, None)]


def test_a_change_that_fails_leaves_nothing(lake):
    lake.sql(
        "create table strict (k int not null, f fixed(2), o struct<a: int not null>) "
        "partitioned by (k); insert into strict (k) values (1), (2)"
    )
    many = "select i // 3000, if(i < 8999, 'ab', 'abc')::blob from range(9000) r(i)"
    for statement, cause in {
        "insert into strict (k) values (null)": "NOT NULL",
        "update strict set k = null where k = 2": "k is required",
        "update strict set o = {a: null}": "o.a is required",
        f"insert into strict (k, f) {many}": "f takes 2 bytes, not 3",
        "update strict set k = 'x'": "Could not convert",
        "update strict set k = 1, K = 2": "set twice",
        "update strict set nope = 1": "no column nope",
        "update strict set o.a = 1": "struct_update",
        "delete from strict where": "expected an expression",
        "delete from strict were k = 1": 'near "k"',
        "delete from strict where k = 1) or (true": 'near ")"',
        "delete from strict returning k": 'near "returning"',
        "delete from nowhere": "default.nowhere does not exist",
        "insert into strict values (1)": "strict has 3 columns but 1 values",
        "insert into strict (k) values (1) on conflict do nothing": "use MERGE",
        "merge into strict t using (values (1), (1)) s(k) on t.k = s.k "
        "when matched then update set k = 5": "more than once",
    }.items():
        assert cause in refusal(lake, statement), statement
    about = lake.admin("GET", "tables/default/strict")
    assert (about["rows"], about["snapshots"]) == (2, 1)
    assert stored_files(lake, about["location"]) == live_files(lake, "strict")


def test_rows_come_from_files_and_pipes(lake, tmp_path):
    (tmp_path / "a.csv").write_bytes('\ufeffname;id\r\n"é;1";1\r\n'.encode())
    (tmp_path / "a.json").write_text('[{"id": 2, "name": "j"}]')
    pyarrow.parquet.write_table(pyarrow.table({"id": [3], "name": ["p"]}), tmp_path / "a.parquet")
    (tmp_path / "b.csv").write_text("4,007\n")
    results(
        lake,
        "create table loaded (id int, name string)",
        *(
            f"insert into loaded by name from '{tmp_path}/a.{end}'"
            for end in ("csv", "json", "parquet")
        ),
        f"copy loaded from '{tmp_path}/b.csv' (header false)",
    )
    merge = (
        "merge into loaded using read_csv('/dev/stdin') using (id) when not matched then insert *"
    )
    lake.cli("sql", merge, input=b"id,name\n4,old\n5,piped\n")
    lake.sql(f"copy (from loaded order by id) to '{tmp_path}/out.csv'")
    assert (tmp_path / "out.csv").read_text() == "id,name\n1,é;1\n2,j\n3,p\n4,007\n5,piped\n"


def test_columns_named_like_duckdbs_own(lake):
    *_, rows = results(
        lake,
        'create table odd as select 7 file_index, i file_row_number, 1 filename, 2 "c1", '
        '3 "a""b", 4 "change", 5 is_written, 6 rowid from range(3) r(i)',
        "delete from odd where file_row_number % 2 = 1",
        'update odd set "a""b" = file_index + change where file_row_number = 2',
        "from odd order by 2",
    )
    assert values(rows) == [(7, 0, 1, 2, 3, 4, 5, 6), (7, 2, 1, 2, 11, 4, 5, 6)]


def test_concurrent_writers_lose_no_update(lake):
    lake.sql("create table counts as select 0 k, 0 n")

    def work(writer):
        for turn in range(1, 5):
            yield "update counts set n = n + 1 where k = 0"
            yield (
                f"merge into counts using (select {turn} k) s using (k) "
                "when matched then update set n = n + 1 when not matched then insert values (k, 1)"
            )
            yield f"insert into counts values ({-turn}, {writer})"
        yield f"alter table counts set tblproperties ('writer{writer}' = 'done')"

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda writer: results(lake, *work(writer)), range(3)))
    assert values(lake.sql("from counts order by all")) == [
        *((k, writer) for k in range(-4, 0) for writer in range(3)),
        (0, 12),
        *((k, 3) for k in range(1, 5)),
    ]


def test_changes_to_a_topics_table_do_not_reach_its_consumers(lake):
    sent = [{"id": i, "user": {"name": f"u{i}"}} for i in range(9)]
    fill(lake, "events", sent[:3], sent[3:6], sent[6:])
    *_, rows = results(
        lake,
        "delete from events where id < 4",
        "update events set user = struct_update(user, name := 'gone') where id = 8",
        "select id, user.name from events where id in (0, 3, 4, 8) order by 1",
    )
    assert values(rows) == [(4, "u4"), (8, "gone")]
    assert "cannot be replaced" in refusal(lake, "create or replace table events as select 1 a")
    assert_replays(lake, "events", sent)


def peak_megabytes(server, statement):
    command = [BINARY, "sql", "--server", server.url, statement]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1000


def test_a_change_far_larger_than_its_memory(lake):
    """The rows come to 600 MB."""
    limited = "set threads = 2; set memory_limit = '100MB';"
    idle = peak_megabytes(lake, "select 1")
    for statement in [
        "create table big tblproperties ('write.target-file-size-bytes' = 500000) as "
        "select i, repeat(lpad(i::varchar, 10, '0'), 100) s from range(600000) r(i)",
        "update big set i = -i where i % 2 = 1",
    ]:
        assert peak_megabytes(lake, limited + statement) < idle + 300
    assert values(lake.sql("select count(*), sum(i) from big")) == [(600000, -300000)]
    sizes = [file["bytes"] for file in lake.admin("POST", "tables/default/big/plan", {})["files"]]
    assert len(sizes) > 3 and max(sizes) < 1000000
