"""Conversion and replay per core of Kubernetes logs whose labels keep changing, beside DuckDB."""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import median

from brokers import Settings, empty_folder
from harness import ROOT
from measures import CONSUMER, PRODUCER, Costs, Plan, convert_duckdb, convert_streamlake
from pod_logs import pod_logs
from report import describe_cost, describe_machine, judge

BAR = 1.5  # as for plain JSON
BY_TIME = {"topic.defaults.table.time.column": "time"}
TABLES: dict[str, Settings] = {
    "by arrival": {},
    "by its time": BY_TIME,
    "by hour and namespace": BY_TIME
    | {"topic.defaults.table.partition.by": "hour(time), kubernetes.namespace_name"},
}


def run_round(plan: Plan) -> Costs:
    costs = convert_duckdb(plan)
    for name, settings in TABLES.items():
        for step, cost in convert_streamlake(replace(plan, server=settings), True).items():
            costs[step.replace("StreamLake", name)] = cost
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=600_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scratch", type=Path, default=ROOT / "build/bench-kubernetes")
    given = parser.parse_args()
    with empty_folder(given.scratch) as scratch:
        count, sample = given.records, scratch / "pods.ndjson"
        with sample.open("wb") as file:
            file.writelines(line + b"\n" for line in pod_logs(count))
        plan = Plan(scratch, sample, count, count, 4, False, {}, {}, PRODUCER, CONSUMER)
        print(describe_machine(scratch))
        rounds = [run_round(plan) for _ in range(given.rounds)]
    for name in rounds[0]:
        print(describe_cost(name, [costs[name] for costs in rounds]))
    for name in list(rounds[0])[1:]:
        ratios = [costs[name].core_rate / costs["convert, DuckDB"].core_rate for costs in rounds]
        judge(f"{name}: per core / DuckDB's", median(ratios), BAR)


if __name__ == "__main__":
    main()
