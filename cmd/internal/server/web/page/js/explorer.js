// A timeline with its scrubber. The chart, the story and the inspector all show one position: a record.
import { Chart, legend } from "./chart.js";
import { button, dataOf, fill, h } from "./dom.js";
import { Edits } from "./edits.js";
import { History } from "./history.js";
import { icon } from "./icons.js";
import { Inspector } from "./inspector.js";
import { card, copy, count, empty, notice } from "./parts.js";
import { current, here, rewrite } from "./route.js";
import { arrange } from "./rows.js";
import { clamp, leading } from "./sorted.js";
import { Story } from "./story.js";
import { timeOfDay } from "./time.js";

/** Browsers refuse to rewrite the address many times a second. */
const addressDelay = 120;
const earlierStep = 5000;

export class Explorer {
  #history;
  #edits = new Edits();
  /** @type {Subject | undefined} */
  #subject;
  /** The chosen record, or 0 to follow the latest. */
  #at = 0;
  #addressing = 0;
  #arriving = false;
  #closing = new AbortController();
  #chart = new Chart({ pickTime: (time) => this.#pickTime(time), pickRecord: (seq) => this.#pick(seq), moved: () => this.#address() });
  #story = new Story();
  #inspector = new Inspector();
  #notes = h("div", { class: "notes" }, empty("info", "Not read yet", "The timeline follows once the server answers."));
  #slider = h("input", { type: "range", min: 0, max: 0, "aria-label": "Record" });
  #readout = h("output");
  #scrubber = h("div", { class: "scrubber" },
    h("div", { class: "joined" },
      button({ "aria-label": "First record", title: "First record (Home)" }, () => this.#pickIndex(0), icon("first")),
      button({ "aria-label": "Previous record", title: "Previous record (←)" }, () => this.#step(-1), icon("previous")),
      button({ "aria-label": "Next record", title: "Next record (→)" }, () => this.#step(1), icon("next")),
      button({ "aria-label": "Follow the latest record", title: "Follow the latest record (End)" }, () => this.#pick(0), icon("last"))),
    this.#slider, this.#readout,
    button({}, () => copy(new URL(this.#link(this.#seq), location.href).href), icon("copy"), "Link"));
  element = h("div", { class: "explorer stack bare" },
    card("Timeline", this.#chart.tools, this.#notes, this.#chart.element, h("footer", {}, legend(), keys())),
    this.#scrubber,
    h("div", { class: "panes" }, card("Story", null, this.#story.element), this.#inspector.element));

  /** @param {string | null} since */
  constructor(since) {
    this.#history = new History(since);
    this.#slider.addEventListener("input", () => this.#pickIndex(this.#slider.valueAsNumber));
    document.addEventListener("keydown", (event) => this.#key(event), { signal: this.#closing.signal });
    this.#story.element.addEventListener("click", (event) => {
      const seq = Number(dataOf(event, "pick"));
      if (!seq || event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.#pick(seq);
    });
  }

  close() {
    clearTimeout(this.#addressing);
    for (const part of [this.#chart, this.#inspector]) part.close();
    this.#closing.abort();
  }

  /** @param {URLSearchParams} params */
  show(params) {
    clearTimeout(this.#addressing);
    const [at = 0, from = 0, to = 0] = ["at", "from", "to"].map((name) => Number(params.get(name)));
    const before = this.#at;
    this.#at = Number.isSafeInteger(at) && at > 0 ? at : 0;
    this.#chart.window = to > from ? [from, to] : null;
    // Whoever follows a link to a record wants to see it.
    this.#arriving = this.#at > 0 && this.#at !== before;
    this.#paint(false);
    return false;
  }

  /**
   * Draws the first page, and the rest once all have come. Returns whether there is more to read at once.
   * @param {Subject} subject @param {import("./rows.js").Extras} extras @param {AbortSignal} signal
   */
  async load(subject, extras, signal) {
    const opening = !this.#subject;
    let more = await this.#history.read(subject, signal);
    this.#subject = subject;
    // A view is shown when its first load returns, so that one leaves the other pages to the next.
    while (more && !opening) more = await this.#history.read(subject, signal);
    const edits = subject.op ? [] : await this.#edits.read(subject, this.#history, signal);
    this.#chart.show(arrange(this.#history, extras, edits));
    this.#paintNotes(more);
    this.#paint(false);
    return more;
  }

  /** @param {boolean} loading */
  #paintNotes(loading) {
    const { records, earlier, more } = this.#history;
    const [first = 0, last = 0] = [records[0]?.seq, records.at(-1)?.seq];
    // The stretch before the first record may hold none of this subject's.
    const start = Math.min(first, Number(current().params.get("since")) || first);
    const from = (/** @type {number} */ since, /** @type {string} */ text) => h("a", { href: here({ since, from: null, to: null }) }, text);
    this.element.classList.toggle("bare", records.length === 0);
    fill(this.#notes,
      records.length === 0 && empty("info", "No record", "The log has none in this stretch."),
      earlier && records.length > 0 && notice("info", `This timeline starts at record ${first}. `,
        this.#at > 0 && this.#at < first ? from(this.#at, `Start it at record ${this.#at}`) : from(Math.max(start - earlierStep, 1), "Start earlier")),
      loading ? notice("working", `Reading on after ${count(records.length, "record")}…`)
        : more && notice("info", `It stops after ${count(records.length, "record")}. `, from(last + 1, "Show the next")));
  }

  get #seq() {
    return this.#at || (this.#history.records.at(-1)?.seq ?? 0);
  }

  /** The index of the chosen record or, if this timeline lacks it, of the one before. It may be -1. */
  get #index() {
    return leading(this.#history.records, ({ seq }) => seq <= this.#seq) - 1;
  }

  /** @param {boolean} reveal */
  #paint(reveal) {
    const { records, entries } = this.#history;
    if (!this.#subject || !this.#seq) return;
    const [seq, index] = [this.#seq, this.#index];
    const record = records[index]?.seq === seq ? records[index] : undefined;
    const where = record ? `${(index + 1).toLocaleString("en")} of ${records.length.toLocaleString("en")} · ${timeOfDay(record.at, true)}` : "outside this timeline";
    this.#slider.max = String(records.length - 1);
    this.#slider.valueAsNumber = Math.max(index, 0);
    this.#slider.ariaValueText = `record ${seq}, ${where}`;
    fill(this.#readout, h("strong", {}, `#${seq}`), ` ${where}`);
    this.#chart.play(record?.at, reveal);
    this.#story.show(entries, seq);
    const decision = record && records.findLast((r) => r.seq <= seq && r.type === "decision")?.seq;
    const shown = this.#inspector.show({ subject: this.#subject, seq, decision });
    if (this.#arriving) shown.then(() => requestAnimationFrame(() => this.#arrive()));
    this.#arriving = false;
  }

  #arrive() {
    const excess = this.#scrubber.getBoundingClientRect().top - innerHeight / 2;
    if (excess > 0) scrollBy({ top: excess });
    this.#slider.focus({ preventScroll: true });
  }

  /** @param {number} seq */
  #pick(seq) {
    this.#at = seq;
    this.#paint(true);
    this.#address();
  }

  /** @param {number} index */
  #pickIndex(index) {
    const { records } = this.#history;
    this.#pick(records[clamp(index, 0, records.length - 1)]?.seq ?? 0);
  }

  /** @param {number} time */
  #pickTime(time) {
    const { records } = this.#history;
    const after = leading(records, ({ at }) => at <= time);
    const [gapBefore, gapAfter] = [time - (records[after - 1]?.at ?? -Infinity), (records[after]?.at ?? Infinity) - time];
    this.#pickIndex(gapAfter < gapBefore ? after : after - 1);
  }

  /** @param {number} direction @param {boolean} toDecision */
  #step(direction, toDecision = false) {
    const { records } = this.#history;
    const from = this.#seq;
    const fits = (/** @type {Tick} */ r) => (r.seq - from) * direction > 0 && (!toDecision || r.type === "decision");
    const next = direction > 0 ? records.find(fits) : records.findLast(fits);
    if (next) this.#pick(next.seq);
  }

  /** @param {number} at */
  #link(at) {
    const [from, to] = this.#chart.window ?? [];
    return here({ at, from: from && Math.floor(from), to: to && Math.ceil(to) });
  }

  #address() {
    clearTimeout(this.#addressing);
    this.#addressing = setTimeout(() => this.element.isConnected && rewrite(this.#link(this.#at)), addressDelay);
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const scrolls = event.target instanceof HTMLElement && event.target.matches("pre, .diff");
    const inView = this.#subject && this.element.isConnected;
    if (event.ctrlKey || event.metaKey || event.altKey || scrolls || !inView) return;
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => this.#step(-1, event.shiftKey),
      ArrowRight: () => this.#step(1, event.shiftKey),
      Home: () => this.#pickIndex(0),
      End: () => this.#pick(0),
      "+": () => this.#chart.zoom(2),
      "=": () => this.#chart.zoom(2),
      "-": () => this.#chart.zoom(0.5),
      0: () => this.#chart.zoom(0),
      ",": () => this.#chart.pan(-0.25),
      ".": () => this.#chart.pan(0.25),
    };
    const action = actions[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}

function keys() {
  const key = (/** @type {string[]} */ names, /** @type {string} */ text) => h("li", {}, names.map((name) => h("kbd", {}, name)), text);
  return h("ul", { class: "legend keys", "aria-label": "Keys" },
    key(["←", "→"], "record"), key(["Shift"], "decision"), key(["+", "−"], "zoom"), key([",", "."], "pan"));
}
