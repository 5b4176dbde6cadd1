import { get } from "./api.js";
import { charts } from "./charts.js";
import { h } from "./dom.js";
import { eventFeed } from "./events.js";
import { number, plural } from "./format.js";
import { matchingInstances } from "./instances.js";
import { card, nothing, pager, searchBox } from "./parts.js";
import { href } from "./route.js";
import { serviceTable } from "./services.js";
import { welcome } from "./welcome.js";

/** @type {Page} */
export async function overviewPage(query) {
  const { search = "", after = "" } = query;
  const [list, found, history, { events }] = await Promise.all([
    get("services", { search, after, order: "health", limit: "50" }), search.trim() ? get("instances", { search, limit: "10" }) : undefined,
    get("history"), get("events", { limit: "10" }),
  ]);
  return (status) => {
    if (status.services === 0 && status.instances === 0 && status.lapsed === 0 && !status.notReady) return welcome(status);
    return [
      h("h1.unseen", { tabIndex: -1 }, "Overview"),
      totals(status),
      h("div.columns", { key: "columns" },
        h("div.stack", {},
          card("Services", searchBox("Search services and addresses", query),
            list.total ? serviceTable(list.services) : nothing(search ? "No service has that in its name." : "No service yet."),
            pager(list.services.length, list, query)),
          found && matchingInstances(found, search, status)),
        card("Recent events", h("a", { href: href("events") }, "All events"), eventFeed(events, status))),
      charts(history),
    ];
  };
}

/** @param {Status} status */
function totals(status) {
  const { fleet, verdicts, lapsed, selfPreservation: guard } = status;
  return h("div.totals", { key: "totals" },
    total("Services", number(status.services), href(""), verdicts.services),
    total("Instances", number(status.instances), href("instances", { only: lapsed ? "drained" : "" }),
      { tone: "plain", text: plural(status.endpoints, "endpoint") + (lapsed ? `, ${number(lapsed)} drained and gone` : "") }),
    total("Proxies", number(fleet.inSync + fleet.behind + fleet.rejecting + fleet.disconnected), href("proxies"), verdicts.proxies),
    total("Self-preservation", !guard.enabled ? "Disabled" : guard.on ? "On" : guard.held ? "Holding" : "Idle",
      href("instances", { only: "silent" }), verdicts.selfPreservation));
}

/** @param {string} title @param {string} figure @param {string} link @param {Verdict} verdict */
const total = (title, figure, link, { tone, text }) =>
  h("a.card.total", { href: link }, h("span.note", {}, title), h("strong", {}, figure), h("span.dot", { class: tone }, text));
