// The list of OpsRollouts, those that have not ended first.
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { Filters, placeFields } from "./filters.js";
import { causeText } from "./items.js";
import { badge, empty, phaseBadge, sub, table, when } from "./parts.js";
import { rolloutHref } from "./route.js";
import { fits, only } from "./terms.js";
import { age, setClock } from "./time.js";

/** @param {Rollout} rollout */
const rank = (rollout) => Number(!rollout.ending) + Number(rollout.needsPerson);

/** @param {Source} source @returns {View} */
export function rolloutsView(source) {
  const filters = new Filters(source, placeFields(source).filter(({ name }) => name !== "cluster"));
  const body = h("section", { class: "card" });
  return {
    title: "Rollouts",
    head: h("div", { class: "stack" }, h("h1", {}, "Rollouts"), filters.element),
    body,
    show(params) {
      filters.show(params);
      return true;
    },
    async load(signal) {
      const wanted = filters.read();
      const list = await get("opsrollouts", { site: wanted.site, namespace: only(wanted.namespace) }, signal);
      setClock(list);
      const rollouts = list.items.filter(({ namespace }) => fits(wanted.namespace, namespace))
        .sort((a, b) => rank(b) - rank(a) || b.created.localeCompare(a.created));
      fill(body, rollouts.length > 0 ? rolloutTable(rollouts)
        : empty("info", "No OpsRollout", filters.active ? filters.nothingFits() : "None has been recorded yet."));
    },
  };
}

/** @param {Rollout} rollout */
export const rolloutBadges = ({ phase, progress, counts, deleted, needsPerson }) => h("span", { class: "states" },
  phaseBadge(phase, progress),
  needsPerson && badge("alarm", "Needs a person"),
  counts.failed > 0 && badge("failed", `${counts.failed} failed`),
  deleted && badge("stopped", "Deleted"));

/** @param {Rollout[]} rollouts */
export const rolloutTable = (rollouts) =>
  table("clusters", ["Name", "State", "Waits for", "Made"], rollouts.map((rollout) => [
    [h("a", { class: "name", href: rolloutHref(rollout) }, rollout.name), sub(rollout.site && `${rollout.site} / `, rollout.namespace)],
    rolloutBadges(rollout),
    causeText({ waits: rollout.waits, summary: rollout.ending?.message ?? "" }),
    [when(rollout.created, `${age(rollout.created)} ago`), sub(rollout.author && `by ${rollout.author}`)],
  ]), rollouts.map(({ site = "", uid }) => `${site}/${uid}`));
