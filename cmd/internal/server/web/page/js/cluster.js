// One Cluster's history: its ops and direct edits, and its timeline.
import { fill, h } from "./dom.js";
import { Explorer } from "./explorer.js";
import { card, downloadButton, empty, lastContact, siteBadge } from "./parts.js";
import { href } from "./route.js";
import { pager, readTrail, trailTable } from "./trail.js";

const pageSize = 8;

/** @param {Source} source @param {string} namespace @param {string} cluster @param {URLSearchParams} opened @returns {View} */
export function clusterView(source, namespace, cluster, opened) {
  const subject = { site: opened.get("site") ?? undefined, namespace, cluster };
  const explorer = new Explorer(opened.get("since"));
  const facts = h("p", { class: "facts" });
  const entries = h("div");
  return {
    title: cluster,
    head: h("div", { class: "title" },
      h("div", {}, h("h1", {}, h("a", { class: "crumb", href: href(["clusters"], { site: subject.site, namespace }) }, namespace), h("span", {}, cluster)), facts),
      !source.about.file && !source.sites.hub && downloadButton("Bundle", "export", () => subject, `${cluster}.bundle`)),
    body: h("div", { class: "stack" }, entries, explorer.element),
    show: (params) => explorer.show(params),
    close: () => explorer.close(),
    async load(signal) {
      const trail = await readTrail(source, subject, pageSize, signal);
      const site = source.sites.items.find(({ name }) => name === subject.site);
      fill(facts, h("span", {}, "History of the Cluster"), h("span", {}, h("a", { href: href(["audit"], subject) }, "Open in the audit")),
        site && h("span", {}, `site ${site.name} `, siteBadge(site), " last contact ", lastContact(site)));
      fill(entries, card("Ops and edits", null,
        trail.entries.length > 0 ? trailTable(trail.entries, false) : empty("info", "No op and no edit", "None is recorded for this Cluster."), pager(trail)));
      await explorer.load(subject, { edits: trail.entries.filter((entry) => entry.kind !== "Op") }, signal);
    },
  };
}
