// The time axis. It maps time onto 0..1, giving a long silence little room so that what happened has much.
import { clamp, leading } from "./sorted.js";

/** Time runs evenly within a piece. @typedef {{start: number, end: number, left: number, right: number, folded: boolean}} Piece */

/** A silence is a gap 20 times the median one, but at least 2 s. One of a minute always is. */
const silence = { factor: 20, least: 2000, most: 60_000 };

/** What still holds at the end is drawn this many milliseconds past it, in a margin that gives it room for a label. */
export const overhang = 0.25;
const leastLastShare = 0.1;

export class Scale {
  /** @type {Piece[]} */
  pieces = [];

  /** @param {number[]} moments when something happened @param {number} start @param {number} end @param {boolean} folding */
  constructor(moments, start, end, folding) {
    end = Math.max(end, start + 1);
    const times = [...Float64Array.from(new Set([start, end, ...moments.filter((t) => t > start && t < end)])).sort()];
    const gaps = times.slice(1).map((to, i) => ({ from: times[i] ?? to, to }));
    const median = Float64Array.from(gaps, ({ from, to }) => to - from).sort()[(gaps.length - 1) >> 1] ?? 0;
    const limit = folding ? clamp(median * silence.factor, silence.least, silence.most) : Infinity;
    for (const { from, to } of gaps) {
      const folded = to - from > limit;
      const last = this.pieces.at(-1);
      if (last && !last.folded && !folded) last.end = to;
      else this.pieces.push({ start: from, end: to, left: 0, right: 0, folded });
    }
    this.#share(limit);
  }

  /** Folds together take at most 60% of the width, each by the logarithm of its length. @param {number} limit */
  #share(limit) {
    const weight = (/** @type {Piece} */ p) => (p.folded ? Math.log1p((p.end - p.start) / limit) : p.end - p.start);
    const total = (/** @type {Piece[]} */ pieces) => pieces.reduce((sum, p) => sum + weight(p), 0);
    const folds = this.pieces.filter((p) => p.folded);
    const [foldedWeight, evenWeight] = [total(folds), total(this.pieces.filter((p) => !p.folded))];
    const foldedShare = folds.length === 0 ? 0 : evenWeight === 0 ? 1 : Math.min(0.22 + 0.08 * folds.length, 0.6);
    let left = 0;
    for (const p of this.pieces) {
      p.left = left;
      p.right = left += p.folded ? (foldedShare * weight(p)) / foldedWeight : ((1 - foldedShare) * weight(p)) / evenWeight;
    }
  }

  /** Adds the margin, as wide as what began at that time needs. @param {number} began */
  leaveRoomAfter(began) {
    const [margin, end = 0] = [leastLastShare - (1 - this.place(began)), this.pieces.at(-1)?.end];
    if (margin <= 0) return;
    for (const p of this.pieces) [p.left, p.right] = [p.left * (1 - margin), p.right * (1 - margin)];
    this.pieces.push({ start: end, end: end + overhang, left: 1 - margin, right: 1, folded: false });
  }

  /** @param {number} time */
  place(time) {
    const p = this.pieces[leading(this.pieces, ({ end }) => end < time)];
    return p ? p.left + Math.max((time - p.start) / (p.end - p.start), 0) * (p.right - p.left) : 1;
  }

  /** @param {number} place */
  time(place) {
    const p = this.pieces[leading(this.pieces, ({ right }) => right < place)] ?? this.pieces.at(-1);
    return p ? p.start + clamp((place - p.left) / (p.right - p.left), 0, 1) * (p.end - p.start) : 0;
  }
}
