import { h } from "./dom.js";
import { number, plural, sentence, since } from "./format.js";
import { badge, card, heading, note, nothing, serviceLink, table } from "./parts.js";

const modes = {
  single: "One node, which keeps the registry in its data directory.",
  etcd: "Interchangeable nodes, which keep the registry in etcd.",
  peer: "Peers, which copy each write to one another by Eureka's replication protocol.",
  mirror: "A mirror, which follows another Eureka server and passes writes on to it.",
};

/** @type {Page} */
export const clusterPage = async () => (status) => {
  const { mode, syncedAt, members } = status.cluster;
  /** @type {Member} */
  const self = {
    name: status.node, url: "", version: status.version, policyDigest: status.policyDigest, instances: status.instances,
    proxies: status.proxies, problem: status.notReady ?? status.storeProblem,
  };
  return [
    heading("Cluster", [modes[mode], syncedAt && ` Last in sync ${since(syncedAt, status)} ago.`]),
    card("Members", null, table([self, ...members], (m) => m.url, [
      ["Node", (m) => [h("span.name", {}, m.name), note(m === self ? `this node, up ${since(status.startedAt, status)}` : m.url !== m.name && m.url)]],
      ["Health", (m) => (m.problem ? [badge("bad", "Unhealthy"), h("div.reason", {}, sentence(m.problem))] : badge("good", "Healthy"))],
      members.length > 0 && ["Last contact", (m) => m !== self && (m.lastContact ? `${since(m.lastContact, status)} ago` : "never"), "wide"],
      ["Version", (m) => (m.foreign ? "Eureka" : m.version), "wide"],
      ["Instances", (m) => m.version && number(m.instances), "wide"],
      ["Proxies", (m) => m.version && tally(m.proxies, "in sync"), "wide"],
      ["Policy", (m) => [m.policyDigest && h("code", {}, m.policyDigest), " ", m.policyDiffers && badge("warn", "Differs")]],
    ])),
    status.views.map(viewCard),
  ];
};

/** @param {Tally} counts @param {string} settled */
const tally = ({ inSync, behind, rejecting }, settled) => [
  `${number(inSync)} ${settled} `,
  behind > 0 && badge("warn", `${number(behind)} behind`),
  rejecting > 0 && badge("bad", `${number(rejecting)} rejecting`),
];

/** @param {MigrationView} view */
const viewCard = ({ name, callers, services }) => card(`Migration view: ${name}`, note(`fetched by ${plural(callers, "caller")}`),
  !services?.length ? nothing("No service is moved in this view.") : table(services, (s) => s.name, [
    ["Service", (s) => serviceLink(s.name)],
    ["State", (s) => [badge(s.problem ? "warn" : "info", sentence(s.state)), s.problem && h("div.reason", {}, sentence(s.problem))]],
    ["Sidecar port", (s) => s.port, "wide"],
    ["Sidecars", (s) => tally(s.sidecars, "listening")],
  ]));
