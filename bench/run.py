"""Measures StreamLake beside Apache Kafka and DuckDB. Run it as `make bench ARGS='...'`."""

import argparse
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import measures
import report
from harness import ROOT
from measures import Costs, Plan

MEASURES = ["produce", "produce-table", "consume", "convert", "replay"]


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=MEASURES, default=MEASURES, help="the measures to take")
    add("--rounds", type=positive, default=3, help="medians are of this many (%(default)s)")
    add("--stream-mb", type=positive, default=4000, help="to produce and consume (%(default)s)")
    add("--table-mb", type=positive, default=1000, help="to convert and replay (%(default)s)")
    add("--partitions", type=positive, default=4, help="of each topic (%(default)s)")
    add("--cold", action="store_true", help="drop the data from the page cache before consuming")
    add("--no-peers", action="store_true", help="leave out Kafka and DuckDB, as when profiling")
    for flag, whose in {
        "--set": "StreamLake",
        "--kafka": "Kafka",
        "--producer": "librdkafka's producer",
        "--consumer": "librdkafka's consumer",
    }.items():
        about = f"a setting of {whose}; may be repeated"
        add(flag, type=setting, action="append", default=[], metavar="KEY=VALUE", help=about)
    return parser


def is_standard(parser: argparse.ArgumentParser, arguments: argparse.Namespace, *free: str) -> bool:
    """Whether all but the `free` arguments have their defaults. Only such a run redraws a plot."""
    given = vars(arguments).items()
    return all(name in free or value == parser.get_default(name) for name, value in given)


def choose_steps(plan: Plan, only: set[str], peers: bool) -> list[Callable[[], Costs]]:
    streams = bool(only & {"produce", "consume"})
    converts = bool(only & {"convert", "replay"})
    steps: list[tuple[bool, Callable[[], Costs]]] = [
        (streams, lambda: measures.stream_streamlake(plan, "consume" in only)),
        (
            peers and (streams or "produce-table" in only),
            lambda: measures.stream_kafka(plan, "consume" in only),
        ),
        ("produce-table" in only, lambda: measures.stream_to_table(plan)),
        (converts, lambda: measures.convert_streamlake(plan, "replay" in only)),
        (peers and converts, lambda: measures.convert_duckdb(plan)),
    ]
    return [step for wanted, step in steps if wanted]


def run_round(steps: list[Callable[[], Costs]]) -> Costs:
    costs: Costs = {}
    for step in steps:
        for name, cost in step().items():
            costs[name] = cost
            print(report.describe_cost(name, [cost]), flush=True)
    return costs


def main() -> None:
    parser = make_parser()
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that servers and data go too
    with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as scratch:
        plan = Plan(
            scratch=Path(scratch),
            sample=Path(scratch) / "sessions.ndjson",
            sample_records=measures.records_in(arguments.table_mb * 1e6),
            stream_records=measures.records_in(arguments.stream_mb * 1e6),
            partitions=arguments.partitions,
            cold=arguments.cold,
            server=dict(arguments.set),
            kafka=dict(arguments.kafka),
            producer=measures.PRODUCER | dict(arguments.producer),
            consumer=measures.CONSUMER | dict(arguments.consumer),
        )
        report.print_setup(plan)
        measures.write_sample(plan)
        steps = choose_steps(plan, set(arguments.only), not arguments.no_peers)
        rounds = []
        for number in range(1, arguments.rounds + 1):
            print(f"\nRound {number} of {arguments.rounds}", flush=True)
            rounds.append(run_round(steps))
            steps.reverse()  # neither side always goes first
    report.print_results(rounds)
    if is_standard(parser, arguments, "rounds"):
        report.draw_results(rounds)


if __name__ == "__main__":
    main()
