// A hub's sites.
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { count, empty, lastContact, siteBadge, sub, table } from "./parts.js";
import { href } from "./route.js";
import { stamp } from "./time.js";

/** @returns {View} */
export function sitesView() {
  const body = h("section", { class: "card" });
  return {
    title: "Sites",
    head: h("h1", {}, "Sites"),
    body,
    show: () => false,
    async load(signal) {
      const { hub, items } = await get("sites", {}, signal);
      if (items.length === 0) return fill(body, empty("info", "No site", hub ? "None has been enrolled at this hub." : "Only a hub has sites."));
      fill(body, table("sitelist", ["Site", "State", "Last contact", "Log", "Summary"], items.map((site) => [
        [h("a", { class: "name", href: href([], { site: site.name }) }, site.name), sub([site.mode, site.version].filter(Boolean).join(", "))],
        siteBadge(site),
        [lastContact(site), site.lastContact && sub(stamp(site.lastContact))],
        [count(site.folded, "record"), site.lag > 0 && `, ${site.lag} behind`, sub(site.signed ? `signed through ${site.signed}` : "no signed head yet")],
        site.summary,
      ]), items.map((site) => site.name)));
    },
  };
}
