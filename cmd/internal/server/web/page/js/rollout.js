// One OpsRollout at one site: why it has not finished, its other sites, its Clusters and its timeline.
import { get, Refusal } from "./api.js";
import { fill, h } from "./dom.js";
import { Explorer } from "./explorer.js";
import { knownUntil } from "./freshness.js";
import { badge, card, phaseBadge, siteFact, sub, table, when } from "./parts.js";
import { rolloutBadges, rolloutTable } from "./rollouts.js";
import { clusterHref, href, pin } from "./route.js";
import { setClock } from "./time.js";
import { whyCard } from "./why.js";

/** @param {Source} source @param {string} namespace @param {string} name @param {URLSearchParams} opened @returns {View} */
export function rolloutView(source, namespace, name, opened) {
  /** @type {Subject} */
  const subject = { site: opened.get("site") || undefined, namespace, cluster: `OpsRollout/${name}` };
  const explorer = new Explorer(opened.get("since"));
  const states = h("span", { class: "states" });
  const facts = h("p", { class: "facts" });
  const cards = h("div", { class: "stack" });
  return {
    title: name,
    head: h("div", { class: "title" },
      h("div", {}, h("h1", {}, h("a", { class: "crumb", href: href(["rollouts"], { site: subject.site, namespace }) }, namespace),
        h("span", {}, name), states), facts)),
    body: h("div", { class: "stack" }, cards, explorer.element),
    show: (params) => explorer.show(params),
    close: () => explorer.close(),
    preview: () => false,
    async load(signal) {
      const [rollout] = (await get("opsrollouts", { site: subject.site, namespace, name, targets: true }, signal)).items;
      if (!rollout) throw new Refusal(404, `the log has no OpsRollout "${name}" in namespace ${namespace}`);
      if (rollout.site) pin(["rollout", namespace, name], { site: (subject.site = rollout.site) });
      const [answer, everywhere] = await Promise.all([
        get("why", subject, signal),
        source.sites.hub && rollout.id ? get("opsrollouts", { id: rollout.id }, signal) : undefined,
      ]);
      setClock(answer);
      const [item] = answer.items;
      const order = (/** @type {Rollout} */ { site = "" }) => rollout.sites?.indexOf(site) ?? 0;
      fill(states, rolloutBadges(rollout));
      fill(facts,
        h("span", {}, rollout.type ? `OpsRollout of ${rollout.type} ops` : "OpsRollout"),
        h("span", {}, "created ", when(rollout.created), rollout.author && ` by ${rollout.author}`),
        answer.sites?.map(siteFact));
      fill(cards,
        item && whyCard(item, {}),
        everywhere && card("Sites", null, rolloutTable(everywhere.items.sort((a, b) => order(a) - order(b)))),
        rollout.targets && card("Clusters", null, targetTable(rollout.targets, rollout.site)));
      const until = rollout.ending ? undefined : knownUntil(source, subject.site);
      this.unfinished = await explorer.load(subject, { waits: rollout.waits, until }, signal);
    },
  };
}

/** @param {Target[]} targets @param {string} [site] */
const targetTable = (targets, site) =>
  table("targets", ["Cluster", "State", "Batch", "Op"], targets.map(({ namespace, clusterName, opName, batch, phase, message }) => {
    const hasOp = !["Pending", "Skipped"].includes(phase);
    return [
      [h("a", { class: "name", href: clusterHref({ site, namespace }, clusterName) }, clusterName), sub(namespace)],
      hasOp ? phaseBadge(phase) : badge(phase === "Skipped" ? "stopped" : "held", phase),
      batch === 0 ? "canary" : String(batch),
      [hasOp && h("a", { class: "plain", href: href(["op", namespace, opName], { site }) }, opName), message && sub(message)],
    ];
  }), targets.map(({ namespace, clusterName }) => `${namespace}/${clusterName}`));
