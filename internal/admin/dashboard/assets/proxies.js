import { get } from "./api.js";
import { h } from "./dom.js";
import { plural, sentence, since } from "./format.js";
import { badge, banner, card, filters, footer, heading, note, nothing, searchBox, table, tools } from "./parts.js";
import { href } from "./route.js";

/** @type {Record<MeshProxy["state"], [Tone, string]>} */
const states = { "in-sync": ["good", "In sync"], behind: ["warn", "Behind"], rejecting: ["bad", "Rejecting"], disconnected: ["warn", "Disconnected"] };

/** @type {Page} */
export async function proxiesPage(query) {
  const { search = "", state = "" } = query;
  const list = await get("proxies", { search, state });
  const options = Object.entries(states).map(([value, [, label]]) => /** @type {[string, string]} */ ([value, label]));
  return (status) => [
    heading("Proxies", "Envoys and gRPC clients on every node, with those in trouble first."),
    unanswered(list),
    card(plural(list.total, "proxy"), tools(filters("state", query, [["", "All"], ...options]), searchBox("Search proxies", query)),
      list.total ? proxyTable(list, status)
        : search || state ? nothing("No proxy matches.") : nothing("No proxy is connected. Make a bootstrap for one with ", h("code", {}, "rollcall bootstrap"), "."),
      footer(list.proxies.length, list.total)),
  ];
}

/** @param {Proxies} list */
const unanswered = (list) => list.unanswered.map(({ node, reason }) => banner("warn", `${node} did not answer, so its proxies are missing`, reason));

/** The proxies that subscribe to a service. @param {Proxies} list @param {Status} status */
export const watcherCard = (list, status) => [
  unanswered(list),
  card(plural(list.total, "proxy"), null, list.total ? proxyTable(list, status) : nothing("No proxy subscribes to it."),
    footer(list.proxies.length, list.total, h("a", { href: href("proxies") }, "All proxies"))),
];

/** @param {MeshProxy} proxy */
function reporting({ state, reports }) {
  if (state === "disconnected") return null;
  if (reports === "counts") return ["Counts only", note("no latency or causes")];
  return reports ? "Yes" : ["No", h("div.reason", {}, "Its bootstrap may be from an earlier release")];
}

/** @param {Proxies} list @param {Status} status */
function proxyTable({ proxies }, status) {
  const aboutInstance = proxies.some((p) => p.sends);
  return table(proxies, (p) => `${p.node} ${p.address} ${p.since}`, [
    ["Proxy", (p) => [h("span.name", { title: p.id }, p.id), note(p.address)]],
    ["State", (p) => [badge(...states[p.state]), p.rejection ? h("div.reason.rejection", {}, p.rejection) : p.reason && h("div.reason", {}, sentence(p.reason))]],
    ["Role", (p) => [p.role, note(`${p.client}, ${p.protocol}`)]],
    !aboutInstance && ["Reports calls", reporting],
    proxies.some((p) => p.zone) && ["Zone", (p) => p.zone],
    status.cluster.members.length > 0 && ["Node", (p) => p.node],
    aboutInstance ? ["Sends to it", (p) => sentence(p.sends ?? "")] : ["Connected", (p) => `${since(p.since, status)} ago`],
  ]);
}
