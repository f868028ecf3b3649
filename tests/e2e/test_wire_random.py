"""Seeded Avro schemas meet in one table, and every value is found in its columns."""

import random

import pytest

from registry_tools import framed, record, register
from table_tools import (
    OWN_COLUMNS,
    assert_replays,
    convert,
    fill,
    read_files,
    send,
)
from wire_format_tools import array, avro_body, mapping, residues


def random_type(dice, depth, names):
    """An Avro type with few field names, so that schemas meet in the same columns."""
    kind = dice.randrange(7 if depth < 4 else 3)
    if kind < 3:
        return dice.choice(["int", "long", "double", "string", "bytes", "boolean"])
    if kind == 3:
        return dice.choice([array, mapping])(random_type(dice, depth + 1, names))
    if kind == 4:
        inner = random_type(dice, depth + 1, names)
        return inner if isinstance(inner, list) else dice.sample(["null", inner], 2)
    return random_record(dice, depth + 1, names)


def random_record(dice, depth, names):
    keys = dice.sample("abcd", dice.randint(1, 3))
    return record(f"R{next(names)}", **{key: random_type(dice, depth, names) for key in keys})


def random_value(dice, kind):
    if isinstance(kind, list):
        return random_value(dice, dice.choice(kind))
    if isinstance(kind, str):
        bits = {"int": 31, "long": 63}.get(kind)
        choices = {"null": [None], "double": [0.1, -2.0], "string": ["", "é", "x" * 70]}
        choices |= {"bytes": [b"", b"\xff"], "boolean": [True, False]}
        return dice.randrange(-(2**bits), 2**bits) if bits else dice.choice(choices[kind])
    if kind["type"] == "record":
        return {field["name"]: random_value(dice, field["type"]) for field in kind["fields"]}
    items = [
        random_value(dice, kind.get("items") or kind["values"]) for _ in range(dice.randrange(3))
    ]
    return items if "items" in kind else {f"k{n}": item for n, item in enumerate(items)}


def as_sent(cell, kind):
    """Undoes siblings: of a field's columns, at most one has a value."""
    if isinstance(kind, list):
        return as_sent(cell, next(branch for branch in kind if branch != "null"))
    if cell is None or isinstance(kind, str):
        return cell
    if kind["type"] == "array":
        return [as_sent(item, kind["items"]) for item in cell]
    if kind["type"] == "map":
        return {key: as_sent(item, kind["values"]) for key, item in cell}
    filled = [(name.split("__")[0], item) for name, item in cell.items() if item is not None]
    assert len(dict(filled)) == len(filled) and dict(filled).keys() <= {
        f["name"] for f in kind["fields"]
    }
    return {f["name"]: as_sent(dict(filled).get(f["name"]), f["type"]) for f in kind["fields"]}


@pytest.mark.parametrize("seed", range(3))
def test_random_schemas_share_a_table_and_survive_compaction(server, seed):
    dice = random.Random(seed)
    names = iter(range(10**6))
    fill(server, "t")
    schemas, sent, values = [], [], []
    for _ in range(3):
        for schema in [random_record(dice, 0, names) for _ in range(4)]:
            schemas.append((register(server, schema["name"], schema), schema))
        start = len(values)
        for schema_id, schema in dice.choices(schemas, k=100):
            sent.append((schema, random_value(dice, schema)))
            values.append(framed(schema_id, avro_body(*sent[-1])))
        send(server, "t", values[start:])
        convert(server, "t")
    server.cli("table", "optimize", "t")
    found = read_files(server, "t").drop_columns(OWN_COLUMNS).to_pylist()
    for row, (schema, value) in zip(found, sent, strict=True):
        assert as_sent(row, schema) == value
    assert residues(server, "t") == [None] * len(values)
    assert_replays(server, "t", values)
