// The dialog that stands between a button and a change.

import { messageOf } from "./api.js";
import { byId, h, render } from "./dom.js";
import { sentence } from "./format.js";
import { banner } from "./parts.js";
import { refreshNow } from "./route.js";

let toastTimer = 0;

/** @param {string} text */
function toast(text) {
  render(text, byId("toast"));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(null, byId("toast")), 8000);
}

/** Counts the dialogs that have been opened, so that one that has been closed never draws over the next. */
let opened = 0;

/**
 * Asks until the dialog closes, and keeps the question current meanwhile.
 * @param {Question} question
 * @param {() => Promise<Question>} [update]
 */
async function confirm(question, update) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("confirm"));
  const turn = ++opened;
  const isOpen = () => dialog.open && turn === opened;
  let failure = "";
  let running = false;

  async function proceed() {
    if (running || !question.run) return;
    const outcome = question.run();
    [running, failure] = [true, ""];
    draw();
    try {
      toast(await outcome);
      if (isOpen()) dialog.close();
    } catch (error) {
      failure = sentence(messageOf(error));
      if (!isOpen()) toast(failure);
    }
    running = false;
    draw();
    refreshNow();
  }
  const draw = () => turn === opened && render([
    h("h2", { id: "confirm-title" }, `${question.label} `, h("bdi", {}, question.subject), "?"),
    h("div", { role: "status" }, question.warning && banner("warn", question.warning)),
    h("p", {}, question.run && question.effect),
    h("p.failure", { role: "alert" }, failure),
    h("div.tools", {},
      h("button", { autofocus: true, onClick: () => dialog.close() }, running ? "Close" : "Cancel"),
      question.run && h("button", { class: question.danger ? "danger" : "primary", "aria-disabled": running, onClick: proceed },
        running ? "Waiting for the server…" : question.label)),
  ], dialog);

  draw();
  dialog.showModal();
  while (update && isOpen()) {
    // The page behind the dialog reports an outage.
    const latest = await update().catch(() => question);
    if (!running) question = latest;
    draw();
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

/** An anonymous caller may try, since the browser then asks for credentials. @param {Status} status */
export const mayAct = ({ caller }) => caller.mayOperate || !caller.name;

/** Stands in for the buttons that a reader does not get. @param {Status} status @param {string} actions */
export const readOnlyNote = (status, actions) =>
  !mayAct(status) && h("span.note", {}, `To ${actions}, sign in with the operate role. `, h("bdi", {}, status.caller.name), " may only read.");

/** @param {Status} status @param {Question} question @param {() => Promise<Question>} [update] */
export const actionButton = (status, question, update) =>
  mayAct(status) && h("button", { "aria-label": `${question.label} ${question.subject}`, onClick: () => confirm(question, update) }, question.label);
