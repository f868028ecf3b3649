"""Starting and stopping the server, and where its settings come from."""

import signal
import socket

import pytest

from harness import FREE_PORTS, Server, problem_of, run, set_flags


@pytest.fixture
def refusal(tmp_path):
    """The one line with which the server declines to start."""

    def serve(settings=None, *words, data_dir=tmp_path / "refused", status=1, env=None):
        flags = set_flags(FREE_PORTS | (settings or {}))
        return problem_of(
            run("serve", "--data-dir", data_dir, *flags, *words, env=env, cwd=tmp_path), status
        )

    return serve


@pytest.mark.parametrize("listener", FREE_PORTS)
def test_a_port_in_use(refusal, listener):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        expected = f"{listener}: cannot listen on {address}: Address already in use"
        assert refusal({listener: address}) == expected


def test_a_data_dir_or_pool_in_use(server, refusal):
    assert "another server is using it" in refusal(data_dir=server.data_dir)
    assert "another server is using it" in refusal({"pool.hot.disks": server.data_dir / "pool"})
    server.cli("status")


def test_a_data_dir_that_cannot_be_one(refusal, tmp_path):
    (tmp_path / "file").touch()
    assert "Not a directory" in refusal(data_dir=tmp_path / "file")
    assert "--data-dir" in refusal(data_dir="", status=2)


def test_another_pool_than_before(server, refusal, tmp_path):
    server.create_topic("t")
    server.stop()
    other = {"pool.hot.disks": tmp_path / "unmounted"}
    assert "check pool.hot.disks" in refusal(other, data_dir=server.data_dir)
    assert server.start().describe("t")["partitions"] == 1


def test_bad_settings(refusal):
    for name, value, cause in [
        ("kafka.listem", "127.0.0.1:0", "did you mean kafka.listen?"),
        ("topic.defaults.retension.ms", "1", "did you mean retention.ms?"),
        ("num.partitions", "0", "whole number from 1"),
        ("auto.create.topics.enable", "maybe", "false|true"),
        ("pool.hot.redundancy", "raid5", "is not replica:N"),
        ("pool.hot.disks", " , ", "names no disk"),
        ("topic.defaults.remote.storage.enable", "true", "supported in this version"),
    ]:
        assert cause in refusal({name: value}, status=2), name
    assert "is not HOST:PORT" in refusal({"kafka.listen": "9092"})
    assert "takes one address" in refusal({"nbd.listen": "127.0.0.1:0,127.0.0.1:0"})
    assert "an address for each" in refusal({"kafka.advertise": "127.0.0.1:1,127.0.0.1:2"})


def test_a_bad_file_or_variable_is_named(refusal, tmp_path):
    path = tmp_path / "server.conf"
    assert "No such file" in refusal({}, "--config", path)
    for line, cause in {
        "num.partitions 3": "'num.partitions 3' is not KEY=VALUE",
        f"pool.hot.disks={tmp_path}/a # fast": "a comment needs a line of its own",
        f'pool.hot.disks = "{tmp_path}/a"': "a value is written without quotes",
    }.items():
        for newline in ("\n", "\r\n", "\r"):
            path.write_text(f"# a comment\n{line}\n", newline=newline)
            assert refusal({}, "--config", path) == f"{path}, line 2: {cause}"
    path.write_text("num.partitions=3\n", encoding="utf-16")
    assert "not UTF-8" in refusal({}, "--config", path)
    assert refusal(env={"STREAMLAKE_NUM_PARTITIONS": "x"}).startswith("STREAMLAKE_NUM_PARTITIONS")


def test_flags_beat_variables_which_beat_the_file(tmp_path, connect):
    path = tmp_path / "server.conf"
    lines = ["# as Notepad saves it", "", "num.partitions = 2", "stream.workers=2"]
    path.write_text("\r\n".join([*lines, " convert.threads=2 "]), encoding="utf-8-sig")
    env = {
        "STREAMLAKE_STREAM_WORKERS": "3",
        "STREAMLAKE_CONVERT_THREADS": "3",
        "STREAMLAKE_TOPIC_DEFAULTS_TABLE_ENABLE": "true",
        "STREAMLAKE_NUM_PARTITION": "9",
    }
    server = Server(tmp_path, {"convert.threads": 4}).start("--config", path, env=env)
    try:
        answer = connect(server).call("describe_configs", 4, resources=[{"type": 4, "name": "0"}])
        values = {config.name: config.value for config in answer.resources[0].configs}
        names = ("num.partitions", "stream.workers", "convert.threads")
        assert [values[name] for name in names] == ["2", "3", "4"]
        assert server.create_topic("t")["table"] == "default.t"
        assert server.create_topic("_internal")["table"] is None
        assert "STREAMLAKE_NUM_PARTITION is ignored" in server.log.read_text()
    finally:
        server.stop()


def test_each_listener_tells_clients_its_own_advertised_address(server, connect):
    server.stop()
    listeners = [server.kafka, server.kafka.replace("127.0.0.1", "127.0.0.2")]
    server.settings["kafka.listen"] = ",".join(listeners)
    server.settings["kafka.advertise"] = "127.0.0.1:1, 127.0.0.2:2"
    server.start()
    told = []
    for listener in listeners:
        server.kafka = listener
        (broker,) = connect(server).call("metadata", 12).brokers
        told.append((broker.host, broker.port))
    assert told == [("127.0.0.1", 1), ("127.0.0.2", 2)]


def test_an_interrupt_stops_it_cleanly(server):
    server.cli("produce", "t", input=b"kept\n")
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(60) == 0
    assert server.start().cli("consume", "t").stdout == b"kept\n"
