// What is wrong with the node, shown above every page.

import { releaseButton } from "./actions.js";
import { h } from "./dom.js";
import { number, plural, sentence, since } from "./format.js";
import { banner } from "./parts.js";
import { href } from "./route.js";

const problemsShown = 10;

/** @template T @param {T[]} problems @param {(problem: T) => Child} line */
const firstFew = (problems, line) => [
  problems.slice(0, problemsShown).map((problem) => h("div", {}, line(problem))),
  problems.length > problemsShown && h("div", {}, `and ${number(problems.length - problemsShown)} more`),
];

/** @param {Status} status */
export function alerts(status) {
  const { cluster, configProblems, emptySubsets, selfPreservation: guard } = status;
  const names = (/** @type {Member[]} */ members) => h("a", { href: href("cluster") }, members.map((m) => m.name).join(", "));
  const unhealthy = cluster.members.filter((m) => m.problem);
  const differing = cluster.members.filter((m) => m.policyDiffers);
  return [
    status.notReady && banner("info", "This node is not serving yet", `${sentence(status.notReady)}. What is listed here may be incomplete.`),
    status.storeProblem && banner("bad", "Changes are not reaching the disk", `Registrations are served from memory. ${sentence(status.storeProblem)}`),
    cluster.problem && banner("bad", "This node's copy may be out of date",
      [sentence(cluster.problem), cluster.syncedAt && `. It was last in sync ${since(cluster.syncedAt, status)} ago.`]),
    (guard.on || guard.held > 0) && banner("warn", guard.on ? "Self-preservation is on" : "Self-preservation is holding leases", [
      h("div", {}, `${number(guard.fallen)} of ${plural(guard.total, "lease")} have fallen silent. `,
        h("a", { href: href("instances", { only: "silent" }) }, "See which")),
      guard.holds.map((hold) => h("div", {}, `${number(hold.leases)} held: ${hold.explanation}.`)),
    ], releaseButton(status)),
    configProblems.length > 0 && banner("warn", "Part of the configuration is not in force",
      firstFew(configProblems, (p) => [h("code", {}, p.file, p.line && `:${p.line}`), " ", p.field && `${p.field}: `, p.message])),
    emptySubsets.length > 0 && banner("warn", "A route leads to a subset with no instance",
      firstFew(emptySubsets, (e) => [`Subset ${e.subset} of `, h("a", { href: href("service", { name: e.service }) }, e.service), ` is empty, so ${e.effect}.`])),
    !cluster.problem && unhealthy.length > 0 && banner("warn", "Not every member is healthy", firstFew(unhealthy, (m) => [names([m]), `: ${m.problem}`])),
    differing.length > 0 && banner("warn", "The policy differs between nodes", ["A proxy's configuration depends on the node that it reaches. Not the same as here: ", names(differing)]),
  ];
}
