import { get } from "./api.js";
import { h } from "./dom.js";
import { number, sentence } from "./format.js";
import { instanceCard, instanceQuery } from "./instances.js";
import { badge, card, heading, meter, note, serviceLink, table } from "./parts.js";
import { watcherCard } from "./proxies.js";

const zonesShown = 3;

/** @type {Record<Service["health"], [Tone, string]>} */
const healths = {
  healthy: ["good", "Healthy"], degraded: ["warn", "Degraded"], "no-endpoints": ["bad", "No endpoints"], empty: ["bad", "No instances"],
  failing: ["bad", "Failing"],
};

/** @param {Service[]} services */
export const serviceTable = (services) => table(services, (s) => s.name, [
  ["Service", (s) => serviceLink(s.name)],
  ["Health", (s) => [badge(...healths[s.health]), s.reason && h("div.reason", {}, sentence(s.reason))]],
  ["Routed", routedShare],
  services.some(hasZones) && ["Zones", zones],
]);

/** @param {Service} service */
const hasZones = (service) => Object.keys(service.zones).some(Boolean);

/** @param {Service} s */
function routedShare(s) {
  if (s.static) return `${number(s.endpoints)} static`;
  const all = Math.max(s.instances, 1);
  const silent = Math.min(s.silent, s.endpoints);
  const remarks = [s.drained && `${number(s.drained)} drained`, s.silent && `${number(s.silent)} silent`].filter(Boolean).join(", ");
  return h("span.gauge", { title: remarks || undefined },
    meter([["good", (s.endpoints - silent) / all], ["warn", silent / all], ["info", s.drained / all], ["bad", (s.instances - s.endpoints - s.drained) / all]]),
    h("span", {}, number(s.endpoints), h("span.note", {}, ` / ${number(s.instances)}`)));
}

/** @param {Service} service */
function zones(service) {
  const counts = hasZones(service) ? Object.entries(service.zones) : [];
  const rest = counts.slice(zonesShown);
  return h("span.chips", {},
    counts.slice(0, zonesShown).map(([zone, n]) => h("span.chip", {}, zone || "no zone", " ", h("b", {}, number(n)))),
    rest.length > 0 && h("span.chip", { title: rest.map(([zone, n]) => `${zone}: ${n}`).join(", ") }, `+${rest.length}`));
}

/** @type {Page} */
export async function servicePage(query) {
  const name = query.name ?? "";
  const [report, list] = await Promise.all([get("service", { name, limit: "25" }), get("instances", { ...instanceQuery(query), service: name })]);
  return (status) => [
    heading(report.name, report.verdict, h("div.tools", {}, zones(report), badge(...healths[report.health]))),
    report.static && card("Static endpoints", null, table(report.placements.filter((p) => !p.instance.app), (p) => p.instance.id, [
      ["Endpoint", (p) => p.instance.id], ["Address", (p) => p.address ?? note(p.reason)], ["Zone", (p) => p.zone],
    ])),
    instanceCard(list, query, status),
    watcherCard(report.watchers, status),
    h("details.card", { key: "policy" }, h("summary", {}, "Policy in force"), h("pre", { tabIndex: 0 }, report.policy)),
  ];
}
