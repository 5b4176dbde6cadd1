// One instance, followed from its lease to each proxy.

import { instanceButtons, lapsedButton } from "./actions.js";
import { get } from "./api.js";
import { readOnlyNote } from "./confirm.js";
import { h } from "./dom.js";
import { eventFeed } from "./events.js";
import { sentence, since } from "./format.js";
import { leaseGauge, statusBadge } from "./instances.js";
import { banner, card, facts, heading, serviceLink, webLink } from "./parts.js";
import { watcherCard } from "./proxies.js";

/** @type {Record<Outcome, {tone: Tone, mark: string}>} */
const outcomes = { ok: { tone: "good", mark: "M5 10.5l3.5 3.5 6.5-7.5" }, warning: { tone: "warn", mark: "M10 5v6M10 14.5v.5" }, stop: { tone: "bad", mark: "M6.5 6.5l7 7M13.5 6.5l-7 7" } };

/** @type {Page} */
export async function instancePage({ app = "", id = "" }) {
  const { instance, lapsed, steps, verdict, outcome, watchers, events } = await get("instance", { app, id, limit: "25" });
  return (status) => [
    heading(id, [app, instance?.address ?? events.at(-1)?.address].filter(Boolean).join(" at "),
      readOnlyNote(status, "drain or evict") || (instance ? instanceButtons(instance, status) : lapsed && lapsedButton(lapsed, status))),
    h("div", { key: "verdict", role: "status" }, banner(outcomes[outcome].tone, verdict)),
    h("div.columns", { key: "columns" },
      h("div.stack", {},
        card("From lease to proxy", null, h("ol.steps", {}, steps.map((step) => h("li", { class: outcomes[step.outcome].tone },
          h("svg", { viewBox: "0 0 20 20", role: "img", "aria-label": step.outcome }, h("path", { d: outcomes[step.outcome].mark })),
          h("strong", {}, sentence(step.name)), h("span", {}, step.text))))),
        instance && watcherCard(watchers, status)),
      h("div.stack", {},
        instance && card("Registration", null, registration(instance, status)),
        instance?.metadata && card("Metadata", null, facts(Object.entries(instance.metadata).map(([key, value]) => [key, value || "–"]))),
        card("Recent events", null, eventFeed(events, status)))),
  ];
}

/** @param {Instance} i @param {Status} status */
const registration = (i, status) => facts([
  ["Status", statusBadge(i)],
  ["Lease", leaseGauge(i)],
  ["Services", h("span.chips", {}, i.services.map(serviceLink))],
  ["Address", i.address],
  ["Host name", i.hostName],
  ["Zone", i.zone],
  ["Registered", [since(i.registeredAt, status), " ago", i.registrant && ` from ${i.registrant}`]],
  ["Home page", i.homePageUrl && webLink(i.homePageUrl)],
  ["Status page", i.statusPageUrl && webLink(i.statusPageUrl)],
  ["Health check", i.healthCheckUrl && webLink(i.healthCheckUrl)],
]);
