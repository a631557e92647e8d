// The audit trail, with the filters of `opslog audit`.
import { get, messageOf } from "./api.js";
import { button, fill, h } from "./dom.js";
import { Filters, placeFields, sinceField } from "./filters.js";
import { card, count, downloadButton, empty, notice, opTypes, phases } from "./parts.js";
import { pager, readTrail, trailTable } from "./trail.js";

const pageSize = 50;
const otherTypes = ["Op", "ClusterCreated", "ClusterFound", "ClusterEdited", "ClusterDefaulted", "ClusterConfigured", "ClusterDeleted",
  "ClaimDeleted", "DefinitionEdited", "DefinitionDeleted", "DefinitionTaken", "OpEdited", "CommandRefused"];
/** Verifying reads the whole log, so a longer one is verified only when asked. */
const shortLog = 20_000;
const bundleScope = "Every record of one namespace or Cluster, or of all, between Since and Until. The other filters do not narrow a bundle.";

/** @param {Source} source @returns {View} */
export function auditView(source) {
  const filters = new Filters(source, [...placeFields(source),
    { name: "actor", label: "Actor" }, { name: "type", label: "Type", choices: [...opTypes, ...otherTypes] }, { name: "phase", label: "Phase", choices: phases },
    sinceField, { name: "until", label: "Until (UTC)", hint: "2026-02-01" },
    { name: "where", label: "Where (CEL)", hint: "!item.verified", wide: true }]);
  const closing = new AbortController();
  const results = h("div", { class: "stack" });
  const proof = h("div", { class: "proof" });
  const query = () => ({ ...filters.read() });
  const scope = () => {
    const { namespace, cluster, since, until } = filters.read();
    if (namespace.length > 1 || cluster.length > 1) throw new Error("a bundle covers one namespace or one Cluster");
    return { namespace, cluster, since, until };
  };
  const signs = !source.about.file && !source.sites.hub;
  if (signs) proof.append(...verifier(source, closing.signal));
  return {
    title: "Audit",
    head: h("div", { class: "stack" },
      h("div", { class: "title" }, h("h1", {}, "Audit"),
        h("div", { class: "actions" }, downloadButton("CSV", "audit.csv", query, "opslog-audit.csv"), signs && Object.assign(downloadButton("Bundle", "export", scope, "opslog.bundle"), { title: bundleScope }))),
      filters.element),
    body: h("div", { class: "stack" }, proof, results),
    show(params) {
      filters.show(params);
      return true;
    },
    close: () => closing.abort(),
    async load(signal) {
      const trail = await readTrail(source, query(), pageSize, signal);
      const misses = trail.entries.length === 0 && (await filters.misses(signal));
      if (!signs) fill(proof, notice("info", source.sites.hub ? signedAtHub(source.sites.items) : "This page does not vouch for a file. For a bundle, opslog verify --from FILE --key KEY does; a trace or a dump is not signed."));
      fill(results, misses,
        h("section", { class: "card", "aria-label": "Trail" },
          trail.entries.length > 0 ? trailTable(trail.entries, true)
            : empty("info", trail.short ? "No entry fits so far" : "No entry fits",
              filters.active ? filters.nothingFits() : "Nothing has been done to a Cluster yet."),
          pager(trail)),
        trail.unwatched.length > 0 && card("Not watched", null,
          h("ul", { class: "gaps" }, trail.unwatched.map((gap) => h("li", {}, source.sites.hub && `${gap.site}: `, gap.words)))));
    },
  };
}

/** @param {Site[]} sites */
const signedAtHub = (sites) =>
  `Signed heads that the hub has checked: ${sites.map((site) => `${site.name} through record ${site.signed} of ${site.folded}`).join("; ") || "none"}.`;

/** @param {Source} source @param {AbortSignal} signal */
function verifier(source, signal) {
  const result = h("div", { role: "status" }, notice("info", `The log has ${count(source.status.head, "record")}, which this page has not had verified.`));
  async function verify() {
    start.disabled = true;
    fill(result, notice("working", `Verifying ${count(source.status.head, "record")}…`));
    try {
      const { fault, records, signed, site } = await get("verify", {}, signal);
      fill(result, fault
        ? notice("failed", h("strong", {}, "The log does not verify: "), fault.problem)
        : notice("done", h("strong", {}, `Verified the log of site ${site}: ${count(records, "record")}, signed through record ${signed}.`),
          " It was checked against its own keys, which shows damage but not forgery: for that, use opslog verify --key."));
    } catch (error) {
      fill(result, notice("alarm", `The log could not be checked: ${messageOf(error)}`));
    }
    start.disabled = false;
  }
  const start = button({}, verify, "Verify now");
  if (source.status.head <= shortLog) verify();
  return [result, start];
}
