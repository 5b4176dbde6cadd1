import { get, getIfReady, post } from "./api.js";
import { millis } from "./calls.js";
import { actionButton, readOnlyNote } from "./confirm.js";
import { h } from "./dom.js";
import { number, percent, sentence, span } from "./format.js";
import { badge, card, footer, heading, meter, note, nothing, searchBox, serviceLink, table, tools } from "./parts.js";
import { href } from "./route.js";

const cardsShown = 20;

/** @type {Record<string, Tone | undefined>} */
const roleTones = { new: "info", "rolled-back": "bad" };

/** @type {Record<RolloutAction, {effect: string, danger?: boolean}>} */
const actions = {
  promote: { effect: "This version becomes the stable one now, whatever the evidence says." },
  abort: { effect: "This version is rolled back now, whatever the evidence says. It gets calls only if no old instance is left.", danger: true },
  retry: { effect: "This version goes on trial again, from the first step." },
};

/** @param {string} version */
export const versionName = (version) => version || "no version";

/** @type {Page} */
export async function rolloutsPage(query) {
  const rollouts = (await getIfReady("rollouts"))?.rollouts;
  if (!rollouts) return () => heading("Rollouts", "They are not known until this node is ready.");
  const matching = rollouts.filter(({ service }) => service.includes((query.search ?? "").trim().toLowerCase()));
  return (status) => [
    heading("Rollouts", "Each new version, and how its calls compare with the old one's.", rollouts.length > 0 && searchBox("Search rollouts", query)),
    rollouts.length === 0
      ? h("section.card.way", {}, h("h2", {}, "No service has a rollout"),
        h("p.note", {}, "With this in the config file, instances that register with a new version get a small share of the calls, until they have shown that they work:"),
        h("pre", { tabIndex: 0 }, "services:\n  orders:\n    rollout: {by: version}"))
      : matching.length === 0 && nothing("No rollout matches."),
    matching.slice(0, cardsShown).map((rollout) => rolloutCard(rollout, status)),
    matching.length > cardsShown && h("div.card", {}, footer(cardsShown, matching.length)),
  ];
}

/** @param {Rollout} rollout */
const verdictBadge = ({ tone, verdict }) => badge(tone, sentence(verdict));

/** @param {Rollout} rollout */
const change = ({ state, from, version }) => [from?.map(versionName).join(", "), state !== "steady" && versionName(version)].filter(Boolean).join(" → ");

/** The rollouts that are under way or have lately gone wrong. @param {Rollout[]} rollouts */
export function activeRollouts(rollouts) {
  const active = rollouts.filter((r) => r.state === "in-progress" || r.versions?.some((v) => v.role === "rolled-back"));
  return active.length > 0 && card("Rollouts", h("a", { href: href("rollouts") }, "See the evidence"),
    h("ol.briefs", {}, active.slice(0, 5).map((r) => h("li", { key: r.service },
      h("div.heading", {}, h("span", {}, serviceLink(r.service), " ", h("bdi.note", {}, change(r))), verdictBadge(r)), note(r.reason)))),
    footer(5, active.length, h("span")));
}

/** @param {Rollout} rollout @param {Status} status */
export const rolloutCard = (rollout, status) => h("section.card.rollout", { key: `rollout ${rollout.service}`, "aria-label": `Rollout of ${rollout.service}` },
  h("header", {},
    tools(h("h2", {}, "Rollout of ", serviceLink(rollout.service)), h("bdi.note", {}, change(rollout)), verdictBadge(rollout)),
    buttons(rollout, status)),
  h("div.progress", {},
    h("p", {}, rollout.reason),
    rollout.state !== "steady" && steps(rollout)),
  h("div.halves", {},
    rollout.state !== "steady" && evidence(rollout),
    rollout.versions?.length ? versions(rollout.versions) : null));

/** @param {Rollout} rollout @param {Status} status */
function buttons(rollout, status) {
  const offered = rollout.actions ?? [];
  return offered.length > 0 && (readOnlyNote(status, offered.join(" or ")) || tools(offered.map((action) => overrule(action, rollout, status))));
}

/** @param {RolloutAction} action @param {Rollout} rollout @param {Status} status */
function overrule(action, { service, version }, status) {
  /** @type {Question} */
  const question = {
    ...actions[action], label: sentence(action), subject: `${versionName(version)} of ${service}`,
    async run() {
      const after = await post(`rollout/${action}`, { service, version });
      return `${service}: ${after.verdict}. ${after.reason}`;
    },
  };
  return actionButton(status, question, async () => {
    const now = await get("rollout", { service });
    return now.version === version && now.actions?.includes(action) ? question : { ...question, warning: `The rollout has moved on. ${now.reason}`, run: undefined };
  });
}

/** @param {Rollout} rollout */
function steps({ steps: shares, step = 0, state, tone, secondsAgo }) {
  const current = state === "promoted" ? shares.length : step - 1;
  return h("ol.stages", {}, [...shares, 100].map((share, i) =>
    h("li", { class: i === current ? tone : i < current ? "info" : "ahead", "aria-current": i === current ? "step" : undefined },
      `${share}%`, i === current && h("span.note", {}, state === "in-progress" ? ` for ${span(secondsAgo)}` : ` ${span(secondsAgo)} ago`))));
}

/** @param {Rollout} rollout */
function evidence({ evidence: sides, version, from }) {
  const rows = [{ side: "New", name: versionName(version), ...sides.new }, { side: "Old", name: from?.map(versionName).join(", "), ...sides.old }];
  return table(rows, (row) => row.side, [
    ["Evidence", (row) => [h("span.name", {}, row.side), note(row.name)]],
    ["Calls", (row) => (row.calls ? [`${number(row.failed)} of ${number(row.calls)} failed`, row.cause && h("div.reason", {}, sentence(row.cause))] : "No calls")],
    ["Errors", (row) => (row.calls ? percent(row.failed / row.calls) : "–"), "number"],
    ["p50", (row) => millis(row.p50Ms), "number"],
    ["p95", (row) => millis(row.p95Ms), "number"],
  ]);
}

/** @param {RolloutVersion[]} running */
const versions = (running) => table(running, (v) => v.version, [
  ["Running", (v) => [h("span.name", {}, versionName(v.version)), note(v.role.replace("-", " "))]],
  ["Share of calls", (v) => h("span.gauge", {}, meter([[roleTones[v.role] ?? "plain", v.percent / 100]]), h("span", {}, percent(v.percent / 100)))],
  ["Instances", (v) => number(v.instances), "number"],
]);
