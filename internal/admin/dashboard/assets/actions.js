// The buttons that change something, each behind a confirmation.

import { messageOf, post } from "./api.js";
import { byId, h, render } from "./dom.js";
import { keyText, plural } from "./format.js";
import { refreshNow } from "./route.js";

/** @typedef {{label: string, subject: string, effect: string, danger?: boolean, run: () => Promise<string>}} Action */

let toastTimer = 0;

/** @param {string} text */
function toast(text) {
  render(text, byId("toast"));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(null, byId("toast")), 6000);
}

/** @param {Action} action @param {string} [failure] */
function confirm(action, failure) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("confirm"));
  let running = false;
  async function proceed() {
    if (running) return;
    running = true;
    try {
      toast(await action.run());
      dialog.close();
    } catch (error) {
      confirm(action, messageOf(error));
    }
    refreshNow();
  }
  render([
    h("h2", { id: "confirm-title" }, `${action.label} `, h("bdi", {}, action.subject), "?"),
    h("p", {}, action.effect),
    failure && h("p.failure", { role: "alert" }, failure),
    h("div.tools", {},
      h("button", { autofocus: true, onClick: () => dialog.close() }, "Cancel"),
      h("button", { class: action.danger ? "danger" : "primary", onClick: proceed }, action.label)),
  ], dialog);
  if (!dialog.open) dialog.showModal();
}

/** An anonymous caller may try, since the browser then asks for credentials. @param {Action} action @param {Status} status */
function button(action, status) {
  const barred = !status.caller.mayOperate && Boolean(status.caller.name);
  return h("button", {
    disabled: barred, title: barred ? "This needs the operate role" : undefined, "aria-label": `${action.label} ${action.subject}`,
    onClick: () => confirm(action),
  }, action.label);
}

/** @param {Key} key @param {Status} status @returns {(label: string, effect: string, danger?: boolean) => Child} */
const changeButton = (key, status) => (label, effect, danger) => button({
  label, subject: keyText(key), effect, danger,
  async run() {
    const { unserved } = await post(label.toLowerCase(), { app: key.app, id: key.id });
    return `${label}ed ${keyText(key)}.${unserved?.length ? ` No endpoint is left in ${unserved.join(", ")}.` : ""}`;
  },
}, status);

/** @param {Lapsed} lapsed @param {Status} status */
export const lapsedButton = (lapsed, status) =>
  h("div.tools", {}, changeButton(lapsed, status)("Undrain", "Its override is removed, so it gets traffic if it registers again."));

/** @param {Instance} instance @param {Status} status */
export function instanceButtons(instance, status) {
  const change = changeButton(instance, status);
  return h("div.tools", {},
    instance.override
      ? change("Undrain", `Its override is removed and its own status, ${instance.ownStatus}, counts again.`)
      : change("Drain", "Proxies stop sending it new requests at once, and callers that poll Eureka within about a minute. It stays drained until it is undrained, cancels, or has not been heard for a day."),
    change("Evict", "Its lease ends now. If it is still alive it registers again, undrained, at its next heartbeat: to keep traffic from a live instance, drain it.", true));
}

/** @param {Status} status */
export const releaseButton = (status) => button({
  label: "Release", subject: plural(status.selfPreservation.held, "held lease"), danger: true,
  effect: "Every node evicts them now, and lets other silent leases expire on time. If the instances are alive and only cut off from the registry, their services lose those endpoints.",
  async run() {
    const { evicted = 0, unanswered = [] } = await post("release", {});
    const done = `Evicted ${plural(evicted, "held lease")}.`;
    if (unanswered.length) throw new Error(`${done} These nodes did not answer, and may still hold theirs: ${unanswered.map((u) => u.node).join(", ")}.`);
    return done;
  },
}, status);
