// Arranges a history into the rows of the chart.
import { overhang } from "./scale.js";
import { leading, naturally } from "./sorted.js";
import { duration } from "./time.js";

/**
 * @typedef {{start: number, end: number, look: Health | "wait", text: string, about: string, seq?: number, leader?: boolean}} Bar
 * @typedef {{at: number, look: "step" | "decision" | "replaced" | "edit", text: string, seq: number}} Mark
 * @typedef {{kind: string, name: string, bars: Bar[], marks: Mark[], awaited: Bar[]}} Row
 * @typedef {{op?: Item, waits: Wait[], until?: number}} Extras until is set while the subject goes on
 */

/** @type {Record<string, string>} */
const shortKinds = { OpsRequest: "Op", PersistentVolumeClaim: "Claim" };

/** Splits Kind/name, with the kind as the terminal shortens it. @param {string} object */
export function kindAndName(object) {
  const [kind = "", ...name] = object.split("/");
  return { kind: shortKinds[kind] ?? kind, name: name.join("/") };
}

/** @param {string} kind @param {string} name @param {Bar[]} bars @param {Mark[]} marks @returns {Row} */
const row = (kind, name, bars, marks = []) => ({ kind, name, bars, marks, awaited: [] });

/** @param {Timed<State>[]} states @param {number} end @returns {Bar[]} */
const barsOf = (states, end) => states.map((state, i) => ({
  start: state.at, end: states[i + 1]?.at ?? end, look: state.health, seq: state.seq, leader: state.leader, about: state.object,
  text: state.role && state.health !== "gone" ? `${state.text} · ${state.role}` : state.text,
}));

/** @param {Timed<State>[]} states @returns {Mark[]} */
const replacements = (states) =>
  states.filter((state, i) => i > 0 && state.uid !== states[i - 1]?.uid).map(({ at, seq, object }) => ({ at, seq, look: "replaced", text: `${object} was replaced` }));

/** An op is one bar, from its first state to its last. @param {Timed<State>[]} states @param {number} end @returns {Bar[]} */
function opBars(states, end) {
  /** @type {Map<string, Bar>} */
  const byUID = new Map();
  for (const { uid, at, seq, health, object, text } of states) {
    const first = byUID.get(uid) ?? { start: at, seq };
    byUID.set(uid, { start: first.start, seq: first.seq, end: health === "busy" ? end : at, look: health, about: object, text: `${kindAndName(object).name} · ${text}` });
  }
  return [...byUID.values()];
}

const maxStacked = 6;

/** Spreads bars over as few rows as keep them apart. @param {string} name @param {Bar[]} bars */
function stacked(name, bars) {
  /** @type {Row[]} */
  const rows = [];
  for (const bar of bars.sort((a, b) => a.start - b.start)) {
    const free = rows.find((r) => (r.bars.at(-1)?.end ?? 0) <= bar.start) ?? rows[maxStacked - 1];
    if (free) free.bars.push(bar);
    else rows.push(row("", rows.length ? "" : name, [bar]));
  }
  return rows;
}

/** Owners come first, and each pod's claims follow it. @param {Row[]} rows */
function inOrder(rows) {
  const ranks = ["Cluster", "Component", "InstanceSet"];
  const pods = rows.filter(({ kind }) => kind === "Pod").map(({ name }) => name);
  const keyed = rows.map((r) => ({
    r, rank: ranks.includes(r.kind) ? ranks.indexOf(r.kind) : ranks.length,
    pod: r.kind === "Claim" ? (pods.find((pod) => r.name.endsWith(`-${pod}`)) ?? `~${r.name}`) : r.name,
  }));
  keyed.sort((a, b) => a.rank - b.rank || naturally(a.pod, b.pod) || naturally(b.r.kind, a.r.kind) || naturally(a.r.name, b.r.name));
  return keyed.map(({ r }) => r);
}

/** @param {import("./history.js").History} history @param {Extras} extras @param {AuditItem[]} edits */
export function arrange(history, { op, waits: present, until }, edits) {
  const bands = history.bands();
  const first = history.records[0]?.at ?? 0;
  const start = history.earlier ? first : bands.reduce((least, band) => Math.min(least, band.start), first);
  const last = history.records.at(-1)?.at ?? start;
  const end = history.more ? last : bands.reduce((most, band) => Math.max(most, band.end), Math.max(last, until ?? 0));
  const beyond = end + overhang;

  /** @type {Bar[]} */
  const waits = bands.map((band) => ({ start: band.start, end: band.ongoing ? beyond : band.end, look: "wait", about: band.object,
    text: `${band.reason} · ${kindAndName(band.object).name} · ${duration(band.end - band.start)}${band.ongoing ? " so far" : ""}` }));
  /** @type {Mark[]} */
  const decisions = history.records.filter(({ type }) => type === "decision")
    .map(({ at, seq, steps }) => ({ at, seq, look: steps ? "step" : "decision", text: `Decision #${seq}: ${steps ?? "no"} step${(steps ?? 0) > 1 ? "s" : ""}` }));

  /** @type {Row[]} */
  const own = [];
  /** @type {Bar[]} */
  const otherOps = [];
  /** @type {Map<string, Row>} */
  const objects = new Map();
  for (const [object, states] of history.states) {
    const { kind, name } = kindAndName(object);
    if (kind === "Op" && name === op?.name) own.push(row(kind, name, barsOf(states, beyond)));
    else if (kind === "Op") otherOps.push(...opBars(states, beyond));
    else if (states.some((state) => state.health !== "gone" || state.at >= start)) objects.set(object, row(kind, name, barsOf(states, beyond), replacements(states)));
  }
  // A pod that never comes has no states, and its empty row is the point.
  for (const { object: about } of [...bands, ...present]) {
    const { kind, name } = kindAndName(about);
    if (kind === "Pod" && !objects.has(about)) objects.set(about, row(kind, name, [{ start, end: beyond, look: "gone", text: "absent", about }]));
  }
  for (const wait of waits) objects.get(wait.about)?.awaited.push(wait);
  /** @type {Mark[]} */
  const editMarks = edits.flatMap(({ seq, type, words }) => {
    const record = history.records[leading(history.records, (r) => r.seq < seq)];
    return record?.seq === seq ? [{ at: record.at, seq, look: /** @type {const} */ ("edit"), text: `${type} by ${words.who}` }] : [];
  });

  const rows = [...own, ...stacked(op ? "Other ops" : "Ops", otherOps), ...stacked("Waits", waits),
    ...(op ? [] : [row("", "Direct edits", [], editMarks)]), row("", "Decisions", [], decisions), ...inOrder([...objects.values()])];
  const moments = [...rows.flatMap(({ bars }) => bars.flatMap((bar) => [bar.start, bar.end])), ...history.entries.map(({ at }) => at)];
  const lastBegun = rows.reduce((most, { bars }) => Math.max(most, bars.at(-1)?.start ?? 0), start);
  return { rows, moments, start, end, lastBegun };
}
