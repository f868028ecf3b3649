"""Objects whose keys are data."""

import json
import tarfile
from pathlib import Path

import pyarrow.parquet
import pytest

from pod_logs import pod_logs
from sql_tools import shared_server
from table_tools import assert_replays, assert_sql_agrees, fill, load, rows, send, types

lake = pytest.fixture(scope="module")(shared_server)


def shapes_in_files(server, name):
    table, shapes = load(server, name), 0
    for task in table.scan().plan_files():
        with table.io.new_input(task.file.file_path).open() as file:
            texts = pyarrow.parquet.read_table(file)["_streamlake_shape_text"]
        shapes += len(texts) - texts.null_count
    return shapes


def test_kubernetes_logs_have_few_columns_and_few_shapes(lake):
    sent = list(pod_logs(4000))
    fill(lake, "pods", sent[:1], sent[1:])
    pod = types(lake, "pods")["kubernetes"]
    assert pod["labels"] == pod["annotations"] == "map<string, string>"
    assert len(pod) == 9
    assert shapes_in_files(lake, "pods") <= 4
    assert lake.describe("pods")["warnings"] == []
    for row, text in zip(rows(lake, "pods"), sent, strict=True):
        original = json.loads(text)["kubernetes"]
        for name in ("labels", "annotations"):
            assert dict(row["kubernetes"][name] or {}) == original.get(name, {})
    statement = (
        "select count(*) n from pods where kubernetes.labels['app.kubernetes.io/name'] = 'x'"
    )
    assert lake.sql(statement.replace("'x'", "'ledger'")) == [
        {"n": sum(b'name":"ledger"' in text for text in sent)}
    ]
    lake.admin("POST", "tables/default/pods/optimize", {})
    assert_replays(lake, "pods", sent)


def test_odd_maps(lake):
    cases = {
        '{"a":"1","b":"2"}': [("a", "1"), ("b", "2")],
        "{}": [],
        "{ }": [],
        "null": None,
        '{"a":"1","a":"2"}': [("a", "2")],
        '{"a":"1","\\u0061":"2","c":null}': [("a", "2"), ("c", None)],
        '{"":"\\u003c\\/","é\\n":"x"}': [("", "</"), ("é\n", "x")],
        '{\n "a" : "1",\n "b" : "2"\n}': [("a", "1"), ("b", "2")],
        '{"a":"1", "b":"2","c": "3"}': [("a", "1"), ("b", "2"), ("c", "3")],
        '{"a":"1","n":5}': [("a", "1")],
    }
    sent = [f'{{"labels":{text}}}' for text in cases] * 2
    fill(lake, "odd", sent)
    found = rows(lake, "odd")
    assert [row.get("labels") for row in found] == list(cases.values()) * 2
    assert found[-1]["_extra"] == '{"labels.n":5}'
    assert lake.describe("odd")["warnings"] == [
        "some values of labels.value do not fit its type, string, and are in _extra"
    ]
    assert_sql_agrees(lake, "odd")
    assert_replays(lake, "odd", sent)


def test_an_object_whose_keys_never_repeat_becomes_a_map(lake):
    wide = {f"c{i}": i for i in range(200)}
    sent = [
        {"hits": {f"/page/{n}": n, f"/x/{n}": 0.5}, "users": {f"u{n}": {"n": n}}, "wide": wide}
        for n in range(600)
    ]
    fill(lake, "keyed", sent)
    assert types(lake, "keyed") == {
        "hits": "map<string, double>",
        "users": "map<string, string>",
        "wide": dict.fromkeys(wide, "long"),
    }
    assert rows(lake, "keyed")[7]["users"] == [("u7", '{"n": 7}')]
    assert lake.describe("keyed")["warnings"] == []
    assert shapes_in_files(lake, "keyed") == 1
    assert_replays(lake, "keyed", sent)


def test_a_struct_of_a_small_table_becomes_a_map_once_its_keys_prove_to_be_data(lake):
    sent = [{"env": {f"k{n}": "v", "K0": "w"}} for n in range(300)] + [{"env": {}}, {"n": 1}]
    fill(lake, "late", sent[-2:] + sent[:3], sent[3:60])
    assert isinstance(types(lake, "late")["env"], dict)
    send(lake, "late", sent[60:])
    assert types(lake, "late") == {"n": "long", "env": "map<string, string>"}
    assert [dict(row["env"]) for row in rows(lake, "late")[2:-1]] == [v["env"] for v in sent[:-1]]
    assert_replays(lake, "late", sent[-2:] + sent[:-2] + sent[-2:])


def test_labels_that_are_a_struct_stay_one_until_they_are_retyped(lake):
    settings = {"table.schema": "labels struct<app string>"}
    sent = [{"labels": {"app": "a", f"k{n}": "v"}} for n in range(150)]
    fill(lake, "structs", sent, settings=settings)
    assert len(types(lake, "structs")["labels"]) == 151
    lake.cli("topic", "alter", "structs", "--unset", "table.schema")
    lake.cli("table", "retype", "structs", "labels", "map<string,string>")
    send(lake, "structs", sent[:1])
    found = [dict(row["labels"]) for row in rows(lake, "structs")]
    assert found == [value["labels"] for value in sent + sent[:1]]
    assert_replays(lake, "structs", sent + sent[:1])


def test_a_table_from_before_maps_keeps_its_labels_as_a_struct(start_server, tmp_path):
    """The archive has the first 120 of these records, as a release without maps converted them."""
    sent = [{"labels": {"app": "a", f"k{n}": "v"}} for n in range(240)]
    server = start_server()
    server.stop()
    server.data_dir = tmp_path / "old"
    with tarfile.open(Path(__file__).with_name("struct-labels.tar.xz")) as packed:
        packed.extractall(server.data_dir, filter="tar")
    send(server.start(), "pods", sent[120:])
    assert server.sql("select count(labels.app) a, count(labels.k239) k from pods") == [
        {"a": 240, "k": 1}
    ]
    server.cli("table", "retype", "pods", "labels", "map<string,string>")
    assert [dict(row["labels"]) for row in rows(server, "pods")] == [v["labels"] for v in sent]
    assert_replays(server, "pods", sent)
