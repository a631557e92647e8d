// A form whose fields are the address's parameters.
import { get } from "./api.js";
import { button, fill, h } from "./dom.js";
import { notice } from "./parts.js";
import { current, href } from "./route.js";
import { fits, readChoices, readPlace, readTime } from "./terms.js";

/** @typedef {{name: string, label: string, hint?: string, choices?: string[], wide?: boolean}} Field */

/** @param {Source} source @returns {Field[]} */
export const placeFields = (source) => [
  ...(source.sites.hub ? [{ name: "site", label: "Site", choices: source.sites.items.map((site) => site.name) }] : []),
  { name: "namespace", label: "Namespace" },
  { name: "cluster", label: "Cluster" },
];

/** @type {Field} */
export const sinceField = { name: "since", label: "Since (UTC)", hint: "1h, 2026-01-31" };

export class Filters {
  element = h("form", { class: "filters", role: "search", "aria-label": "Filters" });
  /** The fields that are filled in, as they were typed. @type {Record<string, string>} */
  #typed = {};
  #source;
  #fields;
  /** On a phone the fields would fill the first screen, so they are folded away until they are wanted. */
  #unfold = button({ class: "unfold", "aria-expanded": "false" }, () => this.#setUnfolded(this.#unfold.ariaExpanded !== "true"), "Filters");
  #readAs = h("p", { class: "sub reading" });
  /** @type {Map<string, HTMLInputElement>} */
  #inputs = new Map();
  #clear = h("a", { class: "clear", href: href(current().path) }, "Clear");

  /** @param {Source} source @param {Field[]} fields */
  constructor(source, fields) {
    this.#source = source;
    this.#fields = fields;
    this.element.append(this.#unfold);
    for (const { name, label, hint = "any", choices = [], wide } of fields) {
      const input = h("input", { name, placeholder: hint, list: `choices-${name}`, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
      this.#inputs.set(name, input);
      this.element.append(h("label", { class: wide && "wide" }, label, input, h("datalist", { id: `choices-${name}` }, options(choices))));
    }
    this.element.append(h("button", { type: "submit" }, "Filter"), this.#clear, this.#readAs);
    for (const type of ["submit", "change"]) {
      this.element.addEventListener(type, (event) => {
        event.preventDefault();
        this.#submit();
      });
    }
    // Suggestions are a convenience: the view itself reports a server that fails.
    this.element.addEventListener("focusin", () => this.#suggest().catch(() => {}), { once: true });
  }

  #submit() {
    location.hash = href(current().path, Object.fromEntries([...this.#inputs].map(([name, input]) => [name, input.value.trim()])));
  }

  /** Is read, but of what the fields hold this instant, which it has shown too. A click can come before the address is heard of. */
  apply() {
    const { params } = current();
    if ([...this.#inputs].some(([name, input]) => input.value.trim() !== (params.get(name)?.trim() ?? ""))) this.#submit();
    this.show(current().params);
    return this.read();
  }

  /** @param {boolean} unfolded */
  #setUnfolded(unfolded) {
    this.#unfold.ariaExpanded = String(unfolded);
  }

  async #suggest() {
    const { items } = await get("clusters");
    for (const [name, values] of Object.entries({ namespace: items.map((c) => c.namespace), cluster: items.map((c) => c.name) })) {
      const list = this.#inputs.get(name)?.list;
      if (list) fill(list, options([...new Set(values)].sort()));
    }
  }

  get active() {
    return Object.keys(this.#typed).length > 0;
  }

  /**
   * Returns what the fields ask for, and shows it where that is not what was typed. It throws if one is not understood.
   * @returns {Wanted}
   */
  read() {
    const typed = this.#typed;
    const chosen = (/** @type {string} */ name) => {
      const { label = name, choices = [] } = this.#fields.find((field) => field.name === name) ?? {};
      return readChoices(label, typed[name], choices);
    };
    const wanted = {
      ...readPlace(typed, this.#source.sites.items.map((site) => site.name)), type: chosen("type"), phase: chosen("phase"),
      actor: typed.actor?.replace(/^\(unverified\)\s*/, ""), since: readTime(typed.since), until: readTime(typed.until), where: typed.where,
    };
    const changed = this.#terms(wanted).filter(({ name, value }) => value !== typed[name]);
    fill(this.#readAs, changed.length > 0 && `Read as ${changed.map(({ text }) => text).join("; ")}.`);
    return wanted;
  }

  /** @param {Wanted} wanted */
  #terms(wanted) {
    const values = new Map(Object.entries(wanted));
    return this.#fields.flatMap(({ name, label }) => {
      const value = [values.get(name) ?? []].flat().join(" or ");
      return value ? [{ name, value, text: `${label}: ${value}` }] : [];
    });
  }

  /** Says what was looked for in vain. */
  nothingFits() {
    const wanted = this.read();
    return [`Looked for ${this.#terms(wanted).map(({ text }) => text).join("; ") || `site ${wanted.site}`}.`,
      wanted.actor && " An actor is matched in full, and by case."];
  }

  /** Says which of the names that were asked for the log does not know, and offers those like them. @param {AbortSignal} signal */
  async misses(signal) {
    const { site, namespace, cluster, name } = this.read();
    if (namespace.length + cluster.length === 0 && !name) return [];
    const { items } = await get("clusters", { site }, signal);
    const link = (/** @type {string} */ field, /** @type {string} */ value) =>
      h("a", { href: href(current().path, { ...this.#typed, namespace: null, cluster: null, name: null, [field]: value }) }, value);
    const unknown = (/** @type {string} */ what, /** @type {Child[]} */ alike) =>
      notice("info", `The log has no ${what}.`,
        alike.length > 0 && [" Did you mean ", alike.slice(0, 5).map((one, i) => [i > 0 && " or ", one]), "?"]);
    const clustersLike = (/** @type {string} */ text) =>
      [...new Set(items.filter((c) => c.name.includes(text)).map((c) => `${c.namespace}/${c.name}`))].map((path) => link("cluster", path));
    const namespaces = [...new Set(items.map((c) => c.namespace))];
    const within = namespace.length > 0 ? ` in ${namespace.join(" or ")}` : "";
    return [
      namespace.filter((asked) => !namespaces.includes(asked)).map((asked) =>
        unknown(`namespace "${asked}"`, namespaces.filter((known) => known.includes(asked)).map((known) => link("namespace", known)))),
      cluster.filter((asked) => !items.some((c) => c.name === asked && fits(namespace, c.namespace))).map((asked) =>
        unknown(`Cluster "${asked}"${within}`, clustersLike(asked))),
      name && items.some((c) => c.name === name) &&
        notice("info", "For the ops of a Cluster, filter by Cluster: ", clustersLike(name).slice(0, 5).map((one) => [one, " "])),
    ];
  }

  /** @param {URLSearchParams} params */
  show(params) {
    const before = this.#typed;
    // Only a hub has the field. Any other server must still hear of the site, to refuse one that is not its own.
    const site = params.get("site");
    this.#typed = site ? { site } : {};
    for (const [name, input] of this.#inputs) {
      const value = params.get(name)?.trim() ?? "";
      if (value) this.#typed[name] = value;
      // The next field may be half typed by now.
      if (value !== (before[name] ?? "")) input.value = value;
    }
    this.#clear.hidden = !this.active;
    if (this.active) this.#setUnfolded(true);
    fill(this.#readAs);
  }
}

/** @param {string[]} values */
const options = (values) => values.map((value) => h("option", { value }));
