"""Stores some of everything through real clients, and checks that it all reads back."""

import json
import random

from confluent_kafka import TopicPartition

BUCKET = "files"


def disk_bytes(*folders):
    return sum(file.stat().st_size for folder in folders for file in folder.iterdir())


def pool(server, *words, check=True):
    """Runs a pool command, and returns the status that it prints."""
    return json.loads(server.cli("pool", *words, "--format", "json", check=check).stdout)


def tolerance(server):
    return server.admin("GET", "pool")["pools"][0]["failures_tolerated"]


class Holdings:
    def __init__(self, server):
        self.random = random.Random(1)
        self.lines = {"plain": b"", "events": b""}
        self.objects = {}
        self.offset = 0
        server.create_topic("plain")
        server.create_table_topic("events")
        server.s3().create_bucket(Bucket=BUCKET)

    def send(self, server, topic, count, noise_bytes):
        first = self.lines[topic].count(b"\n")
        records = (
            {"n": n, "noise": self.random.randbytes(noise_bytes).hex()}
            for n in range(first, first + count)
        )
        lines = b"".join(json.dumps(record).encode() + b"\n" for record in records)
        server.cli("produce", topic, input=lines)
        self.lines[topic] += lines

    def add(self, server):
        self.send(server, "plain", 1000, 500)
        self.send(server, "events", 500, 100)
        server.await_only_parquet("events")
        for size in (10, 1_500_000):
            key = f"object-{len(self.objects)}"
            self.objects[key] = self.random.randbytes(size)
            server.s3().put_object(Bucket=BUCKET, Key=key, Body=self.objects[key])
        self.offset += 7
        consumer = server.consumer()
        consumer.commit(offsets=[TopicPartition("plain", 0, self.offset)], asynchronous=False)
        consumer.close()

    def check(self, server):
        for topic, lines in self.lines.items():
            assert server.cli("consume", topic).stdout == lines
        rows = server.catalog().load_table("default.events").scan().to_arrow()
        expected = [json.loads(line) for line in self.lines["events"].splitlines()]
        assert rows.sort_by("n").select(["n", "noise"]).to_pylist() == expected
        s3 = server.s3()
        for key, body in self.objects.items():
            assert s3.get_object(Bucket=BUCKET, Key=key)["Body"].read() == body
        consumer = server.consumer()
        assert consumer.committed([TopicPartition("plain", 0)], 30)[0].offset == self.offset
        consumer.close()
