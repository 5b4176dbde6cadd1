import { get, getIfReady } from "./api.js";
import { blindSpots } from "./calls.js";
import { charts } from "./charts.js";
import { h } from "./dom.js";
import { eventFeed } from "./events.js";
import { number, plural } from "./format.js";
import { graphView, loadGraph, wholeLayout } from "./graph.js";
import { matchingInstances } from "./instances.js";
import { card, nothing, pager, searchBox, tile } from "./parts.js";
import { activeRollouts } from "./rollouts.js";
import { href } from "./route.js";
import { serviceTable } from "./services.js";
import { welcome } from "./welcome.js";

const graphRows = 5;

/** @type {Page} */
export async function overviewPage(query) {
  const { search = "", after = "" } = query;
  const [list, found, history, { events }, graph, releases] = await Promise.all([
    get("services", { search, after, order: "health", limit: "50" }), search.trim() ? get("instances", { search, limit: "10" }) : undefined,
    get("history"), get("events", { limit: "10" }), loadGraph(), getIfReady("rollouts"),
  ]);
  return (status) => {
    if (status.services === 0 && status.instances === 0 && status.lapsed === 0 && !status.notReady) return welcome(status);
    const whole = wholeLayout(graph, graphRows);
    return [
      h("h1.unseen", { tabIndex: -1 }, "Overview"),
      totals(status),
      blindSpots(graph.services),
      graph.focus && h("div", { key: "graph" }, card(whole ? "Traffic" : `Traffic around ${graph.focus}`,
        h("a", { href: href("traffic") }, "Explore"), graphView(graph, graphRows, whole))),
      h("div.columns", { key: "columns" },
        h("div.stack", {},
          card("Services", searchBox("Search services and addresses", query),
            list.total ? serviceTable(list.services, graph.services.rows) : nothing(search ? "No service has that in its name." : "No service yet."),
            pager(list.services.length, list, query)),
          found && matchingInstances(found, search, status)),
        h("div.stack", {},
          releases && activeRollouts(releases.rollouts),
          card("Recent events", h("a", { href: href("events") }, "All events"), eventFeed(events, status)))),
      charts(history),
    ];
  };
}

/** @param {Status} status */
function totals(status) {
  const { fleet, verdicts, lapsed, selfPreservation: guard } = status;
  return h("div.totals", { key: "totals" },
    tile("Services", number(status.services), verdicts.services),
    tile("Instances", number(status.instances), { tone: "plain", text: plural(status.endpoints, "endpoint") + (lapsed ? `, ${number(lapsed)} drained and gone` : "") },
      href("instances", { only: lapsed ? "drained" : "" })),
    tile("Proxies", number(fleet.inSync + fleet.behind + fleet.rejecting + fleet.disconnected), verdicts.proxies, href("proxies")),
    tile("Self-preservation", !guard.enabled ? "Disabled" : guard.on ? "On" : guard.held ? "Holding" : "Idle", verdicts.selfPreservation,
      href("instances", { only: "silent" })));
}
