"""Seeded workloads for the compaction benchmark, and the tuning of threshold rules on them.

This shares no code and no seed with the simulator that the agent is trained in.
"""

import random
from collections import defaultdict
from typing import NamedTuple

ROW_BYTES = 24  # in Parquet
SCAN_RATES = (1.4, 0.35, 0.05)  # of each source, in a round
EDIT_RATE = 0.08


class Append(NamedTuple):
    part: int
    first_id: int
    rows: int


class Round(NamedTuple):
    """Five seconds of a table's life."""

    appends: list[Append]
    scans: list[int]  # of these partitions
    edit: Append | None  # updates that file's first row


class Threshold(NamedTuple):
    files: int
    growth: int


def draw(seed: int, rounds: int) -> list[Round]:
    """Three sources, each of which fills one partition after another. One is also edited."""
    rng = random.Random(seed)
    appends: list[list[Append]] = [[] for _ in range(rounds)]
    scans: list[list[int]] = [[] for _ in range(rounds)]
    edits: list[Append | None] = [None] * rounds
    edited = rng.randrange(len(SCAN_RATES))
    next_id = 0
    for source, scan_rate in enumerate(SCAN_RATES):
        append_rate, rows = rng.uniform(0.3, 0.8), 2 ** rng.uniform(10, 13)
        period = rng.randint(40, 90)
        history: list[Append] = []
        for now in range(rounds):
            if rng.random() < append_rate:
                part = source * 1000 + now // period
                history.append(Append(part, next_id, int(rows * rng.lognormvariate(0, 0.4))))
                appends[now].append(history[-1])
                next_id += history[-1].rows
            if not history:
                continue
            for _ in range(sum(rng.random() < scan_rate / 8 for _ in range(8))):
                scans[now].append((history[-1] if rng.random() < 0.7 else rng.choice(history)).part)
            if source == edited and rng.random() < EDIT_RATE:
                edits[now] = rng.choice(history[-8:])
    return [Round(*members) for members in zip(appends, scans, edits, strict=True)]


def predict(workload: list[Round], rule: Threshold) -> tuple[float, int]:
    """How many times a rule rewrites each row, and how many files the queries open."""
    partitions: dict[int, list[int]] = defaultdict(list)
    appended = rewritten = opened = 0
    for now in workload:
        for append in now.appends:
            partitions[append.part].append(append.rows)
            appended += append.rows
        opened += sum(len(partitions[part]) for part in now.scans)
        for part in {append.part for append in now.appends}:
            chosen = sorted(partitions[part])
            while chosen and chosen[-1] * rule.growth > sum(chosen):
                chosen.pop()
            if len(chosen) >= rule.files:
                partitions[part] = [sum(chosen), *sorted(partitions[part])[len(chosen) :]]
                rewritten += sum(chosen)
    return rewritten / appended, opened


def tune(workload: list[Round], rewrites_max: float) -> Threshold:
    """With hindsight, the rule whose queries open the fewest files within that much rewriting."""
    rules = [Threshold(files, growth) for files in range(2, 33) for growth in range(1, 9)]
    predicted = {rule: predict(workload, rule) for rule in rules}
    affordable = [rule for rule in rules if predicted[rule][0] <= rewrites_max]
    return min(affordable, key=lambda rule: predicted[rule][::-1])
