// Pages of the audit trail, which lists ops and edits, the latest first.
import { get } from "./api.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { badge, phaseBadge, sub, table, when } from "./parts.js";
import { clusterHref, current, here, opHref } from "./route.js";
import { stamp } from "./time.js";

/** @typedef {{entries: AuditItem[], unwatched: Gap[], next: string | undefined, short: boolean}} Trail */

/** How long a search goes on before it shows what it has, in milliseconds. */
const searchTime = 2000;
/** A refresh searches as far as the last did, so that no match vanishes. */
const reached = { search: "", pages: 0 };

/**
 * Reads one screenful from the address's cursor on. The API bounds its work for each
 * request, so a filter that few entries fit takes several.
 * @param {Source} source @param {Query} query @param {number} size @param {AbortSignal} signal
 */
export async function readTrail(source, query, size, signal) {
  /** @type {Trail} */
  const trail = { entries: [], unwatched: [], next: current().params.get("cursor") ?? undefined, short: false };
  const deadline = performance.now() + searchTime;
  // The address names the search. The query would not: a time such as 1h moves on.
  const search = here({});
  const least = search === reached.search ? reached.pages : 0;
  let pages = 0;
  do {
    const page = await get("audit", { ...query, cursor: trail.next, limit: size - trail.entries.length, words: true }, signal);
    trail.entries.push(...page.items, ...page.changes);
    trail.unwatched.push(...page.unwatched);
    trail.next = page.next;
    pages++;
    trail.short = !!trail.next && trail.entries.length < size;
  } while (trail.short && (pages < least || performance.now() < deadline));
  Object.assign(reached, { search, pages });
  if (!source.sites.hub) for (const entry of trail.entries) entry.site = "";
  trail.entries.sort((a, b) => Date.parse(b.time) - Date.parse(a.time) || b.seq - a.seq);
  return trail;
}

/** @param {Trail} trail */
export function pager(trail) {
  const paged = current().params.has("cursor");
  return (paged || !!trail.next) && h("nav", { class: "pager", "aria-label": "Pages" },
    trail.short && sub("Older entries have not been searched yet."),
    paged && h("a", { class: "button", href: here({ cursor: null }) }, icon("first"), "Latest"),
    trail.next && h("a", { class: "button", rel: "next", href: here({ cursor: trail.next }) }, trail.short ? "Search on" : "Older", icon("next")));
}

/** @param {{site?: string, namespace: string, cluster: string}} entry */
export const place = (entry) => [
  h("a", { class: "plain", href: clusterHref(entry, entry.cluster) }, entry.cluster),
  sub(entry.site && `${entry.site} / `, entry.namespace),
];

const linesShown = 3;

/** @param {AuditItem} entry */
function details({ words, cause, phase, claimedChangeRef }) {
  const lines = words.what.map((line) => h("code", {}, line));
  const rest = lines.splice(linesShown);
  return h("div", { class: "lines" },
    [...words.notes, phase !== "Succeed" && cause, claimedChangeRef && `claims ${claimedChangeRef}`].map((line) => line && h("span", {}, line)),
    lines,
    rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), rest));
}

/** @param {AuditItem} entry */
export const result = (entry) =>
  entry.phase && h("span", { class: "states" }, phaseBadge(entry.phase), entry.deleted && badge("stopped", "Deleted"));

/** @param {AuditItem[]} entries @param {boolean} withCluster */
export function trailTable(entries, withCluster) {
  const headings = ["Time (UTC)", "What", ...(withCluster ? ["Cluster"] : []), "Actor", "Result", "Details"];
  return table("trail", headings, entries.map((entry) => [
    [when(entry.time, stamp(entry.time).slice(0, 19)), sub(`#${entry.seq}`)],
    entry.kind === "Op"
      ? [h("a", { class: "name", href: opHref(entry) }, entry.name), sub(entry.type)]
      : [h("a", { class: "name", href: clusterHref(entry, entry.cluster, { at: entry.seq }) }, entry.type), entry.name !== entry.cluster && sub(entry.name)],
    ...(withCluster ? [place(entry)] : []),
    entry.words.who,
    result(entry),
    details(entry),
  ]), entries.map((entry) => `${entry.site} ${entry.kind} ${entry.seq}`));
}
