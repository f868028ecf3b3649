// An Iceberg schema as a list of columns, with nested ones under their paths.
import { grid, numeric } from "./grid.js";
import { code } from "./widgets.js";

/** @typedef {{id: number, name: string, type: Type, required: boolean, doc?: string}} Field */
/** @typedef {{type: "struct", fields: Field[]}} Struct */
/** @typedef {{type: "list", element: Type}} List */
/** @typedef {{type: "map", key: Type, value: Type}} Dictionary */
/** @typedef {string | Struct | List | Dictionary} Type */

/**
 * @param {Type} type
 * @returns {string}
 */
function nameOf(type) {
  if (typeof type === "string") return type;
  if (type.type === "list") return `list<${nameOf(type.element)}>`;
  return type.type === "map" ? `map<${nameOf(type.key)}, ${nameOf(type.value)}>` : "struct";
}

/**
 * @param {Type} type
 * @returns {Field[]}
 */
export function flatten(type, prefix = "") {
  if (typeof type === "string") return [];
  if (type.type === "list") return flatten(type.element, `${prefix}element.`);
  if (type.type === "map")
    return [...flatten(type.key, `${prefix}key.`), ...flatten(type.value, `${prefix}value.`)];
  return type.fields.flatMap((field) => {
    const name = prefix + field.name;
    return [{ ...field, name }, ...flatten(field.type, `${name}.`)];
  });
}

/** @param {Struct} schema */
export function schemaGrid(schema) {
  /** @type {import("./grid.js").Column<Field>[]} */
  const columns = [
    { title: "Column", value: (it) => it.name },
    { title: "Type", value: (it) => nameOf(it.type), show: (it) => code(nameOf(it.type)) },
    { title: "Nulls", value: (it) => (it.required ? "never" : "allowed") },
    { title: "Comment", value: (it) => it.doc, kind: "prose" },
    numeric("Field id", (it) => it.id, String),
  ];
  return grid("columns", flatten(schema), columns, "It has no columns.");
}
