// The comparison: the top level by another method, and how each comment's place differs there.

import { $, arrange, fromTemplate, say } from "./dom.js";
import { METHODS } from "./methods.js";
import { part, showTally } from "./row.js";
import { number, ordinal } from "./words.js";

let items = new Map();

/** Fill the comparison's column. `rows` are the main column's top level, by id. Returns the lines between the two. */
export function showBeside({ method, listed, total, caveat }, rows) {
  $("other").hidden = !method;
  say($("about"), method ? `By ${method}: ${METHODS.get(method).about}` : "");
  say($("caveat"), caveat ?? "");
  const isCut = listed.length < total;
  say($("compared"), isCut ? `The first ${number(listed.length)} by ${method}` : "");

  items = new Map(listed.map(({ comment }) => [comment, items.get(comment) ?? fromTemplate("rival")]));
  const lines = listed.map((comment) => showRival(comment, rows.get(comment.comment)?.item));
  arrange($("beside"), [...items.values()]);

  for (const [id, { item }] of rows) {
    const falls = isCut && !items.has(id) && item.value > 0 && item.value <= listed.length;
    say(part(item, ".fall"), falls ? `below ${ordinal(listed.length)} by ${method}` : "");
    if (falls) lines.push({ from: part(item, ".row"), rises: false, falls });
  }
  return lines;
}

/** `own` is the comment's item in the main column, if that lists it. */
function showRival(comment, own) {
  const item = items.get(comment.comment);
  const rise = own?.value ? own.value - comment.position : Infinity;
  const move = rise === Infinity ? "from further down" : `${number(Math.abs(rise))} ${rise > 0 ? "higher" : "lower"}`;
  showTally(item, comment);
  say(part(item, ".note"), rise ? move : "");
  return { from: own && part(own, ".row"), to: part(item, ".row"), rises: rise > 0, falls: rise < 0 };
}
