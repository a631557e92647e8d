// Times are UTC, as in the terminal. Ages are measured by the server's clock, never the browser's.

let serverNow = Date.now();

/** @param {Clock} clock */
export function setClock(clock) {
  serverNow = Date.parse(clock.now);
}

export const now = () => serverNow;

/** @param {number} n */
const two = (n) => String(Math.floor(n)).padStart(2, "0");

/** Words a length of time as the terminal does, but down to milliseconds. @param {number} ms */
export function duration(ms) {
  const s = Math.max(ms, 0) / 1000;
  if (s > 0 && s < 0.1) return `${Math.round(ms)}ms`;
  if (s < 10) return `${Math.round(s * 10) / 10}s`;
  if (s < 60) return `${Math.floor(s)}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m${two(s % 60)}s`;
  if (s < 48 * 3600) return `${Math.floor(s / 3600)}h${two((s % 3600) / 60)}m`;
  return `${Math.floor(s / 86400)}d${two((s % 86400) / 3600)}h`;
}

/** @param {string} since @param {string} [until] */
export const age = (since, until) => duration((until ? Date.parse(until) : serverNow) - Date.parse(since));

/** @param {string | number} time */
export const stamp = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;

/** @param {string | number} time @param {boolean} precise */
export const timeOfDay = (time, precise = false) => new Date(time).toISOString().slice(11, precise ? 23 : 19);
