"""Where the server answers otherwise than Apache Kafka, on purpose.

test_differential.py allows just these, and docs/compatibility.md is made from them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import wire

# The fields that are left out of the comparison, and why. Each is NAME, CALL.NAME, or failed.NAME
# for one that stands beside an error.
FIELDS = {
    "The broker's identity: its node id is 0, and the rest depends on where it runs.": [
        "brokers",
        "cluster_id",
        "controller",
        "metadata.leader",
        "metadata.replicas",
        "metadata.in_sync",
        "node",
        "port",
    ],
    "Topic ids are random, and a transaction's start is a time of day.": ["id", "start_time_ms"],
    "It is -1 for a repeated batch, where Kafka gives the producer's time.": ["log_append_time_ms"],
    "It is always -1 beside an error, where Kafka sometimes knows it.": ["failed.log_start_offset"],
    "Errors have Kafka's codes, but sentences of their own.": ["message", "record_errors"],
    "A new topic has other settings and defaults: see the reference.": ["create_topics.configs"],
}
UNCOMPARED = {field for fields in FIELDS.values() for field in fields}


@dataclass
class Behaviour:
    subject: str
    text: str
    # Takes a Transcript whose topic exists. Kafka and the server give the two `outcomes`.
    probe: Callable | None = None
    outcomes: tuple = ()


def create_three_replicas(t):
    plan = {"name": f"{t.name}-3", "partitions": 1, "replication_factor": 3}
    return t.quietly("create_topics", topics=[plan], timeout_ms=60000).topics[0].error


def produce_two_megabytes(t):
    return t.connection.produce(t.name, wire.batch([bytes(2 << 20)])).error


def produce_in_the_future(t):
    return t.connection.produce(t.name, wire.batch([b"value"], timestamp=2**43)).error


def open_fetch_session(t):
    fields = wire.fetch_fields(t.name, 0, replica_id=-1, session_epoch=0)
    return t.quietly("fetch", **fields).session_id != 0


def offers(*keys):
    return lambda t: any(api.key in keys for api in t.quietly("api_versions", 0).apis)


def set_client_quota(t):
    quota = {"key": "producer_byte_rate", "value_bits": 0x4130000000000000}  # 2.0 ** 20
    entry = {"entity": [{"type": "client-id", "name": t.name}], "changes": [quota]}
    return t.quietly("alter_client_quotas", entries=[entry]).entries[0].error == 0


def commit_unannounced_offsets(t):
    who = {"transactional_id": t.name, "producer_id": -1, "producer_epoch": -1}
    t.quietly("find_coordinator", keys=[t.name])
    t.quietly("find_coordinator", keys=[t.name], key_type=1)
    who |= vars(t.quietly("init_producer_id", timeout_ms=60000, **who))
    t.quietly("add_partitions_to_txn", topics=[{"name": t.name, "partitions": [0]}], **who)
    offsets = wire.on_partitions(t.name, {"offset": 1})
    answer = t.quietly("txn_offset_commit", group=t.name, topics=offsets, **who)
    return answer.topics[0].partitions[0].error


def has_offsets_topic(t):
    t.quietly("find_coordinator", keys=[t.name])
    return "__consumer_offsets" in [each.name for each in t.quietly("metadata", topics=None).topics]


BEHAVIOURS = [
    Behaviour(
        "Replication",
        "Any replication factor is accepted, and 1 is reported: the pool supplies the redundancy.",
        create_three_replicas,
        (38, 0),
    ),
    Behaviour("`acks`", "Every value waits for a sync."),
    Behaviour(
        "Large batches",
        "`max.message.bytes` is 16 MiB by default, not 1 MiB.",
        produce_two_megabytes,
        (10, 0),
    ),
    Behaviour(
        "Future timestamps",
        "They are accepted unless `message.timestamp.after.max.ms` is set.",
        produce_in_the_future,
        (32, 0),
    ),
    Behaviour("Newest timestamp", "A search for it never finds a deleted record; Kafka's can."),
    Behaviour("Retention", "It counts from a record's arrival, not from its timestamp."),
    Behaviour(
        "Batches from Parquet",
        "They are new, uncompressed and have no producer id. Markers and aborted records are gaps.",
    ),
    Behaviour(
        "Fetch sessions",
        "There are none; clients fall back on full fetches. A fetch may bring fewer batches than "
        "would fit.",
        open_fetch_session,
        (True, False),
    ),
    Behaviour(
        "Group protocols",
        "Only the classic one, which clients use by default. `group.protocol=consumer`, streams "
        "groups and share groups are not offered.",
        offers(68, 76, 88),
        (True, False),
    ),
    Behaviour(
        "Transaction protocol",
        "The first, as in Kafka 3: the epoch does not rise with each transaction.",
    ),
    Behaviour(
        "Offsets in a transaction",
        "An open transaction takes them even if AddOffsetsToTxn did not name their group.",
        commit_unannounced_offsets,
        (48, 0),
    ),
    Behaviour("Static members", "One that restarts with another subscription causes a rebalance."),
    Behaviour("Committed offsets", "They never expire: they go with their group or their topic."),
    Behaviour(
        "Internal topics",
        "There is no `__consumer_offsets` or `__transaction_state`.",
        has_offsets_topic,
        (True, False),
    ),
    Behaviour(
        "Quotas",
        "Client quotas are refused. A topic has `quota.records.per.second`.",
        set_client_quota,
        (True, False),
    ),
    Behaviour("Broker settings", "Only `stream.workers` can change while the server runs."),
    Behaviour(
        "Log folders", "There is one, `pool`. Its sizes are those of the log, without Parquet."
    ),
    Behaviour(
        "Security",
        "SASL is PLAIN and SCRAM only, with no re-authentication, and a new secret closes the"
        " user's connections. With authentication off, the ACL calls answer as Kafka's do with no"
        " authorizer.",
    ),
]
