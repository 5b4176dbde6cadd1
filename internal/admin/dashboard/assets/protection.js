// Whether a service's allow list and rate limit are in force, and the calls that they turn away.

import { get, messageOf } from "./api.js";
import { h } from "./dom.js";
import { clock, number, sentence } from "./format.js";
import { badge, card, footer, note, table, tools } from "./parts.js";
import { refreshNow } from "./route.js";

const refusalsShown = 20;

/** @type {Record<Protection["state"], [Tone, string]>} */
const states = {
  enforced: ["good", "Enforced"], "not-enforced": ["bad", "Not enforced"], "dry-run": ["info", "Dry run"],
  "no-instances": ["plain", "No instances"], "no-rules": ["plain", "No rules"],
};

/** @type {Record<InboundRefusal["reason"], [Tone, string]>} */
const reasons = { "not-allowed": ["bad", "Not allowed"], "over-limit": ["warn", "Over the rate limit"], "would-refuse": ["info", "Would be refused"] };

/**
 * The server dials instances to answer, so a page asks once, and does not wait.
 * @type {{service: string, at: string, answer?: Protection, failure?: string} | undefined}
 */
let check;
addEventListener("hashchange", () => (check = undefined));

/** @param {string} service @param {Status} status */
function startCheck(service, status) {
  const started = { service, at: status.now };
  get("protection", { service }).then((answer) => ({ answer }), (error) => ({ failure: messageOf(error) })).then((outcome) => {
    Object.assign(started, outcome);
    refreshNow();
  });
  return started;
}

/** @param {string} service @param {Status} status */
export function protectionCard(service, status) {
  if (status.notReady) return null;
  if (check?.service !== service) check = startCheck(service, status);
  const { at, answer, failure } = check;
  if (!failure && (!answer || answer.state === "no-rules")) return null;
  return card("Protection",
    tools(answer && badge(...states[answer.state]), note(`as of ${clock(at)}`), h("button", { onClick: () => (check = startCheck(service, status)) }, "Check again")),
    h("div.progress", {}, h("p", {}, answer?.verdict ?? `It could not be checked: ${failure}.`), answer?.state === "dry-run" && answer.gaps.map((gap) => note(sentence(gap)))));
}

/** @param {InboundRefusal[]} [refusals] */
export const refusalCard = (refusals = []) => refusals.length > 0 && card("Calls turned away in the last minute", null,
  table(refusals.slice(0, refusalsShown), (r) => `${r.caller} ${r.app} ${r.reason}`, [
    ["Caller and app", (r) => h("span.pair", {}, h("span.name", {}, r.caller), h("span.note", {}, "→"), h("span.name", {}, r.app))],
    ["Reason", (r) => badge(...reasons[r.reason])],
    ["Calls since the nodes started", (r) => number(r.calls), "number"],
  ]),
  footer(refusalsShown, refusals.length, h("span", {}, "A service's page has its own")));
