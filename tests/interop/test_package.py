"""`make package` and `make install` give a program that needs nothing of the checkout."""

import os
import pty
import re
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
import zstandard

import harness
from certificates import make_certificates
from harness import ROOT, Server, problem_of, run, set_flags
from postgres import Postgres

TOOLS = ROOT / "build/clients/shells"
ENVIRONMENT = (ROOT / ".env/build").resolve()
UNIT = "lib/systemd/system/streamlake.service"


def tool(name):
    """The start of a command line that runs it with the libraries that were unpacked beside it."""
    found = shutil.which(name, path=f"{TOOLS}/usr/bin:{TOOLS}/bin:{os.environ['PATH']}")
    libraries = f"{TOOLS}/usr/lib/x86_64-linux-gnu:{TOOLS}/lib/x86_64-linux-gnu"
    return [f"LD_LIBRARY_PATH={libraries}", found]


def make(*words):
    """The program is built already."""
    subprocess.run(["make", "-s", "-C", ROOT, "-o", "all", *words], check=True)


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    make("package")
    version = run("--version").stdout.decode().split()[1]
    name = f"streamlake-{version}-linux-x86_64"
    folder = tmp_path_factory.mktemp("unpacked")
    with (
        zstandard.open(ROOT / f"build/{name}.tar.zst") as archive,
        tarfile.open(fileobj=archive, mode="r|") as packed,
    ):
        packed.extractall(folder, filter="data")
    yield (folder / name).rename(folder / "moved here")
    shutil.rmtree(folder)


class Watched:
    """Puts a program in the harness's hands, in an empty environment and under strace."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.script = folder / "watched"
        monkeypatch.setattr(harness, "BINARY", self.script)
        monkeypatch.chdir(folder)

    def use(self, program, **variables):
        variables |= {"HOME": self.folder, "TERM": "xterm"}
        words = ["env", "-i", *(f"{name}={value}" for name, value in variables.items())]
        words += [*tool("strace"), "-ELD_LIBRARY_PATH", "-DqqffA", "--seccomp-bpf", "-etrace=%file"]
        words += ["-o", f"{self.folder}/trace", str(program)]
        self.script.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        self.script.chmod(0o755)

    def paths(self):
        """All that it named to the kernel, found or not. What is mapped was opened first."""
        calls = "".join(path.read_text() for path in self.folder.glob("trace.*"))
        paths = set(re.findall(r'"(/[^"]*)"', calls))
        assert not [p for p in paths if any(map(Path(p).is_relative_to, (ROOT, ENVIRONMENT)))]
        return paths


@pytest.fixture
def watched(tmp_path, monkeypatch):
    return Watched(tmp_path, monkeypatch)


def do_the_main_job(server):
    logs = b'{"city": "Z\xfcrich", "at": "2026-07-01T12:00:00Z"}\n'
    server.cli("produce", "logs", "--encoding", "windows-1252", input=logs)
    query = "select city, hour(\"at\" at time zone 'Asia/Tokyo') as hour from logs"
    assert server.sql(query) == [{"city": "Zürich", "hour": 21}]
    assert server.cli("consume", "logs").stdout.decode() == logs.decode("windows-1252")


def type_in_the_shell(server, text):
    ours, theirs = pty.openpty()
    os.write(ours, text)
    command = [harness.BINARY, "sql", *server.client_flags()]
    shell = subprocess.run(command, stdin=theirs, capture_output=True, timeout=60, check=True)
    os.close(ours)
    os.close(theirs)
    return shell


def test_the_archive_does_the_main_job_with_tls(unpacked, watched, tmp_path):
    watched.use(unpacked / "bin/streamlake")
    tls = make_certificates(tmp_path)
    server = Server(tmp_path, tls | {"auth.enable": "true"})
    server.ca_file = tls["tls.ca.file"]
    try:
        do_the_main_job(server.start("--config", unpacked / "share/doc/streamlake/streamlake.conf"))
        shell = type_in_the_shell(server, b"select 6 * 7;\n.quit\n")
        assert b"42" in shell.stdout and b"termcap" not in shell.stderr
    finally:
        server.stop()
    assert f"{unpacked}/lib/streamlake/httpfs.duckdb_extension" in watched.paths()


def test_only_a_command_that_writes_parquet_loads_arrow(server, unpacked, watched):
    watched.use(unpacked / "bin/streamlake")
    server.sql("create table numbers (n bigint)")
    assert server.sql("from numbers") == []
    assert not [path for path in watched.paths() if re.search("libarrow|libprotobuf", path)]
    server.sql("insert into numbers values (1)")
    assert server.sql("from numbers") == [{"n": 1}]
    assert f"{unpacked}/lib/streamlake/libstreamlake-adapters.so" in watched.paths()


def test_a_server_does_not_start_with_a_part_missing(unpacked, tmp_path):
    missing = shutil.ignore_patterns("libparquet.*")
    copy = shutil.copytree(
        unpacked / "lib", tmp_path / "lib", ignore=missing, copy_function=os.link
    )
    ports = [f"--set={name}={value}" for name, value in harness.FREE_PORTS.items()]
    command = [copy / "streamlake/streamlake", "serve", "--data-dir", tmp_path / "data", *ports]
    refused = subprocess.run(command, capture_output=True, timeout=60, check=False)
    assert refused.returncode == 1
    assert b"cannot load a part of StreamLake: libparquet" in refused.stderr
    assert not (tmp_path / "data").exists()


def test_a_node_reaches_postgresql_and_trusts_the_systems_certificates(
    unpacked, start_server, tmp_path, monkeypatch
):
    tls = make_certificates(tmp_path)
    store = start_server(tls)
    store.ca_file = tls["tls.ca.file"]
    store.s3().create_bucket(Bucket="pool")
    watched = Watched(tmp_path, monkeypatch)
    keys = {"AWS_ACCESS_KEY_ID": "any", "AWS_SECRET_ACCESS_KEY": "any"}
    with Postgres() as postgres:
        settings = {
            "meta.url": postgres.url("postgres"),
            "pool.hot.disks": f"s3://pool/hot?endpoint={store.s3_url}&region=us-east-1",
        }
        node = Server(tmp_path, settings)
        watched.use(unpacked / "bin/streamlake", **keys)
        refused = run("serve", "--data-dir", "refused", *set_flags(node.settings))
        assert refused.returncode == 1 and b"certificate" in refused.stderr
        assert "/etc/ssl/certs/ca-certificates.crt" in watched.paths()
        watched.use(unpacked / "bin/streamlake", SSL_CERT_FILE=store.ca_file, **keys)
        try:
            do_the_main_job(node.start())
        finally:
            node.stop()
    assert store.ca_file in watched.paths()


def test_no_library_names_the_environment_and_each_has_its_licence(unpacked):
    libraries = list((unpacked / "lib/streamlake").iterdir())
    assert [path.name for path in libraries if bytes(ENVIRONMENT) in path.read_bytes()] == []
    assert b"\0/usr/bin/fusermount3\0" in next(unpacked.rglob("libfuse3.*")).read_bytes()
    listed = (unpacked / "share/doc/streamlake/licences/README.md").read_text()
    assert {"libarrow", "libduckdb", "duckdb-extension-httpfs", "openssl", "icu"} < set(
        re.findall(r"^\| (\S+) \| \d\S* \| \w.* \|$", listed, re.MULTILINE)
    )


def test_install_into_a_prefix_with_a_space_and_uninstall(unpacked, watched, tmp_path):
    prefix = tmp_path / "my 100% prefix"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/other").touch()
    make("install", f"PREFIX={prefix}")
    assert files_in(prefix) == files_in(unpacked) | {Path("bin/other")}
    assert f'ExecStart="{tmp_path}/my 100%% prefix/bin/streamlake" ' in (prefix / UNIT).read_text()
    (tmp_path / "link").symlink_to(prefix / "bin/streamlake")
    watched.use(tmp_path / "link")
    server = Server(tmp_path)
    try:
        do_the_main_job(server.start())
        make("install", f"PREFIX={prefix}")  # as an upgrade does, under a running server
        assert server.sql("select count(*) as n from logs") == [{"n": 1}]
    finally:
        server.stop()
    assert f"{prefix}/lib/streamlake/libduckdb.so" in watched.paths()
    make("uninstall", f"PREFIX={prefix}")
    assert files_in(prefix) == {Path("bin/other")}


def test_destdir_is_left_out_of_the_unit(unpacked, tmp_path):
    places = f"DESTDIR={tmp_path}/root", f"PREFIX={tmp_path}/usr"
    make("install", *places)
    staged = tmp_path / "root" / tmp_path.relative_to("/") / "usr"
    assert files_in(staged) == files_in(unpacked) and not (tmp_path / "usr").exists()
    assert f'ExecStart="{tmp_path}/usr/bin/streamlake" ' in (staged / UNIT).read_text()
    make("uninstall", *places)
    assert files_in(tmp_path) == set()


def test_the_man_page_has_every_command(unpacked):
    page = (unpacked / "share/man/man1/streamlake.1").read_text().replace("\\-", "-")
    commands = re.findall(r"^  ([a-z-]+(?: [a-z-]+)?) *[A-Z]", run("--help").stdout.decode(), re.M)
    assert len(commands) > 40
    assert [name for name in commands if f"\\fB\\&{name}\\fR" not in page] == []
    assert "\\fB--\\&partitions\\fR" in page and "\\fB--\\&server\\fR" in page


# Each prints the choices for the words in $line, with the script $file.
COMPLETING = {
    "bash": 'source "$file"; IFS=, read -ra COMP_WORDS <<< "${line// /,},"\n'
    "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _streamlake; printf '%s\\n' \"${COMPREPLY[@]}\"",
    "zsh": 'words=("${(@s: :)line}"); CURRENT=$#words; _files() { }\n'
    '_describe() { print -l -- ${(M)${${(P)2}%%:*}:#$words[-1]*} }; f() { source "$file" }; f',
    "fish": 'source "$file"; complete -C "$line" | string replace -r "\\t.*" ""',
}


@pytest.mark.parametrize(
    ("shell", "file"),
    [
        ("bash", "bash-completion/completions/streamlake"),
        ("zsh", "zsh/site-functions/_streamlake"),
        ("fish", "fish/vendor_completions.d/streamlake.fish"),
    ],
)
def test_completions(unpacked, tmp_path, shell, file):
    def choices(line):
        variables = f"file={unpacked}/share/{file}", f"line=streamlake {line}", f"HOME={tmp_path}"
        command = ["env", "-i", *variables, *tool(shell), "-c", COMPLETING[shell]]
        return set(subprocess.run(command, capture_output=True, text=True).stdout.split())

    assert choices("to") == {"topic"}
    assert choices("topic de") == {"delete", "describe"}
    assert choices("topic create list --pa") == {"--partitions"}
    assert choices("--format json group res") == {"reset"}
    assert choices("serve --se") == {"--set"}
    assert choices("sql --se") == {"--server"}


def test_an_unknown_shell_is_refused():
    assert "bash, zsh or fish" in problem_of(run("completion", "csh"), 2)
