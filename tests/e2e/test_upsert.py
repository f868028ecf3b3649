"""table.mode=upsert and debezium: one row for each partition and key."""

import json
import os
import random

import pytest
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from records import produce, replay
from registry_tools import client_of
from table_tools import convert, load, rows, types

SEEDS = range(int(os.environ.get("STREAMLAKE_TEST_SEEDS", "1")))
UPSERT = {"table.mode": "upsert", "table.freshness.ms": "3600000"}
DEBEZIUM = UPSERT | {"table.mode": "debezium"}


def plan(server, name):
    return server.admin("POST", f"tables/default/{name}/plan", {})


def send(server, topic, *records):
    sent = produce(server.producer(), topic, records)
    convert(server, topic)
    return sent


def test_one_key_several_times_in_one_commit_leaves_the_last(server):
    server.create_table_topic("t", 2, UPSERT)
    sent = send(
        server,
        "t",
        *((0, "a", {"v": v}) for v in range(5)),
        (1, "a", {"v": 10}),
        (0, "gone", {"v": 11}),
        (0, "gone", None),
        (0, "back", None),
        (0, "back", {"v": 12}),
        (0, None, {"v": 13}),
        (0, None, {"v": 13}),
        (0, "", {"v": 14}),
        (0, "", {"v": 15}),
    )
    assert [row["v"] for row in rows(server, "t")] == [4, 12, 13, 13, 15, 10]
    server.await_only_parquet("t")
    assert replay(server, "t") == sent


def test_a_delete_with_only_the_key_finds_its_row_in_any_day(server):
    settings = {"table.time.column": "at", "table.partition.by": "day(at)"}
    server.create_table_topic("t", 1, UPSERT | settings)
    send(server, "t", *((0, f"k{d}", {"at": f"2026-03-0{d}T12:00:00Z", "v": d}) for d in (1, 2, 3)))
    assert len(plan(server, "t")["files"]) == 3
    send(server, "t", (0, "k1", None), (0, "k2", {"at": "2026-04-01T00:00:00Z", "v": 20}))
    assert [row["v"] for row in rows(server, "t")] == [3, 20]
    assert server.sql("SELECT v FROM t WHERE \"at\" < '2026-03-31'") == [{"v": 3}]


def test_rows_from_before_the_mode_are_replaced_too(server):
    server.create_table_topic("t", 1, UPSERT | {"table.mode": "append"})
    send(server, "t", (0, "a", {"v": 1}), (0, "a", {"v": 2}), (0, "b", {"v": 3}))
    server.cli("topic", "alter", "t", "--set", "table.mode=upsert")
    send(server, "t", (0, "a", {"v": 4}))
    assert [row["v"] for row in rows(server, "t")] == [3, 4]
    server.cli("topic", "delete", "t")
    server.sql("DROP TABLE t PURGE")
    assert server.s3().list_objects_v2(Bucket="warehouse")["KeyCount"] == 0


class Life:
    """A topic's upserts and deletes, and all that may happen to its table in between."""

    def __init__(self, server, seed):
        self.server, self.random = server, random.Random(seed)
        self.model, self.sent, self.count = {}, {}, 0
        settings = {"table.freshness.ms": "50", "table.partition.by": "half"}
        server.create_table_topic("t", 2, UPSERT | settings)
        self.change()

    def change(self):
        records = []
        for _ in range(self.random.choice([1, 20, 300])):
            self.count += 1
            key = self.random.randrange(200)
            if self.random.random() < 0.2 and self.count > 1:
                self.model.pop(key, None)
                records.append((key % 2, str(key), None))
            else:
                self.model[key] = self.count
                records.append(
                    (key % 2, str(key), {"id": key, "v": self.count, "half": self.count % 2})
                )
        self.sent |= produce(self.server.producer(linger_ms=0), "t", records)

    def crash(self):
        self.server.kill()
        self.server.start()

    def compact(self):
        self.server.cli("table", "optimize", "t")

    def delete(self):
        rest = self.random.randrange(9)
        self.server.sql(f"DELETE FROM t WHERE id % 9 = {rest}")
        self.model = {key: v for key, v in self.model.items() if key % 9 != rest}

    def update(self):
        self.server.sql("UPDATE t SET v = -v WHERE id % 5 = 0")
        self.model = {key: v if key % 5 else -v for key, v in self.model.items()}

    def rewrite_with_pyiceberg(self):
        convert(self.server, "t")
        self.compact()
        table = load(self.server, "t")
        table.overwrite(table.scan().to_arrow().sort_by([("id", "descending")]))

    def roll_back(self):
        convert(self.server, "t")
        self.compact()
        model, snapshot = dict(self.model), load(self.server, "t").current_snapshot().snapshot_id
        self.change()
        self.compact()
        load(self.server, "t").manage_snapshots().rollback_to_snapshot(snapshot).commit()
        self.model = model

    def check(self):
        convert(self.server, "t")
        found = load(self.server, "t").scan(selected_fields=("id", "v")).to_arrow().to_pylist()
        assert sorted((row["id"], row["v"]) for row in found) == sorted(self.model.items())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_seeded_life_leaves_the_table_equal_to_a_model(server, seed):
    life = Life(server, seed)
    events = [life.crash, life.crash, life.compact, life.check] * 3
    events += [life.delete, life.update, life.rewrite_with_pyiceberg, life.roll_back]
    life.random.shuffle(events)
    for event in events:
        life.change()
        event()
    life.change()
    life.check()
    expected = [{"id": key, "v": v} for key, v in sorted(life.model.items())]
    assert server.sql("SELECT id, v FROM t ORDER BY id") == expected
    server.await_only_parquet("t")
    assert replay(server, "t") == life.sent


def test_files_and_delete_files_do_not_pile_up(server):
    server.create_table_topic("t", 1, UPSERT)
    producer, rng = server.producer(linger_ms=0), random.Random(1)
    model = dict.fromkeys(range(20000), -1)
    produce(producer, "t", [(0, str(key), {"id": key, "v": -1}) for key in model])
    for step in range(70):
        convert(server, "t")
        keys = rng.sample(range(20000), 300)
        produce(producer, "t", [(0, str(key), {"id": key, "v": step}) for key in keys])
        model |= dict.fromkeys(keys, step)
        files = plan(server, "t")
        assert len(files["files"]) <= 34
        assert len(files["delete-files"]) <= 4
        assert sum(file["rows"] for file in files["files"]) <= 2 * len(model)
    expected = [{"id": key, "v": v} for key, v in model.items()]
    assert server.sql("SELECT id, v FROM t ORDER BY id") == expected


def event(op, before=None, after=None):
    source = {"connector": "postgresql", "db": "shop", "table": "customers", "lsn": 7}
    return {"before": before, "after": after, "source": source, "op": op, "ts_ms": 1700000000000}


def wrapped(payload):
    fields = [{"type": "struct", "field": "before"}, {"type": "struct", "field": "after"}]
    return {"schema": {"type": "struct", "fields": fields}, "payload": payload}


@pytest.mark.parametrize("wrap", [lambda value: value, wrapped], ids=["bare", "wrapped"])
def test_debezium_events_become_the_rows_that_they_describe(server, wrap):
    server.create_table_topic("t", 1, DEBEZIUM)

    def change(key, *parts, **images):
        return 0, key and json.dumps(wrap({"id": key})), wrap(event(*parts, **images))

    ann, bob, eve = ({"id": n, "name": name} for n, name in enumerate(["Ann", "Bob", "Eve"], 1))
    renamed = ann | {"name": "Anna", "address": {"city": "Oslo"}}
    sent = send(server, "t", change(1, "r", after=ann), change(2, "c", after=bob))
    sent |= send(
        server,
        "t",
        change(1, "u", ann, renamed),
        change(2, "d", bob),
        change(3, "c", after=eve),
        change(3, "d", {"id": 3}),
        (*change(3, "d")[:2], None),
        change(None, "m"),
    )
    assert rows(server, "t") == [renamed]
    assert types(server, "t") == {"id": "long", "name": "string", "address": {"city": "string"}}

    sent |= send(
        server, "t", change(2, "c", after=bob), change(None, "t"), change(3, "c", after=eve)
    )
    assert rows(server, "t") == [eve]
    sent |= send(server, "t", change(2, "c", after=json.dumps(bob)), (0, "flat", wrap({"id": 9})))
    assert server.sql("SELECT id FROM t ORDER BY id") == [{"id": 2}, {"id": 3}, {"id": 9}]
    server.await_only_parquet("t")
    assert replay(server, "t") == sent

    server.cli("erase", "t", "--where", "id = 2")
    assert replay(server, "t") == {
        at: fields for at, fields in sent.items() if b"Bob" not in (fields[1] or b"")
    }


def test_debezium_events_in_avro(server):
    server.create_table_topic("t", 1, DEBEZIUM | {"table.buffer.ms": "-1"})
    columns = [{"name": "id", "type": "int"}, {"name": "name", "type": "string"}]
    fields = [
        {
            "name": "before",
            "type": ["null", {"type": "record", "name": "Value", "fields": columns}],
        },
        {"name": "after", "type": ["null", "Value"]},
        {"name": "op", "type": "string"},
    ]
    schema = json.dumps({"type": "record", "name": "Envelope", "fields": fields})
    serialize = AvroSerializer(client_of(server), schema)

    def change(op, before, after):
        value = serialize(event(op, before, after), SerializationContext("t", MessageField.VALUE))
        return 0, str((before or after)["id"]), value

    ann, anna, bob = {"id": 1, "name": "Ann"}, {"id": 1, "name": "Anna"}, {"id": 2, "name": "Bob"}
    sent = send(server, "t", change("c", None, ann), change("c", None, bob))
    sent |= send(server, "t", change("u", ann, anna), change("d", bob, None))
    assert rows(server, "t") == [anna]
    server.cli("erase", "t", "--where", "id = 2")
    assert replay(server, "t") == {at: sent[at] for at in [(0, 0), (0, 2)]}
