// One op: why it has not finished or how it ended, and its timeline.
import { get, Refusal } from "./api.js";
import { fill, h } from "./dom.js";
import { readLogs, writeUps } from "./evidence.js";
import { Explorer } from "./explorer.js";
import { knownUntil } from "./freshness.js";
import { stateBadges } from "./items.js";
import { announce, downloadButton, notice, siteFact, when } from "./parts.js";
import { clusterHref, href, pin } from "./route.js";
import { setClock } from "./time.js";
import { whyCard } from "./why.js";

/** @param {Source} source @param {string} namespace @param {string} name @param {URLSearchParams} opened @returns {View} */
export function opView(source, namespace, name, opened) {
  const [site, cluster, uid] = ["site", "cluster", "uid"].map((key) => opened.get(key) || undefined);
  /** @type {Subject} */
  let subject = { site, namespace, cluster, op: (cluster && uid) || name };
  const states = h("span", { class: "states" });
  const facts = h("p", { class: "facts" });
  const why = h("div", { class: "stack" });
  const explorer = new Explorer(opened.get("since"));
  /** @type {Logs | undefined} */
  let logs;
  let phaseBefore = "";

  /** The API finds a UID only within a Cluster, so an address with none tries that of the name's present op. @param {AbortSignal} signal */
  async function ask(signal) {
    const answer = await get("why", subject, signal);
    const [item] = answer.items;
    if (!uid || item?.uid === uid) return answer;
    return get("why", { ...subject, cluster: item?.cluster, op: uid }, signal).catch((error) => {
      throw error instanceof Refusal && error.status === 404
        ? new Refusal(404, `the op that is now named "${name}" is not the one of this link`) : error;
    });
  }

  /** @param {Item} item @param {Answer} answer @param {Cluster} [owner] */
  function paint(item, answer, owner) {
    fill(states, stateBadges(item));
    fill(facts,
      h("span", {}, `${item.type} of Cluster `, h("a", { href: clusterHref(item, item.cluster) }, item.cluster)),
      h("span", {}, "created ", when(item.created)),
      item.opsRollout && h("span", {}, "made by the OpsRollout ",
        h("a", { href: href(["rollout", ...item.opsRollout.split("/")], { site: item.site }) }, item.opsRollout)),
      item.observed && h("span", {}, "run by another controller"),
      answer.sites?.filter((at) => at.name === item.site).map(siteFact));
    // The command finds an op by its name, which a deleted one may have lost to another.
    const commands = writeUps(source, { site: item.site, namespace, cluster: item.cluster, op: item.deleted ? undefined : item.name });
    fill(why,
      item.deleting && notice("stopped", "This OpsRequest is being deleted."),
      item.deleted && notice("stopped", "This OpsRequest has been deleted. What follows is its history."),
      owner?.deleting && notice("stopped", `Its Cluster ${owner.name} is being deleted.`),
      owner && !owner.exists && notice("stopped", `Its Cluster ${owner.name} does not exist.`),
      whyCard(item, { note: answer.note, logs: logs && { ...logs, items: logs.items.filter((tail) => bearsOn(tail, item)) }, commands }));
  }

  return {
    title: name,
    head: h("div", { class: "title" },
      h("div", {}, h("h1", {}, h("a", { class: "crumb", href: href([], { site, namespace }) }, namespace), h("span", {}, name), states),
        facts),
      !source.about.file && !source.sites.hub && downloadButton("Bundle", "export", () => subject, `${name}.bundle`)),
    body: h("div", { class: "stack" }, why, explorer.element),
    show: (params) => explorer.show(params),
    close: () => explorer.close(),
    preview(answer) {
      const item = answer.items.find((other) => other.uid === uid && other.site === site);
      if (item) paint(item, answer);
      return !!item;
    },
    async load(signal) {
      const [answer, clusters] = await Promise.all([ask(signal), get("clusters", { site: subject.site, namespace }, signal)]);
      const [item] = answer.items;
      if (!item) return;
      setClock(answer);
      // A later op of the same name must not continue this one's timeline, nor open from its address.
      subject = { site: item.site, namespace, cluster: item.cluster, op: item.uid || name };
      pin(["op", namespace, name], { site: item.site ?? site, cluster: item.cluster, uid: item.uid });
      const owner = clusters.items.find((c) => c.name === item.cluster && c.site === item.site);
      paint(item, answer, owner);
      if (phaseBefore && phaseBefore !== item.phase) announce(`${name} is now ${item.phase}`);
      phaseBefore = item.phase;
      const [tails, more] = await Promise.all([
        item.waits.length > 0 || item.phase === "Failed" ? readLogs(subject, signal) : undefined,
        explorer.load(subject, { op: item, waits: item.waits, until: item.ending ? undefined : knownUntil(source, item.site) }, signal),
      ]);
      logs = tails;
      this.unfinished = more;
      paint(item, answer, owner);
    },
  };
}

/**
 * The logs are the Cluster's. An op that waits for nothing has to do only with those from its own time.
 * @param {Tail} tail @param {Item} op
 */
function bearsOn(tail, op) {
  const taken = Date.parse(tail.time);
  return op.waits.length > 0 || (taken >= Date.parse(op.created) && taken <= Date.parse(op.ending?.time ?? tail.time));
}
