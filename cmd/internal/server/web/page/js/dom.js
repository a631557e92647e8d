// Building the document. A string only ever becomes a text node or an attribute's value.
import { grouped } from "./sorted.js";

/** Controls that reorder text could make one name pass for another. */
const reordering = /[\u202a-\u202e\u2066-\u2069]/g;

/** @param {Child[]} children @returns {Node[]} */
function nodes(children) {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return nodes(child);
    if (!child) return [];
    if (typeof child !== "string") return [child];
    return [new Text(child.replace(reordering, (mark) => `\\u${mark.charCodeAt(0).toString(16)}`))];
  });
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} T @param {T} tag @param {Attributes} attributes @param {Child[]} children */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/** @template {keyof SVGElementTagNameMap} T @param {T} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Makes an element's children look like the given ones by editing them in place, so that focus and
 * selection outlast a refresh. Listeners are not carried over: such content uses links and data attributes.
 * An element with a data-key only ever becomes one with the same key, and the focus follows the key.
 * @param {Element} parent @param {Child[]} children
 */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  const key = focused?.closest("[data-key]")?.getAttribute("data-key");
  reconcile(parent, nodes(children));
  if (!focused || !key || focused === document.activeElement) return;
  const controls = [...parent.querySelectorAll(`[data-key="${CSS.escape(key)}"] ${focused.tagName}`)];
  const twin = focused.isConnected ? focused : controls.find((control) => control.textContent === focused.textContent);
  if (!(twin instanceof HTMLElement)) return;
  if (!twin.checkVisibility()) twin.closest("details")?.setAttribute("open", "");
  twin.focus({ preventScroll: true });
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element && node.getAttribute("data-key")) || "";

/** @param {Element} parent @param {Node[]} wanted */
function reconcile(parent, wanted) {
  const spare = grouped(parent.childNodes, keyOf);
  const children = wanted.map((node) => patched(spare.get(keyOf(node))?.shift(), node));
  const kept = new Set(children);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  /** @type {Node | null} */
  let next = parent.firstChild;
  for (const node of children) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Returns old, made to look like node, or node if it cannot be. @param {Node | undefined} old @param {Node} node */
function patched(old, node) {
  if (old?.isEqualNode(node)) return old;
  if (!(old instanceof Element && node instanceof Element) || old.tagName !== node.tagName) return node;
  // Once it is shown, the reader decides whether a details element is open.
  for (const name of old.getAttributeNames()) if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  reconcile(old, [...node.childNodes]);
  return old;
}

/** @param {Attributes} attributes @param {() => void} press @param {Child[]} children */
export function button(attributes, press, ...children) {
  const element = h("button", { type: "button", ...attributes }, children);
  element.addEventListener("click", press);
  return element;
}

/** Returns a data attribute of the event's target, or of its nearest ancestor that has it. @param {Event} event @param {string} name */
export function dataOf(event, name) {
  return event.target instanceof Element ? event.target.closest(`[data-${name}]`)?.getAttribute(`data-${name}`) : undefined;
}
