// What is known of the log behind the audit trail, and which entries that does not cover.
import { get, messageOf } from "./api.js";
import { button, fill, h } from "./dom.js";
import { badge, count, notice, when } from "./parts.js";
import { now } from "./time.js";

/** Verifying reads the whole log, so a longer one is verified only when asked. */
const shortLog = 20_000;

export class Proof {
  element = h("div", { class: "proof" });
  #result = h("div", { role: "status" });
  #start = button({}, () => this.#verify(), "Verify now");
  #source;
  #signal;
  #changed;
  /** The last verification, if it succeeded, and the server's time just before. @type {Timed<Verification> | undefined} */
  #verified;

  /** @param {Source} source @param {AbortSignal} signal @param {() => void} changed is called when the marks are out of date */
  constructor(source, signal, changed) {
    this.#source = source;
    this.#signal = signal;
    this.#changed = changed;
    this.element.append(this.#result);
    if (!canSign(source)) return;
    this.element.append(this.#start);
    fill(this.#result, notice("info", `The log has ${count(source.status.head, "record")}, which this page has not had verified.`));
    if (source.status.head <= shortLog) this.#verify();
  }

  /** Follows the source, whose sites sign as time goes on. */
  refresh() {
    const { sites, about } = this.#source;
    if (sites.hub) {
      const heads = sites.items.map((site) => `${site.name} through record ${site.signed} of ${site.folded}`);
      fill(this.#result, notice("info", `Signed heads that the hub has checked: ${heads.join("; ") || "none"}.`));
    } else if (about.file) {
      fill(this.#result, notice("info", "This page does not vouch for a file. ",
        "For a bundle, opslog verify --from FILE --key KEY does; a trace or a dump is not signed."));
    }
  }

  /** Marks an entry that tells of more than the notice vouches for. @param {AuditItem} entry */
  mark(entry) {
    const last = Math.max(entry.seq, ...(entry.commands ?? []).map((command) => command.seq));
    const site = this.#source.sites.items.find(({ name }) => name === entry.site);
    if (site) return last > site.signed && badge("stale", "Not signed yet");
    if (!this.#verified) return null;
    if (entry.seq > this.#verified.signed) return badge("stale", "Not covered");
    const endedSince = !!entry.ended && Date.parse(entry.ended) > this.#verified.at;
    return (last > this.#verified.signed || endedSince) && badge("stale", "Covered in part");
  }

  async #verify() {
    const at = now();
    this.#start.disabled = true;
    this.#verified = undefined;
    fill(this.#result, notice("working", `Verifying ${count(this.#source.status.head, "record")}…`));
    try {
      const report = await get("verify", {}, this.#signal);
      if (!report.fault) this.#verified = { ...report, at };
      fill(this.#result, verdict(report, when(new Date(at).toISOString())));
    } catch (error) {
      fill(this.#result, notice("alarm", `The log could not be checked: ${messageOf(error)}`));
    }
    this.#start.disabled = false;
    this.#changed();
  }
}

/** Only an engine has its site's key. @param {Source} source */
export const canSign = (source) => !source.about.file && !source.sites.hub;

/** @param {Verification} report @param {Child} time */
function verdict({ fault, records, signed, site }, time) {
  if (fault) return notice("failed", h("strong", {}, "The log does not verify, as of ", time, ": "), fault.problem);
  return notice("done",
    h("strong", {}, `Verified the log of site ${site} at `, time, `: ${count(records, "record")}, signed through record ${signed}.`),
    " Later entries are marked as not covered.",
    " It was checked against its own keys, which shows damage but not forgery: for that, use opslog verify --key.");
}
