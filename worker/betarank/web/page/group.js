// One sibling group on the page, with the groups that are unfolded under it.

import { arrange, fromTemplate, say, showTally } from "./list.js";

const STEP = 10;
const LIMIT_MAX = 200; // More rows than this are no longer pleasant to watch.

const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;

export const count = (number, one, many) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

function chanceInWords(chance) {
  if (chance === undefined) return "";
  if (Math.abs(chance - 0.5) < 1e-12) return "an even match with the next";
  const odds = chance > 0.995 ? "over 99%" : percent(chance, Math.abs(chance - 0.5) < 0.01 ? 2 : 0);
  return `${odds} chance to beat the next`;
}

export class Group {
  limit = STEP;
  /** Comment id to { element, replies }, in the order shown. `replies` is a Group while unfolded. */
  rows = new Map();
  element = Object.assign(document.createElement("div"), { className: "group" });
  #list = document.createElement("ol");
  #more = Object.assign(document.createElement("button"), { className: "more", textContent: "Show more", hidden: true });

  /** `read(parameters)` fetches a ranking of the thread; `changed()` asks for a refresh. */
  constructor(parent, read, changed) {
    Object.assign(this, { parent, read, changed });
    this.element.append(this.#list, this.#more);
    this.#more.onclick = () => {
      this.limit += STEP;
      changed();
    };
  }

  /** Fetch and show this group and those under it. Returns its ranking. */
  async refresh() {
    const ranking = await this.read({ parent: this.parent, limit: this.limit, depth: 0, explain: true });
    this.rows = new Map(ranking.comments.map(({ comment }) => [comment, this.rows.get(comment) ?? this.#newRow(comment)]));
    ranking.comments.forEach((comment, index) => this.#show(comment, index + 1));
    arrange(this.#list, [...this.rows.values()].map((row) => row.element));
    this.#more.hidden = !ranking.next || this.limit >= LIMIT_MAX;
    for (const row of this.rows.values()) await row.replies?.refresh();
    return ranking;
  }

  #newRow(id) {
    const row = { element: fromTemplate("comment"), replies: null };
    const button = row.element.querySelector(".unfold");
    button.onclick = () => {
      row.replies?.element.remove();
      row.replies = row.replies ? null : new Group(id, this.read, this.changed);
      if (row.replies) row.element.append(row.replies.element);
      button.ariaExpanded = Boolean(row.replies);
      this.changed();
    };
    return row;
  }

  #show(comment, place) {
    const { element, replies } = this.rows.get(comment.comment);
    const part = (name) => element.querySelector(`.${name}`);
    showTally(element, comment, place);
    element.classList.toggle("removed", Boolean(comment.removed));
    say(part("note"), comment.removed ? "removed" : comment.pinned ? "pinned" : "");
    say(part("chance"), chanceInWords(comment.chance));

    const { total, next } = comment.replies;
    part("unfold").hidden = !next && !replies;
    say(part("unfold"), total ? count(total, "reply", "replies") : "replies");
    if (comment.removed) return;

    const [low, high] = comment.interval;
    Object.assign(part("interval").style, { left: percent(low, 2), right: percent(1 - high, 2) });
    part("median").style.left = percent(comment.median, 2);
    part("bar").title = `About ${percent(comment.median)} approve; likely ${percent(low)} to ${percent(high)}`;
  }
}
