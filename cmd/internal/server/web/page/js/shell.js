// The frame around every view: navigation, the source, and the state of the connection.
import { notReady, token } from "./api.js";
import { button, fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { badge, notice } from "./parts.js";
import { current, href } from "./route.js";
import { now, stamp } from "./time.js";

const themes = ["auto", "light", "dark"];
const themeKey = "opslog-theme";

function themeButton() {
  const element = button({ class: "quiet" }, () => apply(themes[(themes.indexOf(document.documentElement.dataset.theme ?? "") + 1) % themes.length]), icon("theme"));
  function apply(theme = "auto") {
    localStorage.setItem(themeKey, (document.documentElement.dataset.theme = theme));
    element.title = element.ariaLabel = `Theme: ${theme}`;
  }
  apply(localStorage.getItem(themeKey) ?? undefined);
  return element;
}

export class Shell {
  main = h("main", { tabindex: -1 });
  #nav = h("nav", { "aria-label": "Views" });
  #source = h("div", { class: "source" });
  #alerts = h("div", { class: "banners", role: "alert" });
  #notes = h("div", { class: "banners" });
  #logOut = button({ class: "quiet", hidden: true }, () => (token.forget(), location.reload()), "Log out");

  constructor() {
    document.body.append(
      button({ class: "skip" }, () => this.main.focus(), "Skip to the content"),
      h("header", { class: "top" }, h("a", { class: "brand", href: href([]) }, h("img", { src: "page/icon.svg", alt: "" }), "opslog"),
        this.#nav, this.#source, this.#logOut, themeButton()),
      this.#alerts, this.#notes, this.main);
  }

  /** @param {Source | undefined} source @param {Viewer | undefined} viewer @param {string} lost why the server cannot be reached, or "" */
  paint(source, viewer, lost) {
    const [first = "op"] = current().path;
    const tab = (/** @type {string} */ text, /** @type {string[]} */ path, /** @type {string} */ prefix) =>
      h("a", { href: href(path), "aria-current": first.startsWith(prefix) && "page" }, text);
    fill(this.#nav, source && [tab("Ops", [], "op"), tab("Clusters", ["clusters"], "cluster"), tab("Audit", ["audit"], "audit"), source.sites.hub && tab("Sites", ["sites"], "sites")]);
    this.#logOut.hidden = !viewer;
    fill(this.#source,
      source && h("span", { class: "sub" }, source.about.file || (source.sites.hub ? "hub" : `site ${source.status.site} · ${source.status.mode}${source.status.role === "standby" ? " · standby" : ""}`)),
      viewer && h("span", { class: "sub" }, viewer.user),
      lost ? badge("failed", "Disconnected") : source && (source.about.file ? badge("info", `As of ${stamp(now())}`) : h("span", { class: "badge done live" }, "Live")));
    fill(this.#alerts,
      lost && notice("failed", h("strong", {}, "Disconnected: "), `${lost}. Trying again`, source ? `; this is as it was at ${stamp(now())}.` : "."),
      !lost && notReady && notice("alarm", `The engine is not ready, so this may be stale: ${notReady}`));
    fill(this.#notes,
      source?.status.yielded && notice("alarm", `The engine only observes, though asked to operate: ${source.status.yielded}`),
      source?.about.notes?.map((note) => notice("info", note)),
      viewer && !viewer.allNamespaces && notice("info", viewer.namespaces.length > 0
        ? `You see the namespaces in which you may list OpsRequests: ${viewer.namespaces.join(", ")}.`
        : "You may list OpsRequests in no namespace that has a history."));
  }
}
