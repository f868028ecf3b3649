"""Whatever is produced comes back exactly from Parquet, and the visible columns tell the truth."""

import json
import random
import re
from datetime import UTC, datetime, timedelta

import pytest

import odd_records
from table_tools import (
    OWN_COLUMNS,
    assert_no_fallback,
    assert_replays,
    assert_sql_agrees,
    convert,
    fill,
    read_files,
    scan,
    send_records,
    types,
)

PARTITIONS = 3
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LAST_MILLISECOND = 253402300799999
JSON_DEPTH_MAX = 512


class Number(str):
    """A JSON number, as it was spelled."""


def parse(text):
    return json.loads(text, parse_int=Number, parse_float=Number)


def holds_data(value):
    if isinstance(value, dict | list):
        return any(map(holds_data, value.values() if isinstance(value, dict) else value))
    return value is not None


def check_cell(cell, value, path, extra):
    if isinstance(value, dict):
        check_struct(cell, value, path + ".", extra)
    elif isinstance(value, list):
        assert isinstance(cell, list)
        for index, (inner_cell, inner) in enumerate(zip(cell, value, strict=True)):
            check_cell(inner_cell, inner, f"{path}.{index}", extra)
    elif isinstance(cell, datetime):
        assert cell == datetime.fromisoformat(value.upper())
    elif isinstance(value, Number) and isinstance(cell, str):
        assert cell == value and abs(float(value)) >= 2**63
    elif isinstance(value, Number):
        assert type(cell) in (int, float) and cell == json.loads(value)
    else:
        assert type(cell) is type(value) and cell == value


def check_struct(cells, members, prefix, extra):
    """Each member is in exactly one of its key's columns or in _extra, and all else is null."""
    filled = {name: cell for name, cell in cells.items() if cell is not None}
    for key, value in members.items():
        own = [name for name in filled if re.sub("__.*", "", name) == key]
        if own:
            check_cell(filled.pop(own[0]), value, prefix + key, extra)
        elif holds_data(value):
            assert extra[prefix + key] == value
    assert not filled


def check_value(row, value):
    cells = {name: cell for name, cell in row.items() if name not in OWN_COLUMNS}
    text = raw = None
    members = {}
    try:
        text = None if value is None else value.decode()
        if text and max(text.count("["), text.count("{")) > JSON_DEPTH_MAX:
            text, raw = None, value
        elif text and isinstance(parsed := parse(text), dict):
            text, members = None, parsed
    except UnicodeDecodeError:
        raw = value
    except json.JSONDecodeError:
        pass
    assert (row["_text"], row["_raw"], row["_error"] is None) == (text, raw, raw is None)
    check_struct(cells, members, "", parse(row["_extra"] or "{}"))


def check_row(row, record):
    in_range = 0 <= record["timestamp"] <= LAST_MILLISECOND
    time = EPOCH + timedelta(milliseconds=record["timestamp"]) if in_range else None
    assert row["_kafka_timestamp"] == time
    assert (row["_kafka_partition"], row["_kafka_key"]) == (record["partition"], record["key"])
    assert [(h["key"], h["value"]) for h in row["_kafka_headers"]] == record["headers"]
    check_value(row, record["value"])


def without_empty_lists(value):
    if isinstance(value, dict):
        return {key: without_empty_lists(inner) for key, inner in value.items()}
    return list(map(without_empty_lists, value)) or None if isinstance(value, list) else value


def assert_readers_agree(server, name):
    expected = without_empty_lists(read_files(server, name).to_pylist())
    assert without_empty_lists(scan(server, name).to_pylist()) == expected
    assert_sql_agrees(server, name)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_any_record_is_replayed_exactly_from_parquet(server, seed):
    rng = random.Random(seed)
    server.create_table_topic("odd", PARTITIONS)
    sent = []
    for count in (5, 40, 1000, 400):
        records = [odd_records.record(rng, PARTITIONS) for _ in range(count)]
        send_records(server, "odd", records)
        convert(server, "odd")
        sent += records
    sent.sort(key=lambda record: record["partition"])
    server.await_only_parquet("odd")
    server.restart()

    described = server.describe("odd")
    assert described["log_bytes"] == 0 and described["held_files"] >= 4
    messages = server.read_all("odd")
    assert [
        {
            "partition": message.partition(),
            "timestamp": message.timestamp()[1],
            "key": message.key(),
            "headers": message.headers() or [],
            "value": message.value(),
        }
        for message in messages
    ] == sent
    offsets = [offset for part in described["offsets"] for offset in range(part["end"])]
    assert [message.offset() for message in messages] == offsets
    assert_no_fallback(server)

    table = read_files(server, "odd")
    assert table["_kafka_offset"].to_pylist() == offsets
    for row, record in zip(table.to_pylist(), sent, strict=True):
        check_row(row, record)
    assert_readers_agree(server, "odd")


@pytest.mark.parametrize("seed", [1, 2])
def test_nested_values_of_steady_types_all_get_columns(server, seed):
    rng = random.Random(seed)
    point = {"x": "double", "tags": ["string"], "at": {"when": "time", "ok": "boolean"}}
    kind = {"id": "long", "grid": [[["long"]]], "path": [point], "legs": [[point]], "home": point}
    files = [
        [odd_records.members(rng, [("v", odd_records.of_type(rng, kind))]) for _ in range(count)]
        for count in (1500, 3, 700)
    ]
    fill(server, "nested", *files)
    values = [value for values in files for value in values]

    point = {"x": "double", "tags": ["string"], "at": {"when": "timestamptz", "ok": "boolean"}}
    assert types(server, "nested") == {
        "v": kind | {"path": [point], "legs": [[point]], "home": point}
    }
    for row, value in zip(read_files(server, "nested").to_pylist(), values, strict=True):
        assert row["_extra"] is None
        assert (row["v"] is None) == (parse(value)["v"] is None)
        check_value(row, value.encode())
    assert_readers_agree(server, "nested")
    assert_replays(server, "nested", values)
