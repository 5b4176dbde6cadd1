// The list of services.

import { callColumns } from "./calls.js";
import { h } from "./dom.js";
import { number, sentence } from "./format.js";
import { badge, meter, serviceLink, table } from "./parts.js";

const zonesShown = 3;

/** @type {Record<Service["health"], [Tone, string]>} */
const healths = {
  healthy: ["good", "Healthy"], degraded: ["warn", "Degraded"], "no-endpoints": ["bad", "No endpoints"], empty: ["bad", "No instances"],
  failing: ["bad", "Failing"],
};

/** @param {Service} service */
export const healthBadge = (service) => badge(...healths[service.health]);

/** @param {Service[]} services @param {Calls[]} traffic By service. */
export function serviceTable(services, traffic) {
  const calls = new Map(traffic.map((row) => [row.service, row]));
  return table(services, (s) => s.name, [
    ["Service", (s) => serviceLink(s.name)],
    ["Health", (s) => [healthBadge(s), s.reason && h("div.reason", {}, sentence(s.reason))]],
    ["Routed", routedShare],
    ...(calls.size > 0 ? callColumns((/** @type {Service} */ s) => calls.get(s.name)) : []),
    calls.size === 0 && services.some(hasZones) && ["Zones", zones],
  ]);
}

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
export function zones(service) {
  const counts = hasZones(service) ? Object.entries(service.zones) : [];
  const rest = counts.slice(zonesShown);
  return h("span.chips", {},
    counts.slice(0, zonesShown).map(([zone, n]) => h("span.chip", {}, zone || "no zone", " ", h("b", {}, number(n)))),
    rest.length > 0 && h("span.chip", { title: rest.map(([zone, n]) => `${zone}: ${n}`).join(", ") }, `+${rest.length}`));
}
