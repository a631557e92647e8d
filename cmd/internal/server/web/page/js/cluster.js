// One Cluster: what it waits for, its ops and direct edits, and its timeline.
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { readLogs, writeUps } from "./evidence.js";
import { Explorer } from "./explorer.js";
import { doubtAbout, knownUntil, upToDate } from "./freshness.js";
import { byCause, clusterBadges } from "./items.js";
import { card, downloadButton, empty, notice, siteFact } from "./parts.js";
import { href, pin } from "./route.js";
import { setClock } from "./time.js";
import { pager, readTrail, trailTable } from "./trail.js";
import { plainCard, whyCard } from "./why.js";

const pageSize = 5;

/** @param {Source} source @param {string} namespace @param {string} name @param {URLSearchParams} opened @returns {View} */
export function clusterView(source, namespace, name, opened) {
  const subject = { site: opened.get("site") || undefined, namespace, cluster: name };
  const explorer = new Explorer(opened.get("since"));
  const states = h("span", { class: "states" });
  const facts = h("p", { class: "facts" });
  const why = h("div", { class: "stack" });
  const entries = h("div");
  /** @type {Logs | undefined} */
  let logs;
  const commands = () => writeUps(source, { ...subject, site: source.sites.hub ? subject.site : undefined });

  /** @param {Answer} answer */
  const paintFacts = ({ sites }) => fill(facts,
    h("span", {}, "Cluster"), h("span", {}, h("a", { href: href(["audit"], subject) }, "Open in the audit")),
    sites?.filter((at) => !subject.site || at.name === subject.site).map(siteFact));

  /**
   * Each cause has one card: the Cluster's own, or else that of its first op.
   * @param {Item[]} items @param {import("./why.js").Extras} extras for the first
   */
  const cards = (items, extras) => byCause(items).map((group, i) =>
    whyCard(group.find((item) => item.kind === "Cluster") ?? group[0],
      { ...(i === 0 && { ...extras, commands: commands() }), ops: group.filter((item) => item.kind !== "Cluster") }));

  /** @param {Cluster} cluster @param {string} doubt */
  function cardOfNoItem({ exists, deleting, phase }, doubt) {
    if (!exists) {
      return plainCard("stopped", "This Cluster does not exist", "It was deleted, or only an op names it. What follows is its history.",
        commands());
    }
    if (doubt) return plainCard("stale", "Nothing is known to wait", doubt, commands());
    const well = phase === "Running" && !deleting;
    const text = phase ? `Its phase is ${phase}, and it has no unfinished op.` : "It has no unfinished op.";
    return plainCard(well ? "done" : "info", "Nothing waits", text, commands());
  }

  return {
    title: name,
    head: h("div", { class: "title" },
      h("div", {}, h("h1", {}, h("a", { class: "crumb", href: href(["clusters"], { site: subject.site, namespace }) }, namespace),
        h("span", {}, name), states), facts),
      !source.about.file && !source.sites.hub && downloadButton("Bundle", "export", () => subject, `${name}.bundle`)),
    body: h("div", { class: "stack" }, why, entries, explorer.element),
    show: (params) => explorer.show(params),
    close: () => explorer.close(),
    preview(answer) {
      const its = answer.items.filter((item) => item.site === subject.site && item.namespace === namespace && item.cluster === name);
      if (its.length === 0) return false;
      paintFacts(answer);
      fill(why, cards(its, { note: answer.note }));
      return true;
    },
    async load(signal) {
      const [answer, clusters, trail] = await Promise.all([
        get("why", subject, signal),
        get("clusters", { site: subject.site, namespace }, signal),
        readTrail(source, subject, pageSize, signal),
      ]);
      setClock(answer);
      this.answer = answer;
      const [cluster, namesake] = clusters.items.filter((c) => c.name === name);
      // Another site may come to have a Cluster of this name.
      if (cluster?.site && !namesake) pin(["cluster", namespace, name], { site: (subject.site = cluster.site) });
      const { items, note } = answer;
      const waits = items.flatMap((item) => item.waits);
      fill(states, cluster && clusterBadges(cluster, items, upToDate(source, subject.site)));
      paintFacts(answer);
      const paint = () => fill(why,
        cluster?.deleting && notice("stopped", "This Cluster is being deleted."),
        items.length > 0 && cluster?.exists === false && notice("stopped", "This Cluster does not exist."),
        items.length > 0 ? cards(items, { note, logs }) : cluster && cardOfNoItem(cluster, doubtAbout(source, subject.site, answer)));
      paint();
      fill(entries, card("Ops and edits", null,
        trail.entries.length > 0 ? trailTable(trail.entries, false) : empty("info", "No op and no edit", "None is recorded for this Cluster."), pager(trail)));
      const [tails, more] = await Promise.all([
        waits.length > 0 ? readLogs(subject, signal) : undefined,
        explorer.load(subject, { waits, until: knownUntil(source, subject.site) }, signal),
      ]);
      logs = tails;
      this.unfinished = more;
      paint();
    },
  };
}
