// The HTTP API.
import { h } from "./dom.js";
import { search } from "./route.js";

const tokenKey = "opslog-token";
/** An engine that has not begun to answer by then counts as gone. Downloads and verifying may take longer. */
const patience = 30_000;

export class Refusal extends Error {
  /** @param {number} status 0 if nothing answered @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get unreachable() {
    return [0, 429, 502, 503, 504].includes(this.status);
  }
}

/** The token lasts as long as the tab, and is never a cookie, so no other site can have it sent. */
export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (/** @type {string} */ value) => sessionStorage.setItem(tokenKey, value),
  forget: () => sessionStorage.removeItem(tokenKey),
};

/** @template T @param {string} path @param {AbortSignal | undefined} signal @param {(response: Response) => Promise<T>} read */
async function request(path, signal, read) {
  const bearer = token.get();
  try {
    const response = await fetch(path, { signal, headers: bearer ? { Authorization: `Bearer ${bearer}` } : {} });
    if (!response.ok) {
      const body = await response.json().catch(() => ({}));
      throw new Refusal(response.status, body.error ?? `the server answered ${response.status}`);
    }
    return await read(response);
  } catch (error) {
    throw error instanceof Refusal ? error : new Refusal(0, "the server does not answer");
  }
}

/** @returns {Promise<About>} */
export const about = () => request("page/about.json", AbortSignal.timeout(patience), (response) => response.json());

/**
 * @template {keyof Routes} R
 * @param {R} route @param {Query} query @param {AbortSignal} [signal]
 * @returns {Promise<Routes[R]>}
 */
export function get(route, query = {}, signal) {
  return request(`api/v1/${route}${search(query)}`, route === "verify" ? signal : patient(signal), (response) => response.json());
}

/** @param {AbortSignal | undefined} signal */
const patient = (signal) => AbortSignal.any([...(signal ? [signal] : []), AbortSignal.timeout(patience)]);

/** NotReady says why the engine's answers may be stale, or is "". @param {AbortSignal} signal */
export const readStatus = (signal) => request("api/v1/status", patient(signal), async (response) => ({
  status: /** @type {Status} */ (await response.json()),
  notReady: decodeURIComponent((response.headers.get("Opslog-Not-Ready") ?? "").replaceAll("+", " ")),
}));

/** Saves a file. A plain link could not carry the token. @param {"audit.csv" | "export"} route @param {Query} query @param {string} name */
export async function download(route, query, name) {
  const href = URL.createObjectURL(await request(`api/v1/${route}${search(query)}`, undefined, (response) => response.blob()));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), patience);
}

/** @param {unknown} error */
export const unreachable = (error) => error instanceof Refusal && error.unreachable;

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
