// The frame around every view: navigation, the source, and the state of the connection.
import { token } from "./api.js";
import { button, fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { notice } from "./parts.js";
import { current, href } from "./route.js";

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
  #alerts = h("div", { class: "banners alerts", role: "alert" });
  #notes = h("div", { class: "banners" });
  #logOut = button({ class: "quiet", hidden: true }, () => (token.forget(), location.reload()), "Log out");

  constructor() {
    document.body.append(
      button({ class: "skip" }, () => this.main.focus(), "Skip to the content"),
      h("header", { class: "top" }, h("a", { class: "brand", href: href([]) }, h("img", { src: "page/icon.svg", alt: "" }), "opslog"),
        this.#nav, this.#source, this.#logOut, themeButton()),
      this.#alerts, this.#notes, this.main);
    // Whatever else sticks to the top of the window stays below the alerts.
    new ResizeObserver(() =>
      document.documentElement.style.setProperty("--alerts", `${this.#alerts.offsetHeight}px`)).observe(this.#alerts);
  }

  /** @param {Source | undefined} source @param {Viewer | undefined} viewer @param {import("./freshness.js").Freshness} freshness */
  paint(source, viewer, freshness) {
    const [first = "op"] = current().path;
    const tab = (/** @type {string} */ text, /** @type {string[]} */ path, /** @type {string} */ prefix) =>
      h("a", { href: href(path), "aria-current": first.startsWith(prefix) && "page" }, text);
    fill(this.#nav, source && [tab("Overview", [], "op"), tab("Clusters", ["clusters"], "cluster"),
      tab("Rollouts", ["rollouts"], "rollout"), tab("Audit", ["audit"], "audit"), source.sites.hub && tab("Sites", ["sites"], "sites")]);
    this.#logOut.hidden = !viewer;
    fill(this.#source,
      source && h("span", { class: "sub" }, source.about.file || (source.sites.hub ? "hub" : `site ${source.status.site} · ${source.status.mode}${source.status.role === "standby" ? " · standby" : ""}`)),
      viewer && h("span", { class: "sub" }, viewer.user),
      freshness.badge);
    fill(this.#alerts, freshness.alerts);
    this.main.classList.toggle("doubtful", freshness.doubtful);
    fill(this.#notes,
      source?.status.yielded && notice("alarm", `The engine only observes, though asked to operate: ${source.status.yielded}`),
      source?.about.notes?.map((note) => notice("info", note)),
      viewer && !viewer.allNamespaces && notice("info", viewer.namespaces.length > 0
        ? `You see the namespaces in which you may list OpsRequests: ${viewer.namespaces.join(", ")}.`
        : "You may list OpsRequests in no namespace that has a history."));
  }
}
