// What goes with an answer: the tails of logs, and the commands that write it all down.
import { get, messageOf } from "./api.js";
import { h } from "./dom.js";
import { command, sub, when } from "./parts.js";
import { age } from "./time.js";

/** An answer stands without its logs. @param {Subject} subject @param {AbortSignal} signal @returns {Promise<Logs>} */
export async function readLogs({ site, namespace, cluster }, signal) {
  try {
    return await get("logs", { site, namespace, cluster }, signal);
  } catch (error) {
    signal.throwIfAborted();
    return { items: [], note: `They could not be read: ${messageOf(error)}` };
  }
}

/**
 * The latest tail of the object at fault comes first, unfolded. An earlier pod of its name may have had another fault.
 * @param {Logs} logs @param {string | undefined} atFault
 */
export function tails({ items, note }, atFault) {
  const rank = (/** @type {Tail} */ tail) => Number((tail.object === atFault && !tail.podGone) || !!tail.for?.includes(atFault ?? ""));
  return [
    items.toSorted((a, b) => rank(b) - rank(a) || Date.parse(b.time) - Date.parse(a.time)).map((tail, i) => {
      const pod = tail.podGone ? `An earlier ${tail.object}` : tail.object;
      const title = tail.source === "manager" ? `KubeBlocks' manager on ${tail.object}` : `${pod}, container ${tail.container}`;
      return h("details", { class: "tail", open: i === 0 && rank(tail) > 0, "data-key": title },
        h("summary", {}, title, " ", sub("taken ", when(tail.time, `${age(tail.time)} ago`))),
        h("pre", { tabindex: 0, role: "group", "aria-label": `Log of ${title}` }, h("span", {}, tail.lines.join("\n"))));
    }),
    note && sub(note),
  ];
}

/** A name from a file can hold anything, and must stay one word in a shell. @param {string} word */
const quoted = (word) => (/^[\w./:@=-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

/** @param {string[]} words */
const opslog = (...words) => command(["opslog", ...words.map(quoted)].join(" "));

/** A dump is taken from Kubernetes, which a file has none of. @param {Source} source @param {Subject} subject whose op is a name */
export function writeUps({ about: { file } }, { site, namespace, cluster, op }) {
  const from = file ? ["--from", file === "standard input" ? "-" : file] : [];
  return [
    opslog("report", "-n", namespace, op ?? `cluster/${cluster}`, ...(site ? ["--site", site] : []), ...from),
    !file && opslog("dump", "-n", namespace, `cluster/${cluster}`, "--to", "dump.json"),
    !file && site && sub(`Take the dump with the kubeconfig of site ${site}.`),
  ];
}
