// Tables of rows. Only one page of a long one is ever in the document.
import { here, remember } from "./address.js";
import { el, fill } from "./dom.js";
import { count } from "./format.js";
import { empty, muted } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => string | number | null | undefined} value What it sorts and filters by.
 * @property {(row: Row) => Child} [show] By default, the value.
 * @property {"number" | "prose" | "key" | "wide"} [kind]
 */

const PAGE_ROWS = 50;
const ORDER = new Intl.Collator("en", { numeric: true });

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | null | undefined} value
 * @param {(value: number) => string} format
 * @returns {Column<Row>}
 */
export function numeric(title, value, format = count) {
  const show = (/** @type {Row} */ row) => {
    const number = value(row);
    return number == null ? muted("–") : format(number);
  };
  return { title, value, show, kind: "number" };
}

/**
 * All the rows, in their order.
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {Node[]} [heads]
 */
export function table(rows, columns, heads) {
  heads ??= columns.map(({ title, kind }) => el("th", { scope: "col", class: kind }, title));
  const lines = rows.map((row) => {
    const cells = columns.map(({ value, show = value, kind }) => {
      const cell = el("td", { class: kind }, show(row));
      if (cell.textContent.length > 40) cell.title = cell.textContent;
      return cell;
    });
    return el("tr", {}, cells);
  });
  const whole = el("table", {}, el("thead", {}, el("tr", {}, heads)), el("tbody", {}, lines));
  return el("div", { class: "scroll" }, whole);
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {{filter: string, sort: number}} state `sort` counts columns from 1; negative is down.
 */
function arrange(rows, columns, { filter, sort }) {
  const wanted = filter.toLowerCase();
  const matches = (/** @type {Row} */ row) =>
    columns.some(({ value }) => `${value(row) ?? ""}`.toLowerCase().includes(wanted));
  const found = wanted ? rows.filter(matches) : [...rows];
  const column = columns[Math.abs(sort) - 1];
  if (!column) return found;
  return found.sort((first, second) => {
    const [a, b] = [column.value(first) ?? "", column.value(second) ?? ""];
    const difference = Number(a) - Number(b);
    return Math.sign(sort) * (difference || ORDER.compare(String(a), String(b)));
  });
}

/**
 * A table that can be filtered, sorted and paged through.
 * @template Row
 * @param {string | null} id Names its state in the address; null keeps that out.
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {string} whenEmpty
 */
export function grid(id, rows, columns, whenEmpty) {
  if (rows.length === 0) return empty(whenEmpty);
  const saved = (/** @type {string} */ key) => (id && here().parameters[`${id}.${key}`]) || "";
  const whole = (/** @type {string} */ key) => parseInt(saved(key)) || 0;
  const state = { filter: saved("filter"), sort: whole("sort"), page: whole("page") };

  /** @param {Partial<typeof state>} changes */
  function change(changes) {
    Object.assign(state, { page: 0 }, changes);
    draw();
    const entries = Object.entries(state).map(([key, value]) => [`${id}.${key}`, value || null]);
    if (id) remember(Object.fromEntries(entries));
  }

  const heads = columns.map(({ title, kind }, index) => {
    const click = () => {
      const first = kind === "number" ? -index - 1 : index + 1;
      change({ sort: state.sort === first ? -first : first });
      button.focus();
    };
    const button = el("button", { click }, title);
    return el("th", { scope: "col", class: kind }, button);
  });
  const labels = { placeholder: "Filter", "aria-label": "Filter the rows" };
  const filter = el("input", { type: "search", value: state.filter, ...labels });
  filter.addEventListener("input", () => change({ filter: filter.value }));
  const previous = el("button", { click: () => change({ page: state.page - 1 }) }, "Previous");
  const next = el("button", { click: () => change({ page: state.page + 1 }) }, "Next");
  const range = el("span", { class: "muted", role: "status" });
  const body = el("div");

  function draw() {
    const found = arrange(rows, columns, state);
    const last = Math.max(Math.ceil(found.length / PAGE_ROWS) - 1, 0);
    state.page = Math.min(Math.max(state.page, 0), last);
    const first = state.page * PAGE_ROWS;
    const shown = found.slice(first, first + PAGE_ROWS);
    const direction = state.sort > 0 ? "ascending" : "descending";
    heads.forEach((head, i) => (head.ariaSort = i + 1 === Math.abs(state.sort) ? direction : null));
    fill(body, shown.length ? table(shown, columns, heads) : empty("Nothing matches the filter."));
    const span = `${count(first + 1)}–${count(first + shown.length)} of ${count(found.length)}`;
    fill(range, shown.length > 0 && span);
    previous.disabled = state.page === 0;
    next.disabled = state.page === last;
    previous.hidden = next.hidden = last === 0;
  }

  draw();
  const pager = el("div", { class: "row" }, range, previous, next);
  const isShort = rows.length <= 10 && !state.filter;
  const controls = el("div", { class: "row spread", hidden: isShort }, filter, pager);
  return el("div", { class: "stack" }, controls, body);
}
