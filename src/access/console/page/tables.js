// The list of tables, and one table's page.
import { ApiError } from "./api.js";
import { brainTab } from "./brain.js";
import { bytes, count, dotted } from "./format.js";
import { grid, numeric } from "./grid.js";
import { flatten, schemaGrid } from "./schema.js";
import { filesTab, snapshotsTab } from "./snapshots.js";
import { card, code, empty, facts, heading, link, muted, notice } from "./widgets.js";
import { stats, tableLink, tabs } from "./widgets.js";

/** @import { TableName } from "./format.js" */
/** @typedef {TableName & {rows: number, files: number, bytes: number}} Table */
/**
 * @typedef {{
 *   uuid: string, location: string, "format-version": number, "history-bytes": number,
 *   snapshots: number, topic: string | null, warnings: string[], properties: Record<string, string>,
 *   schema: import("./schema.js").Struct, spec: {fields: {"source-id": number, transform: string}[]}
 * }} Details
 */

/** @type {import("./main.js").Page} */
export async function tablesPage({ api }) {
  /** @type {{tables: Table[]}} */
  const { tables } = await api.get(["tables"]);
  /** @type {import("./grid.js").Column<Table>[]} */
  const columns = [
    { title: "Table", value: dotted, show: tableLink },
    numeric("Rows", (it) => it.rows),
    numeric("Files", (it) => it.files),
    numeric("Size", (it) => it.bytes, bytes),
  ];
  const advice = "No tables to show. 'streamlake topic create NAME --table' makes one.";
  return [heading("Tables"), card(null, grid("tables", tables, columns, advice))];
}

/** @param {Details} table */
function detailsTab(table) {
  const names = new Map(flatten(table.schema).map(({ id, name }) => [id, name]));
  const parts = table.spec.fields.map((it) => `${it.transform}(${names.get(it["source-id"])})`);
  const about = facts([
    ["Partitioned by", parts.length ? code(parts.join(", ")) : "nothing"],
    ["Location", code(table.location)],
    ["UUID", code(table.uuid)],
    ["Format version", table["format-version"]],
  ]);
  const properties = Object.entries(table.properties);
  return [card(null, about), card("Properties", properties.length ? facts(properties) : empty("None."))];
}

/** @param {TableName} table */
function firstQuery({ namespace, name }) {
  const parts = [...namespace.split("\x1f"), name].map((part) => `"${part.replaceAll('"', '""')}"`);
  return `select * from ${parts.join(".")} limit 100`;
}

/**
 * @param {import("./main.js").Visit} visit
 * @returns {Promise<TableName>}
 */
async function nameIn({ api, parameters: { namespace = "", name = "", find } }) {
  if (!find) return { namespace, name };
  /** @type {{tables: Table[]}} */
  const { tables } = await api.get(["tables"]);
  const found = tables.find((table) => dotted(table) === find);
  if (!found) throw new ApiError(404, `There is no table ${find} that you may see.`);
  return { namespace: found.namespace, name: found.name };
}

/** @type {import("./main.js").Page} */
export async function tablePage(visit) {
  const { api, parameters } = visit;
  const name = await nameIn(visit);
  /** @type {Table & Details} */
  const table = await api.get(["tables", name.namespace, name.name]);
  const sections = await tabs("table", name, parameters.tab, {
    Schema: () => [card(null, schemaGrid(table.schema))],
    Snapshots: () => snapshotsTab(api, name),
    Files: () => filesTab(api, name, table.location),
    LakeBrain: () => brainTab(api, name),
    Details: () => detailsTab(table),
  });
  const source = table.topic && link(table.topic, "topic", { name: table.topic });
  const query = link("Query it", "sql", { text: firstQuery(name) });
  return [
    heading(dotted(name), link("Tables", "tables")),
    muted(source ? ["Filled from the topic ", source, ". "] : [], query),
    ...table.warnings.map((warning) => notice(warning, "warn")),
    stats([
      ["Rows", count(table.rows)],
      ["Files", count(table.files)],
      ["Size", bytes(table.bytes)],
      ["Snapshots", count(table.snapshots)],
      ["Kept for time travel", bytes(table["history-bytes"])],
    ]),
    ...sections,
  ];
}
