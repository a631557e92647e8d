// The direct edits of a Cluster, over all of its timeline.
import { get } from "./api.js";

/** The audit lists an op's own edit with the op. Defaults, definitions, backups, and pods or claims that go are nobody's edit. */
const types = ["ClusterCreated", "ClusterEdited", "ClusterConfigured", "ClusterDeleted", "ParameterCreated", "ParameterEdited"];
const engine = "opslog";
/** An edit by KubeBlocks counts as direct until its op's status names it, so the last minutes are read again. */
const unsettled = 600_000;

/** Asking for a type also lists the Parameters that ops made. @param {AuditItem} edit */
function isDirect(edit) {
  if (edit.type.startsWith("Parameter") && (edit.op || edit.automatic)) return false;
  return edit.actor !== engine || !!edit.skipped;
}

export class Edits {
  /** @type {AuditItem[]} */
  #all = [];
  /** The history's last record at the last reading. @type {Timed<Tick> | undefined} */
  #covered;

  /** @param {Subject} subject @param {import("./history.js").History} history @param {AbortSignal} signal */
  async read(subject, { records, earlier, more }, signal) {
    const [first, last] = [records[0], records.at(-1)];
    if (!first || !last || last === this.#covered) return this.#all;
    const start = this.#covered ?? (earlier ? first : undefined);
    const since = start ? start.at - unsettled : 0;
    const range = { since: since && new Date(since).toISOString(), until: more && new Date(last.at + unsettled).toISOString() };
    const found = this.#all.filter((edit) => Date.parse(edit.time) < since);
    /** @type {string | undefined} */
    let cursor;
    do {
      /** @type {AuditPage} */
      const page = await get("audit", { ...subject, ...range, type: types, cursor, limit: 1000, words: true }, signal);
      found.push(...page.entries.filter(isDirect));
      cursor = page.next;
    } while (cursor);
    this.#covered = last;
    return (this.#all = found);
  }
}
