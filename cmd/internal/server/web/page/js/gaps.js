// The intervals in which things could be done unseen.
import { get } from "./api.js";
import { h } from "./dom.js";
import { badge, card, count } from "./parts.js";
import { current } from "./route.js";

const endedShown = 3;
const partialReasons = ["KindsUnread", "OtherNamespaces"];

/**
 * Only the first page of a trail has its gaps, so an older one asks for them.
 * @param {import("./trail.js").Trail} trail @param {Query} query @param {AbortSignal} signal
 */
export async function readGaps(trail, query, signal) {
  if (!current().params.has("cursor")) return trail.unwatched;
  return (await get("audit", { ...query, where: null, limit: 1, words: true }, signal)).unwatched;
}

/** Those that still last come first, and are never folded away. @param {Gap[]} gaps @param {boolean} withSite */
export function gapsCard(gaps, withSite) {
  const line = (/** @type {Gap} */ gap) => h("li", {},
    !gap.until && badge("alarm", "Ongoing"), partialReasons.includes(gap.reason) && badge("stale", "In part"),
    withSite && h("strong", {}, `${gap.site}: `), gap.words);
  const ended = gaps.filter((gap) => gap.until).sort((a, b) => Date.parse(b.until ?? "") - Date.parse(a.until ?? ""));
  const earlier = ended.splice(endedShown);
  return gaps.length > 0 && card("Not watched", h("span", { class: "tally" }, gaps.length.toLocaleString("en")),
    h("div", { class: "gaps" },
      h("ul", {}, [...gaps.filter((gap) => !gap.until), ...ended].map(line)),
      earlier.length > 0 && h("details", {}, h("summary", {}, count(earlier.length, "earlier gap")), h("ul", {}, earlier.map(line)))));
}
