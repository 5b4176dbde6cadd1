import { instanceButtons, lapsedButton } from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { cause } from "./events.js";
import { keyText, plural, sentence, since, span } from "./format.js";
import { badge, card, filters, footer, heading, instanceLink, meter, note, nothing, searchBox, table, tools } from "./parts.js";
import { hrefWith } from "./route.js";

const pageSize = 50;

/** @param {Query} query @returns {Query} */
export const instanceQuery = ({ search = "", only = "", after = "" }) => ({ search, only, after, limit: String(pageSize) });

/** @type {Page} */
export async function instancesPage(query) {
  const list = await get("instances", instanceQuery(query));
  return (status) => [
    heading("Instances", "Everything that is registered, and why any of it gets no traffic."),
    instanceCard(list, query, status),
  ];
}

/** @param {Instances} list @param {Query} query @param {Status} status */
export function instanceCard(list, query, status) {
  const { instances, total, next, lapsed } = list;
  return [card(plural(total, "instance"),
    tools(filters("only", query, [["", "All"], ["unrouted", "Not routed"], ["drained", "Drained"], ["silent", "Silent"]]), searchBox("Search instances", query)),
    instances.length === 0 ? nothing(query.search || query.only ? "No instance matches." : "No instance is registered.") : table(instances, keyText, [
      ["Instance", (i) => [instanceLink(i), note(i.app)]],
      ["Address", (i) => [h("span.address", { title: i.address }, i.address), note(i.zone)], "wide"],
      ["Status", (i) => [
        statusBadge(i),
        i.reason && i.status === "UP" && h("div.reason", {}, sentence(i.reason)),
        i.suspect && h("div.reason", {}, `${sentence(i.suspect)}, so proxies call it only while it answers their checks`),
      ]],
      ["Lease", (i) => leaseGauge(i.lease)],
      ["Metadata", metadataChips, "wider"],
      ["Actions", (i) => instanceButtons(i, status), "actions wide"],
    ]),
    footer(instances.length, total, tools(
      query.after && h("a.button", { key: "first", href: hrefWith({}) }, "First page"),
      next && h("a.button", { key: "next", href: hrefWith({ after: next }) }, "Next page")))),
  lapsed && lapsedCard(lapsed, status)];
}

/** @param {Lapsed[]} lapsed @param {Status} status */
const lapsedCard = (lapsed, status) => card("Drained and gone", note("These stay drained if they register again."),
  table(lapsed.slice(0, pageSize), keyText, [
    ["Instance", (l) => [instanceLink(l), note(l.app)]],
    ["Address", (l) => l.address, "wide"],
    ["Set", (l) => [`${since(l.at, status)} ago`, note(`${l.override} by ${cause(l)}`)]],
    ["Ends in", (l) => span((Date.parse(l.until) - Date.parse(status.now)) / 1000), "wide"],
    ["Actions", (l) => lapsedButton(l, status), "actions wide"],
  ]),
  footer(pageSize, lapsed.length));

/** @param {Instance} instance */
export function statusBadge({ status, override, routed, suspect }) {
  if (suspect) return badge("warn", "Suspect");
  if (status === "UP") return routed ? badge("good", "UP") : badge("bad", "UP, not routed");
  if (status === "OUT_OF_SERVICE" && override) return badge("info", "Drained");
  return badge(status === "DOWN" ? "bad" : "warn", status);
}

/** @param {Lease} lease */
export function leaseGauge({ secondsLeft, durationSeconds, renewedSecondsAgo, silent, held }) {
  if (secondsLeft === undefined) return note("mirrored");
  if (held) return [badge("warn", "Held"), note(`silent for ${span(renewedSecondsAgo)}`)];
  return h("span.gauge", { title: `Renewed ${span(renewedSecondsAgo)} ago` },
    meter([[silent ? "warn" : "plain", Math.min(Math.max(secondsLeft / durationSeconds, 0), 1)]]),
    h("span", { class: silent ? "reason" : undefined }, span(secondsLeft), silent && ", silent"));
}

/** The zone has its own column. @param {Instance} instance */
function metadataChips({ metadata = {} }) {
  const pairs = Object.entries(metadata).filter(([key]) => key !== "zone");
  return h("span.chips", {},
    pairs.slice(0, 2).map(([key, value]) => h("span.chip", { title: `${key}=${value}` }, key, " ", h("b", {}, value))),
    pairs.length > 2 && h("span.chip", { title: plural(pairs.length - 2, "more item") }, `+${pairs.length - 2}`));
}
