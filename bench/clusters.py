"""Measures a cluster's failover, growth, speed and costs: `make bench-cluster`."""

import argparse
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import measures
import report
from brokers import Broker, as_broker, run_streamlake
from cluster import Cluster, Services
from cluster_costs import nodes_cpu_seconds, print_counts, since, take_counts, take_holdings
from harness import ROOT, wait_until
from measures import TOPIC, Plan, expect, run_load
from report import judge
from run import positive, setting
from scale import BULK_PRODUCER, SAMPLE_RECORDS, pace

NODES = 3
BAR_SECONDS = 10
RATES = [1_000, 20_000]
DIFFERENCES = """\
What these figures are of
- The client, the nodes, PostgreSQL and SeaweedFS share this machine's cores and disk.
- Their network is loopback, and SeaweedFS keeps one copy and does not sync it. A remote store adds
  its own time for one PUT to every latency.
- The single server is the same program on a local disk, which it syncs before each reply."""


@dataclass(frozen=True)
class Bench:
    plan: Plan
    services: Services
    partitions: int
    seconds: int


@contextmanager
def run_cluster(bench: Bench) -> Iterator[Cluster]:
    with (
        tempfile.TemporaryDirectory(dir=bench.plan.scratch) as folder,
        Cluster(bench.services, folder, bench.plan.server, relayed=False) as cluster,
    ):
        cluster.add_nodes(NODES)
        cluster.await_serving()
        yield cluster


@dataclass
class ClusterBroker(Broker):
    cluster: Cluster

    def cpu_seconds(self) -> float:
        return nodes_cpu_seconds(self.cluster)


def as_one_broker(cluster: Cluster) -> Broker:
    first = vars(as_broker(cluster.nodes[0]))
    return ClusterBroker(**first | {"address": cluster.kafka}, cluster=cluster)


def measure_failover(bench: Bench) -> None:
    partitions = bench.partitions // 10
    print(f"\nFrom kill -9 of each node until each of {partitions} partitions takes a write")
    seconds = []
    with run_cluster(bench) as cluster:
        cluster.create_topic(TOPIC, partitions)
        for node in cluster.nodes:
            cluster.write_to_each(TOPIC)
            began = time.monotonic()
            node.kill()
            cluster.write_to_each(TOPIC)
            seconds.append(time.monotonic() - began)
            node.start()
            cluster.await_serving()
        ends = [each["end"] for each in cluster.describe(TOPIC)["offsets"]]
        expect("the fewest records in a partition", min(ends), 2 * NODES)
    print(f"Median {median(seconds):.2f} s")
    judge("writes resume after a node's death, at worst", max(seconds), BAR_SECONDS, True, " s")


def measure_growth(bench: Bench) -> None:
    many = bench.partitions
    print(f"\nFrom the start of a fourth node until its share of {many} partitions takes a write")
    with run_cluster(bench) as cluster:
        cluster.create_topic(TOPIC, many)
        cluster.write_to_each(TOPIC)
        before, leaders = cluster.objects(), cluster.leaders(TOPIC)
        began = time.monotonic()
        (new,) = cluster.add_nodes(1)
        wait_until(lambda: new in cluster.leaders(TOPIC), "the new node to lead")
        share = [index for index, leader in enumerate(cluster.leaders(TOPIC)) if leader is new]
        wait_until(lambda: len(cluster.try_writes(new, TOPIC, share)) == len(share), "its writes")
        seconds = time.monotonic() - began
        moved = sum(a is not b for a, b in zip(leaders, cluster.leaders(TOPIC), strict=True))
        written = sum(size for key, size in cluster.objects().items() if key not in before)
    print(f"It took {len(share)}; {moved} moved in all; {written / 1e3:.0f} kB were written to S3")
    judge("a new node takes its share", seconds, BAR_SECONDS, True, " s")
    judge("its share / an even one", len(share) * (NODES + 1) / many, 0.8)


def measure_latency(bench: Bench) -> None:
    plan = bench.plan
    print(f"\nFrom producer to consumer, in ms: p50 and p99 over {bench.seconds} s at each rate")
    print(f"{'records/s':>10}{'cluster on S3':>22}{'single server':>22}{'S3 PUTs/s':>12}")
    with run_cluster(bench) as cluster, run_streamlake(plan.scratch / "single", {}) as single:
        for rate in RATES:
            line, before = f"{rate:>10}", take_counts(cluster)
            for broker in (as_one_broker(cluster), as_broker(single)):
                broker.create_topic(topic := f"paced-{rate}", plan.partitions, {})
                delays = pace(plan, broker, topic, rate, bench.seconds)
                line += f"{delays.median:13.2f}{delays.p99:9.2f}"
            puts = since(before, take_counts(cluster))["S3 PUTs"]
            print(f"{line}{puts / bench.seconds:12.0f}", flush=True)


def measure_throughput(bench: Bench) -> None:
    plan, records = bench.plan, bench.plan.stream_records
    wide = replace(plan, partitions=bench.partitions, producer=plan.producer | BULK_PRODUCER)
    print("\nThroughput")
    with run_streamlake(plan.scratch / "single", {}) as server:
        server.create_topic(TOPIC, plan.partitions)
        single = run_load(plan, as_broker(server), "produce", TOPIC, records)[1]
        print(report.describe_cost("produce, single server", [single]))
    columns, costs = {}, {}
    for each in (plan, wide):
        with run_cluster(bench) as cluster:
            broker, title = as_one_broker(cluster), f"{each.partitions} partitions"
            broker.create_topic(TOPIC, each.partitions, {})
            before = take_counts(cluster)
            sent, costs[title] = run_load(each, broker, "produce", TOPIC, records)
            columns[title] = (since(before, take_counts(cluster)), sent.bytes / 1e9)
            print(report.describe_cost(f"produce, {title}", [costs[title]]), flush=True)
            if each is plan:
                read = measures.consume(plan, broker, TOPIC, sent)
                print(report.describe_cost(f"consume, {title}", [read]))
    print(f"Produce, cluster / single server: {next(iter(costs.values())).rate / single.rate:.2f}x")
    print("\nFor each GB produced")
    print_counts(columns)


def measure_costs(bench: Bench) -> None:
    plan = bench.plan
    with run_cluster(bench) as cluster:
        broker = as_one_broker(cluster)
        broker.create_topic(TOPIC, plan.partitions, {})
        empty, start = take_holdings(cluster), take_counts(cluster)
        time.sleep(bench.seconds)
        rested = take_counts(cluster)
        sent = run_load(plan, broker, "produce", TOPIC, plan.stream_records)[0]
        time.sleep(2)  # for a checkpoint
        produced, in_log = take_counts(cluster), take_holdings(cluster)
        measures.convert_all(cluster, sent.records)
        measures.alter(cluster, {"table.buffer.ms": "0"})
        cluster.await_only_parquet(TOPIC)
        wait_until(lambda: sum(cluster.objects().values()) < sent.bytes / 3, "the log to go", 300)
        time.sleep(2)  # for the rest of it
        converted, in_table = take_counts(cluster), take_holdings(cluster)
    idle, gigabytes = since(start, rested), sent.bytes / 1e9
    print(f"\nWork, for {gigabytes:.2f} GB in {sent.records} records")
    print_counts(
        {
            "an idle second": (idle, idle["seconds"]),
            "a GB produced": (since(rested, produced), gigabytes),
            "a GB converted": (since(produced, converted), gigabytes),
        }
    )
    print("\nWhat is kept")
    print_counts(
        {
            "a GB in the log": (since(empty, in_log), gigabytes),
            "a GB in a table": (since(empty, in_table), gigabytes),
        }
    )


PARTS: dict[str, Callable[[Bench], None]] = {
    "failover": measure_failover,
    "growth": measure_growth,
    "latency": measure_latency,
    "throughput": measure_throughput,
    "costs": measure_costs,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    add("--partitions", type=positive, default=10_000, help="of the wide topic (%(default)s)")
    add("--stream-mb", type=positive, default=1000, help="of each throughput run (%(default)s)")
    add("--seconds", type=positive, default=5, help="at each rate (%(default)s)")
    about = "a setting of each node; may be repeated"
    add("--set", type=setting, action="append", default=[], metavar="KEY=VALUE", help=about)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that servers and data go too
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as scratch,
        Services(scratch) as services,
    ):
        plan = Plan(
            scratch=Path(scratch),
            sample=Path(scratch) / "sessions.ndjson",
            sample_records=SAMPLE_RECORDS,
            stream_records=measures.records_in(arguments.stream_mb * 1e6),
            partitions=16,
            cold=False,
            server=dict(arguments.set),
            kafka={},
            producer=measures.PRODUCER,
            consumer=measures.CONSUMER,
        )
        print(report.describe_machine(plan.scratch))
        print(f"{NODES} nodes: {report.describe_settings(plan.server)}")
        measures.write_sample(plan)
        for part in arguments.only:
            PARTS[part](Bench(plan, services, max(arguments.partitions, 100), arguments.seconds))
    print(f"\n{DIFFERENCES}")


if __name__ == "__main__":
    main()
