// The SQL box. An address may fill it, but only the user runs it.
import { reload, remember } from "./address.js";
import { Api, ApiError, hasStatus } from "./api.js";
import { el, fill, form } from "./dom.js";
import { clip, count } from "./format.js";
import { grid } from "./grid.js";
import { card, empty, failure, muted, notice } from "./widgets.js";

/** @typedef {(string | null)[]} Row */
/** @typedef {{columns: string[], rows: Row[], cut: boolean, plan?: string}} Result */
/** @typedef {{results?: Result[], warnings?: string[]}} Reply */

const CELL_CHARACTERS = 2000;
const ADDRESS_CHARACTERS = 8000;
const RESULTS_SHOWN = 20;

/** @param {Result} result */
function resultCard({ columns, rows, cut, plan }) {
  /** @type {import("./grid.js").Column<Row>[]} */
  const shown = columns.map((title, i) => ({
    title,
    value: (row) => row[i],
    show: (row) => (row[i] === null ? muted("NULL") : clip(row[i], CELL_CHARACTERS)),
    kind: rows.every((row) => /^-?[\d.]+(e[-+]\d+)?$/.test(row[i] ?? "0")) ? "number" : undefined,
  }));
  return card(
    `${count(rows.length)} ${rows.length === 1 ? "row" : "rows"}`,
    cut && notice("The result is over the limit, so this is only its start.", "warn"),
    grid(null, rows, shown, `No rows. The columns are ${columns.join(", ")}.`),
    plan && el("pre", { class: "block", tabindex: 0 }, plan),
  );
}

/** @param {Reply} reply */
function outcomeOf({ results = [], warnings = [] }) {
  return [
    ...warnings.map((warning) => notice(warning, "warn")),
    results.length > RESULTS_SHOWN && notice(`The last ${RESULTS_SHOWN} results are shown.`),
    ...results.slice(-RESULTS_SHOWN).map(resultCard),
  ];
}

/**
 * @param {string} sql
 * @param {AbortSignal} signal The server stops the statement when the request is dropped.
 */
async function run(sql, signal) {
  const began = performance.now();
  try {
    const reply = await new Api(signal).post(["sql"], { sql });
    const seconds = ((performance.now() - began) / 1000).toFixed(2);
    return [el("p", { class: "muted", role: "status" }, `Done in ${seconds} s.`), ...outcomeOf(reply)];
  } catch (error) {
    if (signal.aborted) return [notice("Stopped. What it had committed stays.")];
    if (hasStatus(error, 401)) reload();
    const reply = error instanceof ApiError ? error.reply : undefined;
    return [failure(error), ...outcomeOf(reply ?? {})];
  }
}

/** @type {import("./main.js").Page} */
export async function sqlPage({ api, parameters }) {
  const limits = await api.get(["sql"]);
  const title = el("h1", {}, "SQL");
  if (limits.concurrency === 0) return [title, notice("The SQL box is turned off on this server.")];
  const hints = { placeholder: "show all tables", "aria-label": "SQL", spellcheck: "false" };
  const text = el("textarea", { ...hints, autofocus: true, required: true });
  text.value = parameters.text ?? "";
  let running = new AbortController();
  const start = el("button", { id: "run", class: "primary" }, "Run");
  const stop = el("button", { type: "button", disabled: true, click: () => running.abort() }, "Stop");
  const output = el("div", { id: "output", class: "stack" });

  async function submit() {
    if (start.disabled) return;
    remember({ text: text.value.length > ADDRESS_CHARACTERS ? null : text.value });
    running = new AbortController();
    [start.disabled, stop.disabled] = [true, false];
    fill(output, empty("Running…"));
    text.focus();
    fill(output, await run(text.value, AbortSignal.any([api.signal, running.signal])));
    [start.disabled, stop.disabled] = [false, true];
  }

  const advice = muted(
    `Ctrl+Enter runs it, with your rights. At most ${limits.timeout_ms / 1000} s, `,
    `${count(limits.memory_bytes / 2 ** 20)} MiB of memory and ${count(limits.rows)} rows.`,
  );
  const box = form("stack", submit, text, el("div", { class: "row" }, start, stop, advice));
  text.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) box.requestSubmit();
  });
  return [title, card(null, box), output];
}
