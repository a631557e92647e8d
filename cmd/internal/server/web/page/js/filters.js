// A form whose fields are the address's parameters.
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { current, href } from "./route.js";

/** @typedef {{name: string, label: string, hint?: string, choices?: string[], wide?: boolean}} Field */

/** @param {Source} source @returns {Field[]} */
export const placeFields = (source) => [
  ...(source.sites.hub ? [{ name: "site", label: "Site", choices: source.sites.items.map((site) => site.name) }] : []),
  { name: "namespace", label: "Namespace" },
  { name: "cluster", label: "Cluster" },
];

export class Filters {
  element = h("form", { class: "filters", role: "search", "aria-label": "Filters" });
  /** The fields that are filled in. @type {Record<string, string>} */
  values = {};
  /** @type {Map<string, HTMLInputElement>} */
  #inputs = new Map();
  #clear = h("a", { class: "clear", href: href(current().path) }, "Clear");

  /** @param {Field[]} fields */
  constructor(fields) {
    for (const { name, label, hint = "any", choices = [], wide } of fields) {
      const input = h("input", { name, placeholder: hint, list: `choices-${name}`, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
      this.#inputs.set(name, input);
      this.element.append(h("label", { class: wide && "wide" }, label, input, h("datalist", { id: `choices-${name}` }, options(choices))));
    }
    this.element.append(h("button", { type: "submit" }, "Filter"), this.#clear);
    for (const type of ["submit", "change"]) {
      this.element.addEventListener(type, (event) => {
        event.preventDefault();
        location.hash = href(current().path, Object.fromEntries([...this.#inputs].map(([name, input]) => [name, input.value.trim()])));
      });
    }
    // Suggestions are a convenience: the view itself reports a server that fails.
    this.element.addEventListener("focusin", () => this.#suggest().catch(() => {}), { once: true });
  }

  async #suggest() {
    const { items } = await get("clusters");
    for (const [name, values] of Object.entries({ namespace: items.map((c) => c.namespace), cluster: items.map((c) => c.name) })) {
      const list = this.#inputs.get(name)?.list;
      if (list) fill(list, options([...new Set(values)].sort()));
    }
  }

  get active() {
    return Object.keys(this.values).length > 0;
  }

  /** @param {URLSearchParams} params */
  show(params) {
    const before = this.values;
    // Only a hub has the field. Any other server must still hear of the site, to refuse one that is not its own.
    const site = params.get("site");
    this.values = site ? { site } : {};
    for (const [name, input] of this.#inputs) {
      const value = params.get(name) ?? "";
      if (value) this.values[name] = value;
      // The next field may be half typed by now.
      if (value !== (before[name] ?? "")) input.value = value;
    }
    this.#clear.hidden = !this.active;
  }
}

/** @param {string[]} values */
const options = (values) => values.map((value) => h("option", { value }));
