// The opening page: what needs a person, what is under way, and the ops that have ended.
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { Filters, placeFields, sinceField } from "./filters.js";
import { doubtAbout } from "./freshness.js";
import { icon } from "./icons.js";
import { advice, byCause, causeOf, causeText, itemRow, keyOf, statesOf, urgency, waitingStates } from "./items.js";
import {
  card, clusterPhases, count, empty, finalPhases, lastContact, notice, opTypes, phases, siteBadge, sub, table, when
} from "./parts.js";
import { current, here, opHref } from "./route.js";
import { fits, only } from "./terms.js";
import { age, setClock } from "./time.js";
import { pager, place, readTrail, result } from "./trail.js";

/** @typedef {import("./items.js").Group} Group */

const pageSize = 50;
/** Of the items with one cause, so many are in sight, and so many can be unfolded. */
const members = { shown: 5, most: 200 };
const failuresShown = 3;

/** @param {Source} source @returns {View} */
export function overview(source) {
  const filters = new Filters(source, [{ name: "name", label: "Name", hint: "contains", wide: true }, ...placeFields(source),
    { name: "type", label: "Type", choices: [...opTypes, "Cluster"] },
    { name: "phase", label: "State", choices: [...new Set([...waitingStates, ...phases, ...clusterPhases])] }, sinceField]);
  const body = h("div", { class: "stack" });
  return {
    title: "Overview",
    head: h("div", { class: "stack" }, h("h1", {}, "Overview"), filters.element),
    body,
    show(params) {
      filters.show(params);
      return true;
    },
    async load(signal) {
      const wanted = filters.read();
      const ended = finalPhases.filter((final) => fits(wanted.phase, final));
      // A Parameter or a Backup has a phase too, and is no op.
      const type = wanted.type.length > 0 ? wanted.type : ["Op"];
      const older = current().params.has("cursor");
      const [answer, trail] = await Promise.all([
        older ? undefined : get("why", { site: wanted.site, namespace: only(wanted.namespace) }, signal),
        ended.length > 0 && readTrail(source, { ...wanted, type, phase: ended }, pageSize, signal),
      ]);
      if (answer) setClock(answer);
      this.answer = answer;
      const waiting = (answer?.items ?? []).filter((item) => isWanted(wanted, item, item.type || item.kind, statesOf(item)));
      const failed = (answer?.failed ?? []).filter((op) => isWanted(wanted, op, op.type, [op.phase]));
      const entries = trail ? trail.entries : [];
      const misses = waiting.length + entries.length === 0 && (await filters.misses(signal));
      const groups = byCause(waiting);
      fill(body, misses,
        answer && groups.length === 0 &&
          h("section", { class: "card" }, nothingWaits(filters, doubtAbout(source, wanted.site, answer), failed.length > 0)),
        causes("Needs a person", "stuck", groups.filter((group) => urgency(group) > 0)),
        source.sites.hub && siteStrip(source.sites.items),
        failed.slice(0, failuresShown).map(failure),
        causes("Under way", "working", groups.filter((group) => urgency(group) === 0)),
        answer?.note && notice("info", answer.note),
        trail && (older || entries.length > 0 || !!trail.next) &&
          card("Ended", null, entries.length > 0 && endedTable(entries), pager(trail)));
    },
  };
}

/**
 * Since does not count: whatever waits, waits now.
 * @param {Wanted} wanted @param {Heading} item @param {string} type @param {string[]} states
 */
const isWanted = (wanted, item, type, states) =>
  fits(wanted.namespace, item.namespace) && fits(wanted.cluster, item.cluster) && fits(wanted.type, type) &&
  fits(wanted.phase, ...states) && item.name.includes(wanted.name ?? "");

/** @param {Site[]} sites */
const siteStrip = (sites) =>
  h("ul", { class: "sites", "aria-label": "Sites", "data-key": "sites" }, sites.map((site) =>
    h("li", { "data-key": `site ${site.name}` },
      h("a", { class: "name", href: here({ site: site.name, cursor: null }) }, site.name), siteBadge(site),
        sub("last contact ", lastContact(site)))));

/** @param {Filters} filters @param {string} doubt @param {boolean} failures */
function nothingWaits(filters, doubt, failures) {
  if (filters.active) return empty("info", "Nothing that waits fits", filters.nothingFits());
  if (doubt) return empty("stale", "Nothing is known to wait", doubt);
  return empty(failures ? "info" : "done", "Nothing waits", "No op is unfinished, and no Cluster is changing or unwell.");
}

/** @param {Heading} op */
const failure = (op) =>
  h("div", { "data-key": `failed ${keyOf(op)}` },
    notice("failed", h("a", { href: opHref(op) }, op.name), ` of ${op.namespace}/${op.cluster} ended ${op.phase}`,
      op.ending && [" ", when(op.ending.time, `${age(op.ending.time)} ago`), op.ending.message && `: ${op.ending.message}`]));

/** @param {string} title @param {string} parameter holds how many causes are skipped @param {Group[]} groups */
function causes(title, parameter, groups) {
  const asked = Number(current().params.get(parameter));
  const from = asked > 0 && asked < groups.length ? asked : 0;
  const shown = groups.slice(from, from + pageSize);
  const items = groups.flat().length;
  return groups.length > 0 && card(title,
    [h("span", { class: `tally ${parameter}` }, items.toLocaleString("en")),
      items > groups.length && sub(`from ${count(groups.length, "cause")}`)],
    h("ul", { class: "ops causes" }, shown.map(causeRow)),
    groups.length > pageSize && h("nav", { class: "pager", "aria-label": `Pages of ${title}` },
      sub(`${from + 1} to ${from + shown.length} of ${count(groups.length, "cause")}`),
      from > 0 && h("a", { class: "button", href: here({ [parameter]: Math.max(from - pageSize, 0) }) }, icon("previous"), "Previous"),
      from + pageSize < groups.length && h("a", { class: "button", href: here({ [parameter]: from + pageSize }) }, "Next", icon("next"))));
}

/** @param {Group} group */
function causeRow(group) {
  const first = group.find((item) => item.needsPerson) ?? group[0];
  const [cause] = first.waits;
  const waitsForUser = first.needsPerson || cause?.reason === "Paused";
  const rest = group.slice(members.shown);
  return h("li", { "data-key": causeOf(first) },
    h("ul", { class: "members" }, group.slice(0, members.shown).map(itemRow),
      rest.length > 0 && h("li", {}, h("details", {}, h("summary", {}, `${rest.length.toLocaleString("en")} more with this cause`),
        h("ul", { class: "members" }, rest.slice(0, members.most).map(itemRow)),
        rest.length > members.most && sub("Filter to see the others.")))),
    h("div", {}, causeText(first), cause && waitsForUser && h("div", { class: "advice" }, advice(cause))));
}

/** @param {AuditItem[]} entries */
const endedTable = (entries) =>
  table("ops", ["Op", "Cluster", "Phase", "Result", "Age"], entries.map((op) => [
    [h("a", { class: "name", href: opHref(op) }, op.name), sub(op.type)],
    place(op),
    result(op),
    [op.ended && `took ${age(op.time, op.ended)}`,
      h("span", { class: "sub clamped" }, op.phase === "Succeed" ? op.words.what.join("; ") : op.cause)],
    when(op.time, age(op.time)),
  ]), entries.map(keyOf));
