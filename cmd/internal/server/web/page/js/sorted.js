/**
 * Counts the leading items that pass a test, in a list where those come first.
 * @template T @param {readonly T[]} list @param {(item: T) => boolean} test
 */
export function leading(list, test) {
  let low = 0;
  for (let high = list.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (test(/** @type {T} */ (list[middle]))) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Groups keep the order of their first members. @template T @param {Iterable<T>} items @param {(item: T) => string} keyOf */
export function grouped(items, keyOf) {
  /** @type {Map<string, [T, ...T[]]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** Puts db-2 before db-10. */
export const naturally = new Intl.Collator("en", { numeric: true }).compare;

/** @param {number} n @param {number} low @param {number} high */
export const clamp = (n, low, high) => Math.min(Math.max(n, low), high);
