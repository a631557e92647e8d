// The list of ops: those that need a person, those under way, and those that have ended.
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { Filters, placeFields } from "./filters.js";
import { icon } from "./icons.js";
import { card, count, empty, finalPhases, iconOf, lastContact, notice, opTypes, phaseBadge, phases, siteBadge, sub, table, when } from "./parts.js";
import { current, here, opHref } from "./route.js";
import { age, setClock } from "./time.js";
import { pager, place, readTrail } from "./trail.js";

const pageSize = 50;

/** @param {Source} source @returns {View} */
export function opsView(source) {
  const filters = new Filters([{ name: "name", label: "Name", hint: "contains", wide: true }, ...placeFields(source),
    { name: "type", label: "Type", choices: opTypes }, { name: "phase", label: "Phase", choices: phases }]);
  const body = h("div", { class: "stack" });
  return {
    title: "Ops",
    head: h("div", { class: "stack" }, h("h1", {}, "Ops"), filters.element),
    body,
    show(params) {
      filters.show(params);
      return true;
    },
    async load(signal) {
      const { site, namespace, cluster, type, phase, name } = filters.values;
      const ended = finalPhases.filter((final) => fits(phase, final));
      const older = current().params.has("cursor");
      const [answer, trail] = await Promise.all([
        older ? undefined : get("why", { site, namespace }, signal),
        ended.length > 0 && readTrail(source, { site, namespace, cluster, type, phase: ended, name }, pageSize, signal),
      ]);
      if (answer) setClock(answer);
      const open = (answer?.items ?? []).filter((op) => fits(cluster, op.cluster) && fits(type, op.type) && fits(phase, op.phase) && op.name.includes(name?.toLowerCase() ?? ""));
      fill(body,
        source.sites.hub && siteStrip(source.sites.items),
        !older && unfinished(open, filters.active),
        open.length > 0 && answer?.note && notice("info", answer.note),
        trail && (older || trail.entries.length > 0 || !!trail.next) && card("Ended", null, trail.entries.length > 0 && endedTable(trail.entries), pager(trail)));
    },
  };
}

/** @param {string | undefined} wanted @param {string} value */
const fits = (wanted, value) => !wanted || wanted.toLowerCase() === value.toLowerCase();

/** @param {Site[]} sites */
const siteStrip = (sites) =>
  h("ul", { class: "sites", "aria-label": "Sites" }, sites.map((site) =>
    h("li", {}, h("a", { class: "name", href: here({ site: site.name, cursor: null }) }, site.name), siteBadge(site), sub("last contact ", lastContact(site)))));

/** @param {Item[]} open @param {boolean} filtered */
function unfinished(open, filtered) {
  if (open.length === 0) {
    return h("section", { class: "card" }, filtered
      ? empty("info", "No unfinished op fits", "Clear the filters to see all.")
      : empty("done", "Nothing waits", "There is no unfinished op."));
  }
  return [group("Needs a person", "stuck", open.filter((op) => op.needsPerson)), group("Under way", "working", open.filter((op) => !op.needsPerson))];
}

/** @param {string} title @param {string} parameter holds how many rows are skipped @param {Item[]} ops */
function group(title, parameter, ops) {
  const asked = Number(current().params.get(parameter));
  const from = asked > 0 && asked < ops.length ? asked : 0;
  const shown = ops.slice(from, from + pageSize);
  return ops.length > 0 && card(title, h("span", { class: `tally ${parameter}` }, ops.length.toLocaleString("en")),
    table("ops", ["Op", "Cluster", "Phase", "Waits for", "Age"], shown.map((op) => [
      h("div", { class: "lead" }, icon(iconOf(op)), h("div", {}, h("a", { class: "name", href: opHref(op) }, op.name), sub(op.type))),
      place(op),
      phaseBadge(op.phase, op.progress),
      waitsFor(op),
      when(op.created, age(op.created)),
    ])),
    ops.length > pageSize && h("nav", { class: "pager", "aria-label": `Pages of ${title}` },
      sub(`${from + 1} to ${from + shown.length} of ${count(ops.length, "op")}`),
      from > 0 && h("a", { class: "button", href: here({ [parameter]: Math.max(from - pageSize, 0) }) }, icon("previous"), "Previous"),
      from + pageSize < ops.length && h("a", { class: "button", href: here({ [parameter]: from + pageSize }) }, "Next", icon("next"))));
}

/** @param {Item} op */
function waitsFor({ waits: [cause], summary, name }) {
  if (!cause) return summary;
  return [
    h("span", { class: "cause" }, h("strong", {}, cause.reason), ` ${cause.object}, for ${age(cause.since)}`, cause.op && cause.op !== name && `, holding up ${cause.op}`),
    h("span", { class: "sub clamped" }, cause.detail),
  ];
}

/** @param {AuditItem[]} entries */
const endedTable = (entries) =>
  table("ops", ["Op", "Cluster", "Phase", "Result", "Age"], entries.map((op) => [
    [h("a", { class: "name", href: opHref(op) }, op.name), sub(op.type)],
    place(op),
    phaseBadge(op.phase ?? ""),
    [op.ended && `took ${age(op.time, op.ended)}`, h("span", { class: "sub clamped" }, op.phase === "Succeed" ? op.words.what.join("; ") : op.cause)],
    when(op.time, age(op.time)),
  ]));
