// Shows the page that the address names, inside the frame that all share.
import { addressOf, here } from "./address.js";
import { Api, forgetToken, hasStatus } from "./api.js";
import { brainPage } from "./brain.js";
import { disksPage } from "./disks.js";
import { el, fill } from "./dom.js";
import { groupPage, groupsPage } from "./groups.js";
import { loginPage } from "./login.js";
import { overviewPage } from "./overview.js";
import { spacePage } from "./space.js";
import { sqlPage } from "./sql.js";
import { tablePage, tablesPage } from "./tables.js";
import { themeChooser } from "./theme.js";
import { topicPage, topicsPage } from "./topics.js";
import { empty, failure, heading } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/**
 * @typedef {object} Visit
 * @property {Api} api
 * @property {Record<string, string>} parameters
 * @property {boolean} seesCluster Whether the user has the right to describe it.
 */
/** @typedef {(visit: Visit) => Promise<Child[]>} Page */
/** @typedef {{version: string, user?: string, seesCluster: boolean}} Session */

/** @type {{title: string, pages: Record<string, Page>, needsCluster?: boolean}[]} */
const SECTIONS = [
  { title: "Overview", pages: { "": overviewPage } },
  { title: "Topics", pages: { topics: topicsPage, topic: topicPage } },
  { title: "Groups", pages: { groups: groupsPage, group: groupPage } },
  { title: "Tables", pages: { tables: tablesPage, table: tablePage } },
  { title: "SQL", pages: { sql: sqlPage } },
  { title: "Space", pages: { space: spacePage } },
  { title: "Disks", pages: { disks: disksPage }, needsCluster: true },
  { title: "LakeBrain", pages: { brain: brainPage } },
];

const [main, nav, footer] = ["main", "aside nav", "aside footer"].map(
  (selector) => /** @type {HTMLElement} */ (document.querySelector(selector)),
);
/** @type {Session | undefined} */
let session;
let visiting = new AbortController();

function signOut() {
  forgetToken();
  location.reload();
}

/** @param {(typeof SECTIONS)[number]} [current] */
function drawFrame(current) {
  const offered = SECTIONS.filter((it) => session && (session.seesCluster || !it.needsCluster));
  const links = offered.map((section) => {
    const href = addressOf(Object.keys(section.pages)[0]);
    return el("a", { href, "aria-current": section === current && "page" }, section.title);
  });
  fill(nav, links);
  fill(
    footer,
    session?.user && el("p", {}, "Signed in as ", el("strong", {}, session.user)),
    session?.user && el("button", { click: signOut }, "Sign out"),
    themeChooser(),
    session && el("p", {}, `Version ${session.version}`),
  );
}

/** @param {Api} api */
async function openSession(api) {
  const status = await api.get(["status"]);
  const { user } = status.auth ? await api.get(["self"]) : { user: undefined };
  return { version: status.version, user, seesCluster: "problems" in status };
}

/** @param {Api} api */
async function build(api) {
  const { page, parameters } = here();
  const section = SECTIONS.find(({ pages }) => Object.hasOwn(pages, page));
  try {
    session ??= await openSession(api);
    drawFrame(section);
    if (!section) return [heading("Not found"), empty("The console has no such page.")];
    return await section.pages[page]({ api, parameters, seesCluster: session.seesCluster });
  } catch (error) {
    if (!hasStatus(error, 401)) return [heading(section?.title ?? "Not found"), failure(error)];
    session = undefined;
    drawFrame();
    return loginPage(forgetToken());
  }
}

/** The last page stays, dimmed, until the next is ready. */
async function show() {
  visiting.abort();
  const { signal } = (visiting = new AbortController());
  const focused = document.activeElement?.id ?? "";
  main.ariaBusy = "true";
  const content = await build(new Api(signal));
  if (signal.aborted) return;
  fill(main, content);
  main.ariaBusy = "false";
  document.title = `${main.querySelector("h1")?.textContent} · StreamLake`;
  const kept = focused ? document.getElementById(focused) : null;
  if (!kept) scrollTo(0, 0);
  const first = /** @type {HTMLElement | null} */ (main.querySelector("[autofocus]"));
  (kept ?? first ?? main).focus({ preventScroll: true });
}

drawFrame();
fill(main, empty("Loading…"));
addEventListener("hashchange", show);
show();
