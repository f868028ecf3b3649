"""Does the same at a usual size and at ten times that, and compares: `make bench-growth`."""

import argparse
import contextlib
import http.client
import io
import json
import re
import resource
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import pyarrow
import pyarrow.parquet

import measures
import plots
import wire
from brokers import as_broker, run_streamlake
from harness import ROOT, Server
from measures import Plan, expect
from report import describe_machine, verdict

FACTOR = 10
REPEATS = 5
IDLE_SECONDS = 2
PER_REQUEST = 100
TABLES = "/admin/v1/tables/default"
METHOD = f"""\
How it is measured
- Each size has a new server. CPU is that of its whole process, background work included.
- An operation on each item is timed as a whole. One on the server is the median of {REPEATS}.
- Work that grows in step with the size gives {FACTOR}x, and as its square {FACTOR**2}x."""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


class Trial:
    """A server at one size, and what has been measured on it."""

    def __init__(self, server: Server, size: int) -> None:
        self.server, self.size = server, size
        self.costs: dict[str, Cost] = {}
        self.peak_bytes = 0
        self.links: dict[str, http.client.HTTPConnection] = {}

    def cpu_seconds(self) -> float:
        """The clock that clock_getcpuclockid would give. /proc counts in steps of 10 ms."""
        return time.clock_gettime(~self.server.process.pid << 3 | 2)

    @contextlib.contextmanager
    def timing(self, name: str) -> Iterator[None]:
        began, cpu_began = time.monotonic(), self.cpu_seconds()
        yield
        self.costs[name] = Cost(time.monotonic() - began, self.cpu_seconds() - cpu_began)

    def repeat(self, name: str, operation: Callable[[], object]) -> None:
        costs = []
        for _ in range(REPEATS):
            with self.timing(name):
                operation()
            costs.append(self.costs[name])
        self.costs[name] = Cost(*map(median, zip(*costs, strict=True)))

    def send(self, method: str, path: str, body: bytes | None = None, url: str = "") -> bytes:
        """Over a kept connection, so that the client costs little."""
        address = (url or self.server.url).removeprefix("http://")
        link = self.links.setdefault(address, http.client.HTTPConnection(address, timeout=600))
        link.request(method, path, body, {"Content-Type": "application/json"})
        reply = link.getresponse()
        answer = reply.read()
        expect(f"{method} {path}: {answer[:200]!r}", reply.status // 100, 2)
        return answer

    def ask(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(
            self.send(method, path, None if body is None else json.dumps(body).encode())
        )

    def note_memory(self) -> None:
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        self.peak_bytes = max(self.peak_bytes, int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024)

    def observe(self) -> None:
        self.repeat("status", lambda: self.send("GET", "/admin/v1/status"))
        self.repeat("scrape", lambda: self.send("GET", "/metrics"))
        time.sleep(1)  # for the checkpoint of what came before
        with self.timing("idle"):
            time.sleep(IDLE_SECONDS)

    def restart(self) -> None:
        self.note_memory()
        for link in self.links.values():
            link.close()
        began = time.monotonic()
        self.server.restart()
        self.costs["restart"] = Cost(time.monotonic() - began, self.cpu_seconds())


def in_runs(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def grow_records(trial: Trial) -> None:
    server, topic = trial.server, measures.TOPIC
    folder = server.data_dir.parent
    plan = Plan(
        folder, folder / "sample", 20_000, 0, 4, False, {}, {}, measures.PRODUCER, measures.CONSUMER
    )
    measures.write_sample(plan)
    server.create_topic(topic, plan.partitions, {"table.buffer.ms": "0"})
    sent, cost = measures.run_load(plan, as_broker(server), "produce", topic, trial.size)
    trial.costs["write"] = Cost(cost.seconds, cost.cpu_seconds)
    trial.restart()
    with trial.timing("convert"):
        measures.convert_all(server, trial.size)
    server.await_only_parquet(topic)
    cost = measures.consume(plan, as_broker(server), topic, sent)
    trial.costs["replay"] = Cost(cost.seconds, cost.cpu_seconds)
    trial.repeat("describe", lambda: trial.send("GET", f"/admin/v1/topics/{topic}"))
    trial.observe()


def call_for_each(
    trial: Trial, call: str, version: int, topics: Sequence[dict[str, Any]], **fields: Any
) -> None:
    with wire.Connection(trial.server) as client:
        for some in in_runs(topics, PER_REQUEST):
            for topic in client.call(call, version, topics=some, **fields).topics:
                for result in getattr(topic, "partitions", [topic]):
                    expect(f"the error of {call}", result.error, 0)


def create_topics(trial: Trial, names: Sequence[str], settings: dict[str, str]) -> None:
    configs = [{"name": name, "value": value} for name, value in settings.items()]
    topic = {"partitions": 1, "replication_factor": 1, "configs": configs}
    call_for_each(trial, "create_topics", 2, [topic | {"name": name} for name in names])


def write_to_each(trial: Trial, names: Sequence[str]) -> None:
    partition = {"records": wire.batch([b'{"n": 1}'] * 10)}
    topics = [wire.on_partitions(name, partition)[0] for name in names]
    call_for_each(trial, "produce", 9, topics, acks=-1)


def delete_topics(trial: Trial, names: Sequence[str]) -> None:
    call_for_each(trial, "delete_topics", 6, [{"name": name} for name in names])


def grow_topics(trial: Trial) -> None:
    names = [f"t{number}" for number in range(trial.size)]
    with trial.timing("create each"):
        create_topics(trial, names, {})
    with trial.timing("write to each"):
        write_to_each(trial, names)
    with wire.Connection(trial.server) as client:
        trial.repeat("list", lambda: (client.send("metadata", 9, topics=None), client.read_frame()))
    trial.observe()
    trial.restart()
    listed = trial.ask("GET", "/admin/v1/topics")["topics"]
    expect("records", [topic["records"] for topic in listed], [10] * trial.size)
    with trial.timing("delete each"):
        delete_topics(trial, names)


def grow_tables(trial: Trial) -> None:
    names = [f"t{number}" for number in range(trial.size)]
    with trial.timing("create each"):
        create_topics(trial, names, {"table.enable": "true"})
        trial.send("GET", "/admin/v1/tables")
    with trial.timing("write to each"):
        write_to_each(trial, names)
        for name in names:
            expect("rows", trial.ask("GET", f"{TABLES}/{name}")["rows"], 10)
    with trial.timing("load each"):
        for name in names:
            trial.send("GET", f"/v1/namespaces/default/tables/{name}")
    with trial.timing("plan each"):
        for name in names:
            expect("files", len(trial.ask("POST", f"{TABLES}/{name}/plan", {})["files"]), 1)
    trial.repeat("list", lambda: trial.send("GET", "/v1/namespaces/default/tables"))
    trial.observe()
    trial.restart()
    with trial.timing("purge each"):
        delete_topics(trial, names)
        for name in names:
            trial.send("DELETE", f"/v1/namespaces/default/tables/{name}?purgeRequested=true")


def one_row_file() -> bytes:
    field = pyarrow.field("n", pyarrow.int64(), metadata={"PARQUET:field_id": "1"})
    data = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table([[1]], schema=pyarrow.schema([field])), data)
    return data.getvalue()


def list_objects(trial: Trial) -> None:
    token = ""
    while True:
        page = trial.send("GET", f"/warehouse?list-type=2{token}", url=trial.server.s3_url)
        if not (found := re.findall(r"<NextContinuationToken>(.*?)<", page.decode())):
            return
        token = f"&continuation-token={found[0]}"


def grow_files(trial: Trial) -> None:
    fields = [{"id": 1, "name": "n", "type": "long", "required": False}]
    table = {"name": "t", "schema": {"type": "struct", "fields": fields}}
    location = trial.ask("POST", "/v1/namespaces/default/tables", table)["metadata"]["location"]
    paths = [f"{location}/data/{number}.parquet" for number in range(trial.size)]
    data = one_row_file()
    with trial.timing("upload each"):
        for path in paths:
            trial.send("PUT", path.removeprefix("s3:/"), data, trial.server.s3_url)
    with trial.timing("commit, 10 at a time"):
        for some in in_runs(paths, 10):
            trial.ask("POST", f"{TABLES}/t/commit", {"add": [{"path": path} for path in some]})
    with trial.timing("load"):
        trial.send("GET", "/v1/namespaces/default/tables/t")
    trial.repeat("plan", lambda: trial.send("POST", f"{TABLES}/t/plan", b"{}"))
    trial.repeat("list", lambda: list_objects(trial))
    trial.observe()
    trial.restart()
    with trial.timing("compact"):
        trial.ask("POST", f"{TABLES}/t/optimize", {})
    expect("rows", trial.ask("GET", f"{TABLES}/t")["rows"], trial.size)


def grow_connections(trial: Trial) -> None:
    trial.server.create_topic("t")
    fetch = wire.fetch_fields("t", 0, min_bytes=1, max_wait_ms=300_000)
    with contextlib.ExitStack() as opened:
        clients = []
        with trial.timing("open each"):
            for _ in range(trial.size):
                clients.append(opened.enter_context(wire.Connection(trial.server)))
                expect("brokers", len(clients[-1].call("metadata", 9).brokers), 1)
        answers = [client.send("fetch", 12, **fetch) for client in clients]
        time.sleep(1)  # until they all wait
        trial.observe()
        with trial.timing("wake each"):
            write_to_each(trial, ["t"])
            for answer in answers:
                expect("a fetch", len(answer().topics[0].partitions[0].records) > 0, True)
        with trial.timing("write from each"):
            fields = wire.produce_fields("t", wire.batch([b"x"]))
            for answer in [client.send("produce", 9, **fields) for client in clients]:
                expect("a write's error", answer().topics[0].partitions[0].error, 0)
        trial.restart()


DIMENSIONS = {
    "records": (grow_records, 100_000),
    "topics": (grow_topics, 1000),
    "tables": (grow_tables, 100),
    "files": (grow_files, 500),
    "connections": (grow_connections, 500),
}


def run_trial(scratch: Path, dimension: str, size: int) -> Trial:
    # LakeBrain would merge the files before they are counted.
    settings = {"brain.enable": "false"} if dimension == "files" else {}
    with run_streamlake(scratch / "server", settings) as server:
        trial = Trial(server, size)
        DIMENSIONS[dimension][0](trial)
        trial.note_memory()
        return trial


def compare(dimension: str, small: Trial, large: Trial) -> dict[str, float]:
    """Prints a table, and returns its worst ratios."""
    print(f"\n{f'{dimension}: {small.size:,} and {large.size:,}':<30}{'ms':>18}{'CPU ms':>27}")
    ratios = {}
    for name, before in small.costs.items():
        pairs = list(zip(before, large.costs[name], strict=True))
        ratios[name] = [b / a for a, b in pairs]
        cells = "".join(f"{a * 1e3:10.1f}{b * 1e3:10.1f}{b / a:6.1f}x" for a, b in pairs)
        print(f"  {name:<26}{cells}  {verdict(max(ratios[name]), FACTOR, at_most=True)}")
    memory = large.peak_bytes / small.peak_bytes
    cells = f"{small.peak_bytes / 1e6:10.0f}{large.peak_bytes / 1e6:10.0f}{memory:6.1f}x"
    print(
        f"  {'peak memory, MB':<26}{cells:<54}  {verdict(memory, FACTOR, at_most=True)}", flush=True
    )
    time_ratio, cpu_ratio = map(max, zip(*ratios.values(), strict=True))
    return {"time": time_ratio, "CPU": cpu_ratio, "memory": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dimensions", nargs="*", choices=DIMENSIONS, help="by default all")
    parser.add_argument("--scale", type=float, default=1, help="multiplies both sizes")
    parser.add_argument("--scratch", type=Path, default=ROOT / "build", help="the disk to use")
    arguments = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    worst = {}
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        print(describe_machine(Path(scratch)))
        for dimension in arguments.dimensions or DIMENSIONS:
            size = max(1, round(DIMENSIONS[dimension][1] * arguments.scale))
            trials = [run_trial(Path(scratch), dimension, size * times) for times in (1, FACTOR)]
            worst[dimension] = compare(dimension, *trials)
    print(f"\n{METHOD}")
    if not arguments.dimensions and arguments.scale == 1:
        plots.bars("growth", "Cost at ten times the size, for the worst operation", "x", worst)


if __name__ == "__main__":
    main()
