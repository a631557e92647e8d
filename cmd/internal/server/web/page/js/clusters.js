// The list of Clusters that have a history, the most troubled first.
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { Filters, placeFields } from "./filters.js";
import { upToDate } from "./freshness.js";
import { icon } from "./icons.js";
import { causeText, clusterBadges, urgency } from "./items.js";
import { badge, count, empty, sub, table } from "./parts.js";
import { clusterHref, href } from "./route.js";
import { grouped } from "./sorted.js";
import { fits, only } from "./terms.js";
import { setClock } from "./time.js";

/** @typedef {{cluster: Cluster, items: Item[], known: boolean}} Row Known says that the server has today's news of it. */

const maxShown = 500;

/** @param {{site?: string, namespace: string}} where @param {string} name */
const pathOf = (where, name) => `${where.site ?? ""}/${where.namespace}/${name}`;

/** Each test outranks those after it. @type {((row: Row) => number | boolean)[]} */
const troubles = [
  ({ items }) => urgency(items),
  ({ cluster }) => ["Failed", "Abnormal"].includes(cluster.phase),
  ({ items }) => items.length > 0,
  ({ cluster }) => cluster.exists,
  ({ known }) => !known,
  ({ cluster }) => !!cluster.deleting || !["Running", "Stopped"].includes(cluster.phase),
];

/** @param {Row} a @param {Row} b */
const byTrouble = (a, b) => troubles.reduce((order, trouble) => order || Number(trouble(b)) - Number(trouble(a)), 0);

/** @param {Source} source @returns {View} */
export function clustersView(source) {
  const filters = new Filters(source, placeFields(source));
  const body = h("div", { class: "stack" });
  return {
    title: "Clusters",
    head: h("div", { class: "stack" }, h("h1", {}, "Clusters"), filters.element),
    body,
    show(params) {
      filters.show(params);
      return true;
    },
    async load(signal) {
      const wanted = filters.read();
      const scope = { site: wanted.site, namespace: only(wanted.namespace) };
      const [clusters, answer] = await Promise.all([get("clusters", scope, signal), get("why", scope, signal)]);
      setClock(answer);
      this.answer = answer;
      const items = grouped(answer.items, (item) => pathOf(item, item.cluster));
      const named = (/** @type {string} */ name) => wanted.cluster.length === 0 || wanted.cluster.some((part) => name.includes(part));
      const rows = clusters.items.filter((c) => fits(wanted.namespace, c.namespace) && named(c.name))
        .map((cluster) => ({ cluster, items: items.get(pathOf(cluster, cluster.name)) ?? [], known: upToDate(source, cluster.site) }))
        .sort(byTrouble);
      const shown = rows.slice(0, maxShown);
      fill(body, rows.length === 0 && (await filters.misses(signal)), h("section", { class: "card", "data-key": "clusters" },
        rows.length === 0 ? empty("info", "No Cluster", filters.active ? filters.nothingFits() : "None has been recorded yet.")
          : table("clusters", ["Name", "State", "Waits for", "Ops"], shown.map(cells),
            shown.map(({ cluster }) => pathOf(cluster, cluster.name))),
        rows.length > maxShown &&
          h("p", { class: "pager" }, sub(`The first ${maxShown} of ${count(rows.length, "Cluster")}. Filter to see others.`))));
    },
  };
}

/** @param {Row} row @returns {Child[]} */
function cells({ cluster, items, known }) {
  const { site, namespace, name, unfinished } = cluster;
  const [worst] = items;
  return [
    [h("a", { class: "name", href: clusterHref(cluster, name) }, name), sub(site && `${site} / `, namespace)],
    clusterBadges(cluster, items, known),
    worst ? h("div", { class: "lead" }, icon(worst.needsPerson ? "alarm" : "working"),
      h("div", {}, worst.needsPerson && h("strong", { class: "urgent" }, "Needs a person: "), causeText(worst)))
      : !known && cluster.exists && badge("stale", "Not up to date"),
    h("a", { href: href([], { site, namespace, cluster: name }) }, unfinished ? `${unfinished} unfinished` : "none unfinished"),
  ];
}
