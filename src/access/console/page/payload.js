// Shows a record's key, value or header: text as text, and anything else as hexadecimal.
import { el } from "./dom.js";
import { bytes } from "./format.js";
import { badge, code, muted, notice } from "./widgets.js";

/** @typedef {{size: number, cut: boolean, text?: string, hex?: string} | null} Payload */

const DUMP_WIDTH = 16;
const DUMP_MAX_BYTES = 65536;
const INDENT_MAX = 40;

/**
 * On one line.
 * @param {Payload} payload
 */
export function glimpse(payload) {
  if (!payload?.size) return muted(payload ? "empty" : "null");
  const { text, hex = "", cut } = payload;
  const shown = code((text ?? hex.replace(/..(?!$)/g, "$& ")) + (cut ? "…" : ""));
  return text === undefined ? el("span", {}, badge("binary"), " ", shown) : shown;
}

/** @param {string} hex */
function dump(hex) {
  const pairs = hex.match(/../g) ?? [];
  const lines = [];
  for (let at = 0; at < pairs.length; at += DUMP_WIDTH) {
    const row = pairs.slice(at, at + DUMP_WIDTH);
    const letters = String.fromCharCode(...row.map((pair) => parseInt(pair, 16)));
    const place = at.toString(16).toUpperCase().padStart(8, "0");
    const digits = row.join(" ").padEnd(3 * DUMP_WIDTH);
    lines.push(`${place}  ${digits} ${letters.replace(/[^ -~]/g, ".")}`);
  }
  return lines.join("\n");
}

/**
 * Changes only white space, so numbers and repeated keys stay as they were sent.
 * @param {string} text Anything but JSON is returned as it is.
 */
function indent(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, INDENT_MAX))}`;
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\}|\[\]|[{}[\],:\s]/g, (token) => {
    depth += Number(token === "{" || token === "[") - Number(token === "}" || token === "]");
    if (token === "{" || token === "[" || token === ",") return token + newline();
    if (token === "}" || token === "]") return newline() + token;
    return token === ":" ? ": " : token.trim();
  });
}

/**
 * All that the server sent of it.
 * @param {Payload} payload
 */
export function inFull(payload) {
  if (!payload?.size) return [glimpse(payload)];
  const hex = payload.hex?.slice(0, 2 * DUMP_MAX_BYTES);
  const isCut = payload.cut || hex !== payload.hex;
  const block =
    hex === undefined
      ? el("pre", { class: "block wrapped", tabindex: 0 }, indent(payload.text ?? ""))
      : el("pre", { class: "block", tabindex: 0 }, dump(hex));
  return [isCut && notice(`Only the start of its ${bytes(payload.size)} is shown.`), block];
}
