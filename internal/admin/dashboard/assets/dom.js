// Describes elements, and updates the page in place, so that focus and selection outlast each refresh.
// Text only ever becomes text nodes and attribute values.

const svgTags = new Set(["svg", "path", "rect", "circle", "title"]);

/** @type {WeakMap<Node, VNode>} */
const drawn = new WeakMap();

/**
 * @param {string} selector A tag and any classes: "td.number".
 * @param {Props} [props]
 * @param {Child[]} children
 * @returns {VNode}
 */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return { tag, props: { ...props, class: [...classes, props.class ?? ""].join(" ").trim() || undefined }, children: flatten(children) };
}

/** @param {Child} child @returns {(VNode | string)[]} */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (child === false || child === null || child === undefined || child === "") return [];
  return [typeof child === "number" ? String(child) : child];
}

/** @param {Element} parent @param {Child} content */
export function render(parent, content) {
  /** @type {Map<string, ChildNode>} */
  const old = new Map();
  const oldIdentity = identities();
  for (const node of parent.childNodes) old.set(oldIdentity(drawn.get(node) ?? ""), node);

  const identity = identities();
  const nodes = flatten(content).map((child) => {
    const id = identity(child);
    const node = old.get(id) ?? create(child);
    old.delete(id);
    update(node, child);
    return node;
  });
  for (const node of old.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Siblings are told apart by tag and key, and then by order. */
function identities() {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return (/** @type {VNode | string} */ child) => {
    const kind = typeof child === "string" ? "" : `${child.tag} ${child.props.key ?? ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return `${seen.get(kind)} ${kind}`;
  };
}

/** @param {VNode | string} child @returns {ChildNode} */
function create(child) {
  if (typeof child === "string") return document.createTextNode(child);
  return svgTags.has(child.tag) ? document.createElementNS("http://www.w3.org/2000/svg", child.tag) : document.createElement(child.tag);
}

/** @param {ChildNode} node @param {VNode | string} child */
function update(node, child) {
  if (typeof child === "string") {
    if (node.nodeValue !== child) node.nodeValue = child;
    return;
  }
  const element = /** @type {HTMLElement} */ (node);
  const before = drawn.get(node)?.props ?? {};
  for (const name of Object.keys({ ...before, ...child.props })) {
    if (name !== "key" && before[name] !== child.props[name]) setProp(element, name, child.props[name]);
  }
  drawn.set(node, child);
  render(element, child.children);
}

/** @param {HTMLElement} element @param {string} name @param {Props[string]} value */
function setProp(element, name, value) {
  if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
  else if (name === "share") element.style.width = `${100 * Number(value)}%`;
  else if (name === "value" && element instanceof HTMLInputElement) {
    if (element !== document.activeElement) element.value = String(value);
  } else if (value === undefined || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : String(value));
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}
