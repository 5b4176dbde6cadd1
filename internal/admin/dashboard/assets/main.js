// The frame around the pages, and the loop that keeps them current.

import { alerts } from "./alerts.js";
import { get, messageOf, Refusal } from "./api.js";
import { clusterPage } from "./cluster.js";
import { byId, h, render } from "./dom.js";
import { eventsPage } from "./events.js";
import { clock, sentence } from "./format.js";
import { instancePage } from "./instance.js";
import { instancesPage } from "./instances.js";
import { overviewPage } from "./overview.js";
import { banner, heading } from "./parts.js";
import { proxiesPage } from "./proxies.js";
import { currentRoute, href } from "./route.js";
import { servicePage } from "./services.js";

/** @type {Map<string, {page: Page, tab: string}>} */
const pages = new Map([
  ["", { page: overviewPage, tab: "Overview" }],
  ["service", { page: servicePage, tab: "Overview" }],
  ["instances", { page: instancesPage, tab: "Instances" }],
  ["instance", { page: instancePage, tab: "Instances" }],
  ["proxies", { page: proxiesPage, tab: "Proxies" }],
  ["events", { page: eventsPage, tab: "Events" }],
  ["cluster", { page: clusterPage, tab: "Cluster" }],
]);
const tabs = ["", "instances", "proxies", "events", "cluster"];

/** What was last fetched stays on show while the server is out of reach. */
const shown = { status: /** @type {Status | undefined} */ (undefined), content: /** @type {Child} */ (null), subject: "", failure: "" };

/** @param {string} name @param {Query} query @returns {ReturnType<Page>} */
async function load(name, query) {
  try {
    return (await pages.get(name)?.page(query)) ?? (() => heading("No such page"));
  } catch (error) {
    if (!(error instanceof Refusal) || ![400, 404].includes(error.status)) throw error;
    return () => heading(error.status === 404 ? "Not found" : "This link is not valid", `${sentence(error.message)}.`);
  }
}

async function refresh() {
  const { page, query } = currentRoute();
  const subject = JSON.stringify([page, query.name, query.app, query.id]);
  const moved = shown.subject !== "" && shown.subject !== subject;
  try {
    const [status, view] = await Promise.all([get("status"), load(page, query)]);
    Object.assign(shown, { status, content: view(status), failure: "" });
  } catch (error) {
    Object.assign(shown, { content: moved ? null : shown.content, failure: messageOf(error) });
  }
  shown.subject = subject;
  const tab = pages.get(page)?.tab;
  document.title = `${query.name ?? query.id ?? tab ?? "No such page"} · Rollcall`;
  render(frame(tab), byId("app"));
  if (moved) {
    scrollTo(0, 0);
    focusPage();
  }
}

const focusPage = () => document.querySelector("h1")?.focus({ preventScroll: true });

/** @param {string | undefined} current */
function frame(current) {
  const { status, content, subject, failure } = shown;
  return [
    h("button.skip", { onClick: focusPage }, "Skip to content"),
    h("header.top", {}, h("div", {},
      h("a.brand", { href: href("") }, h("img", { src: "assets/icon.svg", alt: "" }), "Rollcall"),
      h("nav", {}, tabs.map((name) => {
        const tab = pages.get(name)?.tab;
        return h("a", { href: href(name), "aria-current": tab === current ? "page" : undefined }, tab);
      })),
      h("div.tools", {},
        status && h("span.note.wide", {}, [status.caller.name, status.node].filter(Boolean).join(" on ")),
        h("span.dot", { class: failure ? "bad" : "good" }, failure ? "Offline" : "Live")))),
    h("main.stack", {},
      h("div.stack.alerts", { key: "alerts" },
        failure && h("div", { role: "alert" }, banner("bad", "The server cannot be reached",
          [sentence(failure.trim()), status && `. This is how things stood at ${clock(status.now)}.`])),
        status && alerts(status)),
      h("div.stack", { key: subject, class: failure && "stale" }, content)),
  ];
}

let timer = 0;
let busy = false;
let again = false;

/** Refreshes one at a time. A server that answers slowly is asked less often, and a hidden tab asks nothing. */
async function tick() {
  clearTimeout(timer);
  again = busy;
  if (busy) return;
  busy = true;
  const started = performance.now();
  try {
    await refresh();
  } finally {
    busy = false;
    const pause = Math.min(Math.max(1000, 10 * (performance.now() - started)), 5000);
    if (again || !document.hidden) timer = setTimeout(tick, again ? 0 : pause);
  }
}

addEventListener("hashchange", tick);
addEventListener("refresh", tick);
document.addEventListener("visibilitychange", tick);
addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key === "/" && search && event.target !== search && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  }
});
tick();
