// A table's snapshots, and the files of the current one.
import { el, fill } from "./dom.js";
import { bytes, count, time } from "./format.js";
import { grid, numeric } from "./grid.js";
import { badge, card, code, failure, muted } from "./widgets.js";

/** @import { Api } from "./api.js" */
/** @import { TableName } from "./format.js" */
/**
 * @typedef {{
 *   "snapshot-id": number | string, "timestamp-ms": number, current: boolean, refs: string[],
 *   summary?: Record<string, string>
 * }} Snapshot
 */
/** @typedef {{path: string, rows: number, bytes: number, partition: unknown[], deletes?: []}} File */

const FILES_AT_ONCE = 5000;

/**
 * @param {string} key
 * @returns {(snapshot: Snapshot) => number | null}
 */
function figure(key) {
  return ({ summary }) => (summary?.[key] === undefined ? null : Number(summary[key]));
}

/**
 * @param {Api} api
 * @param {TableName} table
 */
export async function snapshotsTab(api, { namespace, name }) {
  /** @type {{snapshots: Snapshot[]}} */
  const { snapshots } = await api.get(["tables", namespace, name, "history"]);
  /** @type {import("./grid.js").Column<Snapshot>[]} */
  const columns = [
    { title: "Time (UTC)", value: (it) => time(it["timestamp-ms"]) },
    { title: "Id", value: (it) => it["snapshot-id"], show: (it) => code(`${it["snapshot-id"]}`) },
    { title: "Operation", value: (it) => it.summary?.operation },
    {
      title: "Refs",
      value: (it) => it.refs.join(", "),
      show: (it) => it.refs.length > 0 && badge(it.refs.join(", "), it.current ? "good" : ""),
    },
    numeric("Rows added", figure("added-records")),
    numeric("Rows removed", figure("deleted-records")),
    numeric("Rows", figure("total-records")),
    numeric("Files", figure("total-data-files")),
  ];
  return [card(null, grid("snapshots", snapshots.reverse(), columns, "Nothing is committed yet."))];
}

/**
 * @param {Api} api
 * @param {TableName} table
 * @param {string} location Paths are shown from there on.
 */
export async function filesTab(api, { namespace, name }, location) {
  const pathOf = (/** @type {File} */ file) => file.path.replace(`${location}/`, "");
  /** @type {import("./grid.js").Column<File>[]} */
  const columns = [
    { title: "File", value: pathOf, show: (it) => code(pathOf(it)) },
    { title: "Partition", value: (it) => it.partition.map(String).join(", ") },
    numeric("Rows", (it) => it.rows),
    numeric("Size", (it) => it.bytes, bytes),
    numeric("Delete files", (it) => it.deletes?.length),
  ];
  const body = el("div", { class: "stack" });
  /** @type {File[]} */
  const files = [];

  /** @param {string} [token] */
  async function load(token) {
    const asked = { listing: true, ids: true, "page-size": FILES_AT_ONCE, "page-token": token };
    const plan = await api.post(["tables", namespace, name, "plan"], asked);
    files.push(...plan.files);
    const next = plan["next-page-token"];
    const more = el("button", {}, "Load more");
    more.addEventListener("click", () => {
      more.disabled = true;
      load(next).catch((error) => body.append(failure(error)));
    });
    const rest = el("div", { class: "row" }, muted(`The first ${count(files.length)} files.`), more);
    fill(body, grid("files", files, columns, "It has no files yet."), next && rest);
  }

  await load();
  return [card(null, body)];
}
