// Addresses. All that chooses what is shown lives after the #.

/** Returns "?name=value…" for the values that are set, or "". @param {Query} query */
export function search(query) {
  const params = new URLSearchParams();
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) if (value) params.append(name, String(value));
  }
  return params.size ? `?${params}` : "";
}

/** @param {string[]} path @param {Query} query */
export const href = (path, query = {}) => `#/${path.map(encodeURIComponent).join("/")}${search(query)}`;

export function current() {
  const address = location.hash.replace(/^#\/?/, "");
  const [path = ""] = address.split("?");
  const params = new URLSearchParams(address.slice(path.length));
  try {
    return { path: path.split("/").filter(Boolean).map(decodeURIComponent), params };
  } catch {
    return { path: [path], params };
  }
}

/** Returns the present address with some parameters changed. @param {Query} changes */
export function here(changes) {
  const { path, params } = current();
  return href(path, { ...Object.fromEntries(params), ...changes });
}

/** The address changes before hashchange tells of it. */
let heard = location.hash;
addEventListener("hashchange", () => (heard = location.hash));

/**
 * Changes the address with no new entry in the history, unless the reader has just moved on.
 * @param {string} address
 */
export function rewrite(address) {
  if (location.hash !== heard) return;
  history.replaceState(null, "", address);
  heard = location.hash;
  dispatchEvent(new Event("rewritten"));
}

/**
 * Makes the address of a path say exactly what it shows.
 * @param {string[]} path @param {Query} changes
 */
export function pin(path, changes) {
  const address = here(changes);
  if (href(path) === href(current().path) && address !== here({})) rewrite(address);
}

/**
 * The UID tells apart ops that had one name.
 * @param {{site?: string, namespace: string, cluster?: string, name: string, uid: string}} op
 */
export const opHref = (op) => href(["op", op.namespace, op.name], { site: op.site, cluster: op.cluster, uid: op.uid });

/** @param {{site?: string, namespace: string}} where @param {string} name @param {Query} query */
export const clusterHref = (where, name, query = {}) => href(["cluster", where.namespace, name], { site: where.site, ...query });

/** @param {{site?: string, namespace: string, name: string}} rollout */
export const rolloutHref = ({ site, namespace, name }) => href(["rollout", namespace, name], { site });

/** @param {number} seq */
export const recordHref = (seq) => here({ at: seq, from: null, to: null });
