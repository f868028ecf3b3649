"""Seeded sequences of requests, with a fair share of mistakes. Each takes a Transcript."""

import struct

from kafka.record import MemoryRecords

import wire
from harness import wait_until

LATEST, EARLIEST, NEWEST = -1, -2, -3
# A fetch from Kafka stops at the end of a segment, and these records' times are long past.
FOR_EVER = {"retention.ms": "-1", "segment.ms": str(2**62)}


def somewhere(t, topic, **fields):
    """The `topics` of a request for one partition, which may not exist."""
    name, index = t.usually(topic, f"{topic}-missing"), t.usually(t.pick(0, 1), 2)
    return wire.on_partitions(name, {"index": index} | fields)


def make_batch(t, flags=0, producer=(-1, -1, -1), count=None):
    count = count or t.chance.randint(1, 4)
    deltas = [0, *(t.chance.randint(-50, 50) for _ in range(count - 1))]
    values = [t.chance.randbytes(t.chance.randint(0, 60)) for _ in deltas]
    plain = b"".join(wire.record(n, values[n], delta) for n, delta in enumerate(deltas))
    codec, time = t.usually(0, 1, 2, 3, 4), t.chance.randint(1000, 2000)
    return wire.batch(
        values,
        records=wire.COMPRESSORS[codec](plain),
        attributes=codec | flags,
        producer=producer,
        timestamp=time,
        max_timestamp=time + t.usually(max(deltas), 0, 500),
    )


def produce(t, topics, **fields):
    fields = {"acks": t.pick(1, -1), "timeout_ms": 60000, "topics": topics} | fields
    return t.ask("produce", t.version("produce", 3), **fields).topics[0].partitions[0]


def read(t, topic, *special_times):
    """A fetch or a search, at either isolation level."""
    common = {"replica_id": -1, "isolation_level": t.pick(0, 1)}
    epoch = t.usually(t.pick(-1, 0), 1)
    if t.pick(True, False):
        time = t.pick(LATEST, EARLIEST, *special_times, t.chance.randint(900, 2100))
        version = t.version("list_offsets", 7 if time == NEWEST else 0)
        topics = somewhere(t, topic, timestamp=time, leader_epoch=epoch)
        if time == NEWEST:  # not where records are deleted
            topics[0]["partitions"][0]["index"] = 0
        t.ask("list_offsets", version, topics=topics, **common)
        return
    offset = t.usually(t.chance.randint(0, len(t.steps) // 6), -1, 10**6)
    limit = t.usually(1 << 20, 1, 300)
    place = {"leader_epoch": epoch, "last_fetched_epoch": -1, "log_start_offset": -1}
    topics = somewhere(t, topic, offset=offset, max_bytes=limit, **place)
    fetch_to_the_end(t, common | {"topics": topics, "max_bytes": 1 << 20})


def fetch_to_the_end(t, fields):
    """A broker may send less than was asked for, and name aborted transactions that it has not
    reached yet. So the answers are joined, as a consumer would."""
    version, asked = t.version("fetch", 10), repr(fields)
    place, records, aborted = fields["topics"][0]["partitions"][0], b"", {}
    while True:
        answer = t.quietly("fetch", version, **fields)
        found = answer.topics[0].partitions[0]
        batches = MemoryRecords(found.records)
        whole = list(iter(batches.next_batch, None))
        if not whole:
            break
        assert len(whole) == 1 or batches.valid_bytes() <= place["max_bytes"]
        records += found.records[: batches.valid_bytes()]  # Kafka may cut the last one short
        place["offset"] = whole[-1].next_offset
        aborted |= {a.first_offset: a for a in found.aborted if a.first_offset < place["offset"]}
    found.records, found.aborted = records, list(aborted.values())
    t.note("fetch", version, asked, answer)


def init_producer(t, name, **fields):
    fields = {"producer_id": -1, "producer_epoch": -1, "timeout_ms": 60000} | fields
    version = t.version("init_producer_id", 3 if fields["producer_id"] >= 0 else 0)
    answer = t.quietly("init_producer_id", version, **fields)
    if answer.error == 0:
        t.names[answer.producer_id] = name
    return t.note("init_producer_id", version, fields, answer)


def log(t, steps):
    """Plain and idempotent writes, reads, and DeleteRecords."""
    t.create_topic(t.name, 2, FOR_EVER | {"max.message.bytes": "2000"})
    producer, epoch, sequence, sent = init_producer(t, "producer").producer_id, 0, 0, []
    for _ in range(steps):
        kind = t.pick("plain", "plain", "idempotent", "idempotent", *["read"] * 5, "rare")
        if kind == "plain":
            produce(t, somewhere(t, t.name, records=make_batch(t)))
        elif kind == "idempotent":
            mark = (epoch, sequence)
            if sent:
                mark = t.usually(mark, (epoch, sequence + 1), (epoch + 1, 0), (epoch + 1, 1))
                mark = t.usually(mark, (max(epoch - 1, 0), sequence))
            fresh = make_batch(t, producer=(producer, *mark), count=2)
            batch = t.usually(fresh, *sent[-7:] or [fresh])
            answer = produce(t, wire.on_partitions(t.name, {"records": batch}))
            if answer.error == 0 and batch is fresh:
                epoch, sequence, sent = mark[0], mark[1] + 2, [*sent, batch]
        elif kind == "read":
            read(t, t.name, NEWEST)
        else:
            t.pick(produce_badly, trim, find_epoch)(t)


def produce_badly(t):
    good = wire.batch([b"one", b"two"])
    mistakes = [
        {"records": good[:-1] + b"\1"},
        {"records": good * 2},
        {"records": wire.batch([b"x" * 3000])},
        {"records": wire.batch([b"one"], count=2, last_delta=1)},
        {"records": wire.batch([b"one", b"two"], last_delta=5)},
        {"records": wire.batch([b"one"], attributes=0x20)},
        {"records": good, "acks": 2},
    ]
    mistake = t.pick(*mistakes)
    produce(t, wire.on_partitions(t.name, {"records": mistake.pop("records")}), **mistake)


def trim(t):
    """Only the second partition: Kafka forgets a producer along with its last record."""
    place = {"index": t.usually(1, 2), "offset": t.usually(t.chance.randint(0, 9), -1, -2, 10**6)}
    t.ask("delete_records", topics=wire.on_partitions(t.name, place), timeout_ms=60000)


def find_epoch(t):
    topics = somewhere(t, t.name, current_leader_epoch=t.usually(-1, 0, 1), leader_epoch=0)
    t.ask("offset_for_leader_epoch", replica_id=-1, topics=topics)


SETTINGS = {
    "retention.ms": ["-1", "60000"],
    "retention.bytes": ["-1", "1000000"],
    "max.message.bytes": ["1000"],
    "cleanup.policy": ["delete", "compact", "compact,delete"],
    "message.timestamp.type": ["CreateTime", "LogAppendTime"],
    "delete.retention.ms": ["0", "1000"],
    "compression.type": ["producer", "zstd"],
    "min.cleanable.dirty.ratio": ["0.1"],
}
BAD_SETTINGS = [
    ("retention.ms", "soon"),
    ("retention.ms", "-2"),
    ("max.message.bytes", "-1"),
    ("cleanup.policy", "never"),
    ("message.timestamp.type", "Other"),
    ("no.such.setting", "1"),
]


def some_settings(t, spoil):
    names = t.chance.sample(sorted(SETTINGS), t.pick(0, 1, 1, 2))
    settings = {name: t.pick(*SETTINGS[name]) for name in names}
    settings.update([t.pick(*BAD_SETTINGS)] if spoil else [])
    return [{"name": name, "value": value} for name, value in settings.items()]


def describe_topic(t, name):
    """Returns whether it exists."""
    t.ask("metadata", t.version("metadata", 4), topics=[{"name": name}], allow_auto_creation=False)
    version, resources = t.version("describe_configs"), [{"type": 2, "name": name, "keys": None}]
    answer = t.quietly("describe_configs", version, resources=resources)
    given = 1  # the source of a topic's own settings; the rest depend on the broker's
    answer.resources[0].configs = [c for c in answer.resources[0].configs if c.source == given]
    return t.note("describe_configs", version, resources, answer).resources[0].error == 0


def create(t, name, spoil, **common):
    plan = {"name": name, "partitions": t.pick(1, 2, -1), "replication_factor": t.pick(1, -1)}
    plan["configs"] = some_settings(t, False)
    if spoil:
        mistakes = [{"partitions": 0}, {"partitions": -2}, {"replication_factor": 0}]
        plan |= t.pick(*mistakes, {"configs": some_settings(t, True)})
    t.ask("create_topics", t.version("create_topics", 4), topics=[plan], **common)


def grow(t, name, _spoil, **common):
    plan = {"name": name, "partitions": t.chance.randint(0, 4), "assignments": None}
    t.ask("create_partitions", topics=[plan], **common)


def alter(t, name, spoil, **common):
    changes = some_settings(t, spoil)
    for change in changes:
        change["operation"] = 0 if spoil else t.usually(0, 1)
    call = t.pick("alter_configs", "incremental_alter_configs")
    t.ask(call, resources=[{"type": 2, "name": name, "configs": changes}], **common)


def delete(t, name, _spoil, **common):
    t.ask("delete_topics", names=[name], topics=[{"name": name}], **common)


def admin(t, steps):
    """Topics are made, grown, changed and deleted. No request has two mistakes at once."""
    exists = {f"{t.name}-{n}": False for n in (1, 2)}
    for _ in range(steps // 5):
        name = t.usually(t.pick(*exists), "no spaces", "x" * 250, "..")
        action = t.pick(create, create, grow, alter, alter, alter, delete)
        spoil = exists.get(name) == (action is not create) and t.pick(True, False, False)
        action(t, name, spoil, timeout_ms=60000, validate_only=t.usually(False, True))
        t.settle()
        found = describe_topic(t, name)
        if name in exists:
            exists[name] = found


def fetch_commits(t, **fields):
    topics = t.usually([{"name": t.name, "partitions": [0, 1, 2]}], None)
    wanted = {"group": t.name, "topics": topics}
    t.ask("offset_fetch", t.version("offset_fetch", 2), groups=[wanted], **wanted, **fields)


def commit_fields(t, *notes):
    metadata = t.usually("note", "", None, *notes)
    return {"topics": somewhere(t, t.name, offset=t.chance.randint(0, 99), metadata=metadata)}


def await_coordinator(t):
    """A join that Kafka refuses while it loads would leave a member behind."""
    t.ask("find_coordinator", key=t.name, keys=[t.name])
    t.quietly("offset_commit", group="other", generation=-1, topics=wire.on_partitions(t.name, {}))


class Group:
    """Members join and leave one at a time, and each change is followed by a whole rebalance."""

    def __init__(self, t):
        self.t, self.members, self.generation, self.joined = t, {}, 0, 0

    def identity(self):
        """Of a member, or of somebody who has it wrong."""
        t = self.t
        member = t.usually(t.pick(*self.members or [""]), "stranger", "")
        generation = t.usually(self.generation if self.members else -1, -1, self.generation + 1)
        return {"group": t.name, "member_id": member, "generation": generation}

    def join_fields(self, member):
        """Kafka reads a consumer's subscription: its version, its topics, and any bytes."""
        topic, own = self.t.name.encode(), self.t.names.get(member, "").encode()
        subscription = struct.pack(">hih", 0, 1, len(topic)) + topic + wire.framed(own)
        protocols = [{"name": "range", "bytes": subscription}]
        return wire.join_fields(self.t.name, member_id=member, protocols=protocols)

    def add(self):
        t, version = self.t, self.t.version("join_group", 4)
        answer = t.quietly("join_group", version, **self.join_fields(""))
        self.joined += 1
        t.names[answer.member_id] = f"member {self.joined}"
        t.note("join_group", version, "first step", answer)
        self.members[answer.member_id] = t.connect()
        self.rebalance(answer.member_id)

    def remove(self):
        t, who = self.t, self.identity()
        t.ask("leave_group", members=[who], **who)
        if self.members.pop(who["member_id"], None) and self.members:
            self.rebalance(None)

    def rebalance(self, newcomer):
        t, version = self.t, self.t.version("join_group", 4)

        def join(member):
            return self.members[member].send("join_group", version, **self.join_fields(member))

        pending = [join(newcomer)] if newcomer else []
        if others := [member for member in self.members if member != newcomer]:
            describe = t.connection.describe_group
            wait_until(lambda: describe(t.name).state == "PreparingRebalance", "a rebalance")
            self.act()
        answers = [answer() for answer in pending + [join(member) for member in others]]
        [leader] = (answer for answer in answers if answer.member_id == answer.leader)
        self.generation = leader.generation
        t.note("join_group", version, "the members", leader.members)
        assert all(answer is leader or not answer.members for answer in answers)
        for answer in answers:
            assert vars(answer).pop("leader") == leader.member_id  # any member may be chosen
            answer.members = []
            t.note("join_group", version, "second step", answer)
        self.act()
        self.sync(leader.member_id)

    def sync(self, leader):
        t = self.t
        common = {"group": t.name, "generation": self.generation}
        common |= {"protocol_type": "consumer", "protocol": "range"}
        shares = [{"name": member, "bytes": t.names[member].encode()} for member in self.members]
        t.quietly("sync_group", member_id=leader, assignments=shares, **common)
        for member in self.members:
            t.ask("sync_group", member_id=member, **common)

    def act(self):
        """Requests that change no membership."""
        t = self.t
        t.ask("heartbeat", **self.identity())
        t.ask("offset_commit", retention_ms=-1, **self.identity(), **commit_fields(t))
        fetch_commits(t)

    def commit_rightly(self):
        t = self.t
        who = (
            {"member_id": t.pick(*self.members), "generation": self.generation}
            if self.members
            else {"generation": -1}
        )
        fields = commit_fields(t, *["x" * 5000] * 4)
        t.ask("offset_commit", group=t.name, retention_ms=-1, **who, **fields)

    def join_badly(self):
        mistakes = [{"session_timeout_ms": 1}, {"member_id": "stranger"}, {"group": ""}]
        if self.members:
            mistakes += [{"protocol_type": "connect"}, {"protocols": [{"name": "other"}]}]
        fields = self.join_fields("") | self.t.pick(*mistakes)
        self.t.ask("join_group", self.t.version("join_group", 4), **fields)

    def describe(self):
        t = self.t
        t.ask("describe_groups", groups=[t.name])
        version = t.version("list_groups")
        answer = t.quietly("list_groups", version)
        answer.groups = [group for group in answer.groups if group.group == t.name]
        t.note("list_groups", version, {}, answer)

    def delete(self):
        t = self.t
        if t.pick(True, False):
            topics = [{"name": t.usually(t.name, "missing"), "partitions": [t.pick(0, 1, 2)]}]
            t.ask("offset_delete", group=t.name, topics=topics)
        else:
            t.ask("delete_groups", groups=[t.name])


def groups(t, steps):
    """Membership, commits and their fencing."""
    t.create_topic(t.name, 2, FOR_EVER)
    await_coordinator(t)
    group = Group(t)
    for _ in range(steps // 4):
        change = group.add if len(group.members) < t.pick(0, 1, 2, 3) else group.remove
        others = [group.act, group.commit_rightly, group.join_badly, group.describe, group.delete]
        t.pick(change, change, *others)()


class Transactor:
    """Follows the protocol, but for steps out of turn and with an old epoch."""

    def __init__(self, t, name):
        self.t, self.name = t, f"{t.name}-{name}"
        self.epochs = []
        self.restart()

    def restart(self):
        answer = init_producer(self.t, self.name, transactional_id=self.name)
        self.id, self.sequences, self.may_be_open = answer.producer_id, [0, 0], False
        self.epochs.append(answer.producer_epoch)

    def identity(self):
        epoch = self.t.usually(self.epochs[-1], self.epochs[0])
        return {"transactional_id": self.name, "producer_id": self.id, "producer_epoch": epoch}

    def write(self):
        t, who, index = self.t, self.identity(), self.t.pick(0, 1)
        self.may_be_open = True
        if t.usually(True, False):
            partitions = t.usually([index], [index, 2])
            topics = [{"name": t.name, "partitions": partitions}]
            t.ask("add_partitions_to_txn", topics=topics, **who)
        mark = (self.id, who["producer_epoch"], self.sequences[index])
        place = {"index": index, "records": make_batch(t, 0x10, mark, count=2)}
        answer = produce(t, wire.on_partitions(t.name, place), transactional_id=self.name)
        self.sequences[index] += 2 * (answer.error == 0)

    def commit_offsets(self):
        t, who = self.t, self.identity() | {"group": self.t.name}
        if self.may_be_open or t.pick(True, False):
            t.ask("add_offsets_to_txn", **who)
        self.may_be_open = True
        t.ask("txn_offset_commit", generation=-1, **who, **commit_fields(t))

    def end(self):
        t, wanted = self.t, {"transactional_ids": [self.name]}
        t.ask("end_txn", commit=t.pick(True, False), **self.identity())

        def once_marked():
            found = t.quietly("describe_transactions", **wanted).transactions[0]
            return not found.state.startswith("Prepare") and found

        found = wait_until(once_marked, "the markers")
        self.may_be_open = found.state == "Ongoing"
        found.topics = [topic for topic in found.topics if topic.name != "__consumer_offsets"]
        t.note("describe_transactions", 0, wanted, found)


def transactions(t, steps):
    """Two producers' transactions interleave, and readers look on."""
    t.create_topic(t.name, 2, FOR_EVER)
    t.ask("find_coordinator", t.version("find_coordinator", 1), key="a", keys=["a"], key_type=1)
    await_coordinator(t)
    transactors = [Transactor(t, name) for name in "ab"]
    for _ in range(steps // 2):
        one = t.pick(*transactors)
        t.usually(t.pick(one.write, one.write, one.commit_offsets, one.end), one.restart)()
        read(t, t.name)
        if t.pick(True, False, False):
            fetch_commits(t, require_stable=t.pick(True, False))


SEQUENCES = [log, admin, groups, transactions]
