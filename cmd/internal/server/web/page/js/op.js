// One op: why it has not finished, and its timeline.
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { Explorer } from "./explorer.js";
import { announce, downloadButton, lastContact, phaseBadge, siteBadge, when } from "./parts.js";
import { clusterHref, href } from "./route.js";
import { setClock } from "./time.js";
import { whyCard } from "./why.js";

/** @param {Source} source @param {string} namespace @param {string} name @param {URLSearchParams} opened @returns {View} */
export function opView(source, namespace, name, opened) {
  const site = opened.get("site") ?? undefined;
  /** @type {Subject} */
  let subject = { site, namespace, cluster: opened.get("cluster") ?? undefined, op: (opened.has("cluster") && opened.get("uid")) || name };
  const phase = h("span");
  const facts = h("p", { class: "facts" });
  const why = h("div");
  const explorer = new Explorer(opened.get("since"));
  let phaseBefore = "";
  return {
    title: name,
    head: h("div", { class: "title" },
      h("div", {}, h("h1", {}, h("a", { class: "crumb", href: href([], { site, namespace }) }, namespace), h("span", {}, name), phase), facts),
      !source.about.file && !source.sites.hub && downloadButton("Bundle", "export", () => subject, `${name}.bundle`)),
    body: h("div", { class: "stack" }, why, explorer.element),
    show: (params) => explorer.show(params),
    close: () => explorer.close(),
    async load(signal) {
      const answer = await get("why", subject, signal);
      const [item] = answer.items;
      if (!item) return;
      setClock(answer);
      // A later op of the same name must not continue this one's timeline.
      subject = { site: item.site, namespace, cluster: item.cluster, op: item.uid || name };
      fill(phase, phaseBadge(item.phase, item.progress));
      fill(facts,
        h("span", {}, `${item.type} of Cluster `, h("a", { href: clusterHref(item, item.cluster) }, item.cluster)),
        h("span", {}, "created ", when(item.created)),
        item.observed && h("span", {}, "run by another controller"),
        item.deleted && h("span", {}, "its OpsRequest is deleted"),
        answer.sites?.map((at) => h("span", {}, `site ${at.name} `, siteBadge(at), " last contact ", lastContact(at))));
      fill(why, whyCard(item, answer.note));
      if (phaseBefore && phaseBefore !== item.phase) announce(`${name} is now ${item.phase}`);
      phaseBefore = item.phase;
      await explorer.load(subject, { op: item, until: item.ending ? undefined : Date.parse(answer.now) }, signal);
    },
  };
}
