"""Concurrent transactional clients under faults, and a checker of what they saw. HISTORY_SEED
makes a run different."""

import itertools
import json
import os
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest
from confluent_kafka import OFFSET_BEGINNING, KafkaException, TopicPartition

from cluster import Cluster
from committed import COMPACT_AT_ONCE, read_to_end
from harness import wait_until

SEED = int(os.environ.get("HISTORY_SEED", "1"))
WRITERS = 4
TOPICS = ["log", "lake", "compacted"]
PLACES = [(topic, partition) for topic in TOPICS for partition in range(2)]
EAGER = {"reconnect_backoff_ms": 10, "reconnect_backoff_max_ms": 50, "retry_backoff_ms": 10}
# If the broker that librdkafka has cached as a group's coordinator leaves the cluster,
# send_offsets_to_transaction waits until the entry has aged and some connection opens or closes.
FORGETFUL = {
    "metadata_max_age_ms": 3000,
    "topic_metadata_refresh_interval_ms": 3000,
    "connections_max_idle_ms": 2000,
}


@dataclass
class Transaction:
    outcome: str = "aborted"  # or "committed", or "unknown" while a commit has no answer
    writes: dict = field(default_factory=dict)  # value to (topic, partition)


def check(transactions, acknowledged, final, polls):
    """A value is (writer, transaction, step). `acknowledged` gives values' offsets. `final` and
    each of `polls` give the (offset, value) pairs that a consumer read in each place."""
    seen = Counter(value for records in final.values() for _, value in records)
    assert max(seen.values()) == 1, "duplicated"
    assert set(seen) <= {value for each in transactions for value in each.writes}, "invented"
    for each in transactions:
        present = [value in seen for value in each.writes]
        assert each.outcome != "aborted" or not any(present), "aborted read"
        assert each.outcome != "committed" or all(present), "lost"
        assert all(present) or not any(present), "torn"
    where = {value: place for each in transactions for value, place in each.writes.items()}
    for place, records in final.items():
        assert all(a[0] < b[0] for a, b in itertools.pairwise(records)), "reordered"
        last = {}
        for offset, value in records:
            assert (where[value], acknowledged.get(value, offset)) == (place, offset), "moved"
            assert last.get(value[0], ()) < value, "reordered"
            last[value[0]] = value
    for poll in polls:
        for place, records in poll.items():
            assert records == final[place][: len(records)], "a consumer saw another history"


def value_of(text):
    return tuple(json.loads(text)["id"])


def by_place(messages):
    found = defaultdict(list)
    for message in messages:
        record = (message.offset(), value_of(message.value()))
        found[message.topic(), message.partition()].append(record)
    return found


def retried(call):
    while True:
        try:
            return call(60)
        except KafkaException as failure:
            if not failure.args[0].retriable():
                raise


class Workload:
    def __init__(self, server):
        self.server, self.stop = server, threading.Event()
        self.transactions, self.acknowledged, self.polled = [], {}, []
        self.clients = []

    def producer(self, name, **options):
        producer = self.server.producer(transactional_id=name, linger_ms=1, **EAGER, **options)
        retried(producer.init_transactions)
        return producer

    def note_delivery(self, error, message):
        if error is None:
            self.acknowledged[value_of(message.value())] = message.offset()

    def commits(self):
        return sum(each.outcome == "committed" for each in self.transactions)

    def await_commits(self, count):
        goal = self.commits() + count
        wait_until(lambda: self.commits() >= goal or any(c.done() for c in self.clients), "commits")

    def write(self, writer):
        """Commits, aborts, or is replaced in mid-transaction by a new producer."""
        chance = random.Random(f"{SEED} {writer}")
        producer = self.producer(f"writer-{writer}")
        for number in itertools.takewhile(lambda _: not self.stop.is_set(), itertools.count()):
            self.transactions.append(transaction := Transaction())
            producer.begin_transaction()
            for step in range(chance.randint(1, 8)):
                value = (writer, number, step)
                topic, partition = transaction.writes[value] = chance.choice(PLACES)
                text = json.dumps({"id": value})
                producer.produce(
                    topic, text, text, partition=partition, on_delivery=self.note_delivery
                )
            ending = chance.choices(["commit", "abort", "replace"], [14, 5, 1])[0]
            producer.flush(60)
            if ending == "commit":
                transaction.outcome = "unknown"
                retried(producer.commit_transaction)
                transaction.outcome = "committed"
            elif ending == "abort":
                retried(producer.abort_transaction)
            else:
                zombie, producer = producer, self.producer(f"writer-{writer}")
                with pytest.raises(KafkaException, match="FENCED"):
                    retried(zombie.commit_transaction)

    def consumer(self, **options):
        return self.server.consumer(enable_auto_commit=False, fetch_wait_max_ms=20, **options)

    def follow(self):
        consumer = self.consumer(**EAGER)
        consumer.assign([TopicPartition(*place, OFFSET_BEGINNING) for place in PLACES])
        while not self.stop.is_set():
            self.polled += [each for each in consumer.consume(1000, 0.05) if not each.error()]
        consumer.close()

    def copy(self, done):
        """Copies one partition exactly once, from the group's offset after each abort."""
        chance = random.Random(SEED)
        producer = self.producer("copier", **FORGETFUL)
        while not done.is_set():
            consumer = self.consumer(group_id="copier", **EAGER)
            consumer.assign([TopicPartition("lake", 0)])
            while not done.is_set():
                messages = consumer.consume(100, 0.05)
                # After NOT_COORDINATOR, librdkafka gives an error and does not ask again.
                if any(each.error() for each in messages):
                    break
                if messages and not copy_once(consumer, producer, messages, chance.random() < 0.8):
                    break
            consumer.close()


def copy_once(consumer, producer, messages, commits):
    """Returns whether the transaction was committed."""
    producer.begin_transaction()
    for message in messages:
        producer.produce("copy", message.value())
    place = [TopicPartition("lake", 0, messages[-1].offset() + 1)]
    group = consumer.consumer_group_metadata()
    try:
        retried(lambda seconds: producer.send_offsets_to_transaction(place, group, seconds))
    except KafkaException as failure:
        # librdkafka asks for an abort if the group's coordinator leaves the cluster meanwhile.
        if failure.args[0].name() != "_DESTROY_BROKER" or not failure.args[0].txn_requires_abort():
            raise
        commits = False
    producer.flush(60)
    retried(producer.commit_transaction if commits else producer.abort_transaction)
    return commits


def final_read(server):
    settled = isinstance(server, Cluster)  # one machine answers a commit only once it is visible
    return by_place(each for topic in TOPICS for each in read_to_end(server, topic, settled))


def check_rows(server, final):
    """Each committed record is one row, and replays from Parquet."""
    server.await_only_parquet("lake")
    assert final_read(server) == final
    server.cli("table", "optimize", "lake")
    assert final_read(server) == final
    rows = server.sql("select _kafka_partition p, _kafka_offset o, id from lake order by 1, 2")
    assert [(row["p"], row["o"], tuple(row["id"])) for row in rows] == [
        (partition, *record) for partition in range(2) for record in final["lake", partition]
    ]


def run_history(server, faults, commits_between=20):
    """Runs the clients, and calls each fault with the workload once they have made progress."""
    server.create_topic("log", 2)
    server.create_table_topic("lake", 2, {"table.freshness.ms": "400"})
    # No key comes twice, so compaction takes only markers and aborted records, under the readers.
    server.create_topic("compacted", 2, COMPACT_AT_ONCE)
    server.create_topic("copy")
    work, copied, chance = Workload(server), threading.Event(), random.Random(SEED)
    with ThreadPoolExecutor(6) as pool:
        copier = pool.submit(work.copy, copied)
        work.clients = [pool.submit(work.write, writer) for writer in range(WRITERS)]
        work.clients.append(pool.submit(work.follow))

        def copy_is_whole():
            if copier.done():
                copier.result()
            return len(read_to_end(server, "copy")) >= len(originals)

        try:
            for fault in faults:
                work.await_commits(commits_between)
                time.sleep(chance.uniform(0, 1.2))  # to either side of a checkpoint
                fault(work)
            work.await_commits(commits_between)
            work.stop.set()
            for client in work.clients:
                client.result()
            final = final_read(server)
            originals = [value for _, value in final["lake", 0]]
            wait_until(copy_is_whole, "the copier")
        finally:
            work.stop.set()
            copied.set()
        copier.result()

    copies = read_to_end(server, "copy", settled=isinstance(server, Cluster))
    assert [value_of(each.value()) for each in copies] == originals
    assert {each.outcome for each in work.transactions} == {"committed", "aborted"}
    assert work.polled
    check(work.transactions, work.acknowledged, final, [by_place(work.polled)])
    check_rows(server, final)
    return work


class Moment:
    """What a copy of the server must hold, if it is begun now."""

    def __init__(self, work):
        self.work = work
        self.committed = {id(each) for each in work.transactions if each.outcome == "committed"}

    def check(self, copy):
        """Transactions that committed later may be there too, but only whole."""
        later = Workload(copy)
        for writer in range(WRITERS):
            later.producer(f"writer-{writer}")  # which aborts what was open
        transactions = [
            each
            if id(each) in self.committed or each.outcome == "aborted"
            else Transaction("unknown", each.writes)
            for each in self.work.transactions
        ]
        final = final_read(copy)
        check(transactions, self.work.acknowledged, final, [])
        check_rows(copy, final)
