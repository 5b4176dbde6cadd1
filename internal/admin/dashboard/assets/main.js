// The frame around the pages, and the loops that keep them current.

import { alerts } from "./alerts.js";
import { getStatus, isRefusal, messageOf } from "./api.js";
import { clusterPage } from "./cluster.js";
import { byId, h, render } from "./dom.js";
import { eventsPage } from "./events.js";
import { clock, sentence } from "./format.js";
import { instancePage } from "./instance.js";
import { instancesPage } from "./instances.js";
import { overviewPage } from "./overview.js";
import { badge, banner, heading } from "./parts.js";
import { poll } from "./poll.js";
import { proxiesPage } from "./proxies.js";
import { rolloutsPage } from "./rollouts.js";
import { currentRoute, href } from "./route.js";
import { servicePage } from "./service.js";
import { trafficPage } from "./traffic.js";

/** @type {Map<string, {page: Page, tab: string}>} */
const pages = new Map([
  ["", { page: overviewPage, tab: "Overview" }],
  ["service", { page: servicePage, tab: "Overview" }],
  ["traffic", { page: trafficPage, tab: "Traffic" }],
  ["rollouts", { page: rolloutsPage, tab: "Rollouts" }],
  ["instances", { page: instancesPage, tab: "Instances" }],
  ["instance", { page: instancePage, tab: "Instances" }],
  ["proxies", { page: proxiesPage, tab: "Proxies" }],
  ["events", { page: eventsPage, tab: "Events" }],
  ["cluster", { page: clusterPage, tab: "Cluster" }],
]);
const tabs = ["", "traffic", "rollouts", "instances", "proxies", "events", "cluster"];

/** The status waits for no other node, so a server that takes this many milliseconds over it is in trouble. */
const statusPatience = 2000;

/** @type {Record<Contact, {tone: Tone, label: string, title?: string}>} */
const contacts = {
  connecting: { tone: "plain", label: "Connecting" },
  live: { tone: "good", label: "Live" },
  stalled: { tone: "warn", label: "No answer", title: "The server is not answering" },
  offline: { tone: "bad", label: "Offline", title: "The server cannot be reached" },
  refused: { tone: "warn", label: "Signed out", title: "The server is up, but no longer accepts your credentials" },
};

/** What was last fetched stays on show, dimmed, while the server is out of reach. */
const server = { contact: /** @type {Contact} */ ("connecting"), failure: "", status: /** @type {Status | undefined} */ (undefined) };
const shown = { subject: "", tab: "", failure: "", view: /** @type {View | undefined} */ (undefined) };

async function refreshStatus() {
  const stalling = setTimeout(() => {
    Object.assign(server, { contact: "stalled", failure: "" });
    draw();
  }, statusPatience);
  try {
    Object.assign(server, { status: await getStatus(), contact: "live", failure: "" });
  } catch (error) {
    const timedOut = error instanceof DOMException && error.name === "TimeoutError";
    Object.assign(server, { contact: isRefusal(error, 401, 403) ? "refused" : timedOut ? "stalled" : "offline", failure: timedOut ? "" : messageOf(error) });
  }
  clearTimeout(stalling);
  draw();
}

/** @param {string} name @param {Query} query @returns {ReturnType<Page>} */
async function load(name, query) {
  try {
    return (await pages.get(name)?.page(query)) ?? (() => heading("No such page"));
  } catch (error) {
    if (!isRefusal(error, 400, 404)) throw error;
    return () => heading(isRefusal(error, 404) ? "Not found" : "This link is not valid", `${sentence(messageOf(error))}.`);
  }
}

async function refreshPage() {
  const { page, query } = currentRoute();
  const subject = JSON.stringify([page, query.name, query.app, query.id]);
  const moved = shown.subject !== "" && shown.subject !== subject;
  try {
    Object.assign(shown, { view: await load(page, query), failure: "" });
  } catch (error) {
    Object.assign(shown, { view: moved ? undefined : shown.view, failure: messageOf(error) });
  }
  Object.assign(shown, { subject, tab: pages.get(page)?.tab ?? "" });
  document.title = `${query.name ?? query.id ?? (shown.tab || "No such page")} · Rollcall`;
  draw();
  if (moved) {
    scrollTo(0, 0);
    focusPage();
  }
}

const focusPage = () => document.querySelector("h1")?.focus({ preventScroll: true });

function draw() {
  const { status, contact } = server;
  render([
    h("button.skip", { onClick: focusPage }, "Skip to content"),
    topBar(),
    h("main.stack", {},
      h("div.stack.alerts", { key: "alerts" }, outage(), status && alerts(status)),
      h("div.stack", { key: shown.subject, class: contact !== "live" || shown.failure ? "stale" : undefined }, status && shown.view?.(status))),
  ], byId("app"));
}

function topBar() {
  const { status, contact } = server;
  return h("header.top", {}, h("div", {},
    h("a.brand", { href: href("") }, h("img", { src: "assets/icon.svg", alt: "" }), "Rollcall"),
    h("nav", {}, tabs.map((name) => {
      const tab = pages.get(name)?.tab;
      return h("a", { href: href(name), "aria-current": tab === shown.tab ? "page" : undefined }, tab);
    })),
    h("div.tools", {},
      status && h("span.note.wide", {}, [status.caller.name, status.node].filter(Boolean).join(" on ")),
      status?.caller.name && !status.caller.mayOperate && badge("plain", "Read only"),
      h("span.dot", { class: contacts[contact].tone }, contacts[contact].label))));
}

function outage() {
  const { status, contact, failure } = server;
  const { tone, title } = contacts[contact];
  if (!title) return shown.failure && h("div", { role: "alert" }, banner("warn", "This page could not be brought up to date", `${sentence(shown.failure)}.`));
  return h("div", { role: "alert" }, banner(tone, title,
    [failure && `${sentence(failure)}. `, status && `This is how things stood at ${clock(status.now)}.`],
    contact === "refused" && h("button", { onClick: () => location.reload() }, "Sign in")));
}

poll(refreshStatus, 2000);
addEventListener("hashchange", poll(refreshPage, 5000));
addEventListener("resize", draw);
addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key === "/" && search && event.target !== search && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  }
});
