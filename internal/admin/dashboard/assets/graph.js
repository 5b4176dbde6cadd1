// The graph of services: all of it while that is legible, and otherwise one service and its neighbours.

import { get } from "./api.js";
import { callTones, figuresText, isEncrypted } from "./calls.js";
import { h } from "./dom.js";
import { number, plural } from "./format.js";
import { around, layered } from "./layout.js";
import { href } from "./route.js";

/** Beyond these the whole graph is a tangle. */
const mostServices = 30;
const mostLinks = 60;

/** Sizes in pixels. */
const box = { height: 52, narrowest: 150, widest: 230, gap: 12, pass: 4 };
const narrowestGutter = 48;
const arrow = 7;

/**
 * Fetches every link only where they may all be drawn. With no focus, it picks the service that most needs a look.
 * @param {string} [chosen]
 * @returns {Promise<Graph>}
 */
export async function loadGraph(chosen = "") {
  const services = await get("traffic", { by: "service" });
  const focus = chosen || pickFocus(services.rows);
  const isFew = !chosen && services.rows.length <= mostServices;
  const tables = await Promise.all((isFew ? [{}] : /** @type {Query[]} */ ([{ service: focus }, { caller: focus }])).map((filter) => get("traffic", { by: "caller", ...filter })));
  const inbound = tables[0].rows.filter((calls) => calls.service === focus);
  const outbound = tables[tables.length - 1].rows.filter((calls) => calls.caller === focus && calls.service !== focus);
  return { services, focus, inbound, outbound, all: isFew ? tables[0].rows : undefined, refusals: chosen ? tables[0].refusals : services.refusals };
}

let picked = "";

/** Keeps its last pick until another service is less healthy, so that the picture does not jump. @param {Calls[]} rows */
function pickFocus(rows) {
  const [first] = mostNotable(rows, 1);
  if (rows.find((row) => row.service === picked)?.health !== first?.health) picked = first?.service ?? "";
  return first ? picked : "";
}

/** The least healthy and then the busiest, in the server's order. @param {Calls[]} rows @param {number} limit */
export function mostNotable(rows, limit) {
  const worstFirst = ["failing", "degraded", "ok"];
  const chosen = new Set(rows.toSorted((a, b) => worstFirst.indexOf(a.health) - worstFirst.indexOf(b.health) || b.rate - a.rate).slice(0, limit));
  return rows.filter((row) => chosen.has(row));
}

/** The room inside a card that spans the page. */
function availableWidth() {
  const page = Math.min(document.documentElement.clientWidth, 1320);
  return page - 2 * 24 - 2 * 17;
}

/** @param {number} columns */
const fits = (columns) => columns * box.narrowest + (columns - 1) * narrowestGutter <= availableWidth();

/** The layout of every link, if there is room for it. @param {Graph} graph @param {number} [rows] The most services in a column. */
export function wholeLayout({ all = [] }, rows = mostServices) {
  const edges = all.filter((calls) => calls.caller !== calls.service);
  if (edges.length === 0 || edges.length > mostLinks) return undefined;
  const layout = layered(edges);
  const sizes = layout.columns.map((slots) => slots.filter((slot) => slot.name !== undefined).length);
  return fits(Math.max(sizes.length, 3)) && Math.max(...sizes) <= rows ? layout : undefined;
}

/**
 * @param {Graph} graph
 * @param {number} neighbours The most to show on each side of a focus.
 * @param {Layout} [whole] Shown in place of the focus.
 */
export function graphView(graph, neighbours, whole) {
  const { services, focus, inbound, outbound } = graph;
  const totals = new Map(services.rows.map((row) => [row.service, row]));
  if (whole) return h("div.graph", {}, picture(whole, totals, ""), legend(whole));
  const layout = around(focus, mostNotable(inbound, neighbours), mostNotable(outbound, neighbours));
  const [callers, centre, called] = layout.columns;
  /** @param {string} text @param {number} shown @param {number} total */
  const side = (text, shown, total) => h("h3", {}, text, shown < total && h("span.note", {}, ` · the ${number(shown)} least healthy or busiest`));
  const titles = [
    side(inbound.length ? `Called by ${plural(inbound.length, "service")}` : "No call to it is reported", callers.length, inbound.length),
    side(outbound.length ? `Calls ${plural(outbound.length, "service")}` : "No call from it is reported", called.length, outbound.length),
  ];
  if (fits(3)) return h("div.graph", {}, h("div.sides", {}, titles), picture(layout, totals, focus), legend(layout));
  /** @param {Slot[]} slots */
  const list = (slots) => h("div.nodes", {}, slots.map((slot) => node(slot, totals, slots === centre)));
  return h("div.graph.listed", {}, titles[0], list(callers), list(centre), titles[1], list(called));
}

/** @param {Layout} layout @param {Map<string, Calls>} totals @param {string} focus */
function picture({ columns, links }, totals, focus) {
  const room = availableWidth();
  const width = Math.min(box.widest, (room - (columns.length - 1) * narrowestGutter) / columns.length, Math.max(box.narrowest, (0.62 * room) / columns.length));
  const heightOf = (/** @type {Slot} */ slot) => (slot.name === undefined ? box.pass : box.height);
  const needs = columns.map((slots) => slots.reduce((sum, slot) => sum + heightOf(slot) + box.gap, 0));
  const height = Math.max(...needs);
  /** @type {Map<Slot, {x: number, y: number}>} The middle of each slot's left side. */
  const places = new Map();
  columns.forEach((slots, depth) => {
    const spare = (height - needs[depth]) / (slots.length + 1);
    let top = spare + box.gap / 2;
    for (const slot of slots) {
      places.set(slot, { x: (depth * (room - width)) / (columns.length - 1), y: top + heightOf(slot) / 2 });
      top += heightOf(slot) + box.gap + spare;
    }
  });
  const placeOf = (/** @type {Slot} */ slot) => places.get(slot) ?? { x: 0, y: 0 };
  const busiest = Math.max(1, ...links.map((link) => link.calls.rate));
  const troubledLast = links.toSorted((a, b) => Number(a.calls.health !== "ok") - Number(b.calls.health !== "ok"));
  return h("div.picture", { style: { height: `${height}px` } },
    h("svg", { width: room, height, "aria-hidden": "true" }, troubledLast.map((link) => curve(link, link.through.map(placeOf), width, busiest))),
    columns.flatMap((slots, depth) => slots.filter((slot) => slot.name !== undefined).map((slot) => {
      const { x, y } = placeOf(slot);
      const style = { left: `${x}px`, top: `${y - box.height / 2}px`, width: `${width}px`, height: `${box.height}px` };
      return h("div", { key: `${depth} ${slot.name}`, style }, node(slot, totals, !slot.calls && slot.name === focus));
    })));
}

/** @param {Link} link @param {{x: number, y: number}[]} places @param {number} width @param {number} busiest */
function curve({ calls, backward }, places, width, busiest) {
  // A call that goes leftward starts and ends a little lower, clear of any that comes the other way.
  const points = places.flatMap(({ x, y }) => [{ x, y }, { x: x + width, y }]).slice(1, -1);
  if (backward) {
    points.reverse();
    points[0].y += 2 * arrow;
    points[points.length - 1].y += 2 * arrow;
  }
  const tip = points[points.length - 1];
  const base = { x: tip.x + (backward ? arrow : -arrow), y: tip.y };
  const path = [...points.slice(0, -1), base].map(({ x, y }, i, all) => {
    if (i === 0) return `M${x} ${y}`;
    const middle = (all[i - 1].x + x) / 2;
    return `C${middle} ${all[i - 1].y} ${middle} ${y} ${x} ${y}`;
  });
  return h("g.link", { key: `${calls.caller} ${calls.service}`, class: `${calls.health === "ok" ? "plain" : callTones[calls.health]}${isEncrypted(calls) ? " encrypted" : ""}` },
    h("title", {}, `${calls.caller} → ${calls.service}: ${figuresText(calls)}${calls.trouble ? `\n${calls.trouble}` : ""}`),
    h("path.line", { d: path.join(""), "stroke-width": (1.25 + 2.25 * Math.sqrt(calls.rate / busiest)).toFixed(1) }),
    h("path.arrow", { d: `M${tip.x} ${tip.y}L${base.x} ${base.y - 4.5}v9z` }));
}

/** A click on a service focuses on it, and a click on the focus opens its page. @param {Slot} slot @param {Map<string, Calls>} totals @param {boolean} isFocus */
function node({ name = "", calls: ofLink }, totals, isFocus) {
  const calls = ofLink ?? totals.get(name);
  return h("a.node", {
    class: `${calls ? callTones[calls.health] : "plain"}${isFocus ? " focus" : ""}`,
    href: isFocus && calls ? href("service", { name }) : href("traffic", { name }), title: [name, calls?.trouble].filter(Boolean).join("\n"),
  }, h("span.dot.name", {}, name || "no name"), h("span.note", {}, calls ? figuresText(calls) : isFocus ? "no calls to it" : "only a caller"));
}

/** @param {Layout} layout */
const legend = ({ links }) => h("div.legend.note", {},
  h("span.dot.good", {}, "Calls succeed"), h("span.dot.warn", {}, "Degraded"), h("span.dot.bad", {}, "Failing"),
  links.some((link) => isEncrypted(link.calls)) && h("span.encrypted", {}, "Encrypted"),
  h("span", {}, "Calls a second · errors · p99, over the last minute"));
