// The top level by another method, and lines that join each comment's two places.

import { arrange, fromTemplate, say, showTally } from "./list.js";

const list = document.getElementById("beside");
const links = document.getElementById("links");
let elements = new Map();

/** `rows` are the main list's, by comment id. */
export function showBeside(comments, rows) {
  const places = [...rows.keys()];
  elements = new Map(comments.map(({ comment }) => [comment, elements.get(comment) ?? fromTemplate("rival")]));
  const moves = comments.map((comment, index) => {
    const element = elements.get(comment.comment);
    const rise = rows.has(comment.comment) ? places.indexOf(comment.comment) - index : null;
    const move = rise === null ? "from further down" : `${Math.abs(rise)} ${rise > 0 ? "higher" : "lower"}`;
    showTally(element, comment, index + 1);
    say(element.querySelector(".note"), rise === 0 ? "" : move);
    return { from: rows.get(comment.comment)?.element.firstElementChild, to: element, rise };
  });
  arrange(list, [...elements.values()]);
  links.replaceChildren(...moves.filter((move) => move.from).map(link));
}

function link({ from, to, rise }) {
  const [left, right] = [from, to].map((element) => element.offsetTop + element.offsetHeight / 2);
  const width = links.clientWidth;
  const path = document.createElementNS(links.namespaceURI, "path");
  path.setAttribute("d", `M0 ${left} C${width / 2} ${left} ${width / 2} ${right} ${width} ${right}`);
  if (rise) path.classList.add(rise > 0 ? "rises" : "falls");
  return path;
}
