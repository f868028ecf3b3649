"""Fills topics, and reads their tables through PyIceberg and plain DuckDB."""

import json

import duckdb
import pyarrow
import pyarrow.parquet

ROW_ORDER = [("_kafka_partition", "ascending"), ("_kafka_offset", "ascending")]
OWN_COLUMNS = [
    "_kafka_partition",
    "_kafka_offset",
    "_kafka_timestamp",
    "_ingested",
    "_kafka_key",
    "_kafka_headers",
    "_text",
    "_raw",
    "_error",
    "_extra",
]


def send_records(server, topic, records):
    """Each record is the keyword arguments of a call to produce."""
    failures = []
    producer = server.producer(message_max_bytes=64 << 20, retries=0)
    for record in records:
        producer.produce(topic, on_delivery=lambda error, _: failures.append(error), **record)
    assert producer.flush(120) == 0
    assert not any(failures)


def encode(value):
    if isinstance(value, dict):
        return json.dumps(value).encode()
    return value.encode() if isinstance(value, str) else value


def send(server, topic, values):
    """Dicts go as JSON."""
    send_records(server, topic, [{"value": encode(value), "partition": 0} for value in values])


def convert(server, topic):
    """Loads the topic's table until all that was sent is in it."""
    path = "tables/" + server.describe(topic)["table"].replace(".", "/")
    for _ in range(30):
        server.admin("GET", path)
        if server.describe(topic)["lag"] == 0:
            return
    raise AssertionError(f"{topic} is stalled: {server.describe(topic)}")


def fill(server, topic, *files, settings=None):
    """Makes a table topic with one data file for each list of values."""
    server.create_table_topic(topic, settings={"table.freshness.ms": "3600000"} | (settings or {}))
    for values in files:
        send(server, topic, values)
        convert(server, topic)


def load(server, name):
    return server.catalog().load_table(name if "." in name else f"default.{name}")


def scan(server, name):
    return load(server, name).scan().to_arrow().sort_by(ROW_ORDER)


def read_files(server, name):
    """Like scan, but PyArrow reads the files, since PyIceberg makes a null list of structs []."""
    table = load(server, name)
    schema = table.schema().as_arrow()
    parts = []
    for task in table.scan().plan_files():
        with table.io.new_input(task.file.file_path).open() as file:
            parts.append(pyarrow.parquet.read_table(file, schema=schema))
    return pyarrow.concat_tables(parts).sort_by(ROW_ORDER)


def rows(server, name):
    """The rows without Kafka's columns, and without their null columns."""
    table = scan(server, name).drop_columns(OWN_COLUMNS[:6])
    return [{k: v for k, v in row.items() if v is not None} for row in table.to_pylist()]


def types(server, name):
    """The type of each top-level column that came from the values."""
    return {
        field.name: describe_type(field.field_type)
        for field in load(server, name).schema().fields
        if field.name not in OWN_COLUMNS
    }


def describe_type(kind):
    if hasattr(kind, "element_type"):
        return [describe_type(kind.element_type)]
    if hasattr(kind, "fields"):
        return {field.name: describe_type(field.field_type) for field in kind.fields}
    return str(kind)


def plain_duckdb(**tables):
    """A DuckDB that holds copies of these Arrow tables."""
    db = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    db.execute("SET TimeZone = 'UTC'")
    for name, table in tables.items():
        db.from_arrow(table).create(name)
    return db


def duckdb_rows(db, statement):
    """The rows in the form that Server.sql gives."""
    found = db.execute(f"SELECT to_json(whole_row) FROM ({statement}) whole_row").fetchall()
    return [json.loads(row) for (row,) in found]


def assert_sql_agrees(server, name):
    statement = f"SELECT * FROM {name} ORDER BY _kafka_partition, _kafka_offset"
    expected = duckdb_rows(plain_duckdb(**{name: read_files(server, name)}), statement)
    assert server.sql(statement) == expected


def assert_replays(server, topic, values):
    server.await_only_parquet(topic)
    assert [message.value() for message in server.read_all(topic)] == list(map(encode, values))
    assert_no_fallback(server)


def assert_no_fallback(server):
    assert "cannot be rebuilt" not in server.log.read_text()
