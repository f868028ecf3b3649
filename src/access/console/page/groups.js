// Consumer groups and their lag.
import { count } from "./format.js";
import { grid, numeric } from "./grid.js";
import { badge, card, heading, link, stats } from "./widgets.js";

/** @typedef {{name: string, state: string, members: number, lag: number | null}} Group */
/**
 * @typedef {object} Place
 * @property {string} topic
 * @property {number} partition
 * @property {number | null} committed
 * @property {number} end
 * @property {number | null} lag
 * @property {string | null} member
 */

/** @param {Group} group */
function stateOf({ state }) {
  return badge(state, state === "Stable" ? "good" : "");
}

/** @type {import("./main.js").Page} */
export async function groupsPage({ api }) {
  /** @type {{groups: Group[]}} */
  const { groups } = await api.get(["groups"]);
  /** @type {import("./grid.js").Column<Group>[]} */
  const columns = [
    { title: "Group", value: (it) => it.name, show: ({ name }) => link(name, "group", { name }) },
    { title: "State", value: (it) => it.state, show: stateOf },
    numeric("Members", (it) => it.members),
    numeric("Lag", (it) => it.lag),
  ];
  const list = grid("groups", groups, columns, "No consumer groups to show.");
  return [heading("Consumer groups"), card(null, list)];
}

/** @type {import("./main.js").Page} */
export async function groupPage({ api, parameters }) {
  /** @type {Group & {offsets: Place[]}} */
  const group = await api.get(["groups", parameters.name ?? ""]);
  /** @type {import("./grid.js").Column<Place>[]} */
  const columns = [
    {
      title: "Topic",
      value: (it) => it.topic,
      show: ({ topic, partition, committed }) =>
        link(topic, "topic", { name: topic, partition, offset: committed }),
    },
    numeric("Partition", (it) => it.partition),
    numeric("Committed", (it) => it.committed),
    numeric("End", (it) => it.end),
    numeric("Lag", (it) => it.lag),
    { title: "Member", value: (it) => it.member },
  ];
  return [
    heading(group.name, link("Consumer groups", "groups")),
    stats([
      ["State", stateOf(group)],
      ["Members", count(group.members)],
      ["Lag", group.lag !== null && count(group.lag)],
    ]),
    card("Offsets", grid("offsets", group.offsets, columns, "It has no offsets to show.")),
  ];
}
