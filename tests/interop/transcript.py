"""Sends seeded requests to one broker, and writes down answers that can be compared."""

import contextlib
import random
import time
from types import SimpleNamespace

from kafka.record import MemoryRecords

import wire
from differences import UNCOMPARED
from harness import wait_until

# Kafka asks for patience with these, while it loads a coordinator, a leader or a marker.
NOT_READY = {5, 6, 14, 15, 16, 51}


def common_versions(*brokers):
    """The versions of each call that all of them offer."""
    common = {}
    for broker in brokers:
        with wire.Connection(broker) as connection:
            offered = {api.key: api for api in connection.call("api_versions", 0).apis}
        for call, (key, _) in wire.CALLS.items():
            versions = range(offered[key].min_version, offered[key].max_version + 1)
            common[call] = [v for v in versions if v in common.get(call, versions)]
    return common


def errors_in(answer):
    if isinstance(answer, list):
        return [error for item in answer for error in errors_in(item)]
    if not isinstance(answer, SimpleNamespace):
        return []
    return [getattr(answer, "error", 0), *errors_in(list(vars(answer).values()))]


class Transcript(contextlib.ExitStack):
    """`name` starts the names of its topics and groups. `names` stand for ids a broker chose."""

    def __init__(self, broker, name, seed, versions):
        super().__init__()
        self.broker, self.name, self.versions = broker, name, versions
        self.chance = random.Random(seed)
        self.connection = self.connect()
        self.began_ms = time.time() * 1000 - 1
        self.names = {}
        self.steps = []

    def connect(self):
        return self.enter_context(wire.Connection(self.broker))

    def pick(self, *choices):
        return self.chance.choice(choices)

    def usually(self, usual, *rare):
        return self.pick(*rare) if self.chance.random() < 0.15 else usual

    def version(self, call, least=0):
        return self.pick(*(version for version in self.versions[call] if version >= least))

    def quietly(self, call, version=None, **fields):
        """Asks until the broker is ready, and writes nothing down."""
        version = self.versions[call][-1] if version is None else version

        def attempt():
            answer = self.connection.call(call, version, **fields)
            return NOT_READY.isdisjoint(errors_in(answer)) and answer

        return wait_until(attempt, f"an answer to {call} {fields}")

    def ask(self, call, version=None, **fields):
        version = self.version(call) if version is None else version
        return self.note(call, version, fields, self.quietly(call, version, **fields))

    def note(self, call, version, fields, answer):
        self.steps.append((f"{call} v{version} {fields}", self.comparable(call, answer)))
        return answer

    def settle(self):
        """Waits until Kafka's broker has all that its controller has decided."""
        marker, value = f"{self.name}-marker", str(1000 + len(self.steps))
        self.quietly(
            "create_topics",
            topics=[{"name": marker, "partitions": 1, "replication_factor": 1}],
            timeout_ms=60000,
        )
        resource = {"type": 2, "name": marker}
        setting = {"name": "retention.ms", "value": value}
        self.quietly("incremental_alter_configs", resources=[resource | {"configs": [setting]}])

        def is_visible():
            wanted = [resource | {"keys": [setting["name"]]}]
            found = self.quietly("describe_configs", resources=wanted).resources[0]
            return [config.value for config in found.configs] == [value]

        wait_until(is_visible, "the broker to catch up")

    def create_topic(self, name, partitions, settings):
        configs = [{"name": key, "value": value} for key, value in settings.items()]
        plan = {"name": name, "partitions": partitions, "replication_factor": 1, "configs": configs}
        self.quietly("create_topics", topics=[plan], timeout_ms=60000)
        places = wire.on_partitions(name, *[{"timestamp": -1}] * partitions)

        def has_leaders():
            return not any(errors_in(self.quietly("list_offsets", replica_id=-1, topics=places)))

        wait_until(has_leaders, f"the leaders of {name}")

    def comparable(self, call, value, field=None):
        """As plain data. Lists are sorted, as the protocol promises no order."""
        if isinstance(value, SimpleNamespace):
            scopes = ["", f"{call}.", *(["failed."] if getattr(value, "error", 0) else [])]
            return {
                name: self.comparable(call, inner, name)
                for name, inner in vars(value).items()
                if UNCOMPARED.isdisjoint(scope + name for scope in scopes)
            }
        if isinstance(value, list):
            return sorted((self.comparable(call, item, field) for item in value), key=repr)
        if field == "records":
            return self.batches(value)
        if field == "timestamp" and value > self.began_ms:
            return "a marker's"
        if field in ("member_id", "leader", "producer_id", "id"):
            return self.names.get(value, value)
        return value

    def batches(self, data):
        found = []
        for batch in iter(MemoryRecords(data).next_batch, None):
            assert batch.validate_crc()
            header = (batch.base_offset, batch.last_offset, batch.attributes, batch.base_sequence)
            producer = self.names.get(batch.producer_id, batch.producer_id)
            # A marker has the broker's time, and its coordinator's epoch.
            records = [
                (r.offset, r.key) if batch.is_control_batch else (r.offset, r.timestamp, r.value)
                for r in batch
            ]
            found.append((*header, producer, records))
        return found
