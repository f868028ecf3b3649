"""The pipeline's input, and its right answers, which DuckDB works out from the JSON itself."""

from itertools import islice
from typing import NamedTuple

import duckdb

import measures
from measures import Plan

SCHEMA_RECORDS = 2000
NORMALISED = """
CREATE TABLE logs AS SELECT
    session_id, start_time[:10] AS day, host, app_category, bytes_down,
    sha256('pepper' || imsi)[:16] AS imsi, msisdn[:5] || '****' || msisdn[10:] AS msisdn,
    imei[:8] AS imei, upper(province) AS province, replace(rat, 'LTE-A', 'LTE') AS rat,
    error_code IS NULL AND status < 500 AS valid
FROM read_json($path, format = 'newline_delimited', columns = {
    session_id: text, start_time: text, host: text, app_category: text, bytes_down: long,
    imsi: text, msisdn: text, imei: text, province: text, rat: text, error_code: long, status: long
})"""
# It knows nine hosts in ten.
KNOWLEDGE = """
CREATE TABLE knowledge AS SELECT DISTINCT host, CASE
    WHEN app_category IN ('payments', 'shopping') THEN 'finance'
    WHEN app_category IN ('video', 'games', 'music') THEN 'entertainment'
    ELSE 'information' END AS label
FROM logs WHERE host NOT LIKE '%9.example.com'"""
LABELLED = "logs LEFT JOIN knowledge USING (host) WHERE logs.rowid < $records"
DAILY_ACTIVE_USERS = f"""
SELECT day, province, count(DISTINCT imsi) FROM {LABELLED} AND valid AND label = 'finance'
GROUP BY ALL"""
CHECKSUMS = f"""
SELECT coalesce(label, 'null'), rat, valid::text, count(*), sum(bytes_down),
    sum(('0x' || md5(session_id || imsi || msisdn || imei || province)[:8])::long)
FROM {LABELLED} GROUP BY ALL"""


class Answers(NamedTuple):
    """Sorted rows, with spaces between their values."""

    query: list[str]
    check: list[str]


def prepare(plan: Plan, sizes: list[int]) -> dict[int, Answers]:
    """Writes the files that the jobs read. A smaller size is the start of the one sample."""
    measures.write_sample(plan)
    with plan.sample.open("rb") as file:
        (plan.scratch / "first.ndjson").write_bytes(b"".join(islice(file, SCHEMA_RECORDS)))
    config = {"autoinstall_known_extensions": "false", "temp_directory": str(plan.scratch / "duck")}
    with duckdb.connect(config=config) as database:

        def rows(query: str, records: int) -> list[str]:
            found = database.execute(query, {"records": records}).fetchall()
            return sorted(" ".join(map(str, row)) for row in found)

        database.execute("SET enable_progress_bar = false")
        database.execute(NORMALISED, {"path": str(plan.sample)})
        database.execute(KNOWLEDGE)
        database.table("knowledge").write_csv(str(plan.scratch / "knowledge.csv"), header=False)
        return {n: Answers(rows(DAILY_ACTIVE_USERS, n), rows(CHECKSUMS, n)) for n in sizes}
