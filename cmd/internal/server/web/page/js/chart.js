// The swimlanes: zooming, panning and pointing.
import { button, dataOf, fill, h, svg } from "./dom.js";
import { axisHeight, draw, patterns } from "./draw.js";
import { icon } from "./icons.js";
import { Scale } from "./scale.js";
import { clamp } from "./sorted.js";

/** @typedef {{pickTime(time: number): void, pickRecord(seq: number): void, moved(): void}} Listener */

/** The narrowest view, in milliseconds. */
const closest = 5;

export class Chart {
  /** The times in view, or null for all. @type {[number, number] | null} */
  window = null;
  /** @type {ReturnType<typeof import("./rows.js").arrange>} */
  #model = { rows: [], moments: [], start: 0, end: 0, lastBegun: 0 };
  #scale = new Scale([], 0, 0, false);
  /** @type {number | undefined} */
  #playing;
  #pending = false;
  #listener;
  #plot = svg("g");
  #playhead = svg("g", { class: "playhead" }, svg("line", { y1: 20, y2: "100%" }), svg("path", { d: "M-6 18h12v7l-6 6-6-6z" }));
  #svg = svg("svg", { role: "img", "aria-label": "Swimlanes. The story and the record below say the same in words." }, patterns(), this.#plot, this.#playhead);
  #tip = h("div", { class: "tip", hidden: true });
  #folding = h("input", { type: "checkbox", checked: true });
  #resizes = new ResizeObserver(() => this.#redraw());
  element = h("div", { class: "chart" }, this.#svg, this.#tip);
  tools = h("div", { class: "actions" },
    h("label", { class: "check" }, this.#folding, "Fold silences"),
    h("div", { class: "joined" },
      button({ "aria-label": "Zoom out", title: "Zoom out (−)" }, () => this.zoom(0.5), icon("minus")),
      button({ "aria-label": "Zoom in", title: "Zoom in (+)" }, () => this.zoom(2), icon("plus")),
      button({ title: "Show all (0)" }, () => this.zoom(0), "Fit")));

  /** @param {Listener} listener */
  constructor(listener) {
    this.#listener = listener;
    this.#resizes.observe(this.element);
    this.#folding.addEventListener("change", () => this.show(this.#model));
    this.#svg.addEventListener("pointerdown", (event) => this.#press(event));
    this.#svg.addEventListener("pointermove", (event) => this.#hover(event));
    this.#svg.addEventListener("pointerleave", () => (this.#tip.hidden = true));
    this.#svg.addEventListener("dblclick", (event) => this.zoom(3, this.#frame().time(this.#xOf(event))));
    this.#svg.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  close() {
    this.#resizes.disconnect();
  }

  /** @param {ReturnType<typeof import("./rows.js").arrange>} model */
  show(model) {
    this.#model = model;
    this.#scale = new Scale(model.moments, model.start, model.end, this.#folding.checked);
    this.#scale.leaveRoomAfter(model.lastBegun);
    this.#redraw();
  }

  /** Moves the playhead. @param {number | undefined} time @param {boolean} reveal pans to it if it is out of view */
  play(time, reveal) {
    this.#playing = time;
    const [from, to] = this.#places();
    const place = time === undefined ? from : this.#scale.place(time);
    if (reveal && (place < from || place > to)) this.#view(place - (to - from) / 2, to - from);
    this.#placePlayhead();
  }

  /** A factor of 0 shows all. @param {number} factor @param {number | undefined} around the time that stays put */
  zoom(factor, around = this.#playing) {
    const [from, to] = this.#places();
    if (factor > 1 && this.#scale.time(to) - this.#scale.time(from) < closest) return;
    const pivot = around === undefined ? (from + to) / 2 : clamp(this.#scale.place(around), from, to);
    const span = Math.min((to - from) / factor, 1);
    this.#view(pivot - ((pivot - from) / (to - from)) * span, span);
  }

  /** @param {number} widths of the view, to the right */
  pan(widths) {
    const [from, to] = this.#places();
    this.#view(from + widths * (to - from), to - from);
  }

  /** @param {number} from @param {number} span */
  #view(from, span) {
    from = clamp(from, 0, 1 - span);
    this.window = span > 0.999 ? null : [this.#scale.time(from), this.#scale.time(from + span)];
    this.#redraw();
    this.#listener.moved();
  }

  /** @returns {[number, number]} */
  #places() {
    const [from = 0, to = 0] = this.window?.map((time) => this.#scale.place(time)) ?? [];
    return to > from ? [from, to] : [0, 1];
  }

  /** @returns {import("./draw.js").Frame} */
  #frame() {
    const width = this.element.clientWidth;
    const [left, right] = [width < 700 ? 6 : clamp(width * 0.22, 220, 300), width - 8];
    const [from, to] = this.#places();
    const stretch = (right - left) / (to - from);
    return { left, right, x: (time) => left + (this.#scale.place(time) - from) * stretch, time: (x) => this.#scale.time(from + (x - left) / stretch) };
  }

  #redraw() {
    if (this.#pending) return;
    this.#pending = true;
    requestAnimationFrame(() => {
      this.#pending = false;
      if (this.element.clientWidth === 0) return;
      const { height, content } = draw(this.#model.rows, this.#scale.pieces, this.#frame());
      fill(this.#plot, content);
      this.#svg.setAttribute("height", String(height));
      this.element.classList.toggle("zoomed", this.window !== null);
      this.#placePlayhead();
    });
  }

  #placePlayhead() {
    const { left, right, x } = this.#frame();
    const at = this.#playing === undefined ? -100 : x(this.#playing);
    this.#playhead.setAttribute("transform", `translate(${at < left - 1 || at > right + 1 ? -100 : at})`);
  }

  /** @param {MouseEvent} event */
  #xOf(event) {
    return event.clientX - this.element.getBoundingClientRect().left;
  }

  /** A drag pans a zoomed chart. On the axis or the playhead, or with all in view, it scrubs. @param {PointerEvent} down */
  #press(down) {
    const { left, right } = this.#frame();
    if (down.button !== 0 || this.#xOf(down) < left - 8) return;
    const onHandle = down.clientY - this.element.getBoundingClientRect().top < axisHeight || (down.target instanceof Node && this.#playhead.contains(down.target));
    const scrub = (/** @type {MouseEvent} */ event) => this.#listener.pickTime(this.#frame().time(clamp(this.#xOf(event), left, right)));
    const seq = Number(dataOf(down, "seq"));
    const drag = new AbortController();
    let [x, dragged] = [down.clientX, false];
    this.#svg.setPointerCapture(down.pointerId);
    this.#svg.addEventListener("pointermove", (move) => {
      if (!(dragged ||= Math.abs(move.clientX - x) > 3)) return;
      if (onHandle || !this.window) scrub(move);
      else this.pan((x - move.clientX) / (right - left));
      x = move.clientX;
    }, { signal: drag.signal });
    this.#svg.addEventListener("pointerup", (up) => dragged || (seq ? this.#listener.pickRecord(seq) : scrub(up)), { signal: drag.signal });
    this.#svg.addEventListener("lostpointercapture", () => drag.abort(), { signal: drag.signal });
  }

  /** A plain wheel is left to scroll the page. A pinch arrives as Ctrl and wheel. @param {WheelEvent} event */
  #wheel(event) {
    const { left, right, time } = this.#frame();
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : Math.abs(event.deltaX) > Math.abs(event.deltaY) ? event.deltaX : 0;
    if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 100), time(this.#xOf(event)));
    else if (sideways && this.window) this.pan(sideways / (right - left));
    else return;
    event.preventDefault();
  }

  /** @param {PointerEvent} event */
  #hover(event) {
    const text = event.buttons ? "" : dataOf(event, "tip");
    this.#tip.hidden = !text;
    if (!text) return;
    fill(this.#tip, text);
    this.#tip.style.left = `${clamp(event.clientX + 12, 0, document.body.clientWidth - this.#tip.offsetWidth - 8)}px`;
    this.#tip.style.top = `${Math.min(event.clientY + 16, innerHeight - this.#tip.offsetHeight - 4)}px`;
  }
}

/** @param {string} look @param {string} text */
const barKey = (look, text) => h("li", {}, svg("svg", { width: 22, height: 12, "aria-hidden": "true" },
  svg("g", { class: `bar ${look}` }, svg("rect", { x: 0.5, y: 0.5, width: 21, height: 11, rx: 3 }))), text);

/** @param {string} look @param {string} d @param {string} text */
const markKey = (look, d, text) => h("li", {}, svg("svg", { width: 12, height: 12, "aria-hidden": "true" }, svg("path", { class: `mark ${look}`, d })), text);

export const legend = () => h("ul", { class: "legend", "aria-label": "Legend" },
  barKey("ok", "ready"), barKey("ok leader", "★ leads"), barKey("busy", "changing"), barKey("fault", "fault"), barKey("gone", "absent"), barKey("wait", "wait"),
  markKey("awaited", "M0 5h12v3H0z", "awaited"), markKey("replaced", "M1 2h10l-5 8z", "replaced"), markKey("edit", "M1 1h10v10H1z", "edit"),
  markKey("step", "M6 0l6 6-6 6-6-6z", "decision with steps"), markKey("decision", "M6 2l4 4-4 4-4-4z", "without"));
