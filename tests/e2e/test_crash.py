"""kill -9 under load: no acknowledged record is lost, repeated or reordered."""

import json
import random
import threading
from collections import defaultdict

import pytest
from confluent_kafka import TopicPartition

from harness import wait_until

PARTITIONS = 4
KILLS = 6


class Load:
    """An idempotent producer and a consumer that outlive every crash, and note what they see."""

    def __init__(self, server, topic):
        self.topic = topic
        patient = {"reconnect_backoff_ms": 20, "reconnect_backoff_max_ms": 100}
        self.producer = server.producer(enable_idempotence=True, linger_ms=1, **patient)
        self.consumer = server.consumer(fetch_wait_max_ms=50, **patient)
        self.sent = 0
        self.acknowledged = {}
        self.consumed = defaultdict(list)
        self.failures = []
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self.run)

    def on_delivery(self, error, message):
        if error:
            self.failures.append(error)
        self.acknowledged[message.value()] = (message.partition(), message.offset())

    def run(self):
        while not self.stopping.is_set():
            for _ in range(50 if len(self.producer) < 2000 else 0):
                value = value_of(self.sent)
                partition = self.sent % PARTITIONS
                self.producer.produce(self.topic, value, None, partition, self.on_delivery)
                self.sent += 1
            self.producer.poll(0.002)
            self.consume()

    def consume(self):
        for message in self.consumer.consume(10000, 0.002):
            if message.error():
                self.failures.append(message.error())
            else:
                self.consumed[message.partition()].append((message.offset(), message.value()))
        return sum(map(len, self.consumed.values()))


def value_of(number):
    return json.dumps({"n": number, "text": "x" * (number % 300)}).encode()


@pytest.mark.parametrize("table", [True, False], ids=["table", "log only"])
def test_kill_under_load(start_server, table):
    server = start_server({"plog.size.bytes": 262144})
    settings = {"table.enable": str(table), "table.freshness.ms": "150"}
    server.create_table_topic("events", PARTITIONS, settings)
    load = Load(server, "events")
    load.consumer.assign([TopicPartition("events", p, 0) for p in range(PARTITIONS)])
    chance = random.Random(1)
    load.thread.start()
    try:
        for _ in range(KILLS):
            enough = len(load.acknowledged) + chance.randrange(2500, 12000)
            wait_until(lambda n=enough: len(load.acknowledged) > n, "more acknowledgements")
            acknowledged = len(load.acknowledged)
            server.kill()
            server.start()
            assert server.describe("events")["records"] >= acknowledged
    finally:
        load.stopping.set()
        load.thread.join()
    assert load.producer.flush(60) == 0
    wait_until(lambda: load.consume() >= load.sent, "the consumer to catch up")
    load.consumer.close()

    assert load.failures == []
    # Records were dealt to the partitions in turn, so each has just one right place.
    places = {value_of(n): (n % PARTITIONS, n // PARTITIONS) for n in range(load.sent)}
    in_order = sorted((*place, value) for value, place in places.items())
    assert load.acknowledged == places
    assert [(p, *seen) for p in range(PARTITIONS) for seen in load.consumed[p]] == in_order

    if table:
        server.await_only_parquet("events")
    server.kill()
    server.start()
    assert [(m.partition(), m.offset(), m.value()) for m in server.read_all("events")] == in_order
    if table:
        rows = [
            {"n": n, "_kafka_partition": n % PARTITIONS, "_kafka_offset": n // PARTITIONS}
            for n in range(load.sent)
        ]
        columns = tuple(rows[0])
        assert server.sql(f"select {', '.join(columns)} from events order by n") == rows
        scan = server.catalog().load_table("default.events").scan(selected_fields=columns)
        assert scan.to_arrow().sort_by("n").to_pylist() == rows
