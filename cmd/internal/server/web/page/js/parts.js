// Pieces that several views share.
import { download, messageOf } from "./api.js";
import { button, fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { recordHref } from "./route.js";
import { age, stamp } from "./time.js";

/** @typedef {import("./icons.js").Icon} Icon */

/** @type {Record<string, Icon>} */
const phaseIcons = { Succeed: "done", Failed: "failed", Aborted: "failed", Cancelled: "stopped" };
/** @type {Record<string, Icon>} */
const rolloutIcons = { Paused: "held", Stopped: "alarm" };
export const finalPhases = Object.keys(phaseIcons);
export const phases = ["Pending", "Creating", "Running", "Cancelling", ...finalPhases];
export const opTypes = ["VerticalScaling", "HorizontalScaling", "VolumeExpansion", "Restart", "Stop", "Start", "Switchover", "Upgrade",
  "Expose", "Reconfiguring", "Backup", "Restore", "RebuildInstance", "Custom"];

/** @param {Icon} kind @param {Child[]} text */
export const badge = (kind, ...text) => h("span", { class: `badge ${kind}` }, icon(kind), text);

/** @param {string} phase @param {string} progress */
export const phaseBadge = (phase, progress = "-/-") =>
  badge(phaseIcons[phase] ?? rolloutIcons[phase] ?? "working", phase, progress !== "-/-" && ` ${progress}`);

/** @type {Record<string, Icon>} */
const clusterIcons = { Running: "done", Stopped: "stopped", Failed: "failed", Abnormal: "alarm" };
export const clusterPhases = ["Creating", "Updating", "Stopping", "Deleting", ...Object.keys(clusterIcons)];

/**
 * A phase can say Running while the database is down, so only a Cluster that is known to be well is green.
 * @param {string} phase @param {boolean} well
 */
export const clusterBadge = (phase, well) =>
  phase && badge(phase === "Running" && !well ? "info" : (clusterIcons[phase] ?? "working"), phase);

/** @param {Item} item @returns {Icon} */
export const iconOf = (item) => (item.needsPerson ? "alarm" : (item.ending && phaseIcons[item.phase]) || "working");

/** @param {number} n @param {string} thing */
export const count = (n, thing) => `${n.toLocaleString("en")} ${thing}${n === 1 ? "" : "s"}`;

/** @param {Icon} kind @param {string} title @param {Child[]} text */
export const empty = (kind, title, ...text) => h("div", { class: "empty" }, icon(kind), h("h3", {}, title), h("p", {}, text));

/** @param {Icon} kind @param {Child[]} text */
export const notice = (kind, ...text) => h("p", { class: `notice ${kind}` }, icon(kind), h("span", {}, text));

/** @param {string} title @param {Child} aside @param {Child[]} content */
export const card = (title, aside, ...content) =>
  h("section", { class: "card", "aria-label": title, "data-key": title }, h("header", {}, h("h2", {}, title), aside), content);

/** @param {string} kind @param {string[]} headings @param {Child[][]} rows @param {string[]} keys one for each row */
export const table = (kind, headings, rows, keys = []) =>
  h("table", { class: `rows ${kind}` },
    h("thead", {}, h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)))),
    h("tbody", {}, rows.map((cells, n) =>
      h("tr", { "data-key": keys[n] }, cells.map((cell, i) => h("td", { "data-label": headings[i] }, cell))))));

/** @param {Child[]} text */
export const sub = (...text) => h("span", { class: "sub" }, text);

/** @param {string} time @param {string} text */
export const when = (time, text = stamp(time)) => h("time", { datetime: time, title: stamp(time) }, text);

/** @param {number} seq */
export const recordLink = (seq) => h("a", { class: "seq", href: recordHref(seq), "aria-label": `record ${seq}` }, `#${seq}`);

/** @param {number[] | null} seqs */
export const evidence = (seqs) => (seqs ?? []).map((seq) => [" ", recordLink(seq)]);

/** @param {string} text */
export const command = (text) =>
  h("span", { class: "command", "data-key": text }, h("code", {}, text),
    h("button", { type: "button", class: "quiet", "data-copy": text, "aria-label": `Copy ${text}`, title: "Copy the command" },
      icon("copy")));

/** @param {Site} site */
export const siteBadge = (site) => badge(site.state === "Connected" ? "done" : site.state === "SiteSilent" || site.state === "Alarm" ? "alarm" : "stopped", site.state);

/** @param {Site} site */
export const lastContact = (site) => (site.lastContact ? when(site.lastContact, `${age(site.lastContact)} ago`) : "never");

/** @param {Site} site */
export const siteFact = (site) => h("span", {}, `site ${site.name} `, siteBadge(site), " last contact ", lastContact(site));

const announcer = h("div", { class: "toast", role: "status" });
let fading = 0;

/** Shows a passing message, which screen readers speak. @param {string} text */
export function announce(text) {
  if (!announcer.isConnected) document.body.append(announcer);
  fill(announcer, text);
  clearTimeout(fading);
  fading = setTimeout(() => fill(announcer), 2000 + 60 * text.length);
}

/** @param {string} text */
export async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    announce("Copied");
  } catch (error) {
    announce(`Not copied: ${messageOf(error)}`);
  }
}

/** @param {string} label @param {"audit.csv" | "export"} route @param {() => Query} query @param {string} name */
export function downloadButton(label, route, query, name) {
  const element = button({}, async () => {
    if (element.ariaBusy === "true") return;
    element.ariaBusy = "true";
    try {
      await download(route, query(), name);
    } catch (error) {
      announce(`Not downloaded: ${messageOf(error)}`);
    }
    element.ariaBusy = "false";
  }, icon("download"), label);
  return element;
}
