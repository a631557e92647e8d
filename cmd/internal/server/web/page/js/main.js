// Chooses the view that the address names, and keeps it up to date.
import { about, get, messageOf, readStatus, Refusal, token, unreachable } from "./api.js";
import { auditView } from "./audit.js";
import { clusterView } from "./cluster.js";
import { clustersView } from "./clusters.js";
import { dataOf, fill, h } from "./dom.js";
import { elapsed, freshness, instant, isStale } from "./freshness.js";
import { logIn } from "./login.js";
import { opView } from "./op.js";
import { overview } from "./overview.js";
import { copy, empty, notice } from "./parts.js";
import { rolloutView } from "./rollout.js";
import { rolloutsView } from "./rollouts.js";
import { current, here, href } from "./route.js";
import { Shell } from "./shell.js";
import { sitesView } from "./sites.js";
import { clamp } from "./sorted.js";
import { now, setClock } from "./time.js";

/**
 * A view, with when and for which address it was last read.
 * @typedef {{key: string, view: View, reading?: Reading, address?: string}} Visit
 */

/** Two slow refreshes in a row are followed by a longer rest, to spare a busy server. One stall is not. */
const rest = { least: 1000, factor: 4, most: 10_000 };
/** A tab that wakes, or a view that is returned to, has this long to catch up before an alert says that it is old. */
const grace = 1000;
/** This many ops and Clusters are kept, and every list, so that going back needs no server. */
const subjectsKept = 4;

const shell = new Shell();
const state = h("div", { class: "state" });
/** @type {Source | undefined} */
let source;
/** @type {Viewer | undefined} */
let viewer;
/** When the source was last read. @type {Reading | undefined} */
let contact;
/** Why the server cannot be reached, or "". */
let lost = "";
let overdue = false;
let woke = instant();
/** The open one is last. @type {Visit[]} */
let visits = [];
let running = new AbortController();

/** @param {Source} source @returns {View} */
function makeView(source) {
  const { path, params } = current();
  const [kind, namespace, name] = path;
  if (path.length === 0) return overview(source);
  if (path.length === 1 && kind === "clusters") return clustersView(source);
  if (path.length === 1 && kind === "audit") return auditView(source);
  if (path.length === 1 && kind === "sites") return sitesView();
  if (path.length === 1 && kind === "rollouts") return rolloutsView(source);
  if (kind === "rollout" && namespace && name) return rolloutView(source, namespace, name, params);
  if (kind === "op" && namespace && name) return opView(source, namespace, name, params);
  if (kind === "cluster" && namespace && name) return clusterView(source, namespace, name, params);
  return { title: "Not found", head: h("div"), body: h("div"), show: () => false, load: () => Promise.reject(new Refusal(404, "this page has no such address")) };
}

/** Addresses with one key share a view. */
function addressKey() {
  const { path, params } = current();
  return href(path, path.length > 1 ? { site: params.get("site"), uid: params.get("uid"), since: params.get("since") } : {});
}

/** @param {"loading" | "ready" | "failed"} name @param {Child} content */
function setState(name, content = null) {
  shell.main.dataset.state = name;
  fill(state, name === "loading" ? h("div", { class: "skeleton", role: "status", "aria-label": "Loading" }, h("div"), h("div"), h("div")) : content);
}

function paint() {
  const shown = visits.at(-1)?.reading;
  const reading = shown ?? contact;
  overdue = isStale(reading) && (overdue || elapsed(woke) >= grace);
  shell.paint(source, viewer,
    freshness({ source, site: current().params.get("site") ?? undefined, reading, shown: !!shown, lost, overdue }));
}

/**
 * A new view starts with what the one before it knew of its subject.
 * @param {Source} source @param {Visit | undefined} from @returns {Visit}
 */
function newVisit(source, from) {
  const view = makeView(source);
  view.body.classList.add("body");
  const previewed = from?.view.answer && view.preview?.(from.view.answer);
  return { key: addressKey(), view, reading: previewed ? from.reading : undefined };
}

/** @param {Visit[]} dropped */
function forget(dropped) {
  for (const { view } of dropped) view.close?.();
  visits = visits.filter((visit) => !dropped.includes(visit));
}

/** Opens the view for the address. @param {Source} source */
function enter(source) {
  const from = visits.at(-1);
  const visit = visits.findLast(({ key }) => key === addressKey()) ?? newVisit(source, from);
  const { view } = visit;
  if (visit !== from) {
    visits = [...visits.filter((other) => other !== visit), visit];
    forget(visits.filter((other) => other.view.preview).slice(0, -subjectsKept));
    document.title = `${view.title} · opslog`;
    shell.main.replaceChildren(view.head, state, view.body);
    setState(visit.reading ? "ready" : "loading");
    if (from) shell.main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shell.main.ariaBusy = String(view.show(current().params) && visit.address !== here({}));
  return visit;
}

/**
 * Returns the time of an engine's last news of its cluster, if the viewer may know.
 * @param {Status} status @param {Viewer} who @param {AbortSignal} signal
 */
async function lastNews(status, who, signal) {
  if (status.staleSince || status.mode === "hub" || !status.head || !who.allNamespaces) return status.staleSince;
  return (await get(`records/${status.head}`, {}, signal)).time;
}

/** @param {AbortSignal} signal */
async function readSource(signal) {
  const known = source?.about ?? (await about());
  if (known.login && !token.get()) throw new Refusal(401, "");
  const [{ status, notReady: cause }, sites, who] = await Promise.all([
    readStatus(signal),
    source && !source.sites.hub ? source.sites : get("sites", {}, signal),
    get("viewer", {}, signal),
  ]);
  const notReady = cause ? { cause, since: await lastNews(status, who, signal) } : undefined;
  signal.throwIfAborted();
  setClock(who);
  // Another log numbers its records anew, so nothing that was read still holds.
  if (source && source.status.log !== status.log) location.reload();
  viewer = who.user ? who : undefined;
  return (source = Object.assign(source ?? {}, { about: known, status, sites, viewer: who, notReady }));
}

/** @param {string} reason */
async function askForToken(reason) {
  token.forget();
  forget(visits);
  source = viewer = contact = undefined;
  lost = "";
  paint();
  setState("ready");
  await logIn(shell.main, reason);
  run();
}

/** What was last known stays in view while the server is away. @param {unknown} error @param {Visit | undefined} visit */
function showFailure(error, visit) {
  lost = unreachable(error) ? messageOf(error) : "";
  if (lost && visit?.reading) {
    return setState("ready",
      shell.main.ariaBusy === "true" && notice("info", "This is the list from before. The new one follows once the server answers."));
  }
  if (visit) visit.reading = undefined;
  else shell.main.replaceChildren(state);
  const titles = new Map([[400, "That cannot be asked"], [403, "Not yours to see"], [404, "Not found"]]);
  const title = lost ? "No answer" : error instanceof Refusal && titles.get(error.status);
  shell.main.ariaBusy = "false";
  setState("failed", h("section", { class: "card", role: "alert" },
    empty("failed", title || "Something went wrong", messageOf(error), h("br"), h("a", { href: href([]) }, "Back to the overview"))));
}

/** Loads the address's view again and again, until the address changes. */
async function run() {
  running.abort();
  const { signal } = (running = new AbortController());
  let visit = source && enter(source);
  woke = instant();
  paint();
  for (let loaded = false, tookBefore = 0; !signal.aborted; ) {
    const asked = instant();
    let failed = false;
    try {
      const known = await readSource(signal);
      const reading = (contact = { asked, serverTime: now() });
      visit ??= enter(known);
      if (!loaded || !known.about.file) await visit.view.load(signal);
      signal.throwIfAborted();
      [loaded, lost, visit.reading, visit.address] = [!visit.view.unfinished, "", reading, here({})];
      shell.main.ariaBusy = "false";
      setState("ready");
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Refusal)) console.error(error);
      else if (error.status === 401) return askForToken(error.message);
      [loaded, failed] = [false, true];
      showFailure(error, visit);
    }
    paint();
    const took = lost ? 0 : elapsed(asked);
    const pause = visit?.view.unfinished && !failed ? 0 : clamp(Math.min(took, tookBefore) * rest.factor, rest.least, rest.most);
    tookBefore = took;
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

shell.main.append(state);
setState("loading");
addEventListener("hashchange", run);
addEventListener("rewritten", () => {
  const open = visits.at(-1);
  if (open) open.key = addressKey();
});
// Data ages whether or not an answer comes.
setInterval(() => document.hidden || paint(), 1000);
document.addEventListener("visibilitychange", () => {
  woke = instant();
  if (!document.hidden) paint();
});
document.addEventListener("click", (event) => {
  const text = dataOf(event, "copy");
  if (text) copy(text);
});
run();
