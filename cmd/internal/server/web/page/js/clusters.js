// The list of Clusters that have a history.
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { Filters, placeFields } from "./filters.js";
import { badge, count, empty, sub, table } from "./parts.js";
import { clusterHref, href } from "./route.js";

const maxShown = 500;

/** @type {Record<string, import("./icons.js").Icon>} */
const phaseIcons = { Running: "done", Stopped: "stopped", Failed: "failed", Abnormal: "alarm" };

/** @param {Source} source @returns {View} */
export function clustersView(source) {
  const filters = new Filters(placeFields(source));
  const body = h("section", { class: "card" });
  return {
    title: "Clusters",
    head: h("div", { class: "stack" }, h("h1", {}, "Clusters"), filters.element),
    body,
    show(params) {
      filters.show(params);
      return true;
    },
    async load(signal) {
      const { site, namespace, cluster = "" } = filters.values;
      const clusters = (await get("clusters", { site, namespace }, signal)).items.filter(({ name }) => name.includes(cluster.toLowerCase()));
      clusters.sort((a, b) => b.unfinished - a.unfinished || Number(b.exists) - Number(a.exists));
      if (clusters.length === 0) return fill(body, empty("info", "No Cluster", filters.active ? "None fits the filters." : "None has been recorded yet."));
      fill(body,
        table("clusters", ["Cluster", "Namespace", "Phase", "Ops"], clusters.slice(0, maxShown).map((c) => [
          h("a", { class: "name", href: clusterHref(c, c.name) }, c.name),
          [c.site && `${c.site} / `, c.namespace],
          c.exists ? c.phase && badge(phaseIcons[c.phase] ?? "working", c.phase) : badge("stopped", "does not exist"),
          h("a", { href: href([], { site: c.site, namespace: c.namespace, cluster: c.name }) }, c.unfinished ? `${c.unfinished} unfinished` : "none unfinished"),
        ])),
        clusters.length > maxShown && h("p", { class: "pager" }, sub(`The first ${maxShown} of ${count(clusters.length, "Cluster")}. Filter to see others.`)));
    },
  };
}
