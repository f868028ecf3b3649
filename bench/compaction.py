"""Learned compaction beside a fixed interval, Iceberg's bin-pack rule and tuned thresholds."""

import argparse
import json
import math
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from compaction_workload import ROW_BYTES, Append, Round, Threshold, draw, tune
from harness import BINARY, ROOT, Server
from report import describe_machine, judge

BLOCK_BYTES = 2**20
WATCHING_ROUNDS = 24  # before the agent acts on a new table
COST_PERCENTS = (600, 250, 100, 40)
REWRITES = (1.6, 2.5, 3.5)  # of each row; a threshold is tuned for each of these
SETTINGS = {
    "brain.enable": "false",
    "brain.cpu.percent": "100",
    "brain.io.bytes.per.second": str(2**40),
}
METHOD = """\
Method
- Time is stepped: a round stands for 5 s. It has appends, then queries, then the server's own
  background round, which is asked for. UPDATEs race with that round from another process.
- Every policy has a table of its own, with the same rows. Each query goes to all of them, in a
  random order, through one `streamlake sql`, and their answers must be equal.
- "MB moved" is what compaction read and wrote, for commits that conflicted too.
- Utilisation is the whole table's, in blocks of 1 MiB, as each round's queries found it.
- Thresholds are tuned with hindsight, for each seed, over 2 to 32 files and a growth of 1 to 8.
- "At equal bytes" interpolates between the agent's runs, in the logarithm of the bytes. The last
  stands for any beyond."""


class Policy(NamedTuple):
    name: str
    properties: dict[str, int]
    every: int = 1  # rounds


@dataclass
class Outcome:
    moved_bytes: float = 0
    conflicts: int = 0
    query_ms: list[float] = field(default_factory=list)
    opened_files: int = 0
    utilisations: list[float] = field(default_factory=list)

    def figures(self) -> tuple[float, float, float]:
        """The mean query's time and files, and the mean utilisation."""
        queries, rounds = len(self.query_ms), len(self.utilisations)
        return (
            sum(self.query_ms) / queries,
            self.opened_files / queries,
            sum(self.utilisations) / rounds,
        )


class Session:
    """One `streamlake sql`, which is given statements of one row of output, one at a time."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin is not None and process.stdout is not None
        self.input, self.output = process.stdin, process.stdout
        self.sent = 0.0

    def send(self, statement: str) -> None:
        self.sent = time.perf_counter()
        self.input.write(f"{statement};\n")
        self.input.flush()

    def receive(self) -> tuple[float, Any]:
        """The milliseconds that it took, and its row."""
        line = self.output.readline() or sys.exit("A statement has failed.")
        return (time.perf_counter() - self.sent) * 1000, json.loads(line)

    def run(self, statement: str) -> tuple[float, Any]:
        self.send(statement)
        return self.receive()


@contextmanager
def open_session(server: Server) -> Iterator[Session]:
    command = [BINARY, "sql", "--format", "json", "--server", server.url]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield Session(process)


def create(server: Server, table: str, properties: dict[str, int]) -> None:
    listed = ", ".join(f"'{name}' = '{value}'" for name, value in properties.items())
    server.sql(
        f"create table {table} (part int, id long, cell int, sent long, session string)"
        f" partitioned by (part) tblproperties ({listed})"
    )


def insert(table: str, append: Append) -> str:
    return (
        f"insert into {table} select {append.part}, i, hash(i) % 1000, hash(i, 1) >> 48,"
        f" md5(i::varchar) from range({append.first_id}, {append.first_id + append.rows}) r(i)"
    )


def query(table: str, part: int, cell: int) -> str:
    return f"select count(*), sum(sent) from {table} where part = {part} and cell <= {cell}"


def threshold(name: str, rule: Threshold, every: int = 1) -> Policy:
    return Policy(
        name,
        {"compaction.min-input-files": rule.files, "compaction.min-growth": rule.growth},
        every,
    )


def policies_for(workload: list[Round]) -> list[Policy]:
    policies = [
        Policy(f"agent at {cost}%", {"compaction.rewrite-cost-percent": cost})
        for cost in COST_PERCENTS
    ]
    policies.append(threshold("every 30 s", Threshold(2, 1), every=6))
    policies.append(threshold("Iceberg's rule", Threshold(5, 1)))
    for rewrites in REWRITES:
        rule = tune(workload, rewrites)
        print(f"  for {rewrites} rewrites of a row: {rule.files} files, growth {rule.growth}")
        policies.append(threshold(f"threshold for {rewrites}", rule))
    return policies


class Run:
    """One workload, on a table for each policy."""

    def __init__(
        self, server: Server, seed: int, rounds: int, outcomes: dict[str, Outcome]
    ) -> None:
        self.server, self.rng, self.workload = server, random.Random(seed), draw(seed, rounds)
        self.policies = {f"t{seed}_{i}": p for i, p in enumerate(policies_for(self.workload))}
        self.outcomes = {
            table: outcomes.setdefault(p.name, Outcome()) for table, p in self.policies.items()
        }
        self.snapshots: dict[str, list[int | None]] = {table: [] for table in self.policies}
        self.edit_ms = 0.0

    def shuffled(self) -> list[str]:
        return self.rng.sample(list(self.policies), len(self.policies))

    def background_round(self, table: str) -> None:
        for decision in self.server.admin("POST", f"tables/default/{table}/brain/round", {})[
            "decisions"
        ]:
            self.outcomes[table].moved_bytes += decision["bytes_moved"]
            self.outcomes[table].conflicts += decision["action"] == "conflict"

    def scan(self, session: Session, part: int) -> None:
        cell, answers = self.rng.randrange(100, 900), []
        for table in self.shuffled():
            ms, answer = session.run(query(table, part, cell))
            self.outcomes[table].query_ms.append(ms)
            answers.append(answer)
        if answers.count(answers[0]) != len(answers):
            sys.exit(f"The answers differ: {answers}")

    def end_round(self, session: Session, number: int, edit: Append | None) -> None:
        lead = self.rng.random() * self.edit_ms / 1000
        for table in self.shuffled():
            self.snapshots[table].append(
                self.server.admin("GET", f"tables/default/{table}")["snapshot-id"]
            )
            if edit is not None:
                session.send(
                    f"update {table} set sent = 0 where part = {edit.part} and id = {edit.first_id}"
                )
                time.sleep(lead)
            if (number + 1) % self.policies[table].every == 0:
                self.background_round(table)
            if edit is not None:
                self.edit_ms = min(session.receive()[0], self.edit_ms or math.inf)

    def count_files(self, table: str) -> None:
        """Afterwards, by time travel, so that the agent does not take these plans for queries."""
        outcome = self.outcomes[table]
        for now, snapshot in zip(self.workload, self.snapshots[table], strict=True):
            if snapshot is None:
                continue
            choice = {"snapshot-id": snapshot, "ids": True}
            files = self.server.admin("POST", f"tables/default/{table}/plan", choice)["files"]
            blocks = sum(math.ceil(file["bytes"] / BLOCK_BYTES) for file in files)
            outcome.utilisations.append(sum(file["bytes"] for file in files) / BLOCK_BYTES / blocks)
            counts = Counter(file["partition"][0] for file in files)
            outcome.opened_files += sum(counts[part] for part in now.scans)

    def play(self, session: Session) -> None:
        for table, policy in self.policies.items():
            create(self.server, table, policy.properties)
            for _ in range(WATCHING_ROUNDS):
                self.background_round(table)
        for number, now in enumerate(self.workload):
            for append in now.appends:
                for table in self.policies:
                    session.run(insert(table, append))
            for part in now.scans:
                self.scan(session, part)
            self.end_round(session, number, now.edit)
        for table in self.policies:
            self.count_files(table)


def agent_at(agents: list[Outcome], moved_bytes: float) -> list[float] | None:
    """Its figures for that many bytes, or None if every run moved more."""
    runs = sorted(agents, key=lambda run: run.moved_bytes)
    for low, high in pairwise(runs):
        if 0 < low.moved_bytes <= moved_bytes < high.moved_bytes:
            share = math.log(moved_bytes / low.moved_bytes, high.moved_bytes / low.moved_bytes)
            return [a + (b - a) * share for a, b in zip(low.figures(), high.figures(), strict=True)]
    within = [run for run in runs if run.moved_bytes <= moved_bytes]
    return list(within[-1].figures()) if within else None


def print_outcomes(outcomes: dict[str, Outcome]) -> None:
    print(f"\n{'':<20}  MB moved  conflicts  ms/query  files/query  utilisation")
    for name, outcome in outcomes.items():
        ms, files, utilisation = outcome.figures()
        cost = f"{outcome.moved_bytes / 1e6:10.1f}{outcome.conflicts:11}"
        print(f"{name:<20}{cost}{ms:10.2f}{files:13.2f}{utilisation:13.3f}")
    agents = [outcome for name, outcome in outcomes.items() if name.startswith("agent")]
    print(f"\nAt equal bytes, over {len(agents[0].query_ms)} queries")
    for name, outcome in list(outcomes.items())[len(agents) :]:
        ours = agent_at(agents, outcome.moved_bytes)
        if ours is None:
            print(f"{name}: not judged, as each of the agent's runs moved more")
            continue
        ms, files, utilisation = (a / b for a, b in zip(ours, outcome.figures(), strict=True))
        judge(f"agent / {name}: query time", ms, 1, at_most=True)
        judge(f"agent / {name}: files opened", files, 1, at_most=True)
        judge(f"agent / {name}: utilisation", utilisation, 1)
    print(f"\n{METHOD}")


def time_rewrite(
    server: Server, session: Session, files: int, file_bytes: int
) -> tuple[float, float]:
    """The least of five in milliseconds, and the MiB that go in."""
    table, times, rows = f"rewritten_{files}_{file_bytes}", [], file_bytes // ROW_BYTES
    create(server, table, {"compaction.min-input-files": files, "compaction.min-growth": 1})
    for part in range(5):
        for file in range(files):
            session.run(insert(table, Append(part, file * rows, rows)))
        start = time.perf_counter()
        (decision,) = server.admin("POST", f"tables/default/{table}/brain/round", {})["decisions"]
        times.append((time.perf_counter() - start) * 1000)
    return min(times), decision["bytes_removed"] / 2**20


def calibrate(server: Server, session: Session) -> None:
    """Measures the costs that src/brain/simulator.c states."""
    create(server, "scanned", {"compaction.min-input-files": 0})
    for part, files in enumerate((1, 17)):
        for file in range(files):
            session.run(insert("scanned", Append(part, file * 34000 // files, 34000 // files)))
    pairs = [
        [session.run(query("scanned", part, 500 + i))[0] for part in (0, 1)] for i in range(60)
    ]
    one, many = (min(times) for times in zip(*pairs, strict=True))
    print(f"SCAN_FILE_MS {(many - one) / 16:.2f}, in a query of {one:.1f} ms")
    least, _ = time_rewrite(server, session, 2, 4096)
    wide, _ = time_rewrite(server, session, 18, 4096)
    heavy, mib = time_rewrite(server, session, 2, 4 * 2**20)
    print(f"REWRITE_MS {least:.1f}\nREWRITE_FILE_MS {(wide - least) / 16:.2f}")
    print(f"REWRITE_MIB_MS {(heavy - least) / mib:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[201, 202], help="of the workloads")
    parser.add_argument("--rounds", type=int, default=90, help="of each workload (%(default)s)")
    parser.add_argument(
        "--calibrate", action="store_true", help="measure the simulator's costs instead"
    )
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the server and data go too
    with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as scratch:
        print(describe_machine(Path(scratch)))
        server = Server(scratch, SETTINGS).start()
        try:
            with open_session(server) as session:
                if arguments.calibrate:
                    calibrate(server, session)
                    return
                outcomes: dict[str, Outcome] = {}
                for seed in arguments.seeds:
                    print(f"Seed {seed}, with the best thresholds", flush=True)
                    Run(server, seed, arguments.rounds, outcomes).play(session)
                print_outcomes(outcomes)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
