// The pools' health, their disks, and the progress of rebuilding and other jobs.
import { el, fill } from "./dom.js";
import { bytes, count, time } from "./format.js";
import { numeric, table } from "./grid.js";
import { poll } from "./poll.js";
import { badge, card, facts, heading, meter, muted, notice } from "./widgets.js";

/** @typedef {{pool: string, used_bytes: number, capacity_bytes?: number, free_bytes?: number}} Use */
/** @typedef {Use & {id: string, path: string, state: string}} Disk */
/** @typedef {{health: string, redundancy: string, failures_tolerated: number}} Safety */
/** @typedef {Use & Safety & {data_bytes: number}} Pool */
/** @typedef {{job: string, state: string, percent: number, done_bytes: number, pending_bytes: number}} Job */
/**
 * @typedef {object} Status
 * @property {Pool[]} pools
 * @property {Disk[]} disks
 * @property {Job[]} jobs
 * @property {string[]} problems
 * @property {string[]} warnings
 * @property {number} scrubbed_ms
 * @property {number} damaged_pieces_found
 */

/** @param {string} state */
export function health(state) {
  if (state === "ok") return badge(state, "good");
  return badge(state, state === "degraded" || state === "leaving" ? "warn" : "bad");
}

/** @param {Use} use S3 has no capacity. */
function fullness({ capacity_bytes, free_bytes = 0 }) {
  if (!capacity_bytes) return null;
  const share = 1 - free_bytes / capacity_bytes;
  return meter(share, "Full", share > 0.9 ? "bad" : "");
}

/** @param {Pool} pool */
function poolCard(pool) {
  const about = facts([
    ["Health", health(pool.health)],
    ["Redundancy", pool.redundancy],
    ["Disks that may still fail", pool.failures_tolerated],
    ["Data", bytes(pool.data_bytes)],
    ["Used on the disks", bytes(pool.used_bytes)],
    ["Free", pool.free_bytes !== undefined && bytes(pool.free_bytes)],
  ]);
  return card(`The ${pool.pool} pool`, about);
}

/** @param {Job} job */
function progress({ job, state, percent, pending_bytes }) {
  if (state !== "running") return muted(state);
  return el("span", {}, meter(percent / 100, job), muted(`, ${bytes(pending_bytes)} to go`));
}

/** @param {Status} status */
function describe(status) {
  const jobs = facts([
    ...status.jobs.map((it) => /** @type {[string, Node]} */ ([capitalise(it.job), progress(it)])),
    ["Last full scrub (UTC)", status.scrubbed_ms ? time(status.scrubbed_ms).slice(0, 19) : "never"],
    ["Damaged pieces found", count(status.damaged_pieces_found)],
  ]);
  const disks = table(status.disks, [
    { title: "Disk", value: (it) => it.path, kind: "prose" },
    { title: "Id", value: (it) => it.id },
    { title: "Pool", value: (it) => it.pool },
    { title: "State", value: (it) => it.state, show: (it) => health(it.state) },
    numeric("Used", (it) => it.used_bytes, bytes),
    { title: "File system full", value: () => null, show: (it) => it.state === "ok" && fullness(it) },
  ]);
  return [
    ...status.problems.map((problem) => notice(problem, "bad")),
    ...status.warnings.map((warning) => notice(warning, "warn")),
    el("div", { class: "columns" }, status.pools.map(poolCard), card("Jobs", jobs)),
    card("Disks", disks),
  ];
}

/** @param {string} word */
function capitalise(word) {
  return word[0].toUpperCase() + word.slice(1);
}

/** @type {import("./main.js").Page} */
export async function disksPage({ api }) {
  const body = el("div", { class: "stack" });
  let shown = "";
  const trouble = await poll(api.signal, async () => {
    const fresh = el("div", {}, describe(await api.get(["pool"])));
    // Drawing the same again would drop a selection, and have a screen reader repeat the alerts.
    if (fresh.textContent === shown) return;
    shown = fresh.textContent;
    fill(body, [...fresh.children]);
  });
  return [heading("Disks"), trouble, body];
}
