// Building the document. A string only ever becomes a text node or an attribute's value.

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
 * @param {Element} parent @param {Child[]} children
 */
export function fill(parent, ...children) {
  const had = [...parent.childNodes];
  const wanted = nodes(children);
  for (const node of had.splice(wanted.length)) node.remove();
  wanted.forEach((node, i) => {
    const old = had[i];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old instanceof Element && node instanceof Element && old.tagName === node.tagName) {
      for (const name of old.getAttributeNames()) if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      fill(old, [...node.childNodes]);
    } else old.replaceWith(node);
  });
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
