"""Volumes through the command line and a bare NBD client. tests/interop has the real clients."""

import errno
import json
import random
import shutil
import socket
import ssl
import struct

import pytest

import nbd
from cluster import Cluster
from harness import Server, acl_of, problem_of, wait_until

MIB = 2**20


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"), nbd.LISTEN).start()
    yield server
    server.stop()


def volume(server, *words):
    output = server.cli("volume", *words, "--format", "json").stdout
    rows = [json.loads(line) for line in output.splitlines()]
    return rows if words[0] == "list" else rows[0]


def refusal(server, *words, status=1):
    return problem_of(server.cli("volume", *words, check=False), status)


def code_of(call, *arguments, **options):
    with pytest.raises(nbd.RefusedError) as refused:
        call(*arguments, **options)
    return refused.value.args[0]


def read(server, name, offset, size):
    with nbd.connect(server, name) as client:
        return client.read(offset, size)


def test_commands(server):
    made = volume(server, "create", "disk", "1T")
    assert (made["size_bytes"], made["uri"]) == (2**40, f"nbd://{server.nbd}/disk")
    with nbd.connect(server, "disk") as client:
        client.write(4090, b"before the snapshot")
        assert volume(server, "snapshot", "disk", "one")["written_bytes"] == 8192
        client.write(4090, b"after ")
        assert volume(server, "snapshot", "disk@two")["kind"] == "snapshot"
    assert volume(server, "clone", "disk@one", "copy")["origin"] == "disk@one"
    listed = [row["name"] for row in volume(server, "list")]
    assert {"copy", "disk", "disk@one", "disk@two"} <= set(listed)
    assert read(server, "disk@two", 4090, 10) == b"after  the"
    assert "has snapshots" in refusal(server, "delete", "disk")
    volume(server, "delete", "disk@two")
    assert volume(server, "describe", "disk")["snapshots"] == 1
    volume(server, "delete", "disk", "--snapshots")
    assert refusal(server, "describe", "disk@one") == "there is no snapshot 'disk@one'"

    assert "--shrink" in refusal(server, "resize", "copy", "4K")
    volume(server, "resize", "copy", "4KiB", "--shrink")
    assert volume(server, "resize", "copy", "--size", "8k")["written_bytes"] == 4096
    assert read(server, "copy", 4090, 10) == b"before\0\0\0\0"


def test_bad_commands(server):
    volume(server, "create", "taken", "1M")
    volume(server, "snapshot", "taken@s")
    for words, cause in {
        "create taken 1M": "already exists",
        "clone taken taken": "already exists",
        "snapshot taken s": "already exists",
        "create a/b 1M": "a name has",
        "create a@b 1M": "a name has",
        f"create {'a' * 121} 1M": "a name has",
        f"clone {'a' * 600} b": "there is no volume",
        f"delete {'a' * 600}": "there is no volume",
        "create a 0": "a multiple of 512",
        "create a 1000": "a multiple of 512",
        "create a 257T": "to 256 TiB",
        "snapshot taken@s t": "is a snapshot",
        "resize taken@s 2M": "is a snapshot",
        "resize taken@s 512 --shrink": "is a snapshot",
    }.items():
        assert cause in refusal(server, *words.split()), words
    for size in ("big", "1.5G", "1X", "99999999999P"):
        assert "is not a size" in refusal(server, "create", "a", size, status=2)
    assert "needs one size" in refusal(server, "create", "a", status=2)
    assert "needs a name" in refusal(server, "snapshot", "taken", status=2)


def test_bad_options_are_refused_and_the_session_goes_on(server):
    volume(server, "create", "haggle", "1M")
    with nbd.Client(server, flags=1) as client:
        assert code_of(client.option, 99, b"abc") == nbd.UNSUP
        assert code_of(client.option, nbd.STARTTLS) == nbd.POLICY
        assert code_of(client.option, nbd.LIST, b"x") == nbd.INVALID
        assert code_of(client.option, nbd.GO, b"\xff\xff\xff\xff") == nbd.INVALID
        assert code_of(client.option, nbd.SET_META_CONTEXT, bytes(8)) == nbd.INVALID
        for name in ("", "none", "haggle\0", "é" * 2000):
            assert code_of(client.go, name) == nbd.UNKNOWN
        client.send_option(nbd.EXPORT_NAME, b"haggle")
        assert struct.unpack(">QH124s", client.receive(134))[::2] == (MIB, bytes(124))
        assert client.read(0, 3) == bytes(3)
    with nbd.Client(server, flags=4) as client:
        assert client.is_cut_off()
    with nbd.Client(server) as client:
        client.socket.sendall(b"IHAVEOPT" + struct.pack(">II", nbd.GO, 2**31))
        assert client.is_cut_off()


def test_bad_requests_are_refused_and_change_nothing(server):
    volume(server, "create", "bad", "64M")
    data = random.Random(1).randbytes(3 * MIB + 5)
    with nbd.connect(server, "bad") as client:
        client.write(777, data)
        assert code_of(client.write, 64 * MIB - 1, b"xx") == errno.ENOSPC
        assert code_of(client.write, 777, b"xx", flags=2) == errno.EINVAL
        assert code_of(client.read, 2**64 - 1, 2) == errno.EINVAL
        assert code_of(client.read, 0, 33 * MIB) == errno.EOVERFLOW
        assert code_of(client.call, nbd.TRIM, 0, 65 * MIB) == errno.EINVAL
        assert code_of(client.call, nbd.WRITE_ZEROES, 0, 65 * MIB) == errno.ENOSPC
        assert code_of(client.call, nbd.BLOCK_STATUS, 0, 512) == errno.EINVAL
        assert code_of(client.call, 99) == errno.EINVAL
        client.send(nbd.WRITE, 0, 33 * MIB)
        assert client.is_cut_off()
    volume(server, "snapshot", "bad@s")
    with nbd.connect(server, "bad@s") as client:
        assert not client.is_writable
        assert code_of(client.write, 777, b"xx") == errno.EPERM
        assert code_of(client.call, nbd.TRIM, 0, MIB) == errno.EPERM
        assert client.read(777, len(data)) == data
        volume(server, "delete", "bad@s")
        assert code_of(client.read, 777, 1) == errno.EIO


def test_one_writer_at_a_time(server):
    volume(server, "create", "shared", "1M")
    with nbd.connect(server, "shared") as first, nbd.connect(server, "shared") as second:
        assert (first.is_writable, second.is_writable) == (True, False)
        assert code_of(second.write, 0, b"second") == errno.EPERM
        for text in (b"one", b"two"):
            first.write(0, text, nbd.FUA)
            assert second.read(0, 3) == text
        assert volume(server, "describe", "shared")["writer"] == "a client at 127.0.0.1"
        assert "is open for writing" in refusal(server, "delete", "shared")
        first.write(0, b"never flushed")
    with nbd.connect(server, "shared") as third:
        assert (third.is_writable, third.read(0, 13)) == (True, b"never flushed")


def test_a_volume_outlasts_a_kill_lost_disks_and_a_restore(start_server, tmp_path):
    disks = [tmp_path / f"disk-{number}" for number in range(3)]
    pool = {"pool.hot.disks": ",".join(map(str, disks)), "pool.hot.redundancy": "ec:2+1"}
    server = start_server(nbd.LISTEN | pool)
    data = random.Random(2).randbytes(7 * MIB)
    volume(server, "create", "v", "1G")
    with nbd.connect(server, "v") as client:
        client.write(0, data)
        volume(server, "snapshot", "v@s")
        client.write(1, b"forced", nbd.FUA)
        assert client.read(7, len(data) - 7) == data[7:]
        server.cli("backup", tmp_path / "backup")
        server.kill()
    shutil.rmtree(disks[1])
    restored = start_server(nbd.LISTEN)
    restored.cli("restore", tmp_path / "backup")
    for each in (server.start(), restored):
        assert read(each, "v@s", 0, len(data)) == data
        with nbd.connect(each, "v") as client:
            assert client.is_writable
            assert client.read(0, len(data)) == data[:1] + b"forced" + data[7:]


def test_logins_rights_and_revocation(start_server):
    admin = start_server(nbd.LISTEN | {"auth.enable": "true"})
    for name in ("mine", "theirs"):
        volume(admin, "create", name, "1M")
    volume(admin, "snapshot", "mine@s")
    ann = admin.add_user("ann", "read volume mine")
    with nbd.Client(ann) as client:
        assert {code_of(client.go, "mine"), code_of(client.exports)} == {nbd.TLS_REQD}
        client.send_option(nbd.EXPORT_NAME, b"mine")
        assert client.is_cut_off()
    for user in ("admin", "nobody"):
        with nbd.Client(ann) as client, pytest.raises((ssl.SSLError, ConnectionError)):
            client.log_in(user, nbd.key_of(ann)[1])

    assert [row["name"] for row in volume(ann, "list")] == ["mine", "mine@s"]
    with nbd.connect(ann) as client:
        assert client.exports() == ["mine", "mine@s"]
        for name in ("theirs", "none"):
            assert code_of(client.go, name) == code_of(client.go, name, nbd.INFO) == nbd.POLICY
        assert not client.go("mine").is_writable
    admin.cli("acl", "add", "ann", "write", "--volume", "mine")
    with nbd.connect(ann, "mine") as client:
        client.write(0, b"allowed")
        admin.admin("POST", "acls", {"remove": [acl_of("ann", "write volume mine")]})
        with pytest.raises((ssl.SSLError, ConnectionError)):
            client.write(0, b"too late")
    old_key = nbd.key_of(ann)
    with nbd.connect(ann, "mine@s") as idle:
        admin.cli("user", "alter", "ann", "--new-secret")
        assert idle.is_cut_off()
    with nbd.Client(ann) as client, pytest.raises((ssl.SSLError, ConnectionError)):
        client.log_in(*old_key)
    assert read(admin, "mine", 0, 8) == b"allowed\0"

    admin.stop()
    events = map(json.loads, (admin.data_dir / "audit.log").read_text().splitlines())
    assert {
        (it["event"], it.get("user"), it["what"]) for it in events if it.get("call") == "NBD"
    } >= {
        ("login-failed", "admin", "wrong user or key"),
        ("denied", "ann", "read volume theirs"),
        ("allowed", "ann", "write volume mine"),
        ("denied", "ann", "write volume mine"),
    }


def test_connections_are_limited(start_server):
    server = start_server(nbd.LISTEN | {"nbd.max.connections": 1})
    host, port = server.nbd.split(":")
    with nbd.Client(server), socket.create_connection((host, port), timeout=60) as second:
        assert second.recv(1) == b""


def test_a_paused_node_loses_the_volume(services, tmp_path):
    settings = nbd.LISTEN | {"cluster.lease.ms": 2000}
    with Cluster(services, tmp_path, settings, relayed=False) as cluster:
        first, second = cluster.add_nodes(2)
        volume(second, "create", "v", "1T")
        with nbd.connect(first, "v") as old:
            old.write(0, b"flushed", nbd.FUA)
            volume(second, "snapshot", "v@s")
            with nbd.connect(second) as looker:
                assert not looker.go("v", nbd.INFO).is_writable
            first.pause()
            wait_until(lambda: "writer" not in volume(second, "describe", "v"), "the lease to end")
            with nbd.connect(second, "v") as new:
                assert new.read(0, 7) == b"flushed"
                new.write(0, b"the new", nbd.FUA)
                first.resume()
                with pytest.raises((nbd.RefusedError, ConnectionError)):
                    old.write(0, b"the old", nbd.FUA)
        cluster.await_serving()
        assert [read(first, name, 0, 7) for name in ("v", "v@s")] == [b"the new", b"flushed"]
