"""`streamlake sql` and PyIceberg read what the other wrote; so do we with others' delete files."""

import uuid

import pyarrow
import pyarrow.compute
import pyarrow.parquet
import pytest
from pyiceberg import manifest
from pyiceberg.expressions import EqualTo

from engine_tools import COLUMNS, SAMPLES, cast, commit_deletes, describe_file, upload, with_ids
from sql_tools import live_files, results, shared_server, values
from table_tools import load

lake = pytest.fixture(scope="module")(shared_server)


def test_every_type_goes_both_ways(lake):
    flat = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
    required = flat.replace(", c", " not null, c")
    nested = f"s struct<{required}>, l list<struct<{flat}>>, m map<string, struct<{flat}>>"
    columns = f"n int, {flat}, {nested}"
    rows, expected = [], []
    for n in range(2):
        texts = {name: cast(kind, SAMPLES[kind][n][0]) for name, kind in COLUMNS.items()}
        packed = "{" + ", ".join(f"{name}: {text}" for name, text in texts.items()) + "}"
        rows.append(
            f"({n}, {', '.join(texts.values())}, {packed}, [{packed}], map {{'k': {packed}}})"
        )
        row = {name: SAMPLES[kind][n][1] for name, kind in COLUMNS.items()}
        expected.append({"n": n, **row, "s": row, "l": [row], "m": [("k", row)]})
    results(
        lake,
        f"create table ours ({columns}); create table theirs ({columns})",
        f"insert into ours values {', '.join(rows)}",
        "insert into ours (n, l, m) values (2, [], map {})",
    )
    expected.append(dict.fromkeys(expected[0]) | {"n": 2, "l": [], "m": []})
    read = load(lake, "ours").scan().to_arrow()
    assert sorted(read.to_pylist(), key=lambda row: row["n"]) == expected

    load(lake, "theirs").append(read.filter(pyarrow.compute.field("n") < 2))
    ours, theirs, *found = results(
        lake,
        "select t::varchar from ours t where n < 2 order by n",
        "select t::varchar from theirs t order by n",
        *(
            f"select n from {table} where {name} = {cast(kind, SAMPLES[kind][1][0])}"
            for table in ("ours", "theirs")
            for name, kind in COLUMNS.items()
        ),
    )
    assert values(ours) == values(theirs)
    assert found == [[{"n": 1}]] * 2 * len(COLUMNS)


def transforms_of(kind):
    family = kind.split("(")[0]
    yield "identity({})"
    if family not in ("boolean", "float", "double"):
        yield "bucket(2147483647, {})"
    if family in ("int", "long", "decimal", "string", "binary"):
        yield "truncate(3, {})"
    if family in ("date", "timestamp", "timestamptz"):
        yield from ("year({})", "month({})", "day({})")
    if family in ("timestamp", "timestamptz"):
        yield "hour({})"


def test_partition_values_are_pyicebergs(lake):
    pairs = [(kind, transform) for kind in SAMPLES for transform in transforms_of(kind)]
    columns = ", ".join(f"c{i} {kind}" for i, (kind, _) in enumerate(pairs))
    fields = ", ".join(transform.format(f"c{i}") for i, (_, transform) in enumerate(pairs))
    rows = [", ".join(cast(kind, SAMPLES[kind][n][0]) for kind, _ in pairs) for n in range(2)]
    *_, first, second, nulls = results(
        lake,
        "set TimeZone = 'Asia/Kathmandu'",
        f"create table parts ({columns}) partitioned by ({fields})",
        f"insert into parts values ({rows[0]})",
        f"insert into parts values ({rows[1]})",
        "insert into parts default values",
    )
    table = load(lake, "parts")
    partitions = {
        entry.snapshot_id: entry.data_file.partition
        for listed in table.current_snapshot().manifests(table.io)
        for entry in listed.fetch_manifest_entry(table.io)
    }
    # PyIceberg's Avro reader rounds doubles to floats, so those are taken from the server.
    at = pairs.index(("double", "identity({})"))
    planned = lake.admin("POST", "tables/default/parts/plan", {"ids": True})["files"]
    assert {file["partition"][at] for file in planned} == {0.1, -1e300, None}
    for i, field in enumerate(table.spec().fields):
        if i == at:
            continue
        kind = table.schema().find_type(field.source_id)
        for n, (done,) in enumerate([first, second]):
            value = EqualTo(f"c{i}", SAMPLES[pairs[i][0]][n][1]).bind(table.schema()).literal.value
            found = partitions[done["snapshot_id"]][i]
            found = found.bytes if isinstance(found, uuid.UUID) else found
            assert found == field.transform.transform(kind)(value), (pairs[i], n)
        assert partitions[nulls[0]["snapshot_id"]][i] is None


def test_their_schema_changes_and_odd_names(lake):
    lake.sql('create table moved (id int, "a b" struct("x.y" int, z int))')
    table = load(lake, "moved")
    rows = [{"id": i, "a b": {"x.y": i, "z": 7}} for i in (1, 2)]
    table.append(pyarrow.Table.from_pylist(rows, table.schema().as_arrow()))
    with table.update_schema() as change:
        change.delete_column(("a b", "z"))
        change.rename_column("id", "key")
    with table.update_schema() as change:
        change.add_column(("a b", "z"), table.schema().find_type("key"))
    assert lake.sql("delete from moved where key = 1; from moved")[1:] == [
        {"key": 2, "a b": {"x.y": 2, "z": None}}
    ]


def test_added_files_without_ids_follow_the_name_mapping(lake):
    lake.sql("create table mapped (a long, o struct(b long, c long))")
    table = load(lake, "mapped")
    table.add_files([upload(table, pyarrow.table({"o": [{"c": 3, "b": 2}] * 2, "a": [1, 0]}))])
    *_, rows = results(lake, "alter table mapped rename o.b to x", "from mapped where a = 1")
    assert rows == [{"a": 1, "o": {"x": 2, "c": 3}}]


def test_files_from_hive_take_columns_from_their_partition(lake):
    lake.sql("create table hive (a long, d date, b binary) partitioned by (d, b)")
    table = load(lake, "hive")
    with table.transaction() as change:
        mapping = table.schema().name_mapping.model_dump_json()
        change.set_properties({"schema.name-mapping.default": mapping})
        with change.update_snapshot().fast_append() as append:
            for a, partition in [(1, (1, b"x")), (3, (None, None))]:
                rows = pyarrow.table({"a": [a, a + 1]})
                append.append_data_file(
                    describe_file(table, rows, partition, content=manifest.DataFileContent.DATA)
                )
    *_, rows = results(lake, "delete from hive where a = 4 or a = 2", "from hive order by a")
    assert values(rows) == [(1, "1970-01-02", "x"), (3, None, None)]


def test_position_deletes(lake):
    lake.sql("create table places as from range(6) r(i)")
    (path,) = live_files(lake, "places")
    lake.sql("insert into places from range(10, 12)")
    for positions in ([0, 3], [3, 5]):
        rows = with_ids({"file_path": [path] * 2, "pos": positions}, [2147483546, 2147483545])
        commit_deletes(load(lake, "places"), rows)
    everything = "select list(i order by i) from places"
    before, (plan,), (deleted,), after = results(
        lake,
        everything,
        "explain from places where i < 9",
        "delete from places where i < 2",
        everything,
    )
    assert (values(before), plan["delete_files"]) == ([([1, 2, 4, 10, 11],)], 2)
    assert (deleted["rows"], values(after)) == (1, [([2, 4, 10, 11],)])
    assert sorted(load(lake, "places").scan().to_arrow()["i"].to_pylist()) == [2, 4, 10, 11]


@pytest.mark.parametrize("then", ["", "rename k to key", "drop column k"])
def test_equality_deletes(lake, then):
    name = f"equal{len(then)}"
    first, second = (
        f"insert into {name} select p, k, {base} + 10 * p + coalesce(k, 0), struct_pack(x := k) "
        "from range(2) a(p), unnest([1, 2, 3, null]) b(k)"
        for base in (100, 200)
    )
    create = f"create table {name} (p long, k long, id long, o struct(x long)) partitioned by (p)"
    results(lake, create, first)
    table = load(lake, name)
    commit_deletes(table, with_ids({"k": [1, None]}, [2]), [2], partition=[0])
    nested = table.schema().select("o").as_arrow()
    commit_deletes(table, pyarrow.Table.from_pylist([{"o": {"x": 2}}], nested), [5], partition=[1])
    everything = f"select list(id order by id) from {name}"
    *_, before, (changed,), after = results(
        lake,
        second,
        f"alter table {name} {then}" if then else "",
        everything,
        f"update {name} set id = -id where id between 100 and 102",
        everything,
    )
    later = [200, 201, 202, 203, 210, 211, 212, 213]
    assert values(before) == [([102, 103, 110, 111, 113, *later],)]
    assert (changed["rows"], values(after)) == (1, [([-102, 103, 110, 111, 113, *later],)])
