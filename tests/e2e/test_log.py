"""The log's formats and levels."""

import json

import pytest

from harness import Server

ODD = 'STREAMLAKE_A"\n\x1b[2J\x9bé'


def log_of(folder, settings):
    server = Server(folder, settings).start(env={ODD: "1"})
    server.stop()
    return server.log.read_text().splitlines()


def test_text_keeps_odd_text_on_its_line(tmp_path):
    warning, last = (line.split(" ", 2)[1:] for line in log_of(tmp_path, {}))
    assert warning[0] == "WARN"
    assert warning[1].startswith('STREAMLAKE_A"??[2J??é is ignored')
    assert last == ["INFO", "stopping"]


@pytest.mark.parametrize(("level", "shown"), [("info", ["warn", "info"]), ("warn", ["warn"])])
def test_json(tmp_path, level, shown):
    lines = log_of(tmp_path, {"log.format": "json", "log.level": level})
    assert all(line.isascii() and line.isprintable() for line in lines)
    events = [json.loads(line) for line in lines]
    assert [event["level"] for event in events] == shown
    assert list(events[0]) == ["time", "level", "thread", "message"]
    assert events[0]["message"].startswith(f"{ODD} is ignored")
