import { get, root } from "./api.js";
import { charts } from "./charts.js";
import { h } from "./dom.js";
import { eventFeed } from "./events.js";
import { number, plural } from "./format.js";
import { card, footer, heading, nothing, searchBox } from "./parts.js";
import { href } from "./route.js";
import { serviceTable } from "./services.js";

/** @type {Page} */
export async function overviewPage(query) {
  const [list, history, { events }] = await Promise.all([
    get("services", { search: query.search ?? "", order: "health" }), get("history"), get("events", { limit: "10" }),
  ]);
  return (status) => {
    if (status.services === 0 && status.instances === 0 && status.lapsed === 0 && !status.notReady) return welcome();
    return [
      h("h1.unseen", { tabIndex: -1 }, "Overview"),
      totals(status),
      charts(history),
      h("div.columns", { key: "columns" },
        card("Services", searchBox("Search services", query),
          list.total ? serviceTable(list.services) : nothing(query.search ? "No service matches." : "No service yet."),
          footer(list.services.length, list.total)),
        card("Recent events", h("a", { href: href("events") }, "All events"), eventFeed(events, status))),
    ];
  };
}

/** @param {Status} status */
function totals(status) {
  const tallies = [status.proxies, ...status.cluster.members.map((m) => m.proxies)];
  const sum = (/** @type {keyof Tally} */ state) => tallies.reduce((n, tally) => n + tally[state], 0);
  const proxies = sum("inSync") + sum("behind") + sum("rejecting");
  const guard = status.selfPreservation;
  return h("div.totals", { key: "totals" },
    total("Services", number(status.services), href("instances", { only: "unrouted" }),
      status.unserved ? ["bad", `${number(status.unserved)} with no endpoint`] : ["good", "all served"]),
    total("Instances", number(status.instances), href("instances", { only: status.lapsed ? "drained" : "" }),
      ["plain", plural(status.endpoints, "endpoint") + (status.lapsed ? `, ${number(status.lapsed)} drained and gone` : "")]),
    total("Proxies", number(proxies), href("proxies"),
      sum("rejecting") ? ["bad", `${number(sum("rejecting"))} rejecting`]
        : sum("behind") ? ["warn", `${number(sum("behind"))} behind`]
          : proxies ? ["good", "all in sync"] : ["plain", "none connected"]),
    total("Self-preservation", !guard.enabled ? "Disabled" : guard.on ? "On" : "Idle", href("instances", { only: "silent" }),
      guard.held ? ["warn", `${plural(guard.held, "lease")} held`]
        : guard.fallen ? ["warn", `${plural(guard.fallen, "lease")} silent`] : ["good", "nothing held"]));
}

/** @param {string} title @param {string} figure @param {string} link @param {[Tone, string]} detail */
const total = (title, figure, link, [tone, text]) =>
  h("a.card.total", { href: link }, h("span.note", {}, title), h("strong", {}, figure), h("span.dot", { class: tone }, text));

function welcome() {
  const registration = `{"instance": {"app": "hello", "instanceId": "hello-1", "status": "UP",
       "hostName": "localhost", "ipAddr": "127.0.0.1", "dataCenterInfo": {"name": "MyOwn"},
       "port": {"$": 8080, "@enabled": true}}}`;
  /** @param {string} title @param {string} text @param {string} code */
  const way = (title, text, code) => h("section.card.way", {}, h("h2", {}, title), h("p.note", {}, text), h("pre", { tabIndex: 0 }, code));
  return h("div.welcome", {},
    heading("No service has registered yet", "Point any Eureka client at this server, and it shows up here."),
    way("From Spring Boot", "In application.yml:", `eureka:\n  client:\n    service-url:\n      defaultZone: ${root}eureka/`),
    way("From any other program", "The agent registers it, and sends its heartbeats for as long as it runs:",
      `rollcall agent --server ${root.slice(0, -1)} --app hello --port 8080`),
    way("By hand", "With no heartbeats, this lease runs out after 90 seconds:",
      `curl ${root}eureka/apps/hello -H 'Content-Type: application/json' \\\n  -d '${registration}'`));
}
