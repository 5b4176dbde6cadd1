// One service: its calls, its rollout, its instances and the proxies that subscribe to it.

import { get, getIfReady } from "./api.js";
import { blindSpots, callColumns, callsVerdict, callTones, millis } from "./calls.js";
import { h } from "./dom.js";
import { percent, plural, rate, since, span } from "./format.js";
import { graphView, loadGraph } from "./graph.js";
import { instanceCard, instanceQuery } from "./instances.js";
import { card, footer, heading, note, table, tile, tools } from "./parts.js";
import { protectionCard, refusalCard } from "./protection.js";
import { watcherCard } from "./proxies.js";
import { rolloutCard, versionName } from "./rollouts.js";
import { href } from "./route.js";
import { healthBadge, zones } from "./services.js";

const neighboursShown = 5;
const callersShown = 100;

/** @type {Page} */
export async function servicePage(query) {
  const service = (query.name ?? "").toLowerCase();
  if (!service) return () => heading("This link is not valid", "It names no service.");
  const [report, list, graph, byVersion, byInstance, callers, releases] = await Promise.all([
    get("service", { name: service, limit: "25" }), get("instances", { ...instanceQuery(query), service }), loadGraph(service),
    get("traffic", { by: "version", service }), get("traffic", { by: "instance", service }), get("traffic/callers", { service }), getIfReady("rollouts"),
  ]);
  const calls = graph.services.rows.find((row) => row.service === service);
  const rollout = releases?.rollouts.find((r) => r.service === service);
  return (status) => [
    heading(report.name, report.verdict, tools(zones(report), healthBadge(report))),
    calls ? figures(calls) : h("div", { key: "figures" }, note("No call to it has been reported in the last minute, so its health goes by its leases alone.")),
    blindSpots(graph.services),
    rollout && rolloutCard(rollout, status),
    byVersion.rows.some((row) => row.version) && versionCard(byVersion.rows),
    graph.inbound.length + graph.outbound.length > 0 &&
      card("Neighbours", h("a", { href: href("traffic", { name: service }) }, "All its links"), graphView(graph, neighboursShown)),
    protectionCard(service, status),
    refusalCard(graph.refusals),
    report.static && card("Static endpoints", null, table(report.placements.filter((p) => !p.instance.app), (p) => p.instance.id, [
      ["Endpoint", (p) => p.instance.id], ["Address", (p) => p.address ?? note(p.reason)], ["Zone", (p) => p.zone],
    ])),
    instanceCard(list, query, status, byInstance.rows),
    watcherCard(report.watchers, status),
    callerCard(callers, status),
    h("details.card", { key: "policy" }, h("summary", {}, "Policy in force"), h("pre", { tabIndex: 0 }, report.policy)),
  ];
}

/** @param {Calls} calls */
const figures = (calls) => h("div.totals.figures", { key: "figures" },
  tile("Rate", rate(calls.rate), { tone: "plain", text: "over the last minute" }),
  tile("Errors", percent(calls.errors), { tone: callTones[calls.health], text: calls.trouble ?? "no call failed" }),
  tile("Median latency", millis(calls.p50Ms), { tone: "plain", text: calls.p50Ms ? `p95 ${millis(calls.p95Ms)}, p99 ${millis(calls.p99Ms)}` : "none reported" }));

/** @param {Calls[]} rows */
const versionCard = (rows) => card("Versions", note("Each attempt counts, so retries hide nothing."), table(rows, (row) => row.version ?? "", [
  ["Version", (row) => h("span.name", {}, versionName(row.version ?? ""))],
  ["Calls", callsVerdict],
  ...callColumns((/** @type {Calls} */ row) => row, ["p50", "p95", "p99"]),
]));

/** @param {Callers} history @param {Status} status */
const callerCard = ({ callers, since: start }, status) => callers?.length ? h("details.card", { key: "callers" },
  h("summary", {}, `${plural(callers.length, "caller")} in the last ${since(start, status)}`),
  table(callers.slice(0, callersShown), (c) => `${c.name} ${c.credential}`, [
    ["Caller", (c) => h("span.name", {}, c.name)],
    ["Last call", (c) => `${span(c.secondsAgo)} ago`],
    callers.some((c) => c.credential) && ["Credential", (c) => c.credential],
  ]),
  footer(callersShown, callers.length, h("span", {}, "The rollcall traffic command lists them all"))) : null;
