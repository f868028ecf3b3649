// How much less the records take than they did as they were produced.
import { bytes, dotted, sum } from "./format.js";
import { grid, numeric } from "./grid.js";
import { card, heading, link, meter, muted, stats, tableLink } from "./widgets.js";

/** @typedef {{name: string, produced_bytes: number, log_bytes: number, parquet_bytes: number}} Topic */
/** @typedef {{dropped: boolean, bytes: number, history_bytes: number}} Sizes */
/** @typedef {import("./format.js").TableName & Sizes} Table */

/** @param {Topic} topic */
function storedOf(topic) {
  return topic.log_bytes + topic.parquet_bytes;
}

/** @param {Topic} topic */
function savingOf(topic) {
  return topic.produced_bytes ? Math.max(1 - storedOf(topic) / topic.produced_bytes, 0) : 0;
}

/** @type {import("./grid.js").Column<Topic>[]} */
const TOPIC_COLUMNS = [
  { title: "Topic", value: (it) => it.name, show: ({ name }) => link(name, "topic", { name }) },
  numeric("As produced", (it) => it.produced_bytes, bytes),
  numeric("In the log", (it) => it.log_bytes, bytes),
  numeric("In Parquet", (it) => it.parquet_bytes, bytes),
  { title: "Saved", value: savingOf, show: (it) => meter(savingOf(it), "Saved", "good") },
];

/** @type {import("./grid.js").Column<Table>[]} */
const TABLE_COLUMNS = [
  {
    title: "Table",
    value: dotted,
    show: (it) => (it.dropped ? muted(`${dotted(it)} (dropped)`) : tableLink(it)),
  },
  numeric("Current files", (it) => it.bytes, bytes),
  numeric("Kept for time travel", (it) => it.history_bytes, bytes),
];

/** @type {import("./main.js").Page} */
export async function spacePage({ api }) {
  /** @type {{topics: Topic[], tables: Table[]}} */
  const { topics, tables } = await api.get(["space"]);
  topics.sort((a, b) => b.produced_bytes - a.produced_bytes);
  tables.sort((a, b) => b.bytes - a.bytes);
  const produced = sum(topics, (it) => it.produced_bytes);
  const stored = sum(topics, storedOf);
  const saves = produced > stored;
  return [
    heading("Space saved"),
    stats([
      ["As produced", bytes(produced)],
      ["Stored", bytes(stored)],
      ["Saved", saves ? bytes(produced - stored) : "none yet"],
      ["Smaller by", saves && `${(produced / stored).toFixed(1)}×`],
    ]),
    card(
      "Topics",
      muted(
        "The records that consumers can read, before redundancy. Converted records stay in the ",
        "log for table.buffer.ms, and take more room until then.",
      ),
      grid("topics", topics, TOPIC_COLUMNS, "No topics to show."),
    ),
    card(
      "Tables",
      muted("A topic and its table share their Parquet files, so these are not a second copy."),
      grid("tables", tables, TABLE_COLUMNS, "No tables to show."),
    ),
  ];
}
