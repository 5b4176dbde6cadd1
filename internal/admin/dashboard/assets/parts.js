// Small pieces that several pages use.

import { h } from "./dom.js";
import { number } from "./format.js";
import { href, hrefWith, refreshNow } from "./route.js";

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => h("span.badge", { class: tone }, text);

/** @param {Child[]} content */
export const note = (...content) => h("div.note", {}, content);

/** @param {string} name */
export const serviceLink = (name) => h("a.name", { href: href("service", { name }) }, name);

/** @param {Key} key */
export const instanceLink = ({ app, id }) => h("a.name", { href: href("instance", { app, id }), title: id }, id);

/** A registered URL is a link only if it is a web address. @param {string} url */
export const webLink = (url) => (/^https?:\/\//i.test(url) ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, url) : url);

/** @param {string} title @param {Child} [lead] @param {Child} [tools] */
export const heading = (title, lead, tools) =>
  h("div.heading", { key: "heading" }, h("div", {}, h("h1", { tabIndex: -1 }, title), lead && h("p.lead", {}, lead)), tools);

/** @param {string} title @param {Child} tools @param {Child[]} content */
export const card = (title, tools, ...content) =>
  h("section.card", { "aria-label": title }, h("header", {}, h("h2", {}, title), tools), content);

/** @param {string} title @param {string} figure @param {Verdict} verdict @param {string} [link] */
export const tile = (title, figure, { tone, text }, link) =>
  h(link ? "a.card.total" : "div.card.total", { href: link }, h("span.note", {}, title), h("strong", {}, figure), h("span.dot", { class: tone }, text));

/** @param {Tone} tone @param {string} title @param {Child} [detail] @param {Child} [action] */
export const banner = (tone, title, detail, action) =>
  h("div.banner", { class: tone, key: title }, h("div", {}, h("strong", {}, title), detail && h("div", {}, detail)), action);

/** @param {Child[]} content */
export const nothing = (...content) => h("p.nothing", {}, content);

/** @param {number} shown @param {number} total @param {Child} [more] */
export const footer = (shown, total, more) =>
  shown < total && h("footer", {}, h("span", {}, `Showing ${number(shown)} of ${number(total)}`), more ?? h("span", {}, "Search to narrow the list"));

/** The footer of a list that the server pages. @param {number} shown @param {{total: number, next?: string}} list @param {Query} query */
export const pager = (shown, { total, next }, query) => footer(shown, total, tools(
  query.after && h("a.button", { key: "first", href: hrefWith({}) }, "First page"),
  next && h("a.button", { key: "next", href: hrefWith({ after: next }) }, "Next page")));

/** @param {[string, Child][]} pairs */
export const facts = (pairs) =>
  h("dl.facts", {}, pairs.map(([name, value]) => value && h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))));

/** Bars side by side, each with its share of the whole. @param {[Tone, number][]} parts */
export const meter = (parts) =>
  h("span.meter", { "aria-hidden": "true" }, parts.map(([tone, share]) => h("span", { class: tone, style: { width: `${100 * share}%` } })));

/**
 * On a narrow screen each row is a block. Its first two cells head it, and the others carry their column's title.
 * @template T
 * @param {T[]} rows
 * @param {(row: T) => string} keyOf
 * @param {(Column<T> | false)[]} columns
 */
export function table(rows, keyOf, columns) {
  const shown = columns.filter((column) => column !== false);
  return h("div.scroll", {}, h("table", {},
    h("thead", {}, h("tr", {}, shown.map(([title, , classes]) => h("th", { scope: "col", class: classes }, h("span", {}, title))))),
    h("tbody", {}, rows.map((row) => h("tr", { key: keyOf(row) }, shown.map(([title, cell, classes]) => h("td", { key: title, class: classes, "data-title": title }, cell(row))))))));
}

/** @param {string} label @param {Query} query */
export const searchBox = (label, query) =>
  h("input", {
    type: "search", id: "search", placeholder: label, "aria-label": label, "aria-keyshortcuts": "/",
    autocomplete: "off", spellcheck: false,
    // A reply may be older than what has been typed since.
    ref(/** @type {HTMLInputElement | null} */ input) {
      if (input && input !== document.activeElement) input.value = query.search ?? "";
    },
    onInput(/** @type {Event} */ event) {
      history.replaceState(null, "", hrefWith({ search: /** @type {HTMLInputElement} */ (event.target).value }));
      refreshNow();
    },
  });

/** @param {string} name @param {Query} query @param {[value: string, label: string][]} options */
export const filters = (name, query, options) =>
  h("div.filters", { role: "group", "aria-label": "Filter" }, options.map(([value, label]) =>
    h("a", { href: hrefWith({ [name]: value }), "aria-current": (query[name] ?? "") === value ? "true" : undefined }, label)));

/** @param {Child[]} content */
export const tools = (...content) => h("div.tools", {}, content);
