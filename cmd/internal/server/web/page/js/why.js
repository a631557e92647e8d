// The answer of `opslog why` for one op or one Cluster.
import { h } from "./dom.js";
import { tails } from "./evidence.js";
import { icon } from "./icons.js";
import { advice, causeOf, itemLink, keyOf, stateBadges } from "./items.js";
import { evidence, iconOf, recordLink, sub, when } from "./parts.js";
import { opHref } from "./route.js";
import { grouped } from "./sorted.js";
import { age } from "./time.js";

/**
 * Ops are those with the item's cause, where the card is not on their own page.
 * @typedef {{note?: string, logs?: Logs, commands?: Child, ops?: Item[]}} Extras
 */

/** @param {string} label @param {Child[]} content */
const row = (label, ...content) =>
  h("div", { class: label === "share" && label, "data-key": `row ${label}` }, h("dt", {}, label), h("dd", {}, content));

/** @param {import("./icons.js").Icon} look @param {string} verdict @param {string} key @param {Child[]} rows */
const frame = (look, verdict, key, ...rows) =>
  h("section", { class: `why ${look}`, "aria-label": "Why", "data-key": key }, h("h2", {}, icon(look), h("span", {}, verdict)),
    h("dl", {}, rows));

/**
 * The card of a Cluster that has no item.
 * @param {import("./icons.js").Icon} look @param {string} verdict @param {string} text @param {Child} commands
 */
export const plainCard = (look, verdict, text, commands) => frame(look, verdict, "plain", row("state", text), row("share", commands));

/** @param {Item} item @param {Extras} extras */
export function whyCard(item, { note, logs, commands, ops }) {
  const { components, deletedClaims } = item.risk;
  const risks = [...components.map(({ text }) => text), ...deletedClaims.map(({ text, seq }) => [h("strong", {}, text), " ", recordLink(seq)])];
  const settled = item.ending && item.waits.length === 0;
  const logsMatter = logs && (logs.items.length > 0 || (item.needsPerson && !!logs.note));
  const atFault = (item.waits[0] ?? item.ending?.waited)?.object;
  return frame(iconOf(item), item.verdict, ops ? causeOf(item) : "op",
    !!ops?.length && row(ops.length > 1 ? "ops" : "op",
      h("ul", { class: "members" },
        ops.map((op) => h("li", { "data-key": keyOf(op) }, itemLink(op), " ", sub(op.type), " ", stateBadges(op))))),
    [...grouped(item.waits, likeness).values()].map((alike, i) => waitRows(alike, i, item)),
    item.ending && ending(item.ending, item),
    item.trigger && row("set off by", trigger(item.trigger, item)),
    item.steps.map((step) => row("under way", `${step.text}, for ${age(step.since)} `, recordLink(step.decision))),
    risks.length > 0 && row("risk", risks.map((risk) => h("div", {}, risk))),
    logsMatter && row("logs", tails(logs, atFault)),
    !settled && note && row("note", sub(note)),
    commands && row("share", commands));
}

/** A name alone could lead to a later op. @param {Item} item @param {{op?: string, opUID?: string}} other @param {string} [text] */
const opLink = ({ site, namespace, uid }, { op = "", opUID }, text = op) =>
  (opUID && opUID !== uid ? h("a", { href: opHref({ site, namespace, name: op, uid: opUID }) }, text) : text);

/** @param {Trigger} change @param {Item} item */
const trigger = (change, item) => [
  change.text, change.time && [" ", sub("(", when(change.time, `${age(change.time)} ago`), ")")],
  change.seq > 0 && [" ", recordLink(change.seq)],
  change.opUID && change.opUID !== item.uid && [" ", opLink(item, change, `Open op ${change.op}`)],
];

/** @param {Wait} wait @param {string} [until] */
const headline = (wait, until) => [h("strong", {}, `${wait.object}: ${wait.reason}`), ` for ${age(wait.since, until)}, since `, when(wait.since)];

/** @param {Ending} end @param {Item} item */
const ending = (end, item) => [
  row("ended", when(end.time), `, after ${age(item.created, end.time)} `, recordLink(end.seq)),
  (end.reason || end.message) && row("status", [end.reason, end.message].filter(Boolean).join(": ")),
  end.failures && row("failed", end.failures.map((failure) => h("div", {}, failure))),
  end.waited && [row("last wait", headline(end.waited, end.time)), row("seen", end.waited.detail, evidence(end.waited.evidence))],
];

/**
 * Pods that wait for one reason, in the same words and with the same remedy, are told of together.
 * @param {JudgedWait} wait
 */
const likeness = ({ object, op, reason, detail, advice }) =>
  JSON.stringify([object.startsWith("Pod/") ? "Pod" : object, op, reason, detail, advice?.map((line) => line.run)]);

/**
 * The root cause is told in full, and what follows from it in short.
 * @param {[JudgedWait, ...JudgedWait[]]} alike @param {number} i @param {Item} item
 */
function waitRows([wait, ...others], i, item) {
  if (i > 0 && wait.reason === "Queued" && wait.op) {
    return row("so", opLink(item, wait), ` is queued behind ${wait.object}, for ${age(wait.since)}`);
  }
  const root = item.ending ? "cause today" : "cause";
  const holdsUpAnother = wait.op && wait.op !== item.name;
  const hasCommand = wait.advice?.some((line) => line.run);
  return [
    row(i === 0 ? root : "also",
      h("span", { class: i === 0 && "root" }, headline(wait), holdsUpAnother && [", holding up ", opLink(item, wait)])),
    row("seen", wait.detail, evidence(wait.evidence)),
    others.length > 0 && row("likewise", others.map((other, n) => [n > 0 && ", ", other.object, evidence(other.evidence)])),
    (i === 0 || wait.needsPerson || hasCommand) && row("next", advice(wait)),
  ];
}
