// The answer of `opslog why` for one op.
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { command, evidence, iconOf, recordLink, sub, when } from "./parts.js";
import { href } from "./route.js";
import { age } from "./time.js";

/** @param {string} label @param {Child[]} content */
const row = (label, ...content) => h("div", {}, h("dt", {}, label), h("dd", {}, content));

/** @param {Item} item @param {string | undefined} note */
export function whyCard(item, note) {
  const { components, deletedClaims } = item.risk;
  const risks = [...components.map(({ text }) => text), ...deletedClaims.map(({ text, seq }) => [h("strong", {}, text), " ", recordLink(seq)])];
  return h("section", { class: `why ${iconOf(item)}`, "aria-label": "Why" },
    h("h2", {}, icon(iconOf(item)), h("span", {}, item.verdict)),
    h("dl", {},
      item.ending && ending(item.ending, item),
      item.waits.map((wait, i) => waitRows(wait, i, item)),
      item.steps.map((step) => row("under way", `${step.text}, for ${age(step.since)} `, recordLink(step.decision))),
      risks.length > 0 && row("risk", risks.map((risk) => h("div", {}, risk))),
      !item.ending && note && row("note", sub(note))));
}

/** @param {Wait} wait @param {string} [until] */
const headline = (wait, until) => [h("strong", {}, `${wait.object}: ${wait.reason}`), ` for ${age(wait.since, until)}, since `, when(wait.since)];

/** @param {Ending} end @param {Item} item */
const ending = (end, item) => [
  row("ended", when(end.time), `, after ${age(item.created, end.time)} `, recordLink(end.seq)),
  (end.reason || end.message) && row("status", [end.reason, end.message].filter(Boolean).join(": ")),
  end.failures && row("failed", end.failures.map((failure) => h("div", {}, failure))),
  end.waited && [row("last wait", headline(end.waited, end.time)), row("seen", end.waited.detail, evidence(end.waited.evidence))],
];

/** The root cause is told in full, and what follows from it in short. @param {JudgedWait} wait @param {number} i @param {Item} item */
function waitRows(wait, i, item) {
  const opLink = (/** @type {string} */ name) => (name === item.name ? name : h("a", { href: href(["op", item.namespace, name], { site: item.site }) }, name));
  if (i > 0 && wait.reason === "Queued") return row("so", opLink(wait.op ?? item.name), ` is queued behind ${wait.object}, for ${age(wait.since)}`);
  return [
    row(i === 0 ? "cause" : "also", h("span", { class: i === 0 && "root" }, headline(wait), wait.op && wait.op !== item.name && [", holding up ", opLink(wait.op)])),
    row("seen", wait.detail, evidence(wait.evidence)),
    (i === 0 || wait.needsPerson) && row("next", wait.advice?.map((line) => h("div", {}, line.command ? command(line.text) : line.text)) ?? wait.next),
  ];
}
