// How reported calls are shown, wherever they are.

import { h } from "./dom.js";
import { latency, number, percent, plural, rate, sentence } from "./format.js";
import { badge, banner, note } from "./parts.js";
import { href } from "./route.js";

/** @type {Record<Calls["health"], Tone>} */
export const callTones = { ok: "good", degraded: "warn", failing: "bad" };

/** @param {number | undefined} milliseconds */
export const millis = (milliseconds) => (milliseconds ? latency(milliseconds / 1000) : "–");

/** @param {Calls} calls */
export const figuresText = (calls) => [rate(calls.rate), percent(calls.errors), calls.p99Ms && millis(calls.p99Ms)].filter(Boolean).join(" · ");

/** @param {Calls} calls */
export const isEncrypted = ({ succeeded, encrypted }) => succeeded > 0 && encrypted === succeeded;

/** A proxy that reports no latency does not report encryption either. @param {Calls} calls */
export function encryption(calls) {
  if (isEncrypted(calls)) return badge("good", "Yes");
  if (calls.encrypted) return badge("warn", `${percent(calls.encrypted / calls.succeeded)} of calls`);
  return calls.p50Ms ? "No" : "Not known";
}

/** @param {Calls} calls */
export const callsVerdict = ({ health, trouble }) =>
  [badge(callTones[health], health === "ok" ? "OK" : sentence(health)), trouble && h("div.reason", {}, sentence(trouble))];

/**
 * The columns for rate, errors and latency. They are blank where no call is reported.
 * @template T
 * @param {(row: T) => Calls | undefined} callsOf
 * @param {("p50" | "p95" | "p99")[]} [percentiles]
 * @returns {Column<T>[]}
 */
export function callColumns(callsOf, percentiles = ["p99"]) {
  /** @param {string} title @param {(calls: Calls) => Child} cell @returns {Column<T>} */
  const column = (title, cell) => [title, (row) => {
    const calls = callsOf(row);
    return calls && cell(calls);
  }, "number"];
  return [
    column("Rate", (calls) => rate(calls.rate)),
    column("Errors", (calls) => h("span", { class: calls.health === "ok" ? undefined : `ink ${callTones[calls.health]}` }, percent(calls.errors))),
    ...percentiles.map((name) => column(name, (calls) => millis(calls[`${name}Ms`]))),
  ];
}

/** Says what a table of traffic leaves out. @param {Traffic} traffic */
export const blindSpots = ({ proxies, unanswered }) => [
  unanswered?.map(({ node, reason }) => banner("warn", `${node} did not answer, so its traffic is missing`, reason)),
  proxies.notReporting > 0 && h("div", { key: "silent" }, note(
    `Calls through ${number(proxies.notReporting)} of ${plural(proxies.reporting + proxies.notReporting, "proxy")} are not reported. `,
    h("a", { href: href("proxies") }, "See why"))),
];
