"""Rows with every type of Iceberg's format version 2, and the SQL that spells them."""

import math
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa

# The name, Arrow's type, DuckDB's, two values, and the same two in DuckDB's SQL.
COLUMNS = [
    ("flag", pa.bool_(), "BOOLEAN", [False, True], ["false", "true"]),
    ("small", pa.int32(), "INTEGER", [-(2**31), 34], ["-2147483648", "34"]),
    ("big", pa.int64(), "BIGINT", [-1, 2**63 - 1], ["-1", "9223372036854775807"]),
    ("narrow", pa.float32(), "FLOAT", [-1.5, 0.25], ["-1.5", "0.25"]),
    ("wide", pa.float64(), "DOUBLE", [-math.inf, 0.1], ["'-inf'", "0.1"]),
    ("price", pa.decimal128(9, 2), "DECIMAL(9,2)", [Decimal("-5.00"), Decimal("14.20")], None),
    ("huge", pa.decimal128(38, 10), "DECIMAL(38,10)", [Decimal("-1e-10"), Decimal("9" * 28)], None),
    ("day", pa.date32(), "DATE", [date(1969, 12, 31), date(2017, 11, 16)], None),
    ("clock", pa.time64("us"), "TIME", [time(0), time(22, 31, 8, 1000)], None),
    (
        "wall",
        pa.timestamp("us"),
        "TIMESTAMP",
        [datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2017, 11, 16, 22, 31, 8)],
        None,
    ),
    (
        "moment",
        pa.timestamp("us", "UTC"),
        "TIMESTAMPTZ",
        [datetime(1901, 1, 1, tzinfo=UTC), datetime(2026, 3, 31, 3, 17, 37, 260514, UTC)],
        None,
    ),
    ("text", pa.string(), "VARCHAR", ["", "ice/berg 北京😀"], None),
    ("uid", pa.uuid(), "UUID", [UUID(int=1), UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")], None),
    (
        "code",
        pa.binary(3),
        "BLOB",
        [b"\0\1\2", b"\xff\xfe\xfd"],
        [r"'\x00\x01\x02'", r"'\xff\xfe\xfd'"],
    ),
    ("bytes", pa.binary(), "BLOB", [b"\0", b"\xffab"], [r"'\x00'", r"'\xffab'"]),
    ("numbers", pa.list_(pa.int64()), "BIGINT[]", [[], [1, None]], ["[]", "[1, NULL]"]),
    (
        "labels",
        pa.map_(pa.string(), pa.int32()),
        "MAP(VARCHAR, INTEGER)",
        [[], [("a", 1), ("b", None)]],
        ["MAP {}", "MAP {'a': 1, 'b': NULL}"],
    ),
    (
        "point",
        pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))]),
        "STRUCT(x INTEGER, tags VARCHAR[])",
        [{"x": None, "tags": []}, {"x": 1, "tags": ["t"]}],
        ["{x: NULL, tags: []}", "{x: 1, tags: ['t']}"],
    ),
]
PRIMITIVES = [name for name, kind, *_ in COLUMNS if not pa.types.is_nested(kind)]
SCHEMA = pa.schema([("id", pa.int64())] + [(name, kind) for name, kind, *_ in COLUMNS])


def arrow_rows(first_id):
    """The two values, and then NULL."""
    columns = {"id": list(range(first_id, first_id + 3))}
    for name, _, _, values, _ in COLUMNS:
        columns[name] = [v.bytes if isinstance(v, UUID) else v for v in values] + [None]
    return pa.table(columns, schema=SCHEMA)


def expected_rows(writers):
    """What is there after each of that many has written the three rows."""
    return [row for n in range(writers) for row in arrow_rows(3 * n).to_pylist()]


def literal(name, row):
    _, _, kind, values, spelled = next(column for column in COLUMNS if column[0] == name)
    text = "NULL" if row == 2 else spelled[row] if spelled else f"'{values[row]}'"
    return f"CAST({text} AS {kind})"


def sql_rows(first_id):
    rows = [
        [str(first_id + row)] + [literal(name, row) for name, *_ in COLUMNS] for row in range(3)
    ]
    return "VALUES " + ", ".join(f"({', '.join(row)})" for row in rows)


def assert_sql_reads(server, table, writers):
    expected = " UNION ALL ".join(f"FROM ({sql_rows(3 * n)})" for n in range(writers))
    names = ", ".join(SCHEMA.names)
    assert server.sql(f"FROM {table} ORDER BY id") == server.sql(
        f"FROM ({expected}) AS expected({names}) ORDER BY id"
    )
