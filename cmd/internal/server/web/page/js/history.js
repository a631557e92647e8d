// All that has been read of one timeline. It only grows, so a refresh reads only new records.
import { get } from "./api.js";
import { setClock } from "./time.js";

const pageSize = 2500;
/** A Cluster's timeline opens on its latest records. An op's opens on its first. */
const clusterTail = 5000;
const maxRecords = 50_000;
/** How many entries back a repeat is folded, as within one page. */
const foldReach = 20;

/** @typedef {Span & {start: number, end: number}} Band */

/** @template {{time: string}} T @param {T} item @returns {Timed<T>} */
const timed = (item) => Object.assign(item, { at: Date.parse(item.time) });

export class History {
  /** @type {Timed<Tick>[]} */
  records = [];
  /** By Kind/name. @type {Map<string, Timed<State>[]>} */
  states = new Map();
  /** @type {Timed<Entry>[]} */
  entries = [];
  /** @type {Band[]} */
  waits = [];
  /** Whether the subject has records before those held, and after. */
  earlier = false;
  more = false;
  /** The next record to read of the lanes, and of the story. */
  #next = { lanes: "", story: "" };

  /** @param {string | null} since */
  constructor(since) {
    this.#next = { lanes: since ?? "", story: since ?? "" };
  }

  get full() {
    return this.records.length >= maxRecords;
  }

  /** Reads a page, and returns whether another is due at once. @param {Subject} subject @param {AbortSignal} signal */
  async read(subject, signal) {
    if (this.full) return false;
    const from = (/** @type {string} */ since) => ({ ...subject, since, limit: pageSize, tail: !since && !subject.op && clusterTail });
    const [lanes, story] = await Promise.all([get("lanes", from(this.#next.lanes), signal), get("timeline", from(this.#next.story), signal)]);
    signal.throwIfAborted();
    setClock(story);
    this.#next = { lanes: String(lanes.through + 1), story: String(story.through + 1) };
    this.#addLanes(lanes);
    this.#addStory(story);
    this.more = lanes.more || story.more || this.full;
    return this.more && !this.full;
  }

  /** @param {Lanes} page */
  #addLanes(page) {
    if (this.records.length === 0) this.earlier = page.earlier;
    for (const tick of page.records) this.records.push(timed(tick));
    for (const state of page.states) {
      const lane = this.states.get(state.object) ?? [];
      const last = lane.at(-1);
      // Each page begins by repeating the states that held before it.
      if (last && (state.seq <= last.seq || (last.uid === state.uid && last.text === state.text && last.role === state.role && last.health === state.health))) continue;
      lane.push(timed(state));
      this.states.set(state.object, lane);
    }
  }

  /** @param {Timeline} page */
  #addStory(page) {
    for (const entry of page.entries) {
      const first = entry.fold ? this.entries.slice(-foldReach).findLast(({ fold }) => fold === entry.fold) : undefined;
      if (first) Object.assign(first, { repeats: (first.repeats ?? 0) + 1 + (entry.repeats ?? 0), until: entry.until ?? entry.time });
      else this.entries.push(timed(entry));
    }
    // An ongoing wait is told anew by each page.
    this.waits = this.waits.filter(({ ongoing }) => !ongoing);
    for (const span of page.waits) this.waits.push({ ...span, start: Date.parse(span.from), end: Date.parse(span.until) });
  }

  /** The waits, with each joined to the one that it continues. */
  bands() {
    /** @type {Band[]} */
    const bands = [];
    /** @type {Map<string, Band>} */
    const latest = new Map();
    for (const wait of this.waits) {
      const last = latest.get(wait.op);
      if (last && last.reason === wait.reason && last.object === wait.object && last.end === wait.start) Object.assign(last, { end: wait.end, ongoing: wait.ongoing });
      else {
        const band = { ...wait };
        bands.push(band);
        latest.set(wait.op, band);
      }
    }
    return bands;
  }
}
