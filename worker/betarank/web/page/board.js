// The open thread: its heading, its comments and the comparison.

import { showBeside } from "./beside.js";
import { $, inUse, say } from "./dom.js";
import { Group } from "./group.js";
import { showLines } from "./lines.js";
import { METHODS } from "./methods.js";
import { keepInView, slideRows } from "./motion.js";
import { paused } from "./poll.js";
import { part } from "./row.js";
import { TOP, View } from "./view.js";
import { count } from "./words.js";

export class Board {
  /** The data that is shown, as `readMoment` gives it, or null. */
  moment = null;
  #top;

  /** `changed()` is called when the reader asks for more of the thread, or less. */
  constructor(thread, changed) {
    this.view = new View(thread);
    this.#top = new Group(TOP, this.view, () => {
      this.show(this.moment); // Folding needs no answer from the server.
      changed();
    });
  }

  /** The ids of comments that the reader is pressing, has selected or has the focus in. */
  inUse() {
    return [...this.#top.items()].filter(([, item]) => inUse(item)).map(([id]) => id);
  }

  hide() {
    this.moment = null;
    this.#top.element.remove();
    $("board").hidden = true;
  }

  show(moment) {
    if (!this.moment) $("own").append(this.#top.element);
    this.moment = moment;
    let lines;
    const change = () => {
      keepInView(this.#item(this.view.followed), () => {
        this.#showHeading(moment);
        this.#top.show(moment);
        lines = showBeside(moment.rivals, this.#top.rows);
      });
    };
    if (paused || $("board").hidden) change();
    else slideRows(change);
    showLines(lines);
    this.#reveal(moment.linked);
  }

  /** Why the linked comment is not shown, if it is not. */
  get brokenLink() {
    const { linked, missing } = this.moment;
    if (missing.includes(linked)) return "The linked comment is not in this thread.";
    return linked === this.view.revealed ? "" : "The linked comment lies too deep, or under one that is missing.";
  }

  #showHeading({ groups }) {
    const { total, method, closed } = groups.get(TOP);
    $("board").hidden = false;
    say($("claim"), METHODS.get(method).claim);
    say($("thread"), this.view.thread);
    say($("summary"), `${count(total, "comment", "comments")}, by ${method}`);
    $("closed").hidden = !closed;
  }

  /** Bring a newly linked comment onto the screen, and put the keyboard there. */
  #reveal(linked) {
    const item = this.#item(linked);
    if (linked === this.view.revealed || (linked && !item)) return;
    this.view.revealed = this.view.followed = linked;
    if (!item || inUse(part(item, ".row"))) return; // The reader has just pressed its link.
    part(item, ".row").scrollIntoView({ block: "center" });
    part(item, ".row").focus({ preventScroll: true });
  }

  #item(id) {
    return new Map(this.#top.items()).get(id);
  }
}
