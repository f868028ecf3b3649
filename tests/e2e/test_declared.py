"""table.schema, and the time column."""

import json
import time
from datetime import UTC, date, datetime
from datetime import time as time_of_day
from decimal import Decimal
from uuid import UUID

import pytest

from harness import problem_of, wait_until
from sql_tools import shared_server
from table_tools import (
    OWN_COLUMNS,
    assert_replays,
    convert,
    fill,
    load,
    read_files,
    rows,
    send,
    types,
)

lake = pytest.fixture(scope="module")(shared_server)

ID = "123e4567-e89b-12d3-a456-426614174000"
# For each type: JSON texts that it takes, with their values, and texts that it must not take.
TYPES = {
    "int": ({"7": 7, "-2147483648": -(2**31), "-0": 0}, ["2147483648", "1.5", '"7"']),
    "float": ({"1.5": 1.5, "2": 2.0, "0.250": 0.25, "1e2": 100.0}, ["16777217", "1e39"]),
    "decimal(9, 2)": (
        {"12.50": "12.5", "-0.07": "-0.07", "3": "3", '"9999999.99"': "9999999.99", "1E2": "100"},
        ["0.001", "10000000", '"abc"', "true"],
    ),
    "decimal(38, 10)": ({"-" + "9" * 28 + ".5": "-" + "9" * 28 + ".5"}, ["1" + "0" * 28]),
    "date": ({'"2024-02-29"': date(2024, 2, 29)}, ['"2023-02-29"', '"01/02/2024"', "20240229"]),
    "time": (
        {'"23:59:58.5"': time_of_day(23, 59, 58, 500000), '"08:30"': time_of_day(8, 30)},
        ['"24:00:00"'],
    ),
    "timestamp": (
        {
            '"2026-03-31T03:17:37"': datetime(2026, 3, 31, 3, 17, 37),
            '"1969-12-31 23:59:59.123456789"': datetime(1969, 12, 31, 23, 59, 59, 123456),
            '"2026-03-31T03:17:37Z"': datetime(2026, 3, 31, 3, 17, 37),
        },
        ['"2026-03-31T03:17:37+02:00"'],
    ),
    "timestamptz": (
        {'"2026-03-31T05:17:37+02:00"': datetime(2026, 3, 31, 3, 17, 37, tzinfo=UTC)},
        ['"2026-03-31T03:17:37"'],
    ),
    "uuid": ({f'"{ID}"': UUID(ID), f'"{ID.upper()}"': UUID(ID)}, ['"123"']),
    "binary": ({'"/w=="': b"\xff", '"\\/\\/8="': b"\xff\xff", '""': b""}, ['"a"', '"a=bc"']),
    "fixed[2]": ({'"AAE="': b"\0\1"}, ['"AA=="']),
    "string": ({'"2026-03-31T03:17:37Z"': "2026-03-31T03:17:37Z"}, ["7"]),
    "double": ({"1": 1.0}, ['"1"']),
}


def test_each_type_takes_its_values_and_sends_others_to_a_sibling(lake):
    schema = ", ".join(f"c{i} {kind}" for i, kind in enumerate(TYPES))
    sent, expected = [], []
    for i, (kind, (good, bad)) in enumerate(TYPES.items()):
        for text in [*good, *bad, *good]:
            value = good.get(text)
            sent.append(f'{{"c{i}":{text}}}')
            expected.append((f"c{i}", Decimal(value) if value and "decimal" in kind else value))
    fill(lake, "typed", sent, sent, settings={"table.schema": schema})
    assert list(types(lake, "typed").values())[: len(TYPES)] == list(TYPES)
    for row, (name, value) in zip(rows(lake, "typed"), expected * 2, strict=True):
        [(column, cell)] = row.items()
        assert (column, cell) == (name, value) if value is not None else f"{name}__" in column
    lake.admin("POST", "tables/default/typed/optimize", {})
    assert_replays(lake, "typed", sent * 2)


def test_nested_types_and_json(lake):
    schema = (
        "body json, days list<date>, o struct<p decimal(5,1)>, o.n int, m map<string,list<int>>"
    )
    schema += ", docs array<json>, who map<string,struct<age:int>>"
    sent = [
        '{"body":{"a": [1, {"b":null}]},"days":["2024-01-02",null],"o":{"p":1.5,"n":1,"new":"x"}}',
        '{"body":"text","m":{"a":[1,2],"b":[],"c":null},"docs":[1,{"x":2},[3],null],"other":1}',
        '{"body":null,"days":[1],"m":{"a":["x"],"b":[3]},"who":{"ann":{"age":3,"pet":"cat"}}}',
    ]
    fill(lake, "nested", sent, settings={"table.schema": schema})
    found = read_files(lake, "nested").drop_columns(OWN_COLUMNS[:6]).to_pylist()
    assert [{k: v for k, v in row.items() if v is not None} for row in found] == [
        {
            "body": '{"a": [1, {"b":null}]}',
            "days": [date(2024, 1, 2), None],
            "o": {"p": Decimal("1.5"), "n": 1, "new": "x"},
        },
        {
            "body": '"text"',
            "m": [("a", [1, 2]), ("b", []), ("c", None)],
            "docs": ["1", '{"x":2}', "[3]", None],
            "other": 1,
        },
        {
            "days__list": [1],
            "m": [("b", [3])],
            "who": [("ann", {"age": 3, "pet": "cat"})],
            "_extra": '{"m.a":["x"]}',
        },
    ]
    assert lake.sql("select body->>'$.a[0]' a from nested where _kafka_offset = 0") == [{"a": "1"}]
    assert_replays(lake, "nested", sent)


@pytest.mark.parametrize(
    ("n", "schema"),
    list(
        enumerate(
            [
                "price decimal(9,2), n long, @at timestamptz, user-tags map<string,string>",
                "  PRICE  DECIMAL ( 9 , 2 ) ,N BIGINT,`@at` TIMESTAMP WITH TIME ZONE,"
                '"user-tags" MAP(VARCHAR, TEXT),',
                "(price: numeric(9, 2);\r\n n: int64;\r\n @at: timestamp(3) with time zone;\r\n"
                " 'user-tags': Map<Str, varchar(20)>);",
                "\ufeffstruct<price:number(9,2),n:int8,@at:timestamp_ltz,user-tags:map<string,string>>",
            ]
        )
    ),
)
def test_a_schema_as_people_type_it(lake, n, schema):
    value = {"price": 1.5, "n": 1, "@at": "2026-03-31T00:00:00Z", "user-tags": {"a": "b"}}
    fill(lake, f"spelt{n}", [value], settings={"table.schema": schema})
    found = types(lake, f"spelt{n}")
    assert [name.lower() for name in found] == list(value)
    assert list(found.values()) == ["decimal(9, 2)", "long", "timestamptz", "map<string, string>"]
    assert len(rows(lake, f"spelt{n}")[0]) == 4


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (["table.schema=price"], "column price: syntax error at the end: expected a type"),
        (["table.schema=a int b int"], 'near "b": expected a comma'),
        (["table.schema=a money"], "no type for money"),
        (["table.schema=a decimal(39,2)"], "from 1 to 38"),
        (["table.schema=a int, A long"], "twice"),
        (["table.schema=a int not null"], "any record may lack it"),
        (["table.schema=a map<int,int>"], "must be strings"),
        (["table.schema=_kafka_key string"], "every topic's table has"),
        (["table.schema=a " + "list<" * 13 + "int" + ">" * 13], "12 lists"),
        (["table.schema=ts string", "table.time.column=ts"], "declare it as timestamptz"),
        (["table.time.format=epoch"], "epoch_ms"),
        (["table.partition.by=week(ts)"], "not a partition transform"),
        (["table.partition.by=bucket(0, a)"], "from 1 to"),
        (["table.partition.by=day(ts), hour(TS)"], "twice"),
        (["table.schema=d date", "table.partition.by=hour(d)"], "hour does not suit d"),
    ],
)
def test_bad_declarations_are_refused(lake, settings, complaint):
    flags = [word for setting in settings for word in ("--set", setting)]
    assert complaint in problem_of(
        lake.cli("topic", "create", "bad", "--table", *flags, check=False)
    )


def test_columns_declared_later(lake):
    fill(lake, "later", [{"n": 1, "price": 1.5}])
    lake.cli(
        "topic", "alter", "later", "--set", "table.schema=day date, price decimal(5,2), n long"
    )
    send(lake, "later", [{"day": "2024-01-02", "n": 1.5}])
    assert rows(lake, "later")[1] == {"day": date(2024, 1, 2), "n__double": 1.5}
    assert "price is a double, which is not its declared" in lake.describe("later")["warnings"][1]
    lake.cli("table", "retype", "later", "price")
    assert rows(lake, "later")[0] == {"n": 1, "price": Decimal("1.50")}
    assert len(lake.describe("later")["warnings"]) == 1


def test_a_filter_finds_a_negative_decimal_whose_bounds_are_equal(lake):
    schema = "a decimal(9,2), b decimal(18,2), c decimal(30,2)"
    files = [[dict.fromkeys("abc", value)] for value in (-1.28, -0.01, 1.28)]
    fill(lake, "negative", *files, settings={"table.schema": schema})
    for column in "abc":
        found = load(lake, "negative").scan(f"{column} = -1.28")
        assert (len(list(found.plan_files())), found.to_arrow().num_rows) == (1, 1)
        assert lake.sql(f"select count(*) n from negative where {column} = -1.28") == [{"n": 1}]


def test_the_time_column_in_each_format(lake):
    instant = datetime(2026, 3, 31, 3, 17, 37, 260000, UTC)
    texts = {
        "rfc3339": ['"2026-03-31T05:17:37.26+02:00"'],
        "epoch_s": ["1774927057.26", '"1774927057.260000"', "1.77492705726e9"],
        "epoch_ms": ["1774927057260", '"2026-03-31T03:17:37.260Z"'],
        "epoch_us": ["1774927057260000"],
        "epoch_ns": ["1774927057260000999", '"1774927057260000000"'],
    }
    sent = {}
    for name, times in texts.items():
        sent[name] = [f'{{"at":{{"ts":{text}}}}}' for text in [*times, '"soon"', "1e30", "null"]]
        settings = {"table.time.column": "at.ts", "table.time.format": name}
        fill(lake, name, sent[name], settings=settings)
        assert [row["at"]["ts"] for row in rows(lake, name)] == [instant] * len(times) + [None] * 3
        table = load(lake, name)
        assert [field.name for field in table.spec().fields] == ["at.ts_day"]
        partitions = {task.file.partition[0] for task in table.scan().plan_files()}
        assert partitions == {None, (instant.date() - date(1970, 1, 1)).days}
    for name, values in sent.items():
        assert_replays(lake, name, values)


def test_rows_expire_by_the_time_column(lake):
    now = int(time.time())
    sent = [{"ts": now - days * 86400} for days in (30, 0, 20, 1)]
    settings = {"table.time.column": "ts", "table.time.format": "epoch_s"}
    fill(lake, "aging", sent, settings=settings)
    assert lake.describe("aging")["table_rows"] == 4
    lake.cli("topic", "alter", "aging", "--set", f"table.retention.ms={10 * 86400000}")
    wait_until(lambda: lake.describe("aging")["table_rows"] == 2, "the old rows to expire")
    assert [row["ts"].timestamp() for row in rows(lake, "aging")] == [now, now - 86400]
    convert(lake, "aging")
    assert_replays(lake, "aging", list(map(json.dumps, sent)))
