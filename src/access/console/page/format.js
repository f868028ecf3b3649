// Numbers, sizes, times and names, as people read them.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const BRIEF = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const UNITS = ["B", "kB", "MB", "GB", "TB", "PB"];

/** @param {number | string} value A string is an integer too large for a double. */
export function count(value) {
  return WHOLE.format(typeof value === "string" ? BigInt(value) : value);
}

/** @param {number} value */
export function brief(value) {
  return BRIEF.format(value);
}

/** @param {number} value */
export function bytes(value) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit < UNITS.length - 1; unit++) value /= 1000;
  return `${unit ? Number(value.toPrecision(3)) : Math.round(value)} ${UNITS[unit]}`;
}

/**
 * In UTC. A producer may send any number, and one that is no date is shown as it is.
 * @param {number | string} ms
 */
export function time(ms) {
  const date = new Date(Number(ms));
  return Number.isNaN(date.getTime())
    ? String(ms)
    : date.toISOString().replace("T", " ").slice(0, -1);
}

/**
 * @param {string} text
 * @param {number} length
 */
export function clip(text, length) {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

/** @typedef {{namespace: string, name: string}} TableName */

/** @param {TableName} table */
export function dotted({ namespace, name }) {
  return `${namespace.replaceAll("\x1f", ".")}.${name}`;
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => number | null} of
 */
export function sum(items, of) {
  return items.reduce((total, item) => total + Number(of(item)), 0);
}
