// Whether what is shown is live. It is not if the server is away or slow, if the engine lags its cluster, or if a hub lags a site.
import { h } from "./dom.js";
import { badge, count, notice } from "./parts.js";
import { href } from "./route.js";
import { age, duration, now, stamp } from "./time.js";

/** @typedef {{badge: Child, alerts: Child, doubtful: boolean}} Freshness Doubtful says that none of the view is live. */

/** Data is live for this many milliseconds after it was asked for, and then ages quietly until it is stale. */
const liveFor = 5000;
const staleAfter = 10_000;
/** A connected site may be this many records ahead of its hub. */
const usualLag = 100;
const sitesNamed = 2;

/** @returns {Instant} */
export const instant = () => ({ wall: Date.now(), steady: performance.now() });

/** @param {Instant} then */
export const elapsed = (then) => Math.max(Date.now() - then.wall, performance.now() - then.steady);

/** @param {Reading | undefined} reading */
export const isStale = (reading) => !!reading && elapsed(reading.asked) > staleAfter;

/**
 * Returns the sites of which a hub has only old news: of the named one, or of all that it follows.
 * @param {Source} source @param {string | undefined} name
 */
function sitesBehind(source, name) {
  const inView = (/** @type {Site} */ site) => (name ? site.name === name.toLowerCase() : !["Revoked", "SetAside"].includes(site.state));
  return source.sites.items.filter((site) => inView(site) && (site.state !== "Connected" || site.lag > usualLag));
}

/** Says whether the server knows the present state of a site, or of all. @param {Source} source @param {string} [site] */
export const upToDate = (source, site) => !source.notReady && sitesBehind(source, site).length === 0;

/**
 * Says why an answer with no item does not show that all is well, or returns "".
 * @param {Source} source @param {string | undefined} site @param {Answer} answer
 */
export function doubtAbout(source, site, { unknown }) {
  if (!upToDate(source, site)) return "The news is not up to date, so something may.";
  const lacking = unknown.find((kind) => kind === "Cluster" || kind === "Pod");
  return lacking ? `The evidence holds no ${lacking}s, so something may.` : "";
}

/** Returns the time up to which a site's state is known. @param {Source} source @param {string | undefined} site */
export function knownUntil(source, site) {
  const cutOff = source.notReady?.since ?? sitesBehind(source, site)[0]?.lastContact;
  return cutOff ? Date.parse(cutOff) : now();
}

/** A timer is not spoken anew each time that it changes, though it is inside an alert. @param {string} text */
const timer = (text) => h("span", { role: "timer", "aria-live": "off" }, text);

/** @param {Reading} reading */
const asItWas = ({ asked, serverTime }) => ["This is as it was ", timer(`${duration(elapsed(asked))} ago, at ${stamp(serverTime)}`), "."];

/** @param {string} time */
const ago = (time) => timer(`${age(time)} ago, at ${stamp(time)}`);

/** @param {Site} site */
function siteAlert(site) {
  if (site.state === "Connected") {
    return notice("stale", h("strong", {}, `Site ${site.name} is ahead of the hub`), " by ", timer(count(site.lag, "record")), ".");
  }
  const state = site.state === "SiteSilent"
    ? `Site ${site.name} is silent. ` : `The hub does not follow site ${site.name} (${site.state}). `;
  return notice("stale", h("strong", {}, state),
    site.lastContact ? ["It is shown as it was ", ago(site.lastContact), "."] : "It has never been heard from.");
}

/**
 * @param {object} state
 * @param {Source | undefined} state.source
 * @param {string | undefined} state.site the one site that is in view, if so
 * @param {Reading | undefined} state.reading the last that succeeded
 * @param {boolean} state.shown whether the view has anything from then
 * @param {string} state.lost why the server cannot be reached, or ""
 * @param {boolean} state.overdue whether fresh data should have come by now
 * @returns {Freshness}
 */
export function freshness({ source, site, reading, shown, lost, overdue }) {
  const dated = reading && !source?.about.file;
  const old = dated ? elapsed(reading.asked) : 0;
  const was = dated && shown && [" ", asItWas(reading)];
  const behind = source ? sitesBehind(source, site) : [];
  const notReady = source?.notReady;
  function state() {
    if (lost) return badge("failed", "Disconnected");
    if (!source) return null;
    if (source.about.file) return badge("info", `As of ${stamp(now())}`);
    if (old > liveFor) return badge("stale", `${duration(Math.round(old / 1000) * 1000)} old`);
    if (notReady) return badge("stale", "Not ready");
    if (behind.length > 0) return badge("stale", site ? "Site out of date" : `${count(behind.length, "site")} out of date`);
    return h("span", { class: "badge done live" }, "Live");
  }
  return {
    badge: state(),
    doubtful: !!lost || old > staleAfter || !!notReady || (!!site && behind.length > 0),
    alerts: [
      lost ? notice("failed", h("strong", {}, "Disconnected: "), `${lost}.`, was, " Trying again.")
        : dated && overdue && notice("stale", h("strong", {}, "Not live: "), "the server is slow to answer.", was),
      notReady && notice("stale", h("strong", {}, "The engine is not ready. "),
        notReady.since ? ["Its last news is from ", ago(notReady.since), ". "] : "This may be out of date. ", timer(notReady.cause)),
      behind.length > sitesNamed
        ? notice("stale", h("strong", {}, `${count(behind.length, "site")} are out of date. `),
          h("a", { href: href(["sites"]) }, "See which, and since when"), ".")
        : behind.map(siteAlert),
    ],
  };
}
