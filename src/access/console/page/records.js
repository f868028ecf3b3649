// The record browser: a page of one partition, or one record.
import { addressOf, go } from "./address.js";
import { el, form } from "./dom.js";
import { bytes, count, time } from "./format.js";
import { numeric, table } from "./grid.js";
import { glimpse, inFull } from "./payload.js";
import { card, empty, facts, link, muted } from "./widgets.js";

/** @import { Payload } from "./payload.js" */
/** @import { Parameters } from "./address.js" */
/**
 * @typedef {object} Entry
 * @property {number} offset
 * @property {number} timestamp_ms
 * @property {Payload} key
 * @property {Payload} value
 * @property {{key: Payload, value: Payload}[]} headers
 * @property {number} header_count
 */
/** @typedef {Record<"start" | "end" | "previous" | "next", number> & {records: Entry[]}} Listing */

const GLIMPSE_BYTES = 256;
const RECORD_BYTES = 1 << 20;

/**
 * @param {Parameters} place
 * @param {number} partitions
 * @param {Record<string, string>} parameters
 */
function seekForm(place, partitions, { offset, time_ms }) {
  const range = { min: 0, max: partitions - 1, required: true };
  const partition = el("input", { id: "partition", type: "number", ...range });
  partition.value = String(place.partition);
  const at = el("input", { id: "offset", pattern: "[0-9]*", size: 12, value: offset });
  const since = el("input", { id: "since", type: "datetime-local", step: 1, max: "9999-12-31T00:00" });
  if (Number(time_ms) >= 0) since.valueAsNumber = Math.floor(Number(time_ms) / 1000) * 1000;
  at.addEventListener("input", () => (since.value = ""));
  since.addEventListener("input", () => (at.value = ""));
  const submit = () => {
    const from = { offset: at.value, time_ms: since.value && Math.max(since.valueAsNumber, 0) };
    go(addressOf("topic", { ...place, partition: partition.value, ...from }));
  };
  return form(
    "row",
    submit,
    el("label", {}, "Partition", partition),
    el("label", {}, "From offset", at),
    el("label", {}, "or time (UTC)", since),
    el("button", { id: "seek", class: "primary" }, "Go"),
  );
}

/**
 * @param {Parameters} place
 * @param {Listing} listing
 */
function pager(place, { start, end, previous, next }) {
  /** @type {[string, Parameters, boolean][]} */
  const moves = [
    ["Oldest", { offset: start }, previous === start],
    ["Older", { before: previous }, previous === start],
    ["Newer", { offset: next }, next === end],
    ["Newest", {}, false],
  ];
  const buttons = moves.map(([title, to, disabled]) => {
    const click = () => go(addressOf("topic", { ...place, ...to }));
    return el("button", { id: title.toLowerCase(), click, disabled }, title);
  });
  const range = muted(`The partition starts at offset ${count(start)} and ends at ${count(end)}.`);
  return el("div", { class: "row spread" }, range, el("div", { class: "row" }, buttons));
}

/** @param {Entry} record */
function timeOf({ timestamp_ms }) {
  return timestamp_ms === -1 ? "none" : time(timestamp_ms);
}

/**
 * @param {Parameters} place
 * @param {Entry[]} records
 */
function recordTable(place, records) {
  if (records.length === 0) return empty("No committed records here.");
  return table(records, [
    {
      title: "Offset",
      value: (it) => it.offset,
      show: ({ offset }) => link(offset, "topic", { ...place, record: offset }),
      kind: "number",
    },
    { title: "Time (UTC)", value: timeOf },
    { title: "Key", value: () => null, show: (it) => glimpse(it.key), kind: "key" },
    { title: "Value", value: () => null, show: (it) => glimpse(it.value), kind: "wide" },
    numeric("Size", (it) => it.value?.size, bytes),
  ]);
}

/**
 * @param {Parameters} place
 * @param {Entry} record
 */
function recordCards(place, record) {
  const { offset, headers, header_count } = record;
  const about = facts([
    ["Partition", String(place.partition)],
    ["Offset", link(`${offset} (show the records from here)`, "topic", { ...place, offset })],
    ["Time (UTC)", timeOf(record)],
  ]);
  const headerTable = table(headers, [
    { title: "Key", value: () => null, show: (it) => glimpse(it.key) },
    { title: "Value", value: () => null, show: (it) => glimpse(it.value), kind: "prose" },
  ]);
  const more = header_count - headers.length;
  return [
    card("Record", about),
    card("Value", inFull(record.value)),
    card("Key", inFull(record.key)),
    header_count > 0 && card("Headers", headerTable, more > 0 && muted(`and ${count(more)} more`)),
  ];
}

/**
 * @param {import("./main.js").Visit} visit
 * @param {{name: string, partitions: number, offsets: import("./topics.js").Offsets[]}} topic
 */
export async function recordsTab({ api, parameters }, { name, partitions, offsets }) {
  const firstUsed = offsets.find(({ start, end }) => start !== end)?.partition ?? 0;
  const { partition = firstUsed, offset, before, time_ms, record } = parameters;
  const place = { name, partition };
  const path = ["topics", name, "partitions", partition, "records"];
  const query = record
    ? { offset: record, limit: 1, max_bytes: RECORD_BYTES }
    : { offset, before, time_ms, max_bytes: GLIMPSE_BYTES };
  /** @type {Listing} */
  const listing = await api.get(path, query);
  const { records } = listing;
  if (!record) {
    const controls = [seekForm(place, partitions, parameters), pager(place, listing)];
    return [card(null, controls, recordTable(place, records))];
  }
  return String(records[0]?.offset) === record
    ? recordCards(place, records[0])
    : [card(null, empty(`There is no committed record at offset ${record}.`))];
}
