// What one comment's row says.

import { addressWith } from "./address.js";
import { say } from "./dom.js";
import { age, chanceInWords, count, number, percent } from "./words.js";

/** A part of the list item's own row, which comes before those of its replies. */
export const part = (item, selector) => item.querySelector(selector);

/** Fill in what a row has in either column: its place, id and tally. */
export function showTally(item, comment) {
  item.value = comment.position ?? 0;
  say(part(item, ".place"), comment.removed ? "" : number(comment.position));
  say(part(item, ".id"), comment.comment);
  for (const [side, arrow] of [["up", "▲"], ["down", "▼"]]) {
    const votes = number(comment[side] ?? 0);
    say(part(item, `.${side}`), `${arrow} ${votes}`);
    part(item, `.${side}`).ariaLabel = `${votes} ${side}`;
  }
}

/** Fill in a row of the main column. `time` is the moment's. */
export function showComment(item, comment, { time, isOpen, isLinked }) {
  showTally(item, comment);
  item.classList.toggle("removed", Boolean(comment.removed));
  part(item, ".row").ariaCurrent = isLinked;
  say(part(item, ".note"), comment.removed ? "removed" : comment.pinned ? "pinned" : "");
  say(part(item, ".chance"), chanceInWords(comment.chance));
  showAge(part(item, "time"), comment.created, time);
  showBar(part(item, ".bar"), comment);

  const { total, next } = comment.replies;
  Object.assign(part(item, ".unfold"), { hidden: !total && !next && !isOpen, ariaExpanded: isOpen });
  say(part(item, ".unfold"), total ? count(total, "reply", "replies") : "replies");
  part(item, ".permalink").href = addressWith({ comment: comment.comment });
}

function showAge(element, created, now) {
  say(element, created == null ? "" : age(created, now));
  if (created != null) element.title = element.dateTime = new Date(created).toISOString();
}

function showBar(bar, { interval, median }) {
  bar.hidden = !interval;
  if (!interval) return;
  const [low, high] = interval;
  Object.assign(bar.querySelector(".interval").style, { left: percent(low, 2), right: percent(1 - high, 2) });
  bar.querySelector(".median").style.left = percent(median, 2);
  bar.title = `About ${percent(median)} approve; likely ${percent(low)} to ${percent(high)}`;
}
