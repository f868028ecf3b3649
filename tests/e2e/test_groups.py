"""Consumer groups: with real clients, and step by step on a bare socket."""

import contextlib
import subprocess
import sys

import kafka
import pytest
from confluent_kafka import ConsumerGroupState, TopicPartition
from confluent_kafka import KafkaError as Error

from harness import wait_until
from wire import batch, framed, join_fields, on_partitions

PARTITIONS = 4
BRISK = {"heartbeat_interval_ms": 100, "fetch_wait_max_ms": 20, "enable_auto_commit": False}


def add_round(client, number):
    """One record for each partition."""
    batches = [{"records": batch([b"%d" % number])}] * PARTITIONS
    client.call("produce", 9, acks=-1, topics=on_partitions("t", *batches))


def rounds(*numbers):
    return [(partition, b"%d" % n) for partition in range(PARTITIONS) for n in numbers]


class Members:
    """Consumers of the topic `t` that commit each record."""

    def __init__(self, server, **options):
        self.server, self.options = server, BRISK | options
        self.consumers, self.seen, self.lost = [], [], []

    def add(self, **options):
        self.consumers.append(self.server.consumer(**self.options | options))
        self.consumers[-1].subscribe(["t"], on_revoke=self.note_loss, on_lost=self.note_loss)

    def note_loss(self, _, partitions):
        self.lost += [each.partition for each in partitions]

    def poll(self):
        for consumer in self.consumers:
            for message in consumer.consume(100, 0.01):
                assert not message.error()
                self.seen.append((message.partition(), message.value()))
                consumer.commit(message, asynchronous=False)

    def await_shares(self, *sizes):
        def are_shared():
            self.poll()
            shares = [[p.partition for p in each.assignment()] for each in self.consumers]
            is_whole = sorted(sum(shares, [])) == list(range(PARTITIONS))
            return is_whole and sorted(map(len, shares)) == sorted(sizes)

        wait_until(are_shared, f"shares of {sizes}")

    def await_rounds(self, *numbers):
        wait_until(lambda: self.poll() or len(self.seen) >= len(rounds(*numbers)), "the records")
        assert sorted(self.seen) == rounds(*numbers)

    def close(self):
        while self.consumers:
            self.consumers.pop().close()


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
def test_members_join_and_leave_and_each_record_is_read_once(server, connect, strategy):
    server.create_topic("t", PARTITIONS)
    client = connect(server)
    with contextlib.closing(Members(server, partition_assignment_strategy=strategy)) as members:
        for number, shares in enumerate([(4,), (2, 2), (2, 1, 1), (2, 2)]):
            if len(shares) > len(members.consumers):
                members.add()
            else:
                members.consumers.pop(0).close()
            members.await_shares(*shares)
            add_round(client, number)
            members.await_rounds(*range(number + 1))


def test_a_cooperative_rebalance_takes_only_the_partitions_that_move(server):
    server.create_topic("t", PARTITIONS)
    cooperative = Members(server, partition_assignment_strategy="cooperative-sticky")
    with contextlib.closing(cooperative) as members:
        members.add()
        members.await_shares(4)
        members.add()
        members.await_shares(2, 2)
        assert sorted(members.lost) == sorted(
            p.partition for p in members.consumers[1].assignment()
        )


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
def test_static_members_restart_with_no_rebalance(server, connect, strategy):
    server.create_topic("t", PARTITIONS)
    client = connect(server)
    with contextlib.closing(Members(server, partition_assignment_strategy=strategy)) as members:
        for name in ("leader", "follower"):
            members.add(group_instance_id=name)
            members.await_shares(*[PARTITIONS // len(members.consumers)] * len(members.consumers))
        for number, name in enumerate(["leader", "follower"]):
            restarting = members.consumers.pop(0)
            share = restarting.assignment()
            restarting.close()
            members.lost.clear()
            members.add(group_instance_id=name)
            members.await_shares(2, 2)
            add_round(client, number)
            members.await_rounds(*range(number + 1))
            assert (members.lost, members.consumers[1].assignment()) == ([], share)


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_members_carry_on_through_a_restart_of_the_server(server, connect, end):
    server.create_topic("t", PARTITIONS)
    with contextlib.closing(Members(server, reconnect_backoff_max_ms=100)) as members:
        members.add()
        members.add()
        members.await_shares(2, 2)
        members.lost.clear()
        before = connect(server).describe_group("test")
        getattr(server, end)()
        client = connect(server.start())
        assert client.describe_group("test") == before
        add_round(client, 0)
        members.await_rounds(0)
        assert members.lost == []


def test_the_partitions_of_a_member_that_dies_go_to_the_others(server, connect):
    server.create_topic("t", PARTITIONS)
    script = f"""if True:
        import kafka
        list(kafka.KafkaConsumer("t", bootstrap_servers="{server.kafka}", group_id="test",
                                 session_timeout_ms=3000, heartbeat_interval_ms=100))"""
    with contextlib.closing(Members(server)) as members:
        members.add()
        members.await_shares(4)
        with subprocess.Popen([sys.executable, "-c", script]) as doomed:
            try:
                share = members.consumers[0].assignment
                wait_until(lambda: members.poll() or len(share()) == 2, "the second member")
            finally:
                doomed.kill()
        add_round(connect(server), 0)
        members.await_shares(4)
        members.await_rounds(0)


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_both_clients_resume_from_committed_offsets_after_a_restart(server, connect, end):
    server.create_topic("t", PARTITIONS)
    add_round(connect(server), 0)
    with contextlib.closing(Members(server)) as members:
        members.add()
        members.await_rounds(0)
    getattr(server, end)()
    add_round(connect(server.start()), 1)

    consumer = kafka.KafkaConsumer(
        "t",
        bootstrap_servers=server.kafka,
        group_id="test",
        auto_offset_reset="earliest",
        consumer_timeout_ms=60000,
    )
    with contextlib.closing(consumer):
        messages = [next(consumer) for _ in range(PARTITIONS)]
        consumer.commit()
    assert sorted((message.partition, message.value) for message in messages) == rounds(1)
    getattr(server, end)()
    with contextlib.closing(server.start().consumer()) as consumer:
        asked = [TopicPartition("t", partition) for partition in range(PARTITIONS)]
        assert [each.offset for each in consumer.committed(asked, 60)] == [2] * PARTITIONS


def test_list_and_describe(server, connect):
    server.create_topic("t", PARTITIONS)
    add_round(connect(server), 0)
    admin = server.admin_client()

    def listed(**options):
        return {g.group_id: g.state for g in admin.list_consumer_groups(**options).result(60).valid}

    def described(name):
        asked = admin.describe_consumer_groups([name], include_authorized_operations=True)
        return asked[name].result(60)

    with contextlib.closing(Members(server, client_id="reader")) as members:
        members.add()
        members.await_rounds(0)
        assert listed() == {"test": ConsumerGroupState.STABLE}
        assert listed(states={ConsumerGroupState.EMPTY}) == {}
        group = described("test")
        (member,) = group.members
        assert (group.partition_assignor, member.client_id) == ("range", "reader")
        assert len(member.assignment.topic_partitions) == PARTITIONS
        assert {each.name for each in group.authorized_operations} == {"READ", "DELETE", "DESCRIBE"}
        with contextlib.closing(kafka.KafkaAdminClient(bootstrap_servers=server.kafka)) as theirs:
            assert theirs.list_consumer_groups() == [("test", "consumer")]
            assert theirs.describe_consumer_groups(["test"])[0].members[0].client_id == "reader"
    server.restart()
    admin = server.admin_client()
    assert listed() == {"test": ConsumerGroupState.EMPTY}
    assert not described("test").is_simple_consumer_group
    assert described("unknown").state == ConsumerGroupState.DEAD


class Member:
    """One member of the group `g`, a call at a time."""

    def __init__(self, client, **join_options):
        self.client, self.join_options = client, join_options
        self.who = {"group": "g", "instance_id": join_options.get("instance_id")}

    def join(self):
        """Returns a function that waits for the answer."""
        answer = self.client.send("join_group", 9, **join_fields(**self.who | self.join_options))

        def joined():
            result = answer()
            self.who |= {"member_id": result.member_id, "generation": result.generation}
            return result

        return joined

    def get_id(self):
        assert self.join()().error == Error.MEMBER_ID_REQUIRED
        return self

    def sync(self, assignments=None):
        sent = [{"name": m.who["member_id"], "bytes": b} for m, b in (assignments or {}).items()]
        return self.client.send("sync_group", 5, assignments=sent, **self.who)

    def heartbeat(self):
        return self.client.call("heartbeat", 4, **self.who).error

    def commit(self, **changed):
        topics = on_partitions("t", {"offset": 1} | changed.pop("partition", {}))
        answer = self.client.call("offset_commit", 8, topics=topics, **self.who | changed)
        return answer.topics[0].partitions[0].error


@pytest.fixture
def new_member(server, connect):
    server.create_topic("t")
    return lambda **join_options: Member(connect(server), **join_options)


def settle_alone(member):
    assert member.join()().error == member.sync()().error == 0
    return member


def test_the_steps_of_a_rebalance(new_member):
    leader = settle_alone(new_member().get_id())
    follower = new_member().get_id()
    assert leader.heartbeat() == 0
    follower_joined = follower.join()
    wait_until(lambda: leader.heartbeat() == Error.REBALANCE_IN_PROGRESS, "the rebalance")
    assert leader.commit() == 0

    assert [member.metadata for member in leader.join()().members] == [b"metadata"] * 2
    assert follower_joined().members == []
    assert leader.commit() == Error.REBALANCE_IN_PROGRESS
    follower_synced = follower.sync()
    assert leader.sync({leader: b"left", follower: b"right"})().assignment == b"left"
    assert follower_synced().assignment == b"right"

    assert follower.join()().generation == leader.who["generation"] == 2
    assert leader.heartbeat() == leader.commit() == 0
    assert leader.commit(generation=1) == Error.ILLEGAL_GENERATION
    assert leader.commit(member_id="stranger") == Error.UNKNOWN_MEMBER_ID
    assert leader.commit(member_id="", generation=-1) == Error.UNKNOWN_MEMBER_ID


def test_a_member_that_does_not_rejoin_in_time_is_dropped(new_member):
    late = settle_alone(new_member(rebalance_timeout_ms=300).get_id())
    joined = new_member(rebalance_timeout_ms=300).get_id().join()()
    assert [member.member_id for member in joined.members] == [joined.leader] == [joined.member_id]
    assert late.heartbeat() == Error.UNKNOWN_MEMBER_ID


def test_followers_do_not_wait_for_ever_on_a_leader_that_leaves(new_member):
    leader = settle_alone(new_member().get_id())
    follower = new_member().get_id()
    joined = follower.join()
    wait_until(leader.heartbeat, "the rebalance")
    assert leader.join()().error == joined().error == 0
    synced = follower.sync()
    assert leader.client.call("leave_group", 2, **leader.who).error == 0
    assert synced().error == Error.REBALANCE_IN_PROGRESS
    assert follower.join()().leader == follower.who["member_id"]


def test_a_static_member_fences_its_older_self(new_member):
    older = settle_alone(new_member(instance_id="one"))
    newer = settle_alone(new_member(instance_id="one"))
    assert older.heartbeat() == older.commit() == Error.FENCED_INSTANCE_ID
    assert newer.heartbeat() == 0


def subscription(*topics, user_data=b""):
    names = b"".join(len(name).to_bytes(2) + name for name in topics)
    return [
        {"name": "range", "bytes": bytes(2) + len(topics).to_bytes(4) + names + framed(user_data)}
    ]


def test_a_static_leader_keeps_its_assignment_unless_its_topics_change(new_member):
    older = new_member(instance_id="one", protocols=subscription(b"t", b"u"))
    assert older.join()().error == older.sync({older: b"share"})().error == 0
    newer = new_member(instance_id="one", protocols=subscription(b"u", b"t", user_data=b"new"))
    joined = newer.join()()
    assert (joined.generation, joined.skip_assignment, joined.leader) == (1, True, joined.member_id)
    assert newer.sync()().assignment == b"share"
    joined = new_member(instance_id="one", protocols=subscription(b"t")).join()()
    assert (joined.generation, joined.skip_assignment) == (2, False)


def test_a_static_member_keeps_its_place_until_it_is_removed(new_member):
    absent = settle_alone(new_member(instance_id="absent", rebalance_timeout_ms=200))
    present = new_member(instance_id="present", rebalance_timeout_ms=200)
    joined = present.join()()
    assert [member.instance_id for member in joined.members] == ["absent", "present"]
    assert joined.leader == joined.member_id and present.sync()().error == 0
    left = absent.client.call("leave_group", 5, group="g", members=[{"instance_id": "absent"}])
    assert left.members[0].error == 0
    assert [member.instance_id for member in present.join()().members] == ["present"]


def test_a_member_that_never_returns_after_a_restart_is_dropped(server, connect, new_member):
    settle_alone(new_member(instance_id="one", session_timeout_ms=1000))
    server.kill()
    client = connect(server.start())
    wait_until(lambda: client.describe_group("g").state == "Empty", "the session to run out")
    assert client.describe_group("g").protocol_type == "consumer"


def test_a_group_has_a_limit_on_its_members_bytes(new_member):
    member = settle_alone(new_member(instance_id="one"))
    huge = [{"name": "range", "bytes": bytes(65 << 20)}]
    assert new_member(protocols=huge).join()().error == Error.GROUP_MAX_SIZE_REACHED
    assert member.heartbeat() == 0


def test_bad_joins_disturb_nobody(new_member):
    member = settle_alone(new_member().get_id())
    for options, error in [
        ({"protocol_type": "connect"}, Error.INCONSISTENT_GROUP_PROTOCOL),
        ({"protocols": [{"name": "other"}]}, Error.INCONSISTENT_GROUP_PROTOCOL),
        ({"protocols": []}, Error.INCONSISTENT_GROUP_PROTOCOL),
        ({"session_timeout_ms": 1}, Error.INVALID_SESSION_TIMEOUT),
        ({"member_id": "made-up"}, Error.UNKNOWN_MEMBER_ID),
        ({"group": ""}, Error.INVALID_GROUP_ID),
        ({"group": "g" * 1000}, Error.INVALID_GROUP_ID),
    ]:
        assert new_member(**options).join()().error == error, options
    assert member.heartbeat() == 0


@pytest.mark.parametrize("group", ["g", "", "é" * 245], ids=["plain", "empty", "longest"])
def test_offsets_of_a_group_without_members(server, connect, new_member, group):
    outsider = new_member()
    outsider.who |= {"group": group, "generation": -1}

    def committed():
        asked = [{"name": "t", "partitions": [0]}]
        answer = connect(server).call("offset_fetch", 7, group=group, topics=asked)
        (found,) = answer.topics[0].partitions
        return found.error, found.offset, found.metadata

    assert committed() == (0, -1, "")
    assert outsider.commit(partition={"offset": 2**40, "metadata": "note"}) == 0
    assert outsider.commit(partition={"metadata": "x" * 5000}) == Error.OFFSET_METADATA_TOO_LARGE
    assert outsider.commit(partition={"index": 1}) == Error.UNKNOWN_TOPIC_OR_PART
    server.restart()
    assert committed() == (0, 2**40, "note")
