"""Predicates on TPC-H's lineitem: those of twelve of its queries, and random conjunctions."""

import random
from collections.abc import Sequence
from datetime import date, timedelta
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

MODES = ["REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB"]
OPERATORS = {"<": "lt", "<=": "lt-eq", ">": "gt", ">=": "gt-eq", "=": "eq", "in": "in"}
REVENUE = "sum(l_extendedprice * (1 - l_discount))"
DATES = ["l_shipdate", "l_commitdate", "l_receiptdate"]
CATEGORIES = ["l_returnflag", "l_linestatus", "l_shipmode", "l_shipinstruct"]
# The widest range that a random predicate gets.
WIDTHS = dict.fromkeys(DATES, 1200) | {"l_quantity": 25, "l_extendedprice": 50_000}


class Column(NamedTuple):
    name: str


class Term(NamedTuple):
    column: str
    operator: str
    value: Any

    def sql(self) -> str:
        return f"{self.column} {self.operator} {spell(self.value)}"

    def filter(self) -> dict[str, Any]:
        head = {"type": OPERATORS[self.operator], "term": self.column}
        if isinstance(self.value, Column):
            return head | {"other-term": self.value.name}
        if self.operator == "in":
            return head | {"values": self.value}
        return head | {"value": str(self.value)}


def spell(value: Any) -> str:
    if isinstance(value, Column):
        return value.name
    if isinstance(value, list):
        return f"({', '.join(map(spell, value))})"
    if isinstance(value, date):
        return f"date '{value}'"
    return f"'{value}'" if isinstance(value, str) else str(value)


class Query(NamedTuple):
    number: int
    select: str
    terms: list[Term]
    either: Sequence[list[Term]] = ()

    def where(self, by_bounds: bool = False) -> str:
        """`by_bounds` leaves out what other engines cannot skip by."""
        kept = [term for term in self.terms if not (by_bounds and isinstance(term.value, Column))]
        choice = " or ".join(" and ".join(map(Term.sql, side)) for side in self.either)
        return " and ".join([*map(Term.sql, kept), f"({choice or 'true'})"])

    def sql(self, table: str, by_bounds: bool = False) -> str:
        where = self.where(by_bounds)
        return f"select {self.select} from {table} where {where} group by all order by all"


def conjunction(terms: list[Term]) -> dict[str, Any]:
    return reduce(lambda a, b: {"type": "and", "left": a, "right": b}, map(Term.filter, terms))


def between(column: str, low: Any, high: Any) -> list[Term]:
    return [Term(column, ">=", low), Term(column, "<=", high)]


def months(column: str, first: int, count: int) -> list[Term]:
    """Months are counted from January 1993."""
    start, end = (date(1993 + month // 12, month % 12 + 1, 1) for month in (first, first + count))
    return [Term(column, ">=", start), Term(column, "<", end)]


def shipped(first: int, count: int) -> list[Term]:
    return months("l_shipdate", first, count)


def one_of_each(rng: random.Random) -> list[Query]:
    """Parameters come from TPC-H's own ranges."""
    pick = rng.randint
    late = Term("l_commitdate", "<", Column("l_receiptdate"))
    discount = Decimal(pick(2, 9)) / 100
    cent = Decimal("0.01")
    return [
        Query(
            1,
            f"l_returnflag, l_linestatus, sum(l_quantity), {REVENUE}, sum(l_tax), count(*)",
            [Term("l_shipdate", "<=", date(1998, 12, 1) - timedelta(pick(60, 120)))],
        ),
        Query(
            3, f"sum(l_orderkey), {REVENUE}", [Term("l_shipdate", ">", date(1995, 3, pick(1, 31)))]
        ),
        Query(4, "sum(l_orderkey)", [late]),
        Query(
            6,
            "sum(l_extendedprice * l_discount)",
            [
                *shipped(12 * pick(0, 4), 12),
                *between("l_discount", discount - cent, discount + cent),
                Term("l_quantity", "<", pick(24, 25)),
            ],
        ),
        Query(7, f"sum(l_orderkey), sum(l_suppkey), {REVENUE}", shipped(24, 24)),
        Query(10, f"sum(l_orderkey), {REVENUE}", [Term("l_returnflag", "=", "R")]),
        Query(
            12,
            "l_shipmode, sum(l_orderkey)",
            [
                Term("l_shipmode", "in", rng.sample(MODES, 2)),
                late,
                Term("l_shipdate", "<", Column("l_commitdate")),
                *months("l_receiptdate", 12 * pick(0, 4), 12),
            ],
        ),
        Query(14, f"sum(l_partkey), {REVENUE}", shipped(pick(0, 59), 1)),
        Query(15, f"sum(l_suppkey), {REVENUE}", shipped(pick(0, 57), 3)),
        Query(
            19,
            f"sum(l_partkey), {REVENUE}",
            [
                Term("l_shipmode", "in", ["AIR", "AIR REG"]),
                Term("l_shipinstruct", "=", "DELIVER IN PERSON"),
            ],
            [between("l_quantity", q, q + 10) for q in (pick(1, 10), pick(10, 20), pick(20, 30))],
        ),
        Query(20, "sum(l_partkey), sum(l_suppkey), sum(l_quantity)", shipped(12 * pick(0, 4), 12)),
        Query(
            21,
            "sum(l_orderkey), sum(l_suppkey)",
            [Term("l_receiptdate", ">", Column("l_commitdate"))],
        ),
    ]


def queries(seed: int, rounds: int) -> list[Query]:
    rng = random.Random(seed)
    return [query for _ in range(rounds) for query in one_of_each(rng)]


def around(rng: random.Random, row: dict[str, Any]) -> list[Term]:
    """A conjunction on two to four columns, which the row passes."""
    terms = []
    for column in rng.sample([*WIDTHS, *CATEGORIES], rng.randint(2, 4)):
        if column in CATEGORIES:
            terms.append(Term(column, "=", row[column]))
            continue
        width = int(WIDTHS[column] / 40 ** rng.random())
        below = rng.randint(0, width)
        unit = timedelta(1) if column in DATES else 1
        terms += between(column, row[column] - below * unit, row[column] + (width - below) * unit)
    return terms
