// What the reader has asked to see of one thread, beyond what the address says.

import { LIMIT_MAX } from "./api.js";

// Comments of a group at first, and how many times as many after each "Show more": 10, 50, 250, 1,250, 2,250.
const FIRST_LIMIT = 10;
const GROWTH = 5;

/** The `parent` of the top level. */
export const TOP = "";

export class View {
  /** How many comments to list of each open group, by its parent. */
  limits = new Map([[TOP, FIRST_LIMIT]]);
  /** The comment that was last opened or linked to, which is kept on the screen as it moves. */
  followed = null;
  /** The linked comment whose ancestors have been opened. The reader may fold them again. */
  revealed = null;

  constructor(thread) {
    this.thread = thread;
  }

  open(comment) {
    if (!this.limits.has(comment)) this.limits.set(comment, FIRST_LIMIT);
    this.followed = comment;
  }

  fold(comments) {
    for (const comment of comments) this.limits.delete(comment);
    this.followed = null;
  }

  showMore(parent) {
    const limit = this.limits.get(parent);
    this.limits.set(parent, Math.min(limit * GROWTH, limit + LIMIT_MAX));
  }
}
