// The items of an answer of why, each an op or a Cluster: their states, their causes and their rows.
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { badge, clusterBadge, command, iconOf, phaseBadge, sub, when } from "./parts.js";
import { clusterHref, opHref, rolloutHref } from "./route.js";
import { grouped } from "./sorted.js";
import { age } from "./time.js";

/** @typedef {[Item, ...Item[]]} Group Items with one root cause. */

/** @param {Item} item @param {string} reason */
const has = (item, reason) => item.waits.some((wait) => wait.reason === reason);

/** An op's waits include those of the ops that it is queued behind. @param {Item} item @param {string} reason */
const own = (item, reason) => item.waits.find((wait) => wait.reason === reason && (item.kind === "Cluster" || wait.op === item.name));

/** A running op can have a component that is queued, and is not queued itself. @param {Item} item */
const queuedBehind = (item) => (item.phase === "Pending" ? own(item, "Queued")?.object : undefined);

/** What an item can be, beside its phase. @type {{name: string, look: import("./icons.js").Icon, is(item: Item): unknown}[]} */
const marks = [
  { name: "Down", look: "alarm", is: (item) => has(item, "Down") },
  { name: "No quorum", look: "alarm", is: (item) => has(item, "NoQuorum") },
  { name: "Queued", look: "held", is: queuedBehind },
  { name: "Paused", look: "held", is: (item) => item.paused || own(item, "Paused") },
  { name: "Awaiting approval", look: "held", is: (item) => own(item, "AwaitingApproval") },
  { name: "Scheduled", look: "held", is: (item) => own(item, "Scheduled") },
  { name: "Outside window", look: "held", is: (item) => own(item, "OutsideWindow") },
  { name: "Being deleted", look: "stopped", is: (item) => item.deleting },
  { name: "Deleted", look: "stopped", is: (item) => item.deleted },
];

const needsPerson = "Needs a person";
/** The states of what waits, other than phases. */
export const waitingStates = [needsPerson, ...marks.map(({ name }) => name).filter((name) => name !== "Deleted")];

/** @param {Item} item */
export const statesOf = (item) =>
  [item.phase, ...(item.needsPerson ? [needsPerson] : []), ...marks.filter(({ is }) => is(item)).map(({ name }) => name)];

/** @param {Item} item */
export const isOutage = (item) => has(item, "Down") || has(item, "NoQuorum");

/** @param {Item} item */
export const stateBadges = (item) => h("span", { class: "states" },
  item.kind === "Cluster" ? !item.deleting && clusterBadge(item.phase, false) : phaseBadge(item.phase, item.progress),
  marks.filter(({ is }) => is(item)).map(({ look, name }) => badge(look, name)));

/**
 * A Cluster's phase, and what its items and its deletion add to it.
 * @param {Cluster} cluster @param {Item[]} items @param {boolean} upToDate
 */
export function clusterBadges(cluster, items, upToDate) {
  if (!cluster.exists) return badge("stopped", "Does not exist");
  return h("span", { class: "states" },
    cluster.deleting ? badge("stopped", "Being deleted") : clusterBadge(cluster.phase, upToDate && items.length === 0),
    marks.filter(({ look, is }) => look === "alarm" && items.some(is)).map(({ look, name }) => badge(look, name)));
}

/**
 * It stays the same when an op ends and moves to another list.
 * @param {{site?: string, namespace: string, name: string, uid: string}} item
 */
export const keyOf = (item) => `${item.site ?? ""}/${item.namespace}/${item.name}/${item.uid}`;

/** @param {Item} item */
export const causeOf = (item) => item.cause ?? `alone ${keyOf(item)}`;

/** Outages come first, then what else needs a person. @param {Item[]} items */
export const urgency = (items) => (items.some((item) => item.needsPerson) ? 1 + Number(items.some(isOutage)) : 0);

/** @param {Item[]} items @returns {Group[]} */
export const byCause = (items) => [...grouped(items, causeOf).values()].sort((a, b) => urgency(b) - urgency(a));

/** @param {Item} item */
export function itemLink(item) {
  const hrefs = { Cluster: clusterHref(item, item.name), OpsRollout: rolloutHref(item), OpsRequest: opHref(item) };
  return h("a", { class: "name", href: hrefs[item.kind] }, item.name);
}

/** @param {Item} item */
export function itemRow(item) {
  const where = `${item.site ? `${item.site} / ` : ""}${item.namespace}`;
  const behind = queuedBehind(item)?.replace("OpsRequest/", "");
  const lastKnown = item.waits[0]?.reason === "SiteSilent" && item.waits[1];
  return h("li", { class: "lead", "data-key": keyOf(item) }, icon(iconOf(item)), h("div", {},
    itemLink(item), " ", stateBadges(item),
    item.kind !== "OpsRequest" ? sub(`${item.kind} in ${where}`)
      : sub(`${item.type} of `, h("a", { class: "plain", href: clusterHref(item, item.cluster) }, item.cluster), ` in ${where}, `,
        when(item.created, `${age(item.created)} old`), behind && `, behind ${behind}`),
    item.trigger && h("span", { class: "sub clamped" }, "Set off by: ", item.trigger.text),
    lastKnown && sub(`Last known: ${lastKnown.reason} ${lastKnown.object}`)));
}

/** The root cause in two lines. @param {{waits: JudgedWait[], summary: string}} item */
export function causeText({ waits: [cause], summary }) {
  if (!cause) return summary;
  return [
    h("span", { class: "cause" }, h("strong", {}, cause.reason), ` ${cause.object}, for ${age(cause.since)}`),
    h("span", { class: "sub clamped" }, cause.detail),
  ];
}

/** What would end a wait. Each command in it can be copied, without the words around it. @param {JudgedWait} wait */
export function advice(wait) {
  return wait.advice?.map(({ text, command: whole, run = whole ? text : "" }) => {
    const at = run ? text.indexOf(run) : -1;
    return h("div", {}, at < 0 ? text : [text.slice(0, at), command(run), text.slice(at + run.length)]);
  }) ?? wait.next;
}
