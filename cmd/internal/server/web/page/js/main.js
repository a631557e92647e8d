// Chooses the view that the address names, and keeps it up to date.
import { about, get, messageOf, Refusal, token } from "./api.js";
import { auditView } from "./audit.js";
import { clusterView } from "./cluster.js";
import { clustersView } from "./clusters.js";
import { dataOf, fill, h } from "./dom.js";
import { logIn } from "./login.js";
import { opView } from "./op.js";
import { opsView } from "./ops.js";
import { copy, empty } from "./parts.js";
import { current, href } from "./route.js";
import { Shell } from "./shell.js";
import { sitesView } from "./sites.js";
import { clamp } from "./sorted.js";
import { setClock } from "./time.js";

/** A refresh that was slow is followed by a longer rest, so an open page takes at most a fifth of the server's attention. */
const rest = { least: 1000, factor: 4, most: 60_000 };

const shell = new Shell();
const state = h("div", { class: "state" });
/** @type {Source | undefined} */
let source;
/** @type {Viewer | undefined} */
let viewer;
/** @type {{key: string, view: View} | undefined} */
let open;
let running = new AbortController();

/** @param {Source} source @returns {View} */
function makeView(source) {
  const { path, params } = current();
  const [kind, namespace, name] = path;
  if (path.length === 0) return opsView(source);
  if (path.length === 1 && kind === "clusters") return clustersView(source);
  if (path.length === 1 && kind === "audit") return auditView(source);
  if (path.length === 1 && kind === "sites") return sitesView();
  if (kind === "op" && namespace && name) return opView(source, namespace, name, params);
  if (kind === "cluster" && namespace && name) return clusterView(source, namespace, name, params);
  return { title: "Not found", head: h("div"), body: h("div"), show: () => false, load: () => Promise.reject(new Refusal(404, "this page has no such address")) };
}

/** @param {"loading" | "ready" | "failed"} name @param {Child} content */
function setState(name, content = null) {
  shell.main.dataset.state = name;
  fill(state, name === "loading" ? h("div", { class: "skeleton", role: "status", "aria-label": "Loading" }, h("div"), h("div"), h("div")) : content);
}

/** Returns the view for the address: the open one, if only its parameters have changed. @param {Source} source */
function enter(source) {
  const { path, params } = current();
  const key = JSON.stringify([path, path.length > 1 && ["site", "uid", "since"].map((name) => params.get(name))]);
  if (key !== open?.key) {
    const first = !open;
    open?.view.close?.();
    open = { key, view: makeView(source) };
    open.view.body.classList.add("body");
    document.title = `${open.view.title} · opslog`;
    shell.main.replaceChildren(open.view.head, state, open.view.body);
    setState("loading");
    if (!first) shell.main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  if (open.view.show(params) && shell.main.dataset.state === "ready") shell.main.ariaBusy = "true";
  return open.view;
}

/** @param {AbortSignal} signal */
async function readSource(signal) {
  const known = source?.about ?? (await about());
  if (known.login && !token.get()) throw new Refusal(401, "");
  const [status, sites, who] = await Promise.all([
    get("status", {}, signal),
    source && !source.sites.hub ? source.sites : get("sites", {}, signal),
    get("viewer", {}, signal),
  ]);
  setClock(who);
  // Another log numbers its records anew, so nothing that was read still holds.
  if (source && source.status.log !== status.log) location.reload();
  viewer = who.user ? who : undefined;
  return (source = Object.assign(source ?? {}, { about: known, status, sites }));
}

/** @param {string} reason */
async function askForToken(reason) {
  token.forget();
  open?.view.close?.();
  source = viewer = open = undefined;
  shell.paint(source, viewer, "");
  setState("ready");
  await logIn(shell.main, reason);
  run();
}

/** @param {unknown} error */
function showFailure(error) {
  const titles = new Map([[400, "That cannot be asked"], [403, "Not yours to see"], [404, "Not found"]]);
  const title = error instanceof Refusal && (error.unreachable ? "No answer" : titles.get(error.status));
  if (!open) shell.main.replaceChildren(state);
  setState("failed", h("section", { class: "card", role: "alert" },
    empty("failed", title || "Something went wrong", messageOf(error), h("br"), h("a", { href: href([]) }, "All ops"))));
}

/** Loads the address's view again and again, until the address changes. */
async function run() {
  running.abort();
  const { signal } = (running = new AbortController());
  let view = source && enter(source);
  for (let loaded = false; !signal.aborted; ) {
    const began = performance.now();
    let lost = "";
    try {
      const known = await readSource(signal);
      view ??= enter(known);
      if (!loaded || !known.about.file) await view.load(signal);
      signal.throwIfAborted();
      loaded = true;
      setState("ready");
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Refusal)) console.error(error);
      else if (error.status === 401) return askForToken(error.message);
      else if (error.unreachable) lost = error.message;
      // What was last known stays in view while the server is away, unless it was for other filters.
      if (!lost || shell.main.dataset.state !== "ready" || shell.main.ariaBusy === "true") showFailure(error);
    }
    shell.main.ariaBusy = "false";
    shell.paint(source, viewer, lost);
    await new Promise((resolve) => setTimeout(resolve, lost ? rest.least : clamp((performance.now() - began) * rest.factor, rest.least, rest.most)));
    if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

shell.main.append(state);
setState("loading");
addEventListener("hashchange", run);
// A view asks so when it has more to read at once.
shell.main.addEventListener("reload", () => setTimeout(run));
document.addEventListener("click", (event) => {
  const text = dataOf(event, "copy");
  if (text) copy(text);
});
run();
