// LakeBrain: a table's query tree, what it means to do, and what it has done.
import { el } from "./dom.js";
import { bytes, count, dotted, time } from "./format.js";
import { grid, numeric, table } from "./grid.js";
import { badge, card, code, empty, facts, heading, muted, tableLink } from "./widgets.js";

/** @import { Table } from "./tables.js" */
/** @typedef {{action: string, reason?: string, by?: string, partition?: string}} Choice */
/** @typedef {Record<"time_ms" | "files_removed" | "files_added" | "bytes_added", number>} Effect */
/**
 * @typedef {object} Layout
 * @property {string[]} [tree] A line for each node, indented by two spaces for each level.
 * @property {number} recorded_filters
 * @property {number} declared_filters
 * @property {string} [skipping_before]
 * @property {string} [predicted_skipping]
 * @property {string} [observed_skipping]
 */
/**
 * @typedef {object} Explanation
 * @property {string} background
 * @property {number} files
 * @property {number} [block_utilisation_percent]
 * @property {Layout | null} layout
 * @property {(Choice & {small_files: number})[]} partitions
 * @property {(Choice & Effect)[]} decisions
 */

const OPEN_LEVELS = 4;

/** @param {string[]} lines */
function tree(lines) {
  const depths = lines.map((line) => line.search(/[^ ]|$/) / 2);
  const root = el("div", { class: "tree" });
  /** @type {HTMLElement[]} */
  const parents = [root];
  lines.forEach((line, i) => {
    const [, side, text] = line.match(/^ *(?:(yes|no): )?(.*)$/s) ?? [];
    const label = [side && badge(side, side === "yes" ? "good" : ""), " "];
    const node =
      depths[i + 1] > depths[i]
        ? el("details", { open: depths[i] < OPEN_LEVELS }, el("summary", {}, label, code(text)))
        : el("div", {}, label, muted(text));
    (parents[depths[i]] ?? root).append(node);
    parents[depths[i] + 1] = node;
  });
  return root;
}

/** @param {Explanation} brain */
function summary({ background, files, block_utilisation_percent: used, layout }) {
  return facts([
    ["Background work", background],
    ["Files", count(files)],
    ["Block utilisation", used !== undefined && `${used}%`],
    ["Recorded filters", layout?.recorded_filters],
    ["Declared filters", layout?.declared_filters],
    ["Skipped before the tree", layout?.skipping_before],
    ["Skipped, as predicted", layout?.predicted_skipping],
    ["Skipped, as observed", layout?.observed_skipping],
  ]);
}

/**
 * @param {import("./api.js").Api} api
 * @param {import("./format.js").TableName} table
 */
export async function brainTab(api, { namespace, name }) {
  /** @type {Explanation} */
  const brain = await api.get(["tables", namespace, name, "brain"]);
  const lines = brain.layout?.tree;
  const drawn = lines ? tree(lines) : empty("No tree yet. One is grown from the queries' filters.");
  const outlook = table(brain.partitions, [
    { title: "Partition", value: (it) => it.partition },
    numeric("Small files", (it) => it.small_files),
    { title: "Next", value: (it) => it.action, show: (it) => badge(it.action) },
    { title: "Reason", value: (it) => it.reason, kind: "prose" },
  ]);
  const decisions = table(brain.decisions.reverse(), [
    { title: "Time (UTC)", value: (it) => time(it.time_ms) },
    { title: "Action", value: (it) => it.action, show: (it) => badge(it.action) },
    { title: "By", value: (it) => it.by },
    { title: "Partition", value: (it) => it.partition },
    { title: "Files", value: (it) => `${it.files_removed} → ${it.files_added}`, kind: "number" },
    numeric("Written", (it) => it.bytes_added, bytes),
    { title: "Reason", value: (it) => it.reason, kind: "prose" },
  ]);
  return [
    el("div", { class: "columns" }, card("Query tree", drawn), card("State", summary(brain))),
    card("Recent decisions", brain.decisions.length ? decisions : empty("It has made none yet.")),
    brain.partitions.length > 0 && card("Partitions with small files", outlook),
  ];
}

/** @type {import("./main.js").Page} */
export async function brainPage({ api }) {
  /** @type {{tables: Table[]}} */
  const { tables } = await api.get(["tables"]);
  /** @type {import("./grid.js").Column<Table>[]} */
  const columns = [
    { title: "Table", value: dotted, show: (it) => tableLink(it, "lakebrain") },
    numeric("Files", (it) => it.files),
    numeric("Average file", (it) => (it.files ? it.bytes / it.files : null), bytes),
  ];
  tables.sort((a, b) => b.files - a.files);
  return [
    heading("LakeBrain"),
    muted("It merges small files and lays tables out for their queries. Pick a table to see how."),
    card(null, grid("tables", tables, columns, "No tables to show.")),
  ];
}
