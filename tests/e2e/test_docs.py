"""The manual says what the program does: its commands run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from certificates import make_certificates
from harness import BINARY, GENERATOR, ROOT
from postgres import free_ports

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# Blocks that are not run, by a part of their text.
NOT_RUN = {
    "make run": "it takes the usual ports",
    "make test": "it would run this test",
    "make bench": "it is a benchmark",
    "make package": "interop/test_package.py runs it",
    "make install": "interop/test_package.py runs it",
    "sudo ": "it changes the system",
    "s3.example.com": "it needs other machines; tests/cluster.py has the same on loopback",
    "brain train": "it overwrites a source file; test_brain.py compares the two",
    "streamlake mount": "it needs /dev/fuse; the mount has tests of its own",
    "| jq ": "jq and curl are not among the tests' tools",
}
# Programs that are passed over, while the rest of their block runs.
PASSED_OVER = {
    "aws": "it is not among the tests' tools, but boto3, on which it is built, is",
    "qemu-img": "only `make interop` has it, and tests it",
    "nbdcopy": "only `make interop` has it, and tests it",
    "nbdinfo": "only `make interop` has it, and tests it",
}
# What a page's reader is taken to have. It is run first, with the functions of manual.sh.
SERVER = "streamlake serve\n"
GIVEN = {
    "README.md": SERVER
    + 'mkdir build; ln -s "$BINARY" build; "$GENERATOR" 99 > build/sample.ndjson',
    "archive.md": SERVER + "streamlake topic create audit",
    "backup.md": SERVER + "start_other; fill logs; mkdir -p mnt/backups",
    "brain.md": SERVER + "fill clicks; echo 'from clicks where id = 1;' > queries.sql",
    "command-line.md": SERVER + "records | tee access.ndjson more.ndjson > app.log",
    "erasure.md": SERVER + "fill clicks; echo 'user_id = 2' > request.sql",
    "layout.md": SERVER + "fill trips; echo 'from trips where id = 1;' > queries.sql",
    "loading.md": SERVER + "records | tee access.ndjson app.log | gzip > more.ndjson.gz\n"
    "printf 'id,price\\n1,2\\n' > export.csv; URL=orders; curl() { echo '[{\"id\": 3}]'; }",
    "locks.md": SERVER + "fill audit-log ledger",
    "moving-from-kafka.md": SERVER + "start_other; STREAMLAKE_SERVER=$OTHER fill orders payments",
    "operations.md": 'cp "$ROOT/packaging/streamlake.conf" .',
    "publishing.md": SERVER + "fill access\n"
    "streamlake sql 'create schema sales; create table sales.orders as select 1 as id'\n"
    "SNAPSHOT=$(streamlake table history sales.orders --format csv | grep -oEm1 '[0-9]{12,}')",
    "registry.md": SERVER + "streamlake topic create orders; fill orders",
    "s3.md": SERVER + "mkdir photos; records > photos/one; rclone mkdir lake:photos",
    "security.md": SERVER
    + "streamlake sql 'create schema shop; create table shop.orders (id int)'",
    "sql.md": SERVER + "fill access; echo 'from errors;' > script.sql",
    "volumes.md": SERVER + "streamlake user create ann; mkdir keys; NBD_KEY=00",
}
# The same, for a block that has this text.
GIVEN_LATER = {
    "table retype orders": "fill orders",
    "table optimize clicks    # or POST": "fill clicks",
    "table clone orders staging": "streamlake sql 'create schema staging'",
}


def blocks_of(page):
    return re.findall(r"^ *```sh\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)


def blocks_to_run(page):
    return [block for block in blocks_of(page) if not any(part in block for part in NOT_RUN)]


def localize(script, ports, other_ports, folder):
    """Puts the test's servers and folders in place of the reader's."""
    kafka, http, s3 = (f"127.0.0.1:{port}" for port in ports)
    for pattern, own in {
        r"kafka-1:9092": f"127.0.0.1:{other_ports[0]}",
        r"new:8181": f"127.0.0.1:{other_ports[1]}",
        r"[\w.]+:9092\b": kafka,
        r"[\w.]+:8181\b": http,
        r"[\w.]+:9000\b": s3,
        r"[\w.]+:10809\b": "127.0.0.1:0",
        r"(?<=[ =,])/(?=mnt/|var/|etc/)": f"{folder}/",
        r"--snapshot \d{12,}": "--snapshot $SNAPSHOT",
        r"--snapshot \d{4}-\d\d-\d\d": "--snapshot now",
    }.items():
        script = re.sub(pattern, own, script)
    hosts = re.findall(r"(?<!s3)://(?:\w+@)?([\w.-]+(?::\d+)?)", script)
    assert set(hosts) <= {f"127.0.0.1:{port}" for port in (0, *ports, *other_ports)}
    return script


def environment_of(ports, other_ports):
    store = {"TYPE": "s3", "PROVIDER": "Other", "REGION": "us-east-1", "ACCESS_KEY_ID": "any"}
    store |= {"SECRET_ACCESS_KEY": "any", "ENDPOINT": f"http://127.0.0.1:{ports[2]}"}
    return {f"RCLONE_CONFIG_LAKE_{name}": value for name, value in store.items()} | {
        "PATH": os.environ["PATH"],
        "AWS_EC2_METADATA_DISABLED": "true",
        "BINARY": BINARY,
        "GENERATOR": GENERATOR,
        "ROOT": ROOT,
        "PORTS": " ".join(map(str, ports)),
        "OTHER_PORTS": " ".join(map(str, other_ports)),
        "STREAMLAKE_SERVER": f"http://127.0.0.1:{ports[1]}",
        "OTHER": f"http://127.0.0.1:{other_ports[1]}",
    }


@pytest.mark.parametrize("page", [*filter(blocks_to_run, PAGES)], ids=lambda page: page.name)
def test_the_commands_of_a_page_run(page, tmp_path):
    free = list(free_ports(6))
    ports, other_ports = free[:3], free[3:]
    blocks = blocks_to_run(page)
    lines = [Path(__file__).with_name("manual.sh").read_text()]
    lines += [f"{program}() {{ :; }}" for program in PASSED_OVER]
    lines += [GIVEN.get(page.name, "" if "streamlake serve" in blocks[0] else SERVER)]
    for block in blocks:
        lines += [given for part, given in GIVEN_LATER.items() if part in block]
        lines += [localize(block, ports, other_ports, tmp_path)]
    make_certificates(tmp_path)
    result = subprocess.run(
        [shutil.which("bash"), "-xc", "\n".join(lines)],
        env=environment_of(ports, other_ports) | {"HOME": tmp_path},
        cwd=tmp_path,
        input="",
        text=True,
        capture_output=True,
        timeout=180,
    )
    assert result.returncode == 0, result.stderr[-1500:]


def test_no_exception_is_out_of_date():
    text = "".join(block for page in PAGES for block in blocks_of(page))
    assert [part for part in (*NOT_RUN, *PASSED_OVER, *GIVEN_LATER) if part not in text] == []
    assert set(GIVEN) <= {page.name for page in PAGES}


def test_the_reference_page_is_current():
    printed = subprocess.check_output([BINARY, "reference"], text=True)
    assert (ROOT / "docs/reference.md").read_text() == printed


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """The file and the anchor of each link within the checkout."""
    links = re.findall(r"\]\(([\w./-]*)(?:#([^)]*))?\)", prose_of(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def test_links_lead_somewhere():
    broken = [
        (page.name, target.name, anchor)
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_indexes_are_whole():
    assert set(PAGES[1:]) - {target for target, _ in links_of(PAGES[0])} == set()
    limits = {(page, anchor) for page in PAGES[1:] for anchor in anchors_of(page)}
    limits = {link for link in limits if "limits" in link[1] and link[0].name != "limits.md"}
    assert limits - set(links_of(ROOT / "docs/limits.md")) == set()
