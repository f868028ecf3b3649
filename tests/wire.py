"""Speaks Kafka's protocol on a bare socket, to send what no real client would.

Layouts and keys are read from the server's own tables; real clients are what check those.
"""

import functools
import io
import re
import socket
import ssl
import struct
from types import SimpleNamespace

from kafka import codec
from kafka.record import MemoryRecords
from kafka.record.util import calc_crc32c, encode_varint

from harness import ROOT

SOURCE = ROOT / "src/access/kafka"
MESSAGES = "".join(path.read_text() for path in SOURCE.glob("messages*.def"))
# Each call's key and first flexible version.
CALLS = {
    re.sub(r"\B(?=[A-Z])", "_", name).lower(): (int(key), int(flexible_from))
    for path in SOURCE.glob("apis*.c")
    for name, key, flexible_from in re.findall(
        r'\{"(\w+)", (\d+), \d+, \d+, (\d+),', path.read_text()
    )
}
NUMBERS = {"boolean": ">?", "int8": ">b", "int16": ">h", "int32": ">i", "int64": ">q"}
COMPRESSORS = [bytes, codec.gzip_encode, codec.snappy_encode, codec.lz4_encode, codec.zstd_encode]


@functools.cache
def layout(message, version):
    """The (name, type, whether repeated, default) of each field that the version has."""
    body = re.search(rf"^STRUCT\({message}\)$(.*?)^END$", MESSAGES, re.M | re.S)[1]
    pattern = r"(\w+)\((\w+), (\w+), (?:ALL|\w+\((\d+)(?:, (\d+))?\))(?:, (\S+))?\)"
    return [
        (name, kind, macro in ("ARRAY", "LIST"), int(absent.replace("true", "1") or 0))
        for macro, kind, name, first, last, absent in re.findall(pattern, body)
        if int(first or 0) <= version <= int(last or version)
    ]


def uvarint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + uvarint(number >> 7)


class Codec:
    def __init__(self, version, flexible, tags=b"\0"):
        self.version, self.flexible = version, flexible
        self.tags = tags if flexible else b""

    def put_length(self, length, narrow=False):
        if self.flexible:
            return uvarint(length + 1)
        return struct.pack(">h" if narrow else ">i", length)

    def put(self, kind, value):
        """A field left out of a dict is zero, empty or null."""
        if kind in NUMBERS:
            return struct.pack(NUMBERS[kind], value)
        if kind == "uuid":
            return value or bytes(16)
        if kind.startswith(("string", "bytes")):
            data = value.encode() if isinstance(value, str) else value or b""
            null = value is None and kind.endswith("null")
            return self.put_length(-1 if null else len(data), kind.startswith("string")) + data
        parts = []
        for name, item, repeated, absent in layout(kind, self.version):
            if not repeated:
                parts.append(self.put(item, value.get(name, absent if item in NUMBERS else None)))
                continue
            items = value.get(name, [])
            parts.append(self.put_length(-1 if items is None else len(items)))
            parts += [self.put(item, each) for each in items or []]
        return b"".join(parts) + self.tags

    def get_length(self, data, narrow=False):
        if not self.flexible:
            return self.get("int16" if narrow else "int32", data)
        number = shift = 0
        while (byte := data.read(1)[0]) >= 128:
            number, shift = number | (byte & 127) << shift, shift + 7
        return (number | byte << shift) - 1

    def get(self, kind, data):
        if kind in NUMBERS:
            return struct.unpack(NUMBERS[kind], data.read(struct.calcsize(NUMBERS[kind])))[0]
        if kind == "uuid":
            return data.read(16)
        if kind.startswith(("string", "bytes")):
            length = self.get_length(data, kind.startswith("string"))
            if length < 0:
                assert kind.endswith("null")
                return None
            return data.read(length).decode() if kind.startswith("string") else data.read(length)
        fields = {
            name: [self.get(item, data) for _ in range(self.get_length(data))]
            if repeated
            else self.get(item, data)
            for name, item, repeated, _ in layout(kind, self.version)
        }
        assert not self.flexible or data.read(1) == b"\0"
        return SimpleNamespace(**fields)


def framed(data):
    return struct.pack(">i", len(data)) + data


def request(call, version, fields, correlation_id=0, tags=b"\0"):
    """A request without its size."""
    key, flexible_from = CALLS[call]
    writer = Codec(version, version >= flexible_from, tags)
    header = struct.pack(">hhih4s", key, version, correlation_id, 4, b"wire") + writer.tags
    return header + writer.put(f"{call}_request", fields)


def response(call, version, frame, correlation_id):
    assert frame is not None, "the server closed the connection"
    data = io.BytesIO(frame)
    reader = Codec(version, version >= CALLS[call][1])
    assert reader.get("int32", data) == correlation_id
    if reader.flexible and call != "api_versions":
        assert data.read(1) == b"\0"
    answer = reader.get(call.removeprefix("incremental_") + "_response", data)
    assert data.read() == b""
    return answer


def record(offset, value, timestamp_delta=0):
    """A record with no key and no headers."""
    body = bytearray(1)
    for number in (timestamp_delta, offset, -1, len(value)):
        encode_varint(number, body.append)
    body += value + b"\0"
    return uvarint(len(body) * 2) + body


def batch(values, *, records=None, attributes=0, producer=(-1, -1, -1), **header):
    """A batch with a right CRC. `records` replaces its body, and `header` overrides the rest."""
    if records is None:
        plain = b"".join(record(offset, value) for offset, value in enumerate(values))
        records = COMPRESSORS[attributes & 7](plain)
    timestamp = header.get("timestamp", 1000)
    checked = struct.pack(
        ">hiqqqhii",
        attributes,
        header.get("last_delta", len(values) - 1),
        timestamp,
        header.get("max_timestamp", timestamp),
        *producer,
        header.get("count", len(values)),
    )
    checked += records
    crc = calc_crc32c(checked)
    return bytes(8) + framed(struct.pack(">ibI", -1, header.get("magic", 2), crc) + checked)


def records_of(partition):
    """What a fetch returned, as kafka-python reads it."""
    assert partition.error == 0
    records = []
    for each in iter(MemoryRecords(partition.records).next_batch, None):
        assert each.validate_crc()
        records += each
    return records


def on_partitions(topic, *partitions):
    """The `topics` field of a request; partitions are numbered from 0 unless they say."""
    return [{"name": topic, "partitions": [{"index": i} | p for i, p in enumerate(partitions)]}]


def produce_fields(topic, records, acks=-1):
    return {"acks": acks, "topics": on_partitions(topic, {"records": records})}


def fetch_fields(topic, *offsets, partition_bytes=1 << 20, **fields):
    partitions = [{"offset": offset, "max_bytes": partition_bytes} for offset in offsets]
    return {"max_bytes": 1 << 26, "topics": on_partitions(topic, *partitions)} | fields


def join_fields(group, **fields):
    protocols = [{"name": "range", "bytes": b"metadata"}]
    timeouts = {"session_timeout_ms": 60000, "rebalance_timeout_ms": 60000}
    return {"group": group, "protocol_type": "consumer", "protocols": protocols} | timeouts | fields


def sample_fields(client, call, name):
    """Sets up a request that succeeds at any version. It needs a topic `t`, and a fresh name."""
    who = {"group": name, "generation": -1}
    if call in ("sync_group", "heartbeat", "leave_group", "describe_groups"):
        joined = client.call("join_group", 0, **join_fields(name))
        who |= {"member_id": joined.member_id, "generation": joined.generation}
    if call in ("delete_groups", "offset_delete"):
        client.call("offset_commit", 2, **who, topics=on_partitions("t", {"offset": 1}))
    if call in ("delete_topics", "create_partitions"):
        client.call("metadata", 1, topics=[{"name": name}])
    wanted = {"group": name, "topics": [{"name": "t", "partitions": [0]}]}
    sender = {"transactional_id": name}
    if "txn" in call or call == "describe_transactions":
        began = client.call("init_producer_id", 0, **sender, timeout_ms=60000)
        sender |= {"producer_id": began.producer_id, "producer_epoch": began.producer_epoch}
        client.call("add_offsets_to_txn", 0, **sender, group=name)
    configs = [{"name": "segment.ms", "value": "7"}]
    resources = {"resources": [{"type": 2, "name": "t", "configs": configs}]}
    new_topic = {"name": name, "partitions": 1, "replication_factor": 1, "configs": configs}
    scram = {"name": name, "mechanism": 1, "iterations": 4096, "salt": b"salt"}
    scram["salted_password"] = bytes(32)
    acl = {"resource_type": 2, "resource": name, "principal": "User:nobody", "host": "*"}
    acl |= {"operation": 3, "permission": 3}
    return {
        "produce": produce_fields("t", batch([b"value"])),
        "fetch": fetch_fields("t", 0),
        "list_offsets": {"topics": on_partitions("t", {"timestamp": 1})},
        "metadata": {"topics": [{"name": "t"}]},
        "offset_commit": who | {"topics": on_partitions("t", {"offset": 1, "metadata": "note"})},
        "offset_fetch": wanted | {"groups": [wanted]},
        "find_coordinator": {"key": name, "keys": [name]},
        "join_group": join_fields(name),
        "heartbeat": who,
        "leave_group": who | {"members": [who]},
        "sync_group": who | {"assignments": [{"name": who.get("member_id"), "bytes": b"share"}]},
        "describe_groups": {"groups": [name]},
        "list_groups": {"states": ["Empty"]},
        "api_versions": {"software_name": "wire", "software_version": "1"},
        "create_topics": {"topics": [new_topic]},
        "delete_topics": {"names": [name], "topics": [{"name": name}]},
        "init_producer_id": {"producer_id": -1, "producer_epoch": -1},
        "add_partitions_to_txn": sender | wanted,
        "add_offsets_to_txn": sender | wanted,
        "txn_offset_commit": sender | who | {"topics": on_partitions("t", {"offset": 1})},
        "end_txn": sender,
        "write_txn_markers": {"markers": [sender | wanted]},
        "describe_producers": wanted,
        "describe_transactions": {"transactional_ids": [name]},
        "list_transactions": {"states": ["Ongoing"]},
        "delete_records": {"topics": on_partitions("t", {"offset": 0})},
        "offset_for_leader_epoch": {"topics": on_partitions("t", {"current_leader_epoch": -1})},
        "describe_configs": resources | {"include_synonyms": True, "include_documentation": True},
        "alter_configs": resources,
        "incremental_alter_configs": resources,
        "describe_cluster": {},
        "list_config_resources": {"types": [2]},
        "create_partitions": {"topics": [{"name": name, "partitions": 2}]},
        "delete_groups": {"groups": [name]},
        "offset_delete": wanted,
        "describe_log_dirs": wanted,
        "elect_leaders": {"topics": None},
        "alter_partition_reassignments": {"topics": on_partitions("t", {"replicas": [0]})},
        "list_partition_reassignments": wanted,
        "describe_acls": acl,
        "create_acls": {"acls": [acl]},
        "delete_acls": {"filters": [acl]},
        "describe_client_quotas": {"filters": [{"entity_type": "user", "match_type": 2}]},
        "alter_client_quotas": {},
        "describe_user_scram_credentials": {"users": None},
        "alter_user_scram_credentials": {"upsertions": [scram]},
        "sasl_handshake": {"mechanism": "PLAIN"},
        "sasl_authenticate": {},
    }[call]


class Connection:
    def __init__(self, server):
        """Anything with a `kafka` address will do, such as a peer, which has no TLS or login."""
        host, port = server.kafka.split(":")
        self.socket = socket.create_connection((host, int(port)), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if getattr(server, "ca_file", None):
            context = ssl.create_default_context(cafile=server.ca_file)
            self.socket = context.wrap_socket(self.socket, server_hostname=host)
        self.input = self.socket.makefile("rb")
        self.sent = 0
        if getattr(server, "login", None):
            assert self.log_in(*server.login) == 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.input.close()
        self.socket.close()

    def read_frame(self):
        """None once the server has closed the connection."""
        try:
            size = self.input.read(4)
            return self.input.read(int.from_bytes(size)) if size else None
        except (ConnectionResetError, ssl.SSLEOFError):
            return None

    def send(self, call, version, **fields):
        """Returns a function that reads the answer."""
        self.sent += 1
        self.socket.sendall(framed(request(call, version, fields, self.sent)))
        return lambda sent=self.sent: response(call, version, self.read_frame(), sent)

    def call(self, call, version, **fields):
        return self.send(call, version, **fields)()

    def log_in(self, user, secret):
        """The error."""
        assert self.call("sasl_handshake", 1, mechanism="PLAIN").error == 0
        return self.call("sasl_authenticate", 2, token=f"\0{user}\0{secret}".encode()).error

    def produce(self, topic, records, version=9):
        return (
            self.call("produce", version, **produce_fields(topic, records)).topics[0].partitions[0]
        )

    def fetch(self, topic, *offsets, version=12, **fields):
        """The answer for each partition."""
        answer = self.call("fetch", version, **fetch_fields(topic, *offsets, **fields))
        return answer.topics[0].partitions

    def find_offset(self, topic, timestamp):
        """The error, offset and timestamp."""
        topics = on_partitions(topic, {"timestamp": timestamp})
        found = self.call("list_offsets", 7, topics=topics).topics[0].partitions[0]
        return found.error, found.offset, found.timestamp

    def describe_group(self, name):
        return self.call("describe_groups", 5, groups=[name]).groups[0]
