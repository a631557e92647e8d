// Pages of the audit trail, which lists ops and edits, the latest first.
import { get } from "./api.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { badge, phaseBadge, sub, table, when } from "./parts.js";
import { clusterHref, current, here, opHref, rolloutHref } from "./route.js";
import { grouped } from "./sorted.js";
import { only } from "./terms.js";
import { stamp } from "./time.js";

/** @typedef {AuditItem & {unknownCluster?: boolean}} Row */
/** @typedef {{entries: Row[], unwatched: Gap[], next: string | undefined, short: boolean}} Trail */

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
    trail.entries.push(...page.entries);
    trail.unwatched.push(...page.unwatched);
    trail.next = page.next;
    pages++;
    trail.short = !!trail.next && trail.entries.length < size;
  } while (trail.short && (pages < least || performance.now() < deadline));
  Object.assign(reached, { search, pages });
  if (!source.sites.hub) for (const entry of trail.entries) entry.site = "";
  await markUnknownClusters(trail.entries, signal);
  return trail;
}

/** These may name a Cluster of which the log has nothing. */
const looseKinds = /^(CommandRefused|Backup|Parameter)/;

/** @param {Row[]} entries @param {AbortSignal} signal */
async function markUnknownClusters(entries, signal) {
  const doubtful = entries.filter((entry) => looseKinds.test(entry.kind) && entry.namespace && entry.cluster);
  for (const ofSite of grouped(doubtful, (entry) => entry.site).values()) {
    const namespace = only([...new Set(ofSite.map((entry) => entry.namespace))]);
    const { items } = await get("clusters", { site: ofSite[0]?.site, namespace }, signal);
    for (const entry of ofSite) entry.unknownCluster = !items.some((c) => c.namespace === entry.namespace && c.name === entry.cluster);
  }
}

/** @param {Trail} trail */
export function pager(trail) {
  const paged = current().params.has("cursor");
  return (paged || !!trail.next) && h("nav", { class: "pager", "aria-label": "Pages" },
    trail.short && sub("Older entries have not been searched yet."),
    paged && h("a", { class: "button", href: here({ cursor: null }) }, icon("first"), "Latest"),
    trail.next && h("a", { class: "button", rel: "next", href: here({ cursor: trail.next }) }, trail.short ? "Search on" : "Older", icon("next")));
}

/** @param {Row} entry */
const hasClusterPage = (entry) => !!entry.namespace && !!entry.cluster && !entry.unknownCluster;

/** @param {Row} entry */
export const place = (entry) => [
  hasClusterPage(entry) ? h("a", { class: "plain", href: clusterHref(entry, entry.cluster) }, entry.cluster) : entry.cluster || "(none)",
  sub([entry.site, entry.namespace].filter(Boolean).join(" / ")),
];

/** @param {string} time */
const shortTime = (time) => when(time, stamp(time).slice(0, 19));

/** @param {AuditItem} entry */
const timeCell = ({ time, notBefore, seq }) => [
  notBefore ? [sub("some time between"), shortTime(notBefore), sub("and"), shortTime(time)] : shortTime(time),
  sub(`#${seq}`),
];

/** @param {Row} entry */
function whatCell(entry) {
  if (entry.kind === "Op") return [h("a", { class: "name", href: opHref(entry) }, entry.name), sub(entry.type)];
  if (entry.kind === "OpsRollout") return [h("a", { class: "name", href: rolloutHref(entry) }, entry.name), sub(entry.type)];
  // A refused command never reached its Cluster, so it is in no timeline.
  const inTimeline = hasClusterPage(entry) && entry.kind !== "CommandRefused";
  return [
    inTimeline ? h("a", { class: "name", href: clusterHref(entry, entry.cluster, { at: entry.seq }) }, entry.type) : h("strong", {}, entry.type),
    entry.name !== entry.cluster && sub(entry.name),
  ];
}

/** @param {AuditItem} entry */
const actorCell = ({ words, approval }) => [
  words.who,
  approval && sub(approval.verified ? "approved by " : "approval that does not count, by (unverified) ", approval.actor || "(unknown)",
    approval.notBefore ? [" between ", shortTime(approval.notBefore), " and "] : " at ", shortTime(approval.time)),
];

const linesShown = 3;

/** @param {AuditItem} entry */
function details({ words, cause, phase, claimedChangeRef }) {
  const lines = words.what.map((line) => h("code", {}, line));
  const rest = lines.splice(linesShown);
  const notes = new Set([...words.notes, phase !== "Succeed" && cause, claimedChangeRef && `claims ${claimedChangeRef}`]);
  return h("div", { class: "lines" },
    [...notes].map((line) => line && h("span", {}, line)),
    lines,
    rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), rest));
}

/** @param {AuditItem} entry */
export const result = (entry) =>
  entry.phase && h("span", { class: "states" }, phaseBadge(entry.phase), entry.deleted && badge("stopped", "Deleted"));

/** @param {Row[]} entries @param {boolean} withCluster @param {(entry: AuditItem) => Child} mark goes under an entry's time */
export function trailTable(entries, withCluster, mark = () => null) {
  const headings = ["Time (UTC)", "What", ...(withCluster ? ["Cluster"] : []), "Actor", "Result", "Details"];
  return table("trail", headings, entries.map((entry) => [
    [timeCell(entry), mark(entry)],
    whatCell(entry),
    ...(withCluster ? [place(entry)] : []),
    actorCell(entry),
    result(entry),
    details(entry),
  ]), entries.map((entry) => `${entry.site} ${entry.kind} ${entry.seq}`));
}
