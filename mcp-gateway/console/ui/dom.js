// Making and updating elements. A string only ever becomes a text node or an attribute's value.

/**
 * @typedef {Node | string | number | false | null | undefined} Leaf
 * @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Props
 */

const SVG = "http://www.w3.org/2000/svg";
/** These belong to the person, or to what they have begun, and outlast an update. */
const KEPT_ATTRIBUTES = new Set(["open", "aria-busy"]);

/** @type {WeakMap<Node, {identity: string, handlers: Props}>} */
const made = new WeakMap();

/**
 * @template {string} Selector
 * @param {Selector} selector A tag and its classes, such as `p.hint`.
 * @param {Props} [props] Attributes, handlers, and a `key` that tells it from its like in a patch.
 * @param {...Child} children
 * @returns {(Selector extends `${infer Tag}.${string}` ? Tag : Selector) extends
 *   infer Tag extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[Tag] : HTMLElement}
 */
export function h(selector, props = {}, ...children) {
  const element = document.createElement(selector.split(".")[0]);
  return /** @type {any} */ (fill(element, selector, props, children));
}

/**
 * @param {string} selector
 * @param {Props} props
 * @param {...Child} children
 */
export function svg(selector, props, ...children) {
  return fill(document.createElementNS(SVG, selector.split(".")[0]), selector, props, children);
}

/**
 * @param {Element} element
 * @param {string} selector
 * @param {Props} props
 * @param {Child[]} children
 */
function fill(element, selector, { key, ...props }, children) {
  element.classList.add(...selector.split(".").slice(1));
  /** @type {Props} */
  const handlers = {};
  for (const [name, value] of Object.entries(props)) {
    if (typeof value === "function") {
      handlers[name] = value;
    } else if (value != null && (value !== false || name.startsWith("aria-"))) {
      element.setAttribute(name, String(value));
    }
  }
  made.set(element, { identity: `${selector} ${key}`, handlers });
  for (const child of nodesOf(children)) {
    element.append(child);
  }
  return Object.assign(element, handlers);
}

/** @param {Child[]} children */
function nodesOf(children) {
  const shown = children.flat(2).filter((child) => child || child === 0);
  return shown.map((child) => (child instanceof Node ? child : new Text(String(child))));
}

/**
 * Makes `parent` look as if it held `children`, but keeps each node that it has already. So focus,
 * selections and scrolling survive a poll. What holds typed text does not belong in a patch.
 * @param {Element} parent
 * @param {...Child} children
 */
export function patch(parent, ...children) {
  reconcile(parent, nodesOf(children));
}

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function reconcile(parent, wanted) {
  const identity = (/** @type {Node} */ node) => made.get(node)?.identity;
  const spare = Map.groupBy([...parent.childNodes], identity);
  const nodes = wanted.map((node) => {
    const old = spare.get(identity(node))?.shift();
    return old ? update(old, node) : node;
  });
  for (const unused of [...spare.values()].flat()) {
    unused.remove();
  }
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) {
      next = next.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}

/**
 * @param {Node} old
 * @param {Node} model
 */
function update(old, model) {
  if (!(old instanceof Element && model instanceof Element)) {
    if (old.nodeValue !== model.nodeValue) {
      old.nodeValue = model.nodeValue;
    }
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!model.hasAttribute(name) && !KEPT_ATTRIBUTES.has(name)) {
      old.removeAttribute(name);
    }
  }
  for (const { name, value } of model.attributes) {
    if (old.getAttribute(name) !== value && !KEPT_ATTRIBUTES.has(name)) {
      old.setAttribute(name, value);
    }
  }
  reconcile(old, [...model.childNodes]);
  return Object.assign(old, made.get(model)?.handlers);
}
