"""The users of the soak. Each is a generator that does a little, checks it, and yields its rest."""

import contextlib
import hashlib
import itertools
import json
import random
import socket
from collections.abc import Callable, Generator
from typing import Any

import nbd
import wire
from harness import Server, wait_until
from measures import expect

User = Generator[float]

PARTITIONS = 4
PER_ROUND = 50  # records for each partition, or in a transaction
ACCOUNTS = 1000
OBJECTS = 50
BLOCKS, BLOCK_BYTES = 1024, 4096
# Short enough that all of it is being applied before the warm-up ends.
RETENTION = {
    "table.enable": "true",
    "table.freshness.ms": "2000",
    "table.buffer.ms": "2000",
    "retention.ms": "30000",
    "table.retention.ms": "30000",
    "table.snapshot.retention.ms": "10000",
}


def event(partition: int, offset: int) -> bytes:
    """Its place gives a record's value, so any reader can check what it gets."""
    text = hashlib.shake_128(f"{partition} {offset}".encode()).hexdigest(200)
    return json.dumps({"part": partition, "n": offset, "text": text}).encode()


def check_event(message: Any) -> None:
    expect("a consumer's error", message.error(), None)
    expect("an event", message.value(), event(message.partition(), message.offset()))


def prepare(server: Server) -> None:
    # Rows expire with their files, so a partition lasts seconds here where it would last a day.
    events = {"table.schema": "part long, n long", "table.partition.by": "truncate(4000, n)"}
    payments = {"table.schema": "kept boolean, n long", "table.partition.by": "truncate(30, n)"}
    server.create_topic("events", PARTITIONS, RETENTION | events)
    server.create_topic("payments", 1, RETENTION | payments)
    server.s3().create_bucket(Bucket="files")
    server.cli("volume", "create", "disk", "--size", BLOCKS * BLOCK_BYTES)
    server.sql(f"CREATE TABLE accounts AS SELECT range AS id, 0 AS balance FROM range({ACCOUNTS})")
    update = {"action": "set-properties", "updates": {"table.snapshot.retention.ms": "10000"}}
    body = {"requirements": [], "updates": [update]}
    server.http("POST", "/v1/namespaces/default/tables/accounts", json=body).raise_for_status()


def follow(server: Server, topic: str) -> contextlib.closing[Any]:
    consumer = server.consumer(group_id=topic, fetch_wait_max_ms=1000)
    consumer.subscribe([topic])
    return contextlib.closing(consumer)


def take(consumer: Any, count: int) -> list[Any]:
    messages: list[Any] = []

    def has_all() -> bool:
        messages.extend(consumer.consume(count - len(messages), 1))
        return len(messages) == count

    wait_until(has_all, f"{count} records")
    return messages


def stream(server: Server) -> User:
    """A lasting group gets every record once, in order."""
    producer = server.producer(enable_idempotence=True)
    with follow(server, "events") as consumer:
        for first in itertools.count(0, PER_ROUND):
            places = list(itertools.product(range(PARTITIONS), range(first, first + PER_ROUND)))
            for partition, offset in places:
                producer.produce("events", event(partition, offset), partition=partition)
            expect("records not sent", producer.flush(60), 0)
            messages = sorted(take(consumer, len(places)), key=lambda it: it.partition())
            expect("events", [it.value() for it in messages], [event(*it) for it in places])
            yield 0.2


def transactions(server: Server) -> User:
    """Every third is aborted, and must show nowhere."""
    producer = server.producer(transactional_id="payer")
    producer.init_transactions(60)
    with follow(server, "payments") as consumer:
        for number in itertools.count():
            is_kept = number % 3 != 0
            values = [json.dumps({"n": number, "kept": is_kept}).encode()] * PER_ROUND
            producer.begin_transaction()
            for value in values:
                producer.produce("payments", value)
            expect("records not sent", producer.flush(60), 0)
            (producer.commit_transaction if is_kept else producer.abort_transaction)(60)
            if is_kept:
                expect("payments", [it.value() for it in take(consumer, PER_ROUND)], values)
            yield 0.5


def passing_groups(server: Server) -> User:
    """Each starts at the oldest record, which only Parquet has."""
    for number in itertools.count():
        name = f"passing-{number}"
        with contextlib.ExitStack() as members:
            pair = [server.consumer(group_id=name, queued_max_messages_kbytes=512) for _ in "ab"]
            for consumer in pair:
                members.callback(consumer.close)
                consumer.subscribe(["events"])
            for consumer in pair:
                for message in take(consumer, 200):
                    check_event(message)
        server.admin("DELETE", f"groups/{name}")
        yield 4


def sql(server: Server) -> User:
    for number in itertools.count(1):
        rows = server.sql(
            f"UPDATE accounts SET balance = balance + 1 WHERE id % 10 = {number % 10};"
            " SELECT (SELECT sum(balance)::BIGINT FROM accounts) AS total,"
            " (SELECT count(*) FROM payments WHERE NOT kept) AS aborted,"
            " count(*) - count(DISTINCT (part, n)) AS repeated,"
            " count(*) FILTER (n <> _kafka_offset) AS misplaced FROM events"
        )
        right = {"total": number * ACCOUNTS // 10, "aborted": 0, "repeated": 0, "misplaced": 0}
        expect("the query's answer", rows[-1], right)
        yield 5


def objects(server: Server) -> User:
    s3, chance = server.s3(), random.Random(1)
    stored: dict[str, bytes] = {}
    while True:
        key = str(chance.randrange(OBJECTS))
        if key in stored:
            found = s3.get_object(Bucket="files", Key=key)["Body"].read()
            expect(f"object {key} is whole", found == stored.pop(key), True)
            s3.delete_object(Bucket="files", Key=key)
        else:
            stored[key] = chance.randbytes(int(2 ** chance.uniform(8, 20)))
            s3.put_object(Bucket="files", Key=key, Body=stored[key])
        expect("objects", s3.list_objects_v2(Bucket="files")["KeyCount"], len(stored))
        yield 0.5


def passing_tables(server: Server) -> User:
    for number in itertools.count():
        name = f"passing{number}"
        table = f"/v1/namespaces/default/tables/{name}"
        server.create_table_topic(name, 2)
        with wire.Connection(server) as client:
            expect("a write's error", client.produce(name, wire.batch([event(0, 0)] * 10)).error, 0)
        server.http("GET", table).raise_for_status()
        expect("rows", server.describe(name)["table_rows"], 10)
        yield 1
        server.admin("DELETE", f"topics/{name}")
        server.http("DELETE", f"{table}?purgeRequested=true").raise_for_status()
        yield 1


def short_connections(server: Server) -> User:
    """Some ask and go, and some break off in the middle of a request."""
    beginnings = {
        server.kafka: b"\0\0\1\0\0\3",
        server.url: b"GET /health HTT",
        server.s3_url: b"PUT /files/cut HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nx",
        server.nbd: b"\0\0",
    }
    while True:
        with wire.Connection(server) as client:
            expect("brokers", len(client.call("metadata", 9).brokers), 1)
            client.send("fetch", 12, **wire.fetch_fields("events", 0, max_wait_ms=1000))
        server.http("GET", "/health").raise_for_status()
        for address, beginning in beginnings.items():
            host, port = address.removeprefix("http://").split(":")
            with socket.create_connection((host, int(port))) as link:
                link.sendall(beginning)
        yield 0.3


def volume(server: Server) -> User:
    chance = random.Random(2)
    image = [bytes(BLOCK_BYTES)] * BLOCKS
    while True:
        with nbd.connect(server, "disk") as client:
            for block in chance.sample(range(BLOCKS), 32):
                found = client.read(block * BLOCK_BYTES, BLOCK_BYTES)
                expect(f"block {block} is whole", found == image[block], True)
                image[block] = chance.randbytes(BLOCK_BYTES)
                client.write(block * BLOCK_BYTES, image[block])
            client.call(nbd.FLUSH)
        yield 2


USERS: list[Callable[[Server], User]] = [
    stream,
    transactions,
    passing_groups,
    sql,
    objects,
    passing_tables,
    short_connections,
    volume,
]
