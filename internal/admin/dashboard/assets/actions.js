// The changes that an operator can make to instances. Each is sent with the conditions under which it was agreed to.

import { get, getStatus, post } from "./api.js";
import { actionButton } from "./confirm.js";
import { h } from "./dom.js";
import { keyText, plural } from "./format.js";

/** @param {"drain" | "undrain" | "evict"} route @param {Key} key @param {Query} [conditions] */
const change = (route, { app, id }, conditions) => async () => {
  const { result, unserved } = await post(route, { app, id, ...conditions });
  return result + (unserved.length ? ` No endpoint is left in ${unserved.join(", ")}.` : "");
};

/** @param {"drain" | "evict"} route @param {Instance} instance @returns {Pick<Question, "subject" | "warning" | "run">} */
const removal = (route, instance) => ({
  subject: keyText(instance),
  warning: instance.lastIn && `It is the last endpoint of ${instance.lastIn.join(", ")}. Without it, proxies answer 503.`,
  run: change(route, instance, { keepLast: String(!instance.lastIn) }),
});

/** @param {Instance} instance @returns {Question} */
const drain = (instance) => ({
  ...removal("drain", instance), label: "Drain", danger: Boolean(instance.lastIn),
  effect: "Proxies stop sending it new requests at once, and callers that poll Eureka within about a minute. It stays drained until it is undrained, cancels, or has not been heard for a day.",
});

/** @param {Instance} instance @returns {Question} */
const evict = (instance) => ({
  ...removal("evict", instance), label: "Evict", danger: true,
  effect: "Its lease ends now. If it is still alive it registers again, undrained, at its next heartbeat: to keep traffic from a live instance, drain it.",
});

/** @param {Key} key @param {string} effect @returns {Question} */
const undrain = (key, effect) => ({ label: "Undrain", subject: keyText(key), effect, run: change("undrain", key) });

/** @param {(instance: Instance) => Question} ask @param {Instance} instance @param {Status} status */
const removalButton = (ask, instance, status) => actionButton(status, ask(instance), async () => {
  const { instances } = await get("instances", { app: instance.app, search: keyText(instance), limit: "10" });
  const latest = instances.find(({ id }) => id === instance.id);
  return latest ? ask(latest) : { ...ask(instance), warning: "It is no longer registered.", run: undefined };
});

/** @param {Lapsed} lapsed @param {Status} status */
export const lapsedButton = (lapsed, status) =>
  h("div.tools", {}, actionButton(status, undrain(lapsed, "Its override is removed, so it gets traffic if it registers again.")));

/** @param {Instance} instance @param {Status} status */
export const instanceButtons = (instance, status) => h("div.tools", {},
  instance.override
    ? actionButton(status, undrain(instance, `Its override is removed and its own status, ${instance.ownStatus}, counts again.`))
    : removalButton(drain, instance, status),
  !instance.imported && removalButton(evict, instance, status));

/** @param {Status} status @returns {Question} */
function release({ selfPreservation: { held, silent } }) {
  async function run() {
    const { evicted, unanswered } = await post("release", { atMost: String(held) });
    const done = `Evicted ${plural(evicted, "held lease")}.`;
    if (unanswered.length) throw new Error(`${done} These nodes did not answer, and may still hold theirs: ${unanswered.map((u) => u.node).join(", ")}.`);
    return done;
  }
  return {
    label: "Release", subject: plural(held, "held lease"), danger: true, run: held + silent > 0 ? run : undefined,
    warning: held + silent === 0 ? "No lease is held or silent any more."
      : silent > held ? `This also lets ${plural(silent - held, "other silent lease")} run out, with no hold.` : undefined,
    effect: "Every node evicts the held leases now. If the instances are alive and only cut off from the registry, their services lose those endpoints.",
  };
}

/** @param {Status} status */
export const releaseButton = (status) => actionButton(status, release(status), async () => release(await getStatus()));
