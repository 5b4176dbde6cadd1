import { instanceButtons, lapsedButton } from "./actions.js";
import { get } from "./api.js";
import { callColumns } from "./calls.js";
import { mayAct, readOnlyNote } from "./confirm.js";
import { h } from "./dom.js";
import { cause, eventBadge } from "./events.js";
import { keyText, plural, sentence, since, span } from "./format.js";
import { badge, card, filters, footer, heading, instanceLink, meter, note, nothing, pager, searchBox, table, tools } from "./parts.js";
import { href } from "./route.js";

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

/** @param {Instances} list @param {Query} query @param {Status} status @param {Calls[]} [traffic] By instance. */
export function instanceCard(list, query, status, traffic = []) {
  const calls = new Map(traffic.toReversed().map((row) => [row.instance, row]));
  const { instances, total, lapsed, gone } = list;
  return [card(plural(total, "instance"),
    tools(filters("only", query, [["", "All"], ["unrouted", "Not routed"], ["drained", "Drained"], ["silent", "Silent"]]), searchBox("Search instances", query)),
    instances.length === 0 ? nothing(query.search || query.only ? "No instance matches." : "No instance is registered.") : table(instances, keyText, [
      ...identityColumns,
      ["Lease", (i) => leaseGauge(i)],
      ...(calls.size > 0 ? callColumns((/** @type {Instance} */ i) => calls.get(i.id)) : []),
      instances.some((i) => i.metadata) && ["Metadata", metadataChips, "wider"],
      mayAct(status) && ["Actions", (i) => instanceButtons(i, status), "actions"],
    ]),
    pager(instances.length, list, query),
    !mayAct(status) && h("footer", {}, readOnlyNote(status, "drain or evict"))),
  gone && goneCard(gone, status),
  lapsed && lapsedCard(lapsed, status)];
}

/** @type {[string, (instance: Instance) => Child][]} */
const identityColumns = [
  ["Instance", (i) => [instanceLink(i), note(i.app)]],
  ["Status", (i) => [
    statusBadge(i),
    i.overridden && note(`by ${cause(i.overridden)}`),
    i.reason && i.status === "UP" && h("div.reason", {}, sentence(i.reason)),
    i.suspect && h("div.reason", {}, `${sentence(i.suspect)}, so proxies call it only ${i.avoided ? "as a last resort" : "while it answers their checks"}`),
  ]],
  ["Address", (i) => [h("span.address", { title: i.address }, i.address), i.zone && note(i.zone)]],
];

/** The first few instances that a search finds. @param {Instances} list @param {string} search @param {Status} status */
export const matchingInstances = ({ instances, total, gone }, search, status) => [
  total > 0 && card("Instances that match", null, table(instances, keyText, identityColumns),
    footer(instances.length, total, h("a", { href: href("instances", { search }) }, "See all"))),
  gone && goneCard(gone, status),
];

/** @param {RegistryEvent[]} gone @param {Status} status */
const goneCard = (gone, status) => card("No longer registered", null, table(gone, keyText, [
  ["Instance", (e) => [instanceLink(e), note(e.app)]],
  ["Event", (e) => [eventBadge(e), note(`${since(e.at, status)} ago, by ${cause(e)}`)]],
  ["Address", (e) => e.address],
]));

/** @param {Lapsed[]} lapsed @param {Status} status */
const lapsedCard = (lapsed, status) => card("Drained and gone", note("These stay drained if they register again."),
  table(lapsed.slice(0, pageSize), keyText, [
    ["Instance", (l) => [instanceLink(l), note(l.app)]],
    ["Set", (l) => [`${since(l.at, status)} ago`, note(`${l.override} by ${cause(l)}`)]],
    ["Address", (l) => l.address],
    ["Ends in", (l) => span((Date.parse(l.until) - Date.parse(status.now)) / 1000)],
    mayAct(status) && ["Actions", (l) => lapsedButton(l, status), "actions"],
  ]),
  footer(pageSize, lapsed.length));

/** @param {Instance} instance */
export function statusBadge({ status, override, routed, suspect }) {
  if (suspect) return badge("warn", "Suspect");
  if (status === "UP") return routed ? badge("good", "UP") : badge("bad", "UP, not routed");
  if (status === "OUT_OF_SERVICE" && override) return badge("info", "Drained");
  return badge(status === "DOWN" ? "bad" : "warn", status);
}

/** @param {Instance} instance */
export function leaseGauge({ imported, lease: { secondsLeft, durationSeconds, renewedSecondsAgo, silent, held } }) {
  if (imported) return note(`from ${sentence(imported)}`);
  if (secondsLeft === undefined) return note("mirrored");
  if (held) return [badge("warn", "Held"), note(`silent for ${span(renewedSecondsAgo)}`)];
  return h("span.gauge", { title: `Renewed ${span(renewedSecondsAgo)} ago` },
    meter([[silent ? "warn" : "plain", Math.min(Math.max(secondsLeft / durationSeconds, 0), 1)]]),
    h("span", { class: silent ? "reason" : undefined }, span(secondsLeft), silent && ", silent"));
}

/** The zone has its own column. @param {Instance} instance */
function metadataChips({ metadata = {} }) {
  const pairs = Object.entries(metadata).filter(([key]) => key !== "zone");
  return pairs.length > 0 && h("span.chips", {},
    pairs.slice(0, 2).map(([key, value]) => h("span.chip", { title: `${key}=${value}` }, key, " ", h("b", {}, value))),
    pairs.length > 2 && h("span.chip", { title: plural(pairs.length - 2, "more item") }, `+${pairs.length - 2}`));
}
