"""kcat, and rsyslog as a log shipper."""

import json
import shutil
import subprocess
import sysconfig

import pytest

from harness import wait_until
from matrix import BUILT, CODECS, TOOLS
from peers import FIRST_TIME, in_order, make_messages
from program import daemon


@pytest.fixture
def kcat(broker):
    def run(*words, lines=()):
        command = [TOOLS / "kcat", "-b", broker.kafka, "-X", "fetch.wait.max.ms=20", *words]
        text = "".join(f"{line}\n" for line in lines)
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("codec", CODECS)
def test_kcat_produces(kcat, broker, topic, codec):
    lines = [f"key {n}:value {n}" for n in range(300)]
    kcat("-P", "-t", topic, "-K:", "-H", "a=1", "-z", codec, lines=lines)
    stored = broker.read(topic)
    assert [f"{message['key']}:{message['value']}" for message in stored] == lines
    assert all(message["headers"] == [["a", "1"]] for message in stored)


def test_kcat_consumes_in_a_group(kcat, broker, topic):
    broker.create(topic, 2)
    for numbers in (range(100), range(100, 200)):
        sent = make_messages(numbers, 2)
        broker.produce(topic, sent)
        printed = kcat("-G", topic, "-X", "auto.offset.reset=earliest", "-e", "-f%p %o %T\n", topic)
        expected = [[m["partition"], m["offset"], m["timestamp"]] for m in in_order(sent)]
        assert sorted(list(map(int, line.split())) for line in printed.splitlines()) == expected
        broker.move_to_parquet(topic)


def test_kcat_lists_metadata_and_offsets(kcat, broker, topic):
    broker.create(topic, 2)
    broker.produce(topic, make_messages(range(20), 2))
    listed = json.loads(kcat("-L", "-J", "-t", topic))
    assert [node["name"] for node in listed["brokers"]] == [broker.kafka]
    assert [part["partition"] for part in listed["topics"][0]["partitions"]] == [0, 1]
    assert kcat("-Q", "-t", f"{topic}:1:{FIRST_TIME + 100}") == f"{topic} [1] offset 2\n"


def test_kcat_produces_in_transactions(kcat, broker, topic):
    broker.create(topic, 1)
    for lines in (["a", "b"], ["c"]):
        kcat("-P", "-t", topic, "-X", f"transactional.id={topic}", lines=lines)
    wait_until(lambda: broker.bounds(topic) == [(0, 5)], "the markers")
    assert kcat("-C", "-t", topic, "-e", "-f%o %s\n") == "0 a\n1 b\n3 c\n"


RSYSLOG_CONFIG = """
global(workDirectory="{folder}")
module(load="imfile")
module(load="omkafka")
input(type="imfile" file="{folder}/app.log" tag="app" severity="warning" ruleset="ship")
template(name="json" type="list" option.jsonf="on") {{
    property(outname="at" name="timereported" dateFormat="rfc3339" format="jsonf")
    property(outname="severity" name="syslogseverity-text" format="jsonf")
    property(outname="message" name="msg" format="jsonf")
}}
ruleset(name="ship") {{
    action(type="omkafka" broker=["{broker}"] topic="{topic}" template="json"
           confParam=["compression.codec=lz4", "enable.idempotence=true"])
}}
"""


def test_rsyslog_ships_a_log_into_a_table(server, topic, tmp_path):
    """The second half is written after a crash of the server."""
    unpacked = BUILT / "rsyslog"
    libraries = unpacked / "usr/lib" / sysconfig.get_config_var("MULTIARCH")
    program = shutil.which("rsyslogd", path=f"{unpacked}/usr/sbin:/usr/sbin")
    assert program, "rsyslog and its Kafka output must be installed"
    config, log = tmp_path / "rsyslog.conf", tmp_path / "app.log"
    config.write_text(RSYSLOG_CONFIG.format(folder=tmp_path, broker=server.kafka, topic=topic))
    command = [program, "-n", "-iNONE", "-f", config]
    if libraries.exists():
        command += ["-M", libraries / "rsyslog"]
    lines = [f'request {n} for "/café" took {n % 97} ms' for n in range(2000)]
    server.create_table_topic(topic)
    log.touch()
    with daemon(command, tmp_path / "rsyslog.log", {"LD_LIBRARY_PATH": str(libraries)}) as wait:

        def ship(first, end):
            with log.open("a") as file:
                file.writelines(f"{line}\n" for line in lines[first:end])
            wait(lambda: server.describe(topic)["records"] >= end, f"{end} lines")

        ship(0, 1000)
        server.kill()
        server.start()
        ship(1000, 2000)
    rows = server.sql(f'select severity, message, year("at") > 2020 as is_time from {topic}')
    assert sorted(rows, key=str) == sorted(
        ({"severity": "warning", "message": line, "is_time": True} for line in lines), key=str
    )
