// The small parts that pages share.
import { addressOf, reload } from "./address.js";
import { hasStatus } from "./api.js";
import { el } from "./dom.js";
import { dotted } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"good" | "warn" | "bad" | ""} Tone */

/**
 * @param {string} title
 * @param {Child} [above] Such as a link to the list that the page is one of.
 */
export function heading(title, above) {
  const refresh = el("button", { id: "refresh", click: reload }, "Refresh");
  const words = el("div", {}, above && el("p", {}, above), el("h1", {}, title));
  return el("header", { class: "heading" }, words, refresh);
}

/**
 * @param {string | null} title
 * @param {(Child | Child[])[]} children
 */
export function card(title, ...children) {
  return el("section", { class: "card" }, title && el("h2", {}, title), ...children);
}

/** @param {[string, Child][]} pairs Those with no value are left out. */
function terms(pairs) {
  return pairs
    .filter(([, value]) => value != null && value !== false)
    .map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]);
}

/** @param {[string, Child][]} pairs */
export function stats(pairs) {
  const tiles = terms(pairs).map((term) => el("div", { class: "stat" }, term));
  return el("dl", { class: "stats" }, tiles);
}

/** @param {[string, Child][]} pairs */
export function facts(pairs) {
  return el("dl", { class: "facts" }, terms(pairs).flat());
}

/**
 * @param {string} text
 * @param {Tone} tone
 */
export function badge(text, tone = "") {
  return el("span", { class: `badge ${tone}` }, text);
}

/**
 * @param {string} text
 * @param {Tone} tone
 */
export function notice(text, tone = "") {
  return el("p", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, text);
}

/** @param {unknown} error */
export function failure(error) {
  const message = error instanceof Error ? error.message : String(error);
  return hasStatus(error, 403) ? notice(`Not allowed: ${message}`, "warn") : notice(message, "bad");
}

/** @param {string} text */
export function empty(text) {
  return el("p", { class: "empty" }, text);
}

/** @param {(Child | Child[])[]} children */
export function muted(...children) {
  return el("span", { class: "muted" }, ...children);
}

/** @param {string} text */
export function code(text) {
  return el("code", {}, text);
}

/**
 * @param {number} share From 0 to 1.
 * @param {string} label
 * @param {Tone} tone
 */
export function meter(share, label, tone = "") {
  const percent = Math.floor(100 * Math.min(Math.max(share, 0), 1));
  const bar = el("span");
  bar.style.width = `${percent}%`;
  const spoken = { role: "meter", "aria-label": label, "aria-valuenow": percent };
  return el("span", {}, el("span", { class: `meter ${tone}`, ...spoken }, bar), ` ${percent}%`);
}

/**
 * @param {Child} text
 * @param {string} page
 * @param {import("./address.js").Parameters} [parameters]
 */
export function link(text, page, parameters) {
  return el("a", { href: addressOf(page, parameters) }, text);
}

/**
 * @param {import("./format.js").TableName} table
 * @param {string} [tab]
 */
export function tableLink(table, tab) {
  return link(dotted(table), "table", { namespace: table.namespace, name: table.name, tab });
}

/**
 * A row of tabs and the chosen one's content. Its failure leaves the rest of the page standing.
 * @param {string} page
 * @param {import("./address.js").Parameters} subject The parameters that all tabs share.
 * @param {string | undefined} wanted
 * @param {Record<string, () => Child[] | Promise<Child[]>>} contents By title.
 */
export async function tabs(page, subject, wanted, contents) {
  const titles = Object.keys(contents);
  const chosen = titles.find((title) => title.toLowerCase() === wanted) ?? titles[0];
  const links = titles.map((title) => {
    const tab = title.toLowerCase();
    const href = addressOf(page, { ...subject, tab });
    return el("a", { href, id: `tab-${tab}`, "aria-current": title === chosen && "page" }, title);
  });
  const row = el("nav", { class: "tabs", "aria-label": "Sections" }, links);
  try {
    return [row, ...(await contents[chosen]())];
  } catch (error) {
    if (hasStatus(error, 401)) throw error;
    return [row, failure(error)];
  }
}
