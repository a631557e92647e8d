import { svg } from "./dom.js";

const ring = "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8z";

/** Each meaning has a shape of its own, so that none rests on colour. */
const paths = {
  alarm: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.6v.1",
  working: `${ring}M8 4.8V8l2.2 1.4`,
  done: `${ring}M5.3 8.2l1.9 1.9 3.6-4`,
  failed: `${ring}M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4`,
  stopped: `${ring}M5.2 8h5.6`,
  held: `${ring}M6.5 5.8v4.4M9.5 5.8v4.4`,
  stale: "M4 2h8M4 14h8M5 2c0 4 6 8 6 12M11 2c0 4-6 8-6 12",
  info: `${ring}M8 7.5V11M8 5.1v.1`,
  change: "M8 5.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5z",
  decision: "M8 3l5 5-5 5-5-5z",
  person: "M8 2.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM3 13.5c.5-2.6 2.5-3.6 5-3.6s4.5 1 5 3.6",
  edit: "M2.5 13.5l.7-3L11 2.7 13.3 5l-7.8 7.8z",
  copy: "M6 6h7.5v7.5H6zM3.5 10h-1V2.5H10v1",
  download: "M8 2.5v8M4.8 7.5 8 10.7l3.2-3.2M3 13.5h10",
  first: "M4 3.5v9M12 3.5 7.5 8l4.5 4.5",
  previous: "M10 3.5 5.5 8l4.5 4.5",
  next: "M6 3.5 10.5 8 6 12.5",
  last: "M12 3.5v9M4 3.5 8.5 8 4 12.5",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  theme: `${ring}M8 1.8v12.4M10.2 4v8M12.2 6v4`,
};

/** @typedef {keyof typeof paths} Icon */

/** @param {Icon} name */
export const icon = (name) => svg("svg", { class: `icon ${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: paths[name] }));
