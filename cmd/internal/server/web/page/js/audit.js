// The audit trail, with the filters of `opslog audit`.
import { fill, h } from "./dom.js";
import { Filters, placeFields, sinceField } from "./filters.js";
import { gapsCard, readGaps } from "./gaps.js";
import { downloadButton, empty, notice, opTypes, phases } from "./parts.js";
import { canSign, Proof } from "./proof.js";
import { pager, readTrail, trailTable } from "./trail.js";

const pageSize = 50;
const otherTypes = ["Op", "OpEdited", "OpDeleted", "ClusterCreated", "ClusterFound", "ClusterEdited", "ClusterDefaulted", "ClusterConfigured",
  "ClusterDeleted", "ClaimDeleted", "PodDeleted", "PodEvicted", "PodReplaced", "Unlabelled", "ParameterCreated", "ParameterEdited",
  "BackupCreated", "BackupEdited", "BackupDeleted", "DefinitionEdited", "DefinitionDeleted", "DefinitionTaken", "CommandRefused",
  "OpsRollout", "OpsRolloutDeleted"];
const bundleHint = "Every record of one namespace or Cluster, or of all, between Since and Until. No other filter may be set.";

/** @param {Source} source @returns {View} */
export function auditView(source) {
  const filters = new Filters(source, [...placeFields(source),
    { name: "actor", label: "Actor" }, { name: "type", label: "Type", choices: [...opTypes, ...otherTypes] }, { name: "phase", label: "Phase", choices: phases },
    sinceField, { name: "until", label: "Until (UTC)", hint: "2026-02-01" },
    { name: "where", label: "Where (CEL)", hint: "!item.verified", wide: true }]);
  const closing = new AbortController();
  const results = h("div", { class: "stack" });
  let paint = () => {};
  const proof = new Proof(source, closing.signal, () => paint());
  const csv = downloadButton("CSV", "audit.csv", () => ({ ...filters.apply() }), "opslog-audit.csv");
  const bundle = downloadButton("Bundle", "export", () => bundleScope(source, filters.apply()), "opslog.bundle");
  bundle.title = bundleHint;
  return {
    title: "Audit",
    head: h("div", { class: "stack" },
      h("div", { class: "title" }, h("h1", {}, "Audit"), h("div", { class: "actions" }, csv, canSign(source) && bundle)),
      filters.element),
    body: h("div", { class: "stack" }, proof.element, results),
    show(params) {
      filters.show(params);
      return true;
    },
    close: () => closing.abort(),
    async load(signal) {
      const query = { ...filters.read() };
      const trail = await readTrail(source, query, pageSize, signal);
      const gaps = await readGaps(trail, query, signal);
      const misses = trail.entries.length === 0 && (await filters.misses(signal));
      const { allNamespaces, namespaces } = source.viewer;
      const nothing = filters.active ? filters.nothingFits() : `No change is recorded${allNamespaces ? "" : " in your namespaces"}.`;
      proof.refresh();
      paint = () => fill(results,
        !allNamespaces && notice("info", `This covers only the namespaces that you may read: ${namespaces.join(", ") || "none has a history"}.`),
        gapsCard(gaps, source.sites.hub),
        misses,
        h("section", { class: "card", "aria-label": "Trail", "data-key": "Trail" },
          trail.entries.length > 0 ? trailTable(trail.entries, true, (entry) => proof.mark(entry))
            : empty("info", trail.short ? "No entry fits so far" : "No entry fits", nothing),
          pager(trail)));
      paint();
    },
  };
}

/**
 * A bundle cannot be narrowed as the trail can. It throws if one would hold more than the filters select.
 * @param {Source} source @param {Wanted} wanted
 */
function bundleScope(source, { site, namespace, cluster, since, until, actor, type, phase, where }) {
  const others = Object.entries({ Actor: actor, Type: type[0], Phase: phase[0], Where: where }).flatMap(([label, value]) => (value ? [label] : []));
  if (others.length > 0) {
    throw new Error(`a bundle cannot be narrowed by ${others.join(" or ")}, and would hold more than is shown. Clear that, or download the CSV.`);
  }
  if (site && site !== source.status.site) throw new Error(`this engine has only the log of site ${source.status.site}. Clear the filters.`);
  if (namespace.length > 1 || cluster.length > 1) throw new Error("a bundle covers one namespace or one Cluster. Download one for each.");
  if (cluster.length > namespace.length) throw new Error(`a bundle of Cluster ${cluster[0]} needs its namespace. Fill in Namespace.`);
  return { namespace, cluster, since, until };
}
