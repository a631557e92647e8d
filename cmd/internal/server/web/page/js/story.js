// The entries of `opslog timeline`, as a list that follows the scrubber.
import { button, fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { recordHref } from "./route.js";
import { kindAndName } from "./rows.js";
import { clamp, leading } from "./sorted.js";
import { timeOfDay } from "./time.js";

/** Only this many entries are in the document at once. */
const windowSize = 80;
const changesShown = 3;

/** @type {Record<string, import("./icons.js").Icon>} */
const icons = { command: "person", phase: "info", step: "decision", decision: "decision", outcome: "done", failure: "failed",
  wait: "working", waitOver: "done", warning: "alarm", ignored: "stopped", epoch: "info" };

/** @param {Entry} entry */
export function entryText({ kind, object, text, repeats, until }) {
  const about = kindAndName(object);
  return [icon(icons[kind] ?? "change"), h("span", { class: "text" },
    object && [h("span", { class: "sub" }, about.kind), " ", h("strong", {}, about.name), " "], text,
    !!repeats && h("span", { class: "sub" }, ` ×${repeats + 1}`, until && `, until ${timeOfDay(until)}`))];
}

export class Story {
  /** @type {Timed<Entry>[]} */
  #entries = [];
  #from = 0;
  #seq = 0;
  #list = h("ol");
  #earlier = button({ class: "quiet" }, () => this.#page(-1), "Earlier entries");
  #later = button({ class: "quiet" }, () => this.#page(1), "Later entries");
  element = h("div", { class: "story" }, this.#earlier, this.#list, this.#later);

  /** @param {Timed<Entry>[]} entries @param {number} seq the scrubber's record */
  show(entries, seq) {
    const moved = seq !== this.#seq;
    [this.#entries, this.#seq] = [entries, seq];
    const index = this.#current();
    if (moved && (index < this.#from || index >= this.#from + windowSize)) this.#from = index - windowSize / 2;
    this.#paint();
    if (moved) requestAnimationFrame(() => this.#reveal(this.#current()));
  }

  #current() {
    return Math.max(leading(this.#entries, ({ seq }) => seq <= this.#seq) - 1, 0);
  }

  /** @param {number} direction */
  #page(direction) {
    const edge = direction < 0 ? this.#from : this.#from + windowSize - 1;
    this.#from += (direction * windowSize) / 2;
    this.#paint();
    this.#reveal(edge);
  }

  /** Scrolls the list alone: scrollIntoView would move the page too. @param {number} index */
  #reveal(index) {
    const item = this.#list.children[index - this.#from];
    if (!(item instanceof HTMLElement)) return;
    const box = this.element;
    box.scrollTop = clamp(box.scrollTop, item.offsetTop + item.offsetHeight + 40 - box.clientHeight, item.offsetTop - 40);
  }

  #paint() {
    this.#from = clamp(this.#from, 0, Math.max(this.#entries.length - windowSize, 0));
    this.#earlier.hidden = this.#from === 0;
    this.#later.hidden = this.#from + windowSize >= this.#entries.length;
    fill(this.#list, this.#entries.slice(this.#from, this.#from + windowSize).map((entry) => {
      const changes = entry.changes ?? [];
      return h("li", { class: entry.seq > this.#seq && "ahead", "data-key": `entry ${entry.seq}` },
        h("a", { class: "entry", href: recordHref(entry.seq), "data-pick": entry.seq, "aria-current": entry.seq === this.#seq && "step" },
          h("time", { datetime: entry.time }, timeOfDay(entry.at)), entryText(entry),
          changes.slice(0, changesShown).map(({ field, from, to }) => h("code", {}, `${field}: ${from && `${from} → `}${to || "(none)"}`)),
          changes.length > changesShown && h("code", {}, `and ${changes.length - changesShown} more`)));
    }));
  }
}
