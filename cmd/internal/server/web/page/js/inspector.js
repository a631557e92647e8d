// One record: what it changed, the decision then in force, and the Cluster as the engine saw it.
import { get, messageOf, unreachable } from "./api.js";
import { fill, h } from "./dom.js";
import { badge, card, count, evidence, notice, phaseBadge, recordLink, sub, table } from "./parts.js";
import { kindAndName } from "./rows.js";
import { entryText } from "./story.js";
import { stamp } from "./time.js";

/** @typedef {{subject: Subject, seq: number, decision: number | undefined}} Position */
/** @typedef {{moment: Moment | Error, entries: Entry[]}} Reading */

const retryAfter = 2000;

export class Inspector {
  element = h("div", { class: "inspector stack" });
  /** @type {Position | undefined} */
  #wanted;
  #busy = false;
  /** Many records in a row share a decision. @type {{seq: number, reading: Reading} | undefined} */
  #decision;
  #closing = new AbortController();

  close() {
    this.#closing.abort();
  }

  /** One position is read at a time, so a drag asks only for those that there is time to show. @param {Position} position */
  async show(position) {
    if (position.seq === this.#wanted?.seq && position.decision === this.#wanted.decision) return;
    this.#wanted = position;
    if (this.#busy) return;
    this.#busy = true;
    this.element.ariaBusy = "true";
    for (let shown; shown !== this.#wanted && !this.#closing.signal.aborted; ) {
      shown = this.#wanted;
      try {
        fill(this.element, await this.#render(shown));
      } catch (error) {
        const failed = shown;
        fill(this.element, notice("failed", `Record ${failed.seq} cannot be shown: ${messageOf(error)}`));
        if (unreachable(error)) setTimeout(() => this.#wanted === failed && this.#retry(failed), retryAfter);
      }
      this.element.dataset.seq = String(shown.seq);
    }
    this.#busy = false;
    this.element.ariaBusy = "false";
  }

  /** @param {Position} position */
  #retry(position) {
    this.#wanted = undefined;
    this.show(position);
  }

  /** Evidence can be older than the op, so the Cluster is asked about. @param {Subject} subject @param {number} seq @returns {Promise<Reading>} */
  async #read({ site, namespace, cluster }, seq) {
    const [subject, { signal }] = [{ site, namespace, cluster }, this.#closing];
    const [moment, { entries }] = await Promise.all([
      get("moment", { ...subject, at: seq }, signal).catch((/** @type {Error} */ error) => (unreachable(error) ? Promise.reject(error) : error)),
      get("timeline", { ...subject, since: seq, limit: 1, verbose: true }, signal),
    ]);
    return { moment, entries: entries.filter((entry) => entry.seq === seq) };
  }

  /** @param {Position} position */
  async #render({ subject, seq, decision }) {
    const reading = this.#read(subject, seq);
    const [record, { moment, entries }, decided] = await Promise.all([
      get(`records/${seq}`, { site: subject.site }, this.#closing.signal),
      reading,
      decision === undefined ? undefined : decision === seq ? reading : decision === this.#decision?.seq ? this.#decision.reading : this.#read(subject, decision),
    ]);
    if (decision && decided) this.#decision = { seq: decision, reading: decided };
    const isDecision = record.type === "decision";
    const raw = h("details", { class: "raw" }, h("summary", {}, "The record as stored"), h("pre", { tabindex: 0 }, JSON.stringify(record, null, 2)));
    return [
      card(`Record ${seq}`, sub(`${record.type}, ${stamp(record.time)}`), h("div", { class: "inset" },
        entries.length === 0 && h("p", { class: "sub" }, "It is not in this Cluster's own history."),
        isDecision ? decisionText({ moment, entries }) : entries.map(change), raw)),
      !isDecision && decision !== undefined && decided && card("Last decision", recordLink(decision), h("div", { class: "inset" }, decisionText(decided))),
      card(isDecision ? "What it was decided from" : "The Cluster as the engine saw it", null,
        moment instanceof Error ? h("p", { class: "inset sub" }, moment.message) : objects(moment)),
    ];
  }
}

/** @param {Entry} entry */
const change = (entry) => [
  h("p", { class: "entry" }, entryText(entry)),
  entry.changes && h("div", { class: "diff", tabindex: 0, role: "group", "aria-label": "Changes from the version before" }, entry.changes.map(({ field, from, to }) =>
    h("div", {}, h("code", {}, field), from && h("del", {}, `− ${from}`), to && h("ins", {}, `+ ${to}`)))),
];

/** @param {Reading} reading */
function decisionText({ moment, entries }) {
  if (moment instanceof Error) return entries.map(change);
  const { verdict, plan } = moment;
  const waits = new Map([...plan.ops.flatMap((op) => op.waits ?? []), ...plan.waits].map((wait) => [`${wait.object}: ${wait.reason}`, wait]));
  return [
    verdict && h("p", { class: "verdict" }, !verdict.diff ? badge("done", "Replay agrees")
      : verdict.otherPlanner ? badge("info", `Replay differs; planner version ${verdict.planner} made it`) : badge("failed", "Replay DIVERGES")),
    verdict?.diff && h("pre", { tabindex: 0 }, verdict.diff),
    entries.map(change),
    h("div", { class: "plan" }, h("h3", {}, verdict?.diff ? "This release would leave it so" : "It leaves"),
      plan.ops.map(({ name, status }) => h("p", {}, `op ${name} `, phaseBadge(status.phase || "Pending", status.progress))),
      [...waits].map(([what, wait]) => h("p", {}, "waits for ", h("strong", {}, what), `: ${wait.detail}`, evidence(wait.evidence))),
      plan.ops.length + waits.size === 0 && h("p", { class: "sub" }, "no op and no wait")),
  ];
}

const kindsFirst = ["Cluster", "OpsRequest", "Component", "InstanceSet", "Pod", "Event", "PersistentVolumeClaim"];

/** A report of a role shows as the pod's role. Definitions and other fixtures are folded away. @param {Moment} moment */
function objects(moment) {
  const shown = moment.objects.filter(({ object }) => object.event?.role === undefined);
  const main = kindsFirst.flatMap((kind) => shown.filter(({ object }) => object.kind === kind));
  const rest = shown.filter(({ object }) => !kindsFirst.includes(object.kind));
  const list = (/** @type {Seen[]} */ some) => table("objects", ["Object", "State", "Record"], some.map(({ seq, summary, object }) => {
    const { kind, name } = kindAndName(`${object.kind}/${object.name}`);
    return [[h("span", { class: "sub" }, kind), " ", !object.event && name], summary, seq === moment.seq ? h("mark", {}, "this one") : recordLink(seq)];
  }));
  return [list(main), rest.length > 0 && h("details", { class: "others" }, h("summary", {}, count(rest.length, "other object")), list(rest))];
}
