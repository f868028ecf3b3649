// The server's health, and charts of its throughput and lag.
import { fetchText } from "./api.js";
import { chart } from "./chart.js";
import { health } from "./disks.js";
import { el, fill } from "./dom.js";
import { brief, bytes, count, sum } from "./format.js";
import { poll } from "./poll.js";
import { card, code, facts, heading, link, muted, notice, stats } from "./widgets.js";

/** @typedef {{ms: number, totals: Map<string, number>}} Sample */

const WINDOW_MS = 300_000;
const GAP_MAX_MS = 60_000;

const CHARTS = [
  {
    title: "Bytes per second",
    series: { Produced: "appended_bytes_total", Consumed: "fetched_bytes_total" },
    format: bytes,
  },
  {
    title: "Records per second",
    series: { Produced: "appended_records_total", "Into tables": "converted_records_total" },
    format: brief,
  },
  { title: "Consumer lag", series: { Records: "lag_records" }, format: brief },
  { title: "Table lag", series: { Records: "unconverted_records" }, format: brief },
];

/** @type {Sample[]} They outlast a visit, so a look at another page does not empty the charts. */
let samples = [];

/** @param {AbortSignal} signal */
async function takeSample(signal) {
  /** @type {Record<string, {value: number}[]>} */
  const metrics = JSON.parse(await fetchText("metrics?format=json", { signal }));
  const names = CHARTS.flatMap(({ series }) => Object.values(series));
  const total = (/** @type {string} */ name) =>
    sum(metrics[`streamlake_${name}`] ?? [], (series) => series.value);
  const ms = Date.now();
  if (ms - (samples.at(-1)?.ms ?? 0) > GAP_MAX_MS) samples = [];
  samples = samples.filter((sample) => ms - sample.ms <= WINDOW_MS && sample.ms < ms);
  samples.push({ ms, totals: new Map(names.map((name) => [name, total(name)])) });
}

/**
 * Running totals become rates, which are 0 across a restart. The first sample has no rate.
 * @param {string[]} names
 */
function pointsOf(names) {
  const areTotals = names[0].endsWith("_total");
  const points = samples.map(({ ms, totals }, i) => {
    const last = samples[Math.max(i - 1, 0)];
    const values = names.map((name) => {
      const [now, before] = [totals.get(name) ?? 0, last.totals.get(name) ?? 0];
      return areTotals ? (1000 * Math.max(now - before, 0)) / (ms - last.ms) : now;
    });
    return { ms, values };
  });
  return areTotals ? points.slice(1) : points;
}

/** @param {Record<string, string>} status */
function addresses({ kafka, http, s3 }) {
  const list = facts([
    ["Kafka", code(kafka)],
    ["Iceberg catalog", code(http)],
    ["S3", code(s3)],
  ]);
  return card("Where to connect", list);
}

/** @type {import("./main.js").Page} */
export async function overviewPage({ api, seesCluster }) {
  if (!seesCluster) {
    const why = notice("Health and the charts need the right to describe the cluster.");
    const more = muted("See your ", link("topics", "topics"), " and ", link("tables", "tables"), ".");
    return [heading("Overview"), why, more, addresses(await api.get(["status"]))];
  }
  const charts = CHARTS.map(({ title, series, format }) => chart(title, Object.keys(series), format));
  const [status, { tables }] = await Promise.all([api.get(["status"]), api.get(["tables"])]);
  const top = el("div", { class: "stack" });
  let shown = "";

  const trouble = await poll(api.signal, async () => {
    const [now] = await Promise.all([api.get(["status"]), takeSample(api.signal)]);
    CHARTS.forEach(({ series }, i) => charts[i].draw(pointsOf(Object.values(series))));
    if (JSON.stringify(now) === shown) return;
    shown = JSON.stringify(now);
    const tiles = stats([
      ["Health", health(now.status)],
      ["Topics", count(now.topics)],
      ["Tables", count(tables.length)],
      ["Rows in tables", count(sum(tables, (it) => it.rows))],
      ["Size of tables", bytes(sum(tables, (it) => it.bytes))],
    ]);
    fill(top, tiles, now.problems.map((/** @type {string} */ it) => notice(it, "bad")));
  });
  const plots = el("div", { class: "columns pairs" }, charts.map((it) => it.element));
  return [heading("Overview"), trouble, top, plots, addresses(status)];
}
