"""`streamlake demo` tells the truth, and leaves nothing behind."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, GENERATOR, problem_of, run, wait_until


@pytest.fixture
def scratch(tmp_path):
    folder = tmp_path / "a, b"
    folder.mkdir()
    return folder


def processes_in(folder):
    def works_there(process):
        try:
            return str(folder) in os.readlink(process / "cwd")
        except OSError:
            return False

    return [process for process in Path("/proc").glob("[0-9]*") if works_there(process)]


def start(scratch, until):
    environment = os.environ | {"TMPDIR": str(scratch)}
    demo = subprocess.Popen(
        [BINARY, "demo"], env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    assert any(until in line for line in demo.stdout)
    assert len(processes_in(scratch)) >= 2
    return demo


def test_it_measures_what_it_shows_and_ignores_the_users_settings(server, scratch):
    settings = {
        "TMPDIR": str(scratch),
        "STREAMLAKE_SERVER": server.url,
        "STREAMLAKE_CREDENTIALS_FILE": str(scratch / "missing"),
        "STREAMLAKE_AUTH_ENABLE": "true",
        "STREAMLAKE_POOL_COLD_DISKS": str(scratch / "cold"),
    }
    result = run("demo", env=os.environ | settings, cwd=scratch)
    assert (result.returncode, result.stderr) == (0, b"")
    shown = result.stdout.decode()
    logs = subprocess.check_output([GENERATOR, re.search(r"(\d+) generated", shown)[1]])
    assert f"{len(logs)} bytes" in shown
    assert int(re.search(r"Guangdong +(\d+)", shown)[1]) == logs.count(b'"province":"Guangdong"')
    plain, compressed, ours = map(float, re.findall(r"([\d.]+) MB +[\d.]+x", shown))
    assert plain == pytest.approx(3 * len(logs) / 1e6, abs=0.1)
    assert plain / ours > 10 and compressed / ours > 2
    assert server.admin("GET", "topics")["topics"] == []
    assert (list(scratch.iterdir()), processes_in(scratch)) == ([], [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_it_cleans_up_after_a_signal(scratch, number):
    with start(scratch, "$ streamlake produce") as demo:
        demo.send_signal(number)
        assert (demo.wait(60), demo.stderr.read()) == (1, "streamlake: interrupted\n")
    assert (list(scratch.iterdir()), processes_in(scratch)) == ([], [])


def test_its_server_does_not_outlive_it(scratch):
    with start(scratch, "$ streamlake topic") as demo:
        demo.kill()
    wait_until(lambda: not processes_in(scratch), "the server to end")


def test_it_names_a_folder_that_it_cannot_use(scratch):
    missing = scratch / "missing"
    problem = problem_of(run("demo", env=os.environ | {"TMPDIR": str(missing)}))
    assert problem == f"cannot make a folder in {missing}: No such file or directory"
