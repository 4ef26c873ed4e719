// One group of siblings on the page, with the groups that are open under it.

import { followLink } from "./address.js";
import { arrange, fromTemplate, say } from "./dom.js";
import { part, showComment } from "./row.js";
import { count, number } from "./words.js";

export class Group {
  element = fromTemplate("group");
  /** Comment id to { item, replies }, in the order shown. `replies` is a Group while they are open. */
  rows = new Map();
  #list = this.element.querySelector("ol");
  #foot = this.element.querySelector(".more");

  /** The reader's presses change `view`, and then call `changed`. */
  constructor(parent, view, changed) {
    Object.assign(this, { parent, view, changed });
    this.#foot.querySelector("button").onclick = () => {
      view.showMore(parent);
      changed();
    };
  }

  /** [id, list item] of every comment shown here or below. */
  *items() {
    for (const [id, { item, replies }] of this.rows) {
      yield [id, item];
      if (replies) yield* replies.items();
    }
  }

  show(moment) {
    const { listed, further, total, next } = moment.groups.get(this.parent);
    const comments = [...listed, ...further];
    this.rows = new Map(comments.map(({ comment }) => [comment, this.rows.get(comment) ?? this.#newRow(comment)]));
    comments.forEach((comment, index) => this.#showRow(comment, comments[index - 1], moment));
    arrange(this.#list, [...this.rows.values()].map(({ item }) => item));
    this.#foot.hidden = !next;
    const shown = comments.filter(({ removed }) => !removed).length;
    say(this.#foot.querySelector("span"), `${number(shown)} of ${number(total)} shown`);
  }

  #newRow(id) {
    const row = { item: fromTemplate("comment"), replies: null };
    Object.assign(part(row.item, ".permalink"), { ariaLabel: `Link to ${id}`, onclick: followLink });
    part(row.item, ".unfold").onclick = () => {
      const below = [...(row.replies?.items() ?? [])].map(([reply]) => reply);
      if (this.view.limits.has(id)) this.view.fold([id, ...below]);
      else this.view.open(id);
      this.changed();
    };
    return row;
  }

  #showRow(comment, above, moment) {
    const id = comment.comment;
    const [row, isOpen] = [this.rows.get(id), this.view.limits.has(id)];
    showComment(row.item, comment, { time: moment.time, isOpen, isLinked: id === moment.linked });
    const skipped = comment.position - (above?.position ?? 0) - 1;
    say(part(row.item, ".gap"), skipped > 0 ? `⋯ ${count(skipped, "comment", "comments")} in between ⋯` : "");

    if (isOpen && moment.groups.has(id)) {
      if (!row.replies) row.item.append((row.replies = new Group(id, this.view, this.changed)).element);
      row.replies.show(moment);
    } else {
      row.replies?.element.remove();
      row.replies = null;
    }
  }
}
