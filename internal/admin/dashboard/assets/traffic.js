import { blindSpots, callColumns, callsVerdict, encryption } from "./calls.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { graphView, loadGraph, mostNotable, wholeLayout } from "./graph.js";
import { card, footer, heading, nothing, searchBox, table, tools } from "./parts.js";
import { refusalCard } from "./protection.js";
import { href, hrefWith } from "./route.js";

const neighboursShown = 10;
const linksShown = 25;
const rowsShown = 50;

/** @param {string} name */
const focusLink = (name) => h("a.name", { href: href("traffic", { name }) }, name || "no name");

/** @type {Page} */
export async function trafficPage(query) {
  const graph = await loadGraph(query.name?.toLowerCase());
  const search = (query.search ?? "").trim().toLowerCase();
  const { services, focus, inbound, outbound, all } = graph;
  const matching = services.rows.filter((row) => row.service.includes(search));
  const finder = searchBox("Find a service", query);
  return () => {
    const whole = wholeLayout(graph);
    return [
      heading("Traffic", "Who calls whom, as the proxies of every node report it.", tools(query.name && h("a.button", { href: href("traffic") }, "All services"), finder)),
      blindSpots(services),
      services.rows.length === 0 && nothing("No call has been reported in the last minute. Calls show here once they go through a sidecar, a gateway or a proxyless gRPC client."),
      services.rows.length > 0 && !search && [
        card(whole ? "All services" : `Around ${focus}`,
          !whole && inbound.length > 0 && h("a", { href: href("service", { name: focus }) }, "Open its page"), graphView(graph, neighboursShown, whole)),
        refusalCard(graph.refusals),
        linkCard(whole && all ? all : [...inbound, ...outbound], query),
      ],
      services.rows.length > 0 && (search || !query.name && !whole) && card(`${plural(matching.length, "service")} with calls`, null,
        matching.length === 0 ? nothing("No service with that in its name has been called in the last minute.")
          : table(search ? exactFirst(matching, search).slice(0, rowsShown) : mostNotable(matching, rowsShown), (row) => row.service, [
            ["Service", (row) => focusLink(row.service)], ["Calls", callsVerdict], ...callColumns((/** @type {Calls} */ row) => row, ["p50", "p99"]),
          ]),
        footer(rowsShown, matching.length)),
    ];
  };
}

/** @param {Calls[]} rows @param {string} name */
const exactFirst = (rows, name) => rows.toSorted((a, b) => Number(b.service === name) - Number(a.service === name));

/** The graph's links as a table, with those that it has no room for. @param {Calls[]} links @param {Query} query */
const linkCard = (links, query) => links.length > 0 && card(plural(links.length, "link"), null,
  table(query.all ? links : mostNotable(links, linksShown), (link) => `${link.caller} ${link.service}`, [
    ["Caller and service", (link) => h("span.pair", {}, focusLink(link.caller ?? ""), h("span.note", {}, "→"), focusLink(link.service))],
    ["Calls", callsVerdict],
    ...callColumns((/** @type {Calls} */ link) => link, ["p50", "p99"]),
    links.some((link) => link.encrypted) && ["Encrypted", encryption],
  ]),
  !query.all && footer(linksShown, links.length, h("a.button", { href: hrefWith({ all: "true" }) }, "Show all")));
