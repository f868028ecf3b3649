"""Tables laid out by a query tree: TPC-H's lineitem against three other layouts, the accuracy of
the sum-product network, and the rate of replay."""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean, geometric_mean, median, quantiles
from typing import Any

import duckdb
import requests

import lineitem
import measures
from brokers import as_broker, run_streamlake
from compaction import Session, open_session
from harness import BINARY, ROOT, Server
from lineitem import Query
from tpch import GENERATOR

CARDINALITY = ROOT / "build/bench/cardinality"
ON_REQUEST = {"brain.enable": "false"}
TRAINING = lineitem.queries(seed=1, rounds=20)
TITLES = {"tree": "query tree", "plain": "none", "daily": "days", "zorder": "Z-order"}
# Each column as a number from 0 to 1.
PLACES = {
    "l_shipdate": "(l_shipdate - date '1992-01-01') / 2527",
    "l_receiptdate": "(l_receiptdate - date '1992-01-01') / 2557",
    "l_returnflag": "(strpos('ANR', l_returnflag) - 1) / 3",
    "l_shipmode": f"(list_position({sorted(lineitem.MODES)}, l_shipmode) - 1) / 7",
    "l_shipinstruct": "(strpos('CDNT', l_shipinstruct[1]) - 1) / 4",
    "l_quantity": "(l_quantity - 1) / 50",
    "l_discount": "l_discount / 0.11",
}
Z_BITS = 8
ROOMY = "set memory_limit = '8GB'"  # so that loading a partitioned table does not spill
DAILY_LOADS = 4
METHOD = """\
How it is measured
- The tree is learnt from 240 recorded queries. Those that are timed have another seed.
- Each query has the lineitem predicates and columns of its TPC-H query, and no join.
- Each layout gets one `streamlake sql` session, in which DuckDB keeps what it has fetched.
- Each query goes to all the layouts, in a random order, before the next one starts.
- Bytes are those of the files that a plan names. "By bounds" is what Spark or PyIceberg would open.
- Z-order has as many files as the tree, and the columns that suit the recorded queries best."""


def verdict(is_met: bool) -> str:
    return "met" if is_met else "NOT MET"


def objects(server: Server, statements: list[str]) -> list[dict[str, Any]]:
    """Unlike the tests' own calls, it waits as long as a large table takes."""
    command = [BINARY, "sql", "--format", "json", "--server", server.url]
    output = subprocess.check_output(command, input=";".join(statements).encode())
    return list(map(json.loads, output.splitlines()))


def optimize(server: Server, table: str, dry_run: bool = False) -> dict[str, Any]:
    url = f"{server.url}/admin/v1/tables/default/{table}/optimize"
    reply = requests.post(url, json={"dry_run": dry_run}, timeout=3600)
    reply.raise_for_status()
    return dict(reply.json()["layout"])


def files_of(server: Server, table: str) -> list[dict[str, Any]]:
    return list(server.admin("POST", f"tables/default/{table}/plan", {})["files"])


def tile_query(db: duckdb.DuckDBPyConnection, columns: list[str], files: int, source: str) -> str:
    """The source's rows, each with the number of its file along a Z-order curve."""
    cells = ", ".join(f"floor({PLACES[c]} * {2**Z_BITS})::bigint as z_{c}" for c in columns)
    bits = [f"z_{c} >> {bit} & 1" for bit in range(Z_BITS) for c in reversed(columns)]
    curve = " + ".join(f"(({bit}) << {place})" for place, bit in enumerate(bits))
    placed = f"select columns('^l_'), {curve} as z from (select *, {cells} from {{}})"
    shares = [number / files for number in range(1, files)]
    cuts = db.sql(f"select quantile_disc(z, {shares}) from ({placed.format('few')})").fetchall()
    cases = " ".join(f"when z < {cut} then {number}" for number, cut in enumerate(cuts[0][0]))
    return (
        f"select * exclude z, case {cases} else {files} end as tile from ({placed.format(source)})"
    )


def best_z_order(db: duckdb.DuckDBPyConnection, files: int) -> list[str]:
    """Adds the most useful column while recorded queries then find rows in fewer files."""

    def files_read(columns: list[str]) -> int:
        found = [f"bool_or({query.where(by_bounds=True)})::int" for query in TRAINING[:48]]
        tiles = f"select {' + '.join(found)} as n from ({tile_query(db, columns, files, 'few')})"
        return int(db.sql(f"select sum(n) from ({tiles} group by tile)").fetchall()[0][0])

    chosen, least = ["l_shipdate"], sys.maxsize
    while len(chosen) < len(PLACES):
        reads, column = min((files_read([*chosen, c]), c) for c in PLACES if c not in chosen)
        if reads >= least:
            break
        chosen, least = [*chosen, column], reads
    return chosen


def lay_out(server: Server, source: str, leaf_bytes: int) -> None:
    sized = f"tblproperties ('layout.min-file-size-bytes' = '{leaf_bytes}')"
    objects(server, [ROOMY, f"create table tree {sized} as from {source}"])
    objects(server, [f"explain {query.sql('tree')}" for query in TRAINING])
    server.sql("alter table tree set tblproperties ('layout.estimator' = 'sample')")
    by_sample = optimize(server, "tree", dry_run=True)
    server.sql("alter table tree unset tblproperties ('layout.estimator')")
    server.restart()
    stopwatch = measures.Stopwatch(as_broker(server).cpu_seconds)
    report = optimize(server, "tree")
    cost = stopwatch.read(0)
    print(
        f"Laid out {report['bytes_removed'] / 1e6:.0f} MB as {report['files_added']} files in "
        f"{cost.seconds:.1f} s, with {cost.cpu_seconds:.1f} s of CPU and at most "
        f"{as_broker(server).peak_memory_bytes() / 1e6:.0f} MB of memory.\n"
        f"The recorded queries skip {report['predicted_skipping']} with leaves sized by the "
        f"network, and {by_sample['predicted_skipping']} by the sample."
    )


def load_daily(server: Server, source: str) -> None:
    """A statement sorts all its rows, and then one thread writes the files. So two run at a time,
    each for a span of days. Every day is still one file, with its rows in the source's order."""
    objects(server, [f"create table daily partitioned by (l_shipdate) as from {source} limit 0"])
    span = f"floor({PLACES['l_shipdate']} * {DAILY_LOADS})"
    inserts = [f"insert into daily from {source} where {span} = {n}" for n in range(DAILY_LOADS)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda insert: objects(server, [ROOMY, insert]), inserts))


def load_baselines(server: Server, db: duckdb.DuckDBPyConnection, source: str) -> None:
    objects(server, [ROOMY, f"create table plain as from {source}"])
    load_daily(server, source)
    files = server.admin("GET", "tables/default/tree")["files"]
    columns = best_z_order(db, files)
    print(f"Z-order is by {', '.join(columns)}.")
    tiled = tile_query(db, columns, files, source)
    objects(server, [ROOMY, f"create table zorder partitioned by (tile) as {tiled}"])


def run_query(session: Session, sql: str) -> tuple[float, list[Any]]:
    """The milliseconds that it takes, and its rows."""
    session.send(f"{sql}; select true as done")
    rows = []
    while "done" not in (reply := session.receive())[1]:
        rows.append(reply[1])
    return reply[0], rows


def time_queries(server: Server, queries: list[Query]) -> dict[str, list[float]]:
    """Each layout's milliseconds for each query, once the answers are seen to be equal."""
    rng = random.Random(4)
    times: dict[str, list[float]] = {table: [] for table in TITLES}
    with ExitStack() as stack:
        sessions = {table: stack.enter_context(open_session(server)) for table in TITLES}
        for session in sessions.values():
            session.run("select 1")
        for query in queries:
            answers = {}
            for table in rng.sample(list(TITLES), len(TITLES)):
                ms, answers[table] = run_query(sessions[table], query.sql(table))
                times[table].append(ms)
            for table, rows in answers.items():
                measures.expect(f"{table}'s answer to {query.number}", rows, answers["plain"])
    return times


def bytes_read(server: Server, table: str, queries: list[Query], by_bounds: bool) -> list[float]:
    plans = objects(server, [f"explain {query.sql(table, by_bounds)}" for query in queries])
    return [plan["bytes_read"] / 1e6 for plan in plans]


def compare_layouts(server: Server, rounds: int) -> None:
    queries = lineitem.queries(seed=2, rounds=rounds)
    numbers = sorted({query.number for query in queries})

    def by_number(figures: list[float]) -> list[float]:
        pairs = list(zip(queries, figures, strict=True))
        return [fmean(figure for query, figure in pairs if query.number == n) for n in numbers]

    ms = {table: by_number(times) for table, times in time_queries(server, queries).items()}
    read = {table: by_number(bytes_read(server, table, queries, False)) for table in TITLES}
    bounded = {table: fmean(bytes_read(server, table, queries, True)) for table in TITLES}

    def row(title: str, cells: list[str]) -> None:
        print(f"{title:<22}" + "".join(f"{cell:>20}" for cell in cells))

    row("\nLayout".ljust(23), list(TITLES.values()))
    about = [server.admin("GET", f"tables/default/{table}") for table in TITLES]
    row("files", [f"{table['files']} of {table['bytes'] / 1e6:.0f} MB" for table in about])
    for at, number in enumerate(numbers):
        row(f"query {number}", [f"{read[t][at]:.1f} MB {ms[t][at]:5.0f} ms" for t in TITLES])
    row("mean bytes", [f"{fmean(read[table]):.1f} MB" for table in TITLES])
    row("  by bounds alone", [f"{bounded[table]:.1f} MB" for table in TITLES])
    row("geometric mean time", [f"{geometric_mean(ms[table]):.0f} ms" for table in TITLES])
    print("Every answer was equal.\n")
    for table, bar in {"plain": 2, "daily": 1.5, "zorder": None}.items():
        share = fmean(read["tree"]) / fmean(read[table])
        by_bounds = bounded["tree"] / bounded[table]
        speed = geometric_mean(ms[table]) / geometric_mean(ms["tree"])
        print(
            f"Against {TITLES[table]}\n"
            f"  {share:.2f}x the bytes (bar: under 1x, {verdict(share < 1)})\n"
            f"  {by_bounds:.2f}x by bounds alone (bar: under 1x, {verdict(by_bounds < 1)})\n"
            f"  {speed:.2f}x as fast" + (f" (bar: {bar}x, {verdict(speed >= bar)})" if bar else "")
        )


def compare_estimates(server: Server, db: duckdb.DuckDBPyConnection, scratch: Path) -> None:
    copies = []
    for number, file in enumerate(files_of(server, "plain")):
        copies.append(str(scratch / f"copy-{number}.parquet"))
        server.s3().download_file(*file["path"].removeprefix("s3://").split("/", 1), copies[-1])
    rng = random.Random(3)
    rows = db.sql("from few using sample 300 rows (reservoir, 3)").to_arrow_table().to_pylist()
    own = [query.terms for query in lineitem.queries(seed=2, rounds=2)]
    for title, predicates in {
        "random conjunctions": [lineitem.around(rng, row) for row in rows],
        "the queries' conjunctions": own,
    }.items():
        counts = [f"count_if({Query(0, '', terms).where()})" for terms in predicates]
        total, *truths = db.sql(f"select count(*), {', '.join(counts)} from items").fetchall()[0]
        filters = "".join(json.dumps(lineitem.conjunction(terms)) + "\n" for terms in predicates)
        output = subprocess.check_output([CARDINALITY, *copies], input=filters, text=True)
        (size, sampled, fewer), *shares = (list(map(float, s.split())) for s in output.splitlines())
        estimators = [
            (f"the network, {size / 1024:.0f} KiB", sampled),
            (f"its sample, {sampled:.0f} rows", sampled),
            (f"as many bytes, {fewer:.0f} rows", fewer),
            ("independence", sampled),
        ]
        print(f"\nq-error on {len(predicates)} of {title}: median, 95th percentile, greatest")
        for at, (name, seen) in enumerate(estimators):
            # What a sample has not seen is taken for half a row of it.
            guesses = [(share[at] or 0.5 / seen) * total for share in shares]
            errors = [max(g / t, t / g) for g, t in zip(guesses, truths, strict=True)]
            middle, high = median(errors), quantiles(errors, n=20)[-1]
            bar = f"  bar: 1.3 and 4, {verdict(middle <= 1.3 and high <= 4)}" if at == 0 else ""
            print(f"  {name:<30}{middle:7.3f}{high:7.2f}{max(errors):8.1f}{bar}")


def measure_lineitem(scratch: Path, scale: float, rounds: int) -> None:
    flags = [f"--scale-factor={scale}", "--tables=lineitem", "--format=parquet"]
    subprocess.run([GENERATOR, *flags, f"--output-dir={scratch}"], check=True)
    source = f"'{scratch}/lineitem.parquet'"
    config = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with (
        run_streamlake(scratch / "lake", ON_REQUEST) as server,
        duckdb.connect(config=config) as db,
    ):
        db.sql(f"create view items as from {source}")
        db.sql("create table few as from items where hash(l_orderkey, l_linenumber) % 400 = 0")
        # The default, unless the table is too small to show anything with it.
        lay_out(server, source, int(min(scale / 2, 1) * (4 << 20)))
        load_baselines(server, db, source)
        compare_layouts(server, rounds)
        compare_estimates(server, db, scratch)


def measure_replay(scratch: Path, scale: float, rounds: int) -> None:
    records = int(250_000 * min(scale, 2))
    clients = measures.PRODUCER, measures.CONSUMER
    plan = measures.Plan(scratch, scratch / "logs", records, records, 8, False, {}, {}, *clients)
    measures.write_sample(plan)
    topic = measures.TOPIC
    with run_streamlake(scratch / "lake", ON_REQUEST) as server:
        server.create_topic(topic, plan.partitions, {"table.buffer.ms": "0"})
        sent, _ = measures.run_load(plan, as_broker(server), "produce", topic, records)
        measures.convert_all(server, records)
        server.await_only_parquet(topic)

        def replay() -> tuple[float, float, int]:
            costs = []
            for _ in range(rounds):
                server.restart()
                costs.append(measures.consume(plan, as_broker(server), topic, sent))
            rates = median(cost.rate for cost in costs), median(cost.core_rate for cost in costs)
            return rates[0] / 1e6, rates[1] / 1e6, len(files_of(server, topic))

        before = replay()
        leaf_bytes = 4 * records  # small enough for as many leaves as a window may have
        sized = f"tblproperties ('layout.min-file-size-bytes' = '{leaf_bytes}')"
        server.sql(f"alter table {topic} set {sized}")
        cells = server.sql(f"select cell_id from {topic} where _kafka_offset < 25")
        lookups = [f"explain from {topic} where cell_id = {cell['cell_id']!r}" for cell in cells]
        objects(server, lookups)
        report = optimize(server, topic)
        after = replay()
    print(f"\nReplay of {sent.bytes / 1e6:.0f} MB from {plan.partitions} partitions")
    for title, (rate, core_rate, files) in {"before": before, "after": after}.items():
        print(f"  {title:<8}{files:3} files{rate:6.0f} MB/s{core_rate:6.0f} MB a second of CPU")
    ratio = after[0] / before[0]
    print(f"  {ratio:.2f}x (bar: 0.5x, {verdict(ratio >= 0.5)}); {report['reason']}")


def main() -> None:
    parts = {"lineitem": measure_lineitem, "replay": measure_replay}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=2, help="the scale factor (%(default)s)")
    parser.add_argument("--rounds", type=int, default=2, help="of each measure (%(default)s)")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the server and data go too
    start = time.monotonic()
    for name in [arguments.only] if arguments.only else parts:
        with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as scratch:
            parts[name](Path(scratch), arguments.scale, arguments.rounds)
    print(f"\n{METHOD}\n\nIt took {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    main()
