// Draws rows as SVG. What is drawn is bounded by the pixels, however many records there are.
import { svg } from "./dom.js";
import { overhang } from "./scale.js";
import { duration, stamp, timeOfDay } from "./time.js";

/**
 * @typedef {import("./rows.js").Row} Row
 * @typedef {import("./rows.js").Bar} Bar
 * @typedef {import("./rows.js").Mark} Mark
 * @typedef {{left: number, right: number, x: (time: number) => number, time: (x: number) => number}} Frame
 */

export const axisHeight = 38;
const barHeight = 20;
const rowGap = 6;
/** With no gutter, a row's name takes a line above it. */
const nameHeight = 16;
const letterWidth = 6.3;
const boldLetterWidth = 7.1;
const leastBar = 3;

/** @param {string} text @param {number} width @param {boolean} bold */
function fit(text, width, bold) {
  const room = Math.floor(width / (bold ? boldLetterWidth : letterWidth));
  return text.length <= room ? text : room < 4 ? "" : `${text.slice(0, room - 1).trimEnd()}…`;
}

/** Names differ at their ends, so the middle goes. @param {string} name @param {number} width */
function fitName(name, width) {
  const room = Math.floor(width / (letterWidth + 0.3));
  return name.length <= room ? name : `${name.slice(0, room >> 2)}…${name.slice((room >> 2) + 1 - room)}`;
}

/** Patterns tell the states apart without colour. */
export const patterns = () => svg("defs", {},
  svg("pattern", { id: "hatch", width: 7, height: 7, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" },
    svg("rect", { width: 7, height: 7, class: "ground" }), svg("rect", { width: 2, height: 7 })),
  svg("pattern", { id: "dots", width: 5, height: 5, patternUnits: "userSpaceOnUse" },
    svg("rect", { width: 5, height: 5, class: "ground" }), svg("circle", { cx: 2.5, cy: 2.5, r: 0.8 })));

/** @param {Row[]} rows @param {import("./scale.js").Piece[]} pieces @param {Frame} frame */
export function draw(rows, pieces, frame) {
  const narrow = frame.left < 50;
  let y = axisHeight + rowGap;
  const lanes = rows.map((row) => {
    if (narrow && row.name) y += nameHeight;
    const lane = svg("g", { class: "lane", transform: `translate(0 ${y})`, "data-lane": row.name },
      name(row, frame, narrow),
      svg("line", { class: "rail", x1: frame.left, x2: frame.right, y1: barHeight / 2, y2: barHeight / 2 }),
      visible(row.bars, frame).map((piece) => bar(piece, frame)),
      visible(row.awaited, frame).map(({ x, width }) => svg("rect", { class: "awaited", x, width, y: barHeight + 0.5, height: 2.5 })),
      marks(row.marks, frame));
    y += barHeight + rowGap;
    return lane;
  });
  return { height: y + 2, content: [axis(pieces, frame, y + 2), lanes] };
}

/** @param {Row} row @param {Frame} frame @param {boolean} narrow */
function name({ kind, name }, frame, narrow) {
  const indent = narrow ? kind.length * letterWidth + (kind ? 6 : 0) : kind ? 72 : 0;
  const [x, y] = narrow ? [frame.left, -5] : [0, 14];
  return svg("text", { x, y, "data-tip": kind && `${kind} ${name}` },
    kind && svg("tspan", { class: "kind" }, `${kind} `),
    svg("tspan", { class: kind ? "object" : "heading", x: !narrow && indent }, fitName(name, (narrow ? frame.right : frame.left - 12) - indent)));
}

const severity = ["gone", "idle", "ok", "busy", "wait", "fault"];

/** Clips bars to the frame. Neighbours too thin to see become one, which looks like the worst. @param {Bar[]} bars @param {Frame} frame */
function visible(bars, frame) {
  /** @type {{bar: Bar, x: number, width: number, joined: number}[]} */
  const pieces = [];
  const [from, to] = [frame.time(frame.left), frame.time(frame.right)];
  for (const bar of bars) {
    if (bar.start > to + 0.01 || bar.end < from - 0.01 || (bar.start < from && bar.end <= from)) continue;
    const x = Math.max(frame.x(bar.start), frame.left);
    const width = Math.min(frame.x(bar.end), frame.right) - x;
    const last = pieces.at(-1);
    if (last && width < leastBar && x < last.x + leastBar) {
      last.joined++;
      if (severity.indexOf(bar.look) > severity.indexOf(last.bar.look)) last.bar = bar;
    } else pieces.push({ bar, x, width: Math.max(width, leastBar), joined: 0 });
  }
  return pieces;
}

/** @param {ReturnType<typeof visible>[number]} piece @param {Frame} frame */
function bar({ bar, x, width, joined }, frame) {
  const tip = [bar.about, bar.text, `from ${timeOfDay(bar.start, true)}${bar.look === "wait" ? "" : `, for ${duration(bar.end - bar.start)}`}`,
    ...(joined ? [`and ${joined} more here: zoom in`] : [])].join("\n");
  const bold = bar.leader || bar.look === "wait" || bar.look === "fault";
  const text = fit(`${bar.leader ? "★ " : ""}${bar.text}`, Math.min(width, frame.right - x) - 10, bold);
  return svg("g", { class: `bar ${bar.look}${bar.leader ? " leader" : ""}`, "data-tip": tip, "data-seq": bar.seq },
    svg("rect", { x: x + 0.5, width: width - 1, y: 0.5, height: barHeight - 1, rx: Math.min(4, width / 4) }),
    text && svg("text", { x: x + 6, y: 14 }, text));
}

const shapes = { step: "M0-6l6 6-6 6-6-6z", decision: "M0-4l4 4-4 4-4-4z", replaced: "M-5-13h10l-5 8z", edit: "M-5-5h10v10h-10z" };

/** Of marks that would cover each other, one is drawn: a decision with steps, if there is one. @param {Mark[]} all @param {Frame} frame */
function marks(all, frame) {
  /** @type {Map<number, Mark>} */
  const slots = new Map();
  for (const mark of all) {
    const x = frame.x(mark.at);
    const slot = Math.round(x / 7);
    if (x > frame.left - 1 && x < frame.right + 1 && (slots.get(slot)?.look ?? "decision") === "decision") slots.set(slot, mark);
  }
  return [...slots.values()].map(({ at, look, text, seq }) =>
    svg("path", { class: `mark ${look}`, d: shapes[look], transform: `translate(${frame.x(at)} ${barHeight / 2})`, "data-tip": `${text}\n${timeOfDay(at, true)}`, "data-seq": seq }));
}

const day = 86_400_000;
const steps = [1, 2, 5, 10, 20, 50, 100, 200, 500, ...[1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200].map((s) => s * 1000),
  ...[1, 2, 7, 30, 365].map((d) => d * day)];
const labelRoom = 104;

/** @param {import("./scale.js").Piece[]} pieces @param {Frame} frame @param {number} height */
function axis(pieces, frame, height) {
  const dated = frame.time(frame.right) - frame.time(frame.left) > day;
  const label = (/** @type {number} */ time, /** @type {boolean} */ precise) =>
    (dated ? stamp(time).slice(5, 19) : timeOfDay(Math.round(time), precise));
  const last = label(frame.time(frame.right), frame.time(frame.right) - frame.time(frame.left) < 5000);
  /** @type {SVGElement[]} */
  const parts = [svg("g", { class: "tick end" }, svg("line", { x1: frame.right, x2: frame.right, y1: 4, y2: 20 }),
    svg("text", { x: frame.right - 5, y: 14 }, last))];
  let free = -Infinity;
  for (const piece of pieces) {
    const x = Math.max(frame.x(piece.start), frame.left);
    const width = Math.min(frame.x(piece.end), frame.right) - x;
    if (width < 0 || piece.end - piece.start <= overhang) continue;
    const length = duration(piece.end - piece.start);
    if (piece.folded && width >= 4) {
      parts.push(svg("g", { class: "fold", "data-tip": `${length} without a change, folded` },
        svg("rect", { x, width, y: 20, height: height - 20 }),
        svg("path", { d: `M${x} 20V${height}M${x + width} 20V${height}` }),
        svg("text", { x: x + width / 2, y: 33 }, [`⋯ ${length} folded ⋯`, length].find((text) => text.length * letterWidth < width))));
    }
    const [from, to] = [frame.time(x), frame.time(x + width)];
    const step = steps.find((s) => (s * width) / (to - from) >= labelRoom) ?? day;
    const times = [from];
    if (width > (piece.folded ? 4 : 1) * labelRoom) for (let t = Math.ceil(from / step) * step; t <= to; t += step) times.push(t);
    for (const time of times) {
      const at = frame.x(time);
      const text = label(time, step < 1000);
      if (at < free || at > frame.right - (text.length + last.length) * letterWidth - 24) continue;
      free = at + labelRoom - 8;
      parts.push(svg("g", { class: "tick" }, svg("line", { x1: at, x2: at, y1: 4, y2: piece.folded ? 20 : height }),
        svg("text", { x: at + 5, y: 14 }, text)));
    }
  }
  return parts;
}
