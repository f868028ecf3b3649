"""The commands that talk to a server."""

import base64
import csv
import io
import json
import os
import pty
import random
import resource
import select
import socket
import subprocess

from confluent_kafka import KafkaError

from harness import BINARY, problem_of, run, wait_until
from table_tools import send_records
from wire import batch

COMMANDS = ["serve", "status", "produce", "consume", "sql", "table list", "reference"] + [
    f"topic {verb}" for verb in ("create", "list", "describe", "alter", "delete")
]


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def launch(server, *words, **options):
    return subprocess.Popen([BINARY, *words, "--server", server.url], bufsize=0, **options)


def next_line(process):
    assert select.select([process.stdout], [], [], 60)[0]
    return process.stdout.readline()


def test_help_needs_no_server_no_environment_and_no_particular_folder(tmp_path):
    def help_for(*words):
        result = run(*words, "--help", cwd=tmp_path, env={})
        assert (result.returncode, result.stderr) == (0, b"")
        return result.stdout.decode()

    for command in COMMANDS:
        assert f"  {command} " in help_for()
        assert help_for(*command.split()).startswith(f"Usage: streamlake {command} ")
    assert "topic create" in help_for("topic") and "produce" not in help_for("topic")
    assert "--follow" in help_for("consume")
    assert "exact; csv puts ' before a formula" in help_for("sql")
    assert run("--version").stdout.startswith(b"streamlake ")
    assert [run(*words).returncode for words in ([], ["topic"])] == [2, 2]
    assert list(tmp_path.iterdir()) == []


def test_wrong_usage_exits_with_2_and_changes_nothing(server):
    for words, cause in {
        "frobnicate": "unknown command 'frobnicate'",
        "topic frobnicate": "unknown command 'frobnicate'",
        "topic create": "needs NAME",
        "topic create a b": "unexpected argument 'b'",
        "topic create a --partitions many": "whole number",
        "topic create a --set retention.ms": "KEY=VALUE",
        "topic create a --table=yes": "takes no value",
        "topic alter a": "needs --set",
        "status --verbose": "unknown flag --verbose",
        "status --format xml": "table, json or csv",
        "consume a --from yesterday": "--from must be",
        "consume a --from -1": "--from must be",
        "produce a --input xml": "--input must be",
    }.items():
        assert cause in problem_of(server.cli(*words.split(), check=False), 2), words
    assert "needs NAME" in problem_of(server.cli("topic", "delete", "", check=False), 2)
    assert "needs a value" in problem_of(run("consume", "a", "--from"), 2)
    assert objects(server.cli("topic", "list", "--format", "json")) == []


def test_failures_exit_with_1_and_change_nothing(server, tmp_path):
    server.create_topic("t")
    (tmp_path / "rows.csv").write_text("a,b\n1,2,3\n")
    (tmp_path / "good.log").write_text("a line\n")
    for words, cause in {
        "consume missing": "no topic missing",
        "topic describe missing": "no topic missing",
        "topic delete missing": "no topic missing",
        "topic create t": "exists",
        "topic create a/b": "name",
        "topic create a --partitions 0": "partitions",
        "topic create a --set retension.ms=1": "did you mean retention.ms?",
        f"produce a {tmp_path}/good.log {tmp_path}/absent.log": "absent.log: No such file",
        f"produce a {tmp_path}": "Is a directory",
        f"produce a {tmp_path}/rows.csv": "line 2 has 3 fields",
        "produce a --input parquet": "not a Parquet file",
        "topic alter t --partitions 0": "can only grow",
        "topic create a --set remote.storage.enable=true": "supported in this version",
        "topic delete t --drop-table": "no table to drop",
        "status --ca-file ca.pem": "ca.pem: No such file",
        f"mount somewhere {tmp_path}/good.log": "is not a folder",
        "table undrop t": "no dropped table t",
        "table describe t": "no table t",
    }.items():
        assert cause in problem_of(server.cli(*words.split(), check=False)), words
    (topic,) = objects(server.cli("topic", "list", "--format", "json"))
    assert (topic["name"], topic["partitions"]) == ("t", 1)


def test_finding_the_server(server):
    assert run("status", env={"STREAMLAKE_SERVER": server.url}).returncode == 0
    assert run("status", "--server", server.url.removeprefix("http://") + "/").returncode == 0
    assert "not StreamLake's HTTP" in problem_of(run("status", "--server", server.s3_url))
    assert server.kafka in problem_of(run("status", "--server", server.kafka))
    # Were the first slash skipped, as curl does, this would reach the server.
    assert "has no host" in problem_of(run("status", "--server", server.url.replace("//", "///")))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        result = run("status", "--server", address, env={"STREAMLAKE_SERVER": server.url})
    assert f"cannot reach the server at http://{address}" in problem_of(result)


def test_topic_commands(server):
    server.cli("topic", "create", "a.b", "--partitions=2", "--table", "--set", "segment.ms=7")
    server.cli("topic", "alter", "a.b", "--unset", "segment.ms", "--set", "retention.ms=9000000")
    server.cli("produce", "a.b", input=b"1\n2\n3\n")
    (topic,) = objects(server.cli("topic", "describe", "a.b", "--format", "json"))
    assert (topic["partitions"], topic["records"], topic["table"]) == (2, 3, "default.a_b")
    assert topic["settings"] == {"table.enable": "true", "retention.ms": "9000000"}
    assert sorted(server.cli("consume", "a.b").stdout.split()) == [b"1", b"2", b"3"]
    assert b"\npartition  start  " in server.cli("topic", "describe", "a.b").stdout
    assert server.cli("topic", "list").stdout.split()[5:9] == [b"a.b", b"2", b"3", b"default.a_b"]
    tables = server.cli("table", "list", "--format", "csv").stdout
    assert tables == b"namespace,name\ndefault,a_b\n"
    server.cli("topic", "delete", "a.b")
    assert server.cli("topic", "list", "--format", "json").stdout == b""
    assert server.cli("table", "list", "--format", "csv").stdout == tables


def test_lines_come_back_byte_for_byte(server, tmp_path):
    long_lines = b"".join(
        b"%d" % n * size + b"\n" for n, size in enumerate([2**20 - 1, 5 << 20, 9])
    )
    contents = [
        b'\xef\xbb\xbf{"a": 1}\r\n{"a":2.50}\r\n',
        b"\n\n \nblank lines\n\n",
        b"",
        b"no final newline",
        random.Random(1).randbytes(50000) + b"\n",
        long_lines,
    ]
    paths = [tmp_path / f"file {n}.log" for n in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    once = b"".join(contents).replace(b"no final newline", b"no final newline\n")
    report = server.cli("produce", "t", *paths)
    assert (report.stdout, report.stderr) == (b"Stored %d records in t.\n" % once.count(b"\n"), b"")
    report = server.cli("produce", "t", "--format", "json", input=once)
    assert objects(report) == [{"topic": "t", "records": once.count(b"\n")}]

    assert server.cli("consume", "t").stdout == once * 2
    server.cli("topic", "alter", "t", "--set", "table.buffer.ms=0")
    server.await_only_parquet("t")
    assert server.cli("consume", "t", "--from", "beginning").stdout == once * 2


def test_a_line_that_is_too_long_is_named_and_those_before_it_are_stored(server):
    server.create_topic("t", settings={"max.message.bytes": "1000"})
    good = b"x" * 923 + b"\n" + b"short\n" * 1000
    result = server.cli("produce", "t", input=good + b"y" * 924 + b"\nafter\n", check=False)
    assert "1001 records stored: standard input: line 1002 is longer" in problem_of(result)
    assert server.cli("consume", "t").stdout == good


def test_utf_16_is_sent_only_when_asked_to(server):
    text = '{"a":1}'.encode("utf-16")
    assert "UTF-16" in problem_of(server.cli("produce", "t", input=text, check=False))
    server.cli("produce", "t", "--input", "lines", input=text)
    assert server.cli("consume", "t").stdout == text + b"\n"


def test_where_consume_starts(server, connect):
    server.create_topic("t")
    assert server.cli("consume", "t").stdout == b""
    midnight = 1774915200000  # 2026-03-31T00:00:00Z
    for value, hours in [(b"a", -1), (b"b", 0), (b"c", 8), (b"d", 9)]:
        connect(server).produce("t", batch([value], timestamp=midnight + hours * 3600000))
    for start, expected in {
        "beginning": b"abcd",
        "end": b"",
        "2": b"cd",
        "99": b"",
        "2026-03-31": b"bcd",
        "2026-03-31T08:00:00Z": b"cd",
        "2026-03-31 08:00": b"cd",
        "2026-03-31T10:00:00.001+02:00": b"d",
        "1960-01-01": b"abcd",
        "2999-01-01": b"",
    }.items():
        assert b"".join(server.cli("consume", "t", "--from", start).stdout.split()) == expected, (
            start
        )


def test_a_follower_skips_to_an_offset_past_the_end(server):
    server.cli("produce", "t", input=b"0\n")
    words = ("consume", "t", "--from", "3", "--follow", "--format", "csv")
    with launch(server, *words, stdout=subprocess.PIPE) as follower:
        try:
            assert next_line(follower).startswith(b"partition,")
            server.cli("produce", "t", input=b"1\n2\n3\n")
            assert next_line(follower).startswith(b"0,3,")
        finally:
            follower.kill()


def test_consume_warns_of_an_offset_that_is_gone(server):
    server.create_topic("t", settings={"retention.ms": "1"})
    server.cli("produce", "t", input=b"0\n1\n")
    wait_until(lambda: server.describe("t")["offsets"][0]["start"] == 2, "the records to expire")
    server.cli("topic", "alter", "t", "--set", "retention.ms=-1")
    server.cli("produce", "t", input=b"2\n")
    warning = b"streamlake: warning: partition 0 starts at offset 2; earlier records are gone\n"
    for start, expected in {"0": warning, "2": b"", "beginning": b"", "2020-01-01": b""}.items():
        result = server.cli("consume", "t", "--from", start)
        assert (result.stdout, result.stderr) == (b"2\n", expected), start


def test_consume_formats(server):
    server.create_topic("t")
    producer = server.producer()
    producer.produce("t", 'é,"quoted"\nnext'.encode(), b"key", timestamp=5)
    producer.produce("t", None, b"", timestamp=6)
    producer.produce("t", b"not UTF-8: \xff", timestamp=7)
    assert producer.flush(60) == 0
    assert objects(server.cli("consume", "t", "--format", "json")) == [
        {"partition": 0, "offset": 0, "timestamp": 5, "key": "key", "value": 'é,"quoted"\nnext'},
        {"partition": 0, "offset": 1, "timestamp": 6, "key": "", "value": None},
        {
            "partition": 0,
            "offset": 2,
            "timestamp": 7,
            "key": None,
            "value_base64": "bm90IFVURi04OiD/",
        },
    ]
    text = server.cli("consume", "t", "--format", "csv").stdout.decode()
    assert list(csv.reader(io.StringIO(text))) == [
        ["partition", "offset", "timestamp", "key", "value", "key_base64", "value_base64"],
        ["0", "0", "5", "key", 'é,"quoted"\nnext', "", ""],
        ["0", "1", "6", "", "", "", ""],
        ["0", "2", "7", "", "", "", "bm90IFVURi04OiD/"],
    ]


def test_consume_as_json_keeps_every_byte(server):
    server.create_topic("t")
    keys = [b"\xff" + random.Random(size).randbytes(size) for size in (0, 1, 2, 3, 1000)]
    send_records(server, "t", [{"key": key, "value": b"=a\0b"} for key in keys])
    found = objects(server.cli("consume", "t", "--format", "json"))
    assert [row["key_base64"].encode() for row in found] == list(map(base64.b64encode, keys))
    assert all("key" not in row and row["value"] == "=a\0b" for row in found)


def test_lines_flow_from_an_open_pipe_to_a_follower_across_a_restart(server):
    server.cli("produce", "t", input=b"old\nfirst\n")
    with (
        launch(server, "produce", "t", stdin=subprocess.PIPE) as producer,
        launch(
            server, "consume", "t", "--from", "1", "--follow", stdout=subprocess.PIPE
        ) as follower,
    ):
        try:
            assert next_line(follower) == b"first\n"
            producer.stdin.write(b"second\n")
            assert next_line(follower) == b"second\n"
            server.restart()
            producer.stdin.write(b"third\n")
            assert next_line(follower) == b"third\n"
            producer.stdin.close()
            assert producer.wait(60) == 0
            server.cli("topic", "delete", "t")
            assert follower.wait(30) == 1
        finally:
            follower.kill()
            producer.kill()


def test_produce_does_not_bring_back_a_topic_deleted_under_it(server):
    server.create_topic("t")
    with launch(server, "produce", "t", stdin=subprocess.PIPE, stderr=subprocess.PIPE) as producer:
        producer.stdin.write(b"first\n")
        wait_until(lambda: server.describe("t")["records"], "the first line")
        server.cli("topic", "delete", "t")
        assert b"stopped with 1 record" in producer.communicate(b"second\n")[1]
    assert (producer.returncode, server.admin("GET", "topics")["topics"]) == (1, [])


def test_output_that_cannot_be_written_is_a_failure(server):
    server.cli("produce", "t", input=b"line\n")
    with open("/dev/full", "wb") as full:
        result = run("consume", "t", "--server", server.url, stdout=full)
    assert "cannot write the output: No space left" in problem_of(result)


def test_progress_shows_only_on_a_terminal(server):
    screen, terminal = pty.openpty()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        launch(server, "produce", "quiet", stderr=subprocess.PIPE, **pipes) as quiet,
        launch(server, "produce", "shown", stderr=terminal, **pipes) as shown,
    ):
        quiet.stdin.write(b"line\n")
        shown.stdin.write(b"line\n")
        seen = b""
        while seen.count(b" s, 1 record") < 2:
            assert select.select([screen], [], [], 60)[0]
            seen += os.read(screen, 1000)
        assert quiet.communicate() == (b"Stored 1 record in quiet.\n", b"")
        assert shown.communicate()[0] == b"Stored 1 record in shown.\n"
    os.close(screen)
    os.close(terminal)


def test_status_fails_while_writes_do(server, connect):
    server.create_topic("t")
    client = connect(server)
    assert client.produce("t", batch([b"before"])).error == 0
    (status,) = objects(server.cli("status", "--format", "json"))
    assert (status["status"], status["kafka"], status["topics"]) == ("ok", server.kafka, 1)

    unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (16384, unlimited[1]))
    assert client.produce("t", batch([bytes(30000)])).error == KafkaError.KAFKA_STORAGE_ERROR
    result = server.cli("status", check=False)
    assert "degraded" in problem_of(result) and b"File too large" in result.stdout
    assert server.cli("consume", "t").stdout == b"before\n"

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
    wait_until(lambda: client.produce("t", batch([b"after"])).error == 0, "writes to work")
    wait_until(lambda: server.cli("status", check=False).returncode == 0, "good health")
    server.restart()
    assert server.cli("consume", "t").stdout == b"before\nafter\n"
