// The server's warnings, shown above every page.

import { releaseButton } from "./actions.js";
import { readOnlyNote } from "./confirm.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { banner } from "./parts.js";
import { href } from "./route.js";

const linesShown = 5;

/** @param {Status} status */
export const alerts = (status) => status.warnings.map(({ kind, tone, title, lines, services = [] }) => banner(tone, title, [
  lines.slice(0, linesShown).map((line) => h("div", {}, line)),
  lines.length > linesShown && h("details", {}, h("summary", {}, `and ${number(lines.length - linesShown)} more`), lines.slice(linesShown).map((line) => h("div", {}, line))),
  h("div.links", {},
    services.slice(0, linesShown).map((name) => h("a", { href: href("service", { name }) }, `Open ${name}`)),
    (kind === "cluster problem" || kind === "policy differs") && h("a", { href: href("cluster") }, "See the members"),
    kind === "held" && [h("a", { href: href("instances", { only: "silent" }) }, "See which"), readOnlyNote(status, "release them")]),
], kind === "held" && releaseButton(status)));
