import { get } from "./api.js";
import { h } from "./dom.js";
import { clock, plural, sentence, since } from "./format.js";
import { badge, card, heading, instanceLink, note, nothing, searchBox, table } from "./parts.js";

const eventsShown = 200;

/** @type {Record<string, Tone | undefined>} */
const tones = { registered: "good", resumed: "good", undrained: "good", drained: "info", overridden: "info", "policy-changed": "info", "fell-silent": "warn", expired: "bad", evicted: "bad" };

/** @param {RegistryEvent} event */
const kind = (event) => (event.subject ? "Policy" : sentence(event.kind.replace("-", " ")));

/** @param {RegistryEvent} event */
const subject = (event) => (event.subject ? h("span.name", {}, event.subject) : instanceLink(event));

/** @param {RegistryEvent} event */
export const eventBadge = (event) => badge(tones[event.kind] ?? "plain", kind(event));

/** @param {Cause} cause */
export const cause = ({ source, by, from }) => [source, by, from && `at ${from}`].filter(Boolean).join(" ");

/** @type {Page} */
export async function eventsPage(query) {
  const { events } = await get("events", { search: query.search ?? "", limit: String(eventsShown) });
  return () => [
    heading("Events", "What this node has seen happen to instances and to the policy, newest first."),
    card(plural(events.length, "event"), searchBox("Search events", query),
      events.length === 0 ? nothing(query.search ? "No event matches." : "Nothing has happened yet.") : table(events.toReversed(), (e) => e.at, [
        ["Time", (e) => h("time", { dateTime: e.at, title: new Date(e.at).toLocaleString() }, clock(e.at))],
        ["Event", eventBadge],
        ["Subject", (e) => [subject(e), note(e.detail ?? `${e.app} ${e.address}`)]],
        ["Status after", (e) => e.status],
        ["By", cause],
      ]),
      events.length === eventsShown && h("footer", {}, `Showing the latest ${eventsShown}. A search looks further back.`)),
  ];
}

/** @param {RegistryEvent[]} events @param {Status} status */
export function eventFeed(events, status) {
  if (events.length === 0) return nothing("Nothing has happened since this node started.");
  return h("ol.feed", {}, events.toReversed().map((e) => h("li", { key: e.at },
    h("span.dot", { class: tones[e.kind] ?? "plain" }, kind(e)),
    h("time.note", { dateTime: e.at, title: new Date(e.at).toLocaleString() }, `${since(e.at, status)} ago`),
    h("div", {}, subject(e), e.source === "operator" && note(`by ${cause(e)}`)))));
}
