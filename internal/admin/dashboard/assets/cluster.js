import { getIfReady } from "./api.js";
import { h } from "./dom.js";
import { number, plural, sentence, since } from "./format.js";
import { badge, banner, card, facts, heading, note, nothing, serviceLink, table } from "./parts.js";

const modes = {
  single: "One node, which keeps the registry in its data directory.",
  etcd: "Interchangeable nodes, which keep the registry in etcd.",
  peer: "Peers, which copy each write to one another by Eureka's replication protocol.",
  mirror: "A mirror, which follows another Eureka server and passes writes on to it.",
};

/** @type {Record<Tone, string>} */
const healths = { good: "Healthy", warn: "Not ready", bad: "Unhealthy", info: "Unknown", plain: "Unknown" };

/** @type {Page} */
export async function clusterPage() {
  const migration = await getIfReady("migration");
  return (status) => [
    heading("Cluster", modes[status.cluster.mode]),
    card("Members", null, memberTable(status)),
    migration && migration.views.length > 0 && [
      migration.problems.length > 0 && banner("warn", "The migration needs attention", migration.problems.map((problem) => h("div", {}, problem))),
      migration.views.map(viewCard),
    ],
    card("Status", null, facts(status.facts.map(({ name, text }) => [name, text]))),
  ];
}

/** @param {Status} status */
function memberTable(status) {
  const { cluster: { members }, verdicts } = status;
  /** @type {Member} */
  const self = { name: status.node, url: "", version: status.version, policyDigest: status.policyDigest, instances: status.instances, proxies: status.proxies };
  return table([self, ...members], (m) => m.url, [
    ["Node", (m) => [h("span.name", {}, m.name), note(m === self ? `this node, up ${since(status.startedAt, status)}` : m.url !== m.name && m.url)]],
    ["Health", (m) => {
      const { tone, text } = m === self ? verdicts.node : verdicts.members[m.url];
      return [badge(tone, healths[tone]), tone !== "good" && h("div.reason", {}, sentence(text))];
    }],
    members.length > 0 && ["Last contact", (m) => m !== self && (m.lastContact ? `${since(m.lastContact, status)} ago` : "never")],
    ["Version", (m) => (m.foreign ? "Eureka" : m.version)],
    ["Instances", (m) => m.version && number(m.instances)],
    ["Proxies", (m) => m.version && tally(m.proxies, "in sync")],
    ["Policy", (m) => m.policyDigest && [h("code", {}, m.policyDigest), " ", m.policyDiffers && badge("warn", "Differs")]],
  ]);
}

/** @param {Tally} counts @param {string} settled */
const tally = ({ inSync, behind, rejecting }, settled) => [
  `${number(inSync)} ${settled} `,
  behind > 0 && badge("warn", `${number(behind)} behind`),
  rejecting > 0 && badge("bad", `${number(rejecting)} rejecting`),
];

/** @param {MigrationView} view */
const viewCard = ({ name, callers, services }) => card(`Migration view: ${name}`, note(`fetched by ${plural(callers?.length ?? 0, "caller")}, over all nodes`),
  !services?.length ? nothing("No service is moved in this view.") : table(services, (s) => `${s.name} ${s.port}`, [
    ["Service", (s) => serviceLink(s.name)],
    ["State", (s) => [badge(s.reason ? "warn" : "info", sentence(s.state)), s.reason && h("div.reason", {}, sentence(s.reason))]],
    ["Sidecar port", (s) => s.port],
    ["Sidecars", ({ sidecars }) => tally({ inSync: sidecars.accepted, behind: sidecars.pending, rejecting: sidecars.rejecting }, "listening")],
  ]));
