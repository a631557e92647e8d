// Reads what people type into filters. What it cannot read it refuses, since an empty list would pass for an answer.
import { Refusal } from "./api.js";
import { now } from "./time.js";

/** Other words for a choice, such as the verbs of the command line. @type {Record<string, string[]>} */
const synonyms = {
  VerticalScaling: ["vscale", "vscaling", "verticalscale"],
  HorizontalScaling: ["hscale", "hscaling", "horizontalscale", "scaleout", "scalein"],
  VolumeExpansion: ["volumeexpand", "expandvolume"],
  Switchover: ["promote", "failover"],
  Reconfiguring: ["reconfigure", "reconfiguration", "editconfig"],
  Op: ["ops", "opsrequest"],
  Succeed: ["succeeded", "successful", "completed", "done", "ok"],
  Failed: ["failure", "error"],
  Cancelled: ["canceled"],
  Cancelling: ["canceling"],
  "Awaiting approval": ["unapproved", "needsapproval", "waitingforapproval", "pendingapproval"],
  "Needs a person": ["needsperson", "stuck"],
  "Being deleted": ["deleting", "terminating"],
};

/** @param {string} text */
const bare = (text) => text.toLowerCase().replace(/[\s_-]/g, "");

/** @param {string | undefined} text */
const listed = (text = "") => text.split(",").map((value) => value.trim()).filter(Boolean);

/**
 * A word picks the choices that it names, or else those that hold it.
 * @param {string} label @param {string | undefined} text @param {string[]} choices
 */
export function readChoices(label, text, choices) {
  const fitting = (/** @type {(word: string) => boolean} */ test) =>
    choices.filter((choice) => [bare(choice), ...(synonyms[choice] ?? [])].some(test));
  return [...new Set(listed(text).flatMap((typed) => {
    const asked = bare(typed);
    const named = fitting((word) => word === asked || `${word}s` === asked);
    const found = named.length > 0 || asked.length < 3 ? named : fitting((word) => word.includes(asked));
    if (found.length === 0) throw new Refusal(400, `${label}: "${typed}" was not understood. It can be ${choices.join(", ")}.`);
    return found;
  }))];
}

/** @type {[RegExp, number][]} */
const units = [[/^(s|secs?|seconds?)$/, 1], [/^(m|mins?|minutes?)$/, 60], [/^(h|hrs?|hours?)$/, 3600], [/^(d|days?)$/, 86_400],
  [/^(w|weeks?)$/, 604_800]];

/** Reads 1h, 1h30m or "2 days ago" in milliseconds, and anything else as NaN. @param {string} text */
function lengthOf(text) {
  const terms = text.replace(/^(last|past|now ?-|-)|ago$|\s/g, "");
  const parts = [...terms.matchAll(/(\d+(?:\.\d+)?|^)([a-z]+)/gy)];
  if (parts.length === 0 || parts.map(([all]) => all).join("") !== terms) return NaN;
  return 1000 * parts.reduce((sum, [, n, unit = ""]) => sum + Number(n || 1) * (units.find(([form]) => form.test(unit))?.[1] ?? NaN), 0);
}

/**
 * Turns what is relative to the server's clock into a time. The server reads all else, or says that it cannot.
 * @param {string | undefined} text
 */
export function readTime(text) {
  if (!text) return undefined;
  const typed = text.toLowerCase();
  const ago = (/** @type {number} */ ms) => `${new Date(Math.max(now() - ms, 0)).toISOString().slice(0, 19)}Z`;
  if (typed === "now") return ago(0);
  if (typed === "today" || typed === "yesterday") return ago(typed === "today" ? 0 : 86_400_000).slice(0, 10);
  if (/^\d\d?:\d\d(:\d\d)?$/.test(typed)) return `${ago(0).slice(0, 10)} ${typed.replace(/^\d:/, "0$&")}`;
  return Number.isNaN(lengthOf(typed)) ? text : ago(lengthOf(typed));
}

/** What kubectl and opslog put before a name. @type {Record<string, RegExp>} */
const kinds = { namespace: /^(ns|namespaces?)\//, cluster: /^clusters?(\.[a-z.]+)?\//,
  name: /^(ops?|opsrequests?|clusters?)(\.[a-z.]+)?\// };

/**
 * Names are in lower case, and may come with what holds them: shop/meta, east/shop/meta.
 * @param {Record<string, string>} typed by field @param {string[]} sites those of a hub
 */
export function readPlace(typed, sites) {
  let site = sites.find((name) => name === typed.site?.toLowerCase()) ?? typed.site;
  const paths = (/** @type {string} */ field) => listed(typed[field]).map((text) => {
    const parts = text.toLowerCase().replace(kinds[field] ?? "", "").split("/").map((part) => part.trim()).filter(Boolean);
    const longest = field === "namespace" ? 1 : 2;
    if (parts.length > longest && sites.includes(parts[0] ?? "")) site = parts.shift();
    if (parts.length === 0 || parts.length > 2) throw new Refusal(400, `"${text}" was not understood. Give a name, or NAMESPACE/NAME.`);
    return parts;
  });
  const [namespaces, clusters, names] = [paths("namespace"), paths("cluster"), paths("name")];
  if (names.length > 1) throw new Refusal(400, `Name: "${typed.name}" was not understood. Give a part of one name.`);
  const holders = [...clusters, ...names].flatMap((parts) => parts.slice(0, -1));
  const namespace = [...new Set(holders.length > 0 ? holders : namespaces.flatMap((parts) => parts.slice(0, 1)))];
  const cluster = [...new Set([...clusters.flatMap((parts) => parts.slice(-1)), ...namespaces.flatMap((parts) => parts.slice(1))])];
  return { site, namespace, cluster, name: names[0]?.at(-1) };
}

/** @param {string[]} wanted @param {string[]} values */
export const fits = (wanted, ...values) => wanted.length === 0 || values.some((value) => wanted.includes(value));

/** Some routes take one namespace or all. @param {string[]} values */
export const only = (values) => (values.length === 1 ? values[0] : undefined);
