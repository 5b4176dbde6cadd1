import { createElement } from "./preact/preact.mjs";

export { render } from "./preact/preact.mjs";

/**
 * Preact's h, with classes after the tag.
 * @param {string} selector A tag and any classes: "td.number".
 * @param {Props} [props]
 * @param {Child[]} children
 */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return createElement(tag, { ...props, class: [...classes, props.class].filter(Boolean).join(" ") || undefined }, ...children);
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}
