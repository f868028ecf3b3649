// A line chart over time. Its legend gives the newest values, or those under the pointer.
import { el, fill, shape } from "./dom.js";
import { time } from "./format.js";
import { muted } from "./widgets.js";

/** @typedef {{ms: number, values: number[]}} Point It has a value for each series. */

const SHORTEST_SPAN_MS = 10_000;

/**
 * The least of 2, 4, 6, 10, 20, 40 and so on that is no smaller, so that its half is round too.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([1, 2, 4, 6].find((step) => step * power >= Math.max(value, 2)) ?? 10);
}

/**
 * @param {string} title
 * @param {string[]} names Of the series.
 * @param {(value: number) => string} format
 */
export function chart(title, names, format) {
  const frame = { viewBox: "0 0 1 1", preserveAspectRatio: "none" };
  const plot = shape("svg", { ...frame, role: "img", "aria-label": `${title}, over time` });
  const legend = el("div", { class: "row" });
  const scale = el("div", { class: "scale" });
  const times = el("div", { class: "row spread" });
  /** @type {Point[]} */
  let points = [];
  let [start, span] = [0, 1];
  const clock = (/** @type {number} */ ms) => time(ms).slice(11, 19);

  /** @param {Point | undefined} point */
  function describe(point) {
    const entries = names.map((name, i) => {
      const value = el("strong", {}, point ? format(point.values[i]) : "–");
      return el("span", { class: `legend series-${i}` }, muted(`${name} `), value);
    });
    fill(legend, point && point !== points.at(-1) && muted(clock(point.ms)), entries);
  }

  plot.addEventListener("pointerleave", () => describe(points.at(-1)));
  plot.addEventListener("pointermove", (event) => {
    const { left, width } = plot.getBoundingClientRect();
    const ms = start + (span * (/** @type {PointerEvent} */ (event).clientX - left)) / width;
    describe(points.find((point) => point.ms >= ms) ?? points.at(-1));
  });

  /** @param {Point[]} latest */
  function draw(latest) {
    points = latest;
    const end = points.at(-1)?.ms ?? Date.now();
    span = Math.max(end - (points[0]?.ms ?? end), SHORTEST_SPAN_MS);
    start = end - span;
    const top = roundUp(Math.max(0, ...points.flatMap((point) => point.values)));
    const lines = names.flatMap((_, i) => {
      const places = points.map(({ ms, values }) => [(ms - start) / span, 1 - values[i] / top]);
      if (places.length < 2) return [];
      const d = `M${places.join("L")}`;
      const area = shape("path", { class: `area series-${i}`, d: `${d}V1H${places[0][0]}` });
      return [area, shape("path", { class: `series-${i}`, d })];
    });
    fill(plot, shape("path", { class: "rule", d: "M0 0H1M0 .5H1M0 1H1" }), lines.reverse());
    fill(scale, [top, top / 2, 0].map((value) => muted(format(value))));
    fill(times, muted(clock(start)), muted(`${clock(end)} UTC`));
    describe(points.at(-1));
  }

  const top = el("div", { class: "row spread" }, el("h2", {}, title), legend);
  const body = el("div", { class: "chart" }, scale, plot, el("div"), times);
  return { element: el("section", { class: "card" }, top, body), draw };
}
