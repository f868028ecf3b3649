// The list of topics, and one topic's page.
import { bytes, count } from "./format.js";
import { grid, numeric } from "./grid.js";
import { recordsTab } from "./records.js";
import { card, empty, facts, heading, link, muted, notice, stats, tabs } from "./widgets.js";

/**
 * @typedef {object} Topic
 * @property {string} name
 * @property {number} partitions
 * @property {number} records
 * @property {string | null} table
 * @property {number | null} lag
 * @property {string | null} lag_cause
 */
/** @typedef {Record<"partition" | "start" | "log_start" | "converted" | "end", number>} Offsets */
/**
 * @typedef {object} Details
 * @property {Offsets[]} offsets
 * @property {number} log_bytes
 * @property {number} [table_bytes]
 * @property {string[]} warnings
 * @property {Record<string, string>} [settings] If the user may see them.
 */

/**
 * A dotted name does not say where its namespace ends, so the table's page looks it up.
 * @param {Topic} topic
 */
function tableOf({ table }) {
  return table ? link(table, "table", { find: table }) : muted("–");
}

/** @type {import("./main.js").Page} */
export async function topicsPage({ api }) {
  /** @type {{topics: Topic[]}} */
  const { topics } = await api.get(["topics"]);
  /** @type {import("./grid.js").Column<Topic>[]} */
  const columns = [
    { title: "Topic", value: (it) => it.name, show: ({ name }) => link(name, "topic", { name }) },
    { title: "Table", value: (it) => it.table, show: tableOf },
    numeric("Partitions", (it) => it.partitions),
    numeric("Records", (it) => it.records),
    numeric("Not yet in table", (it) => it.lag),
  ];
  const advice = "No topics to show. 'streamlake produce TOPIC FILE' makes one.";
  return [heading("Topics"), card(null, grid("topics", topics, columns, advice))];
}

/** @param {Topic & Details} topic */
function partitionsTab({ name, offsets, table }) {
  /** @type {import("./grid.js").Column<Offsets>[]} */
  const columns = [
    {
      title: "Partition",
      value: (it) => it.partition,
      show: ({ partition }) => link(partition, "topic", { name, partition }),
    },
    numeric("Records", (it) => it.end - it.start),
    numeric("First offset", (it) => it.start),
    numeric("In the log from", (it) => it.log_start),
    numeric("In the table up to", (it) => (table ? it.converted : null)),
    numeric("End offset", (it) => it.end),
  ];
  return [card(null, grid("partitions", offsets, columns, "It has no partitions."))];
}

/** @param {Details} topic */
function settingsTab({ settings }) {
  if (!settings) return [notice("You have no right to see this topic's settings.", "warn")];
  const given = Object.entries(settings);
  return [card(null, given.length ? facts(given) : empty("Every setting has its default."))];
}

/** @type {import("./main.js").Page} */
export async function topicPage(visit) {
  const { name = "", tab } = visit.parameters;
  /** @type {Topic & Details} */
  const topic = await visit.api.get(["topics", name]);
  const sections = await tabs("topic", { name }, tab, {
    Records: () => recordsTab(visit, topic),
    Partitions: () => partitionsTab(topic),
    Settings: () => settingsTab(topic),
  });
  return [
    heading(topic.name, link("Topics", "topics")),
    topic.table && muted("Kept as ", tableOf(topic), topic.lag_cause && `: ${topic.lag_cause}`),
    ...topic.warnings.map((warning) => notice(warning, "warn")),
    stats([
      ["Records", count(topic.records)],
      ["Partitions", count(topic.partitions)],
      ["In the log", bytes(topic.log_bytes)],
      ["In the table", topic.table_bytes !== undefined && bytes(topic.table_bytes)],
      ["Not yet in table", topic.lag !== null && count(topic.lag)],
    ]),
    ...sections,
  ];
}
