// The lines that join a comment's row in one column to its row in the other.

import { $ } from "./dom.js";
import { isSliding } from "./motion.js";

// Pixels by which a line with one end drops.
const TRAIL_PX = 36;

const canvas = $("links");
let lines = [];
let awaitsFrame = false;

/**
 * Each is { from, to, rises, falls }, where the ends are rows. A comment that only one column lists has one end,
 * and its line is dashed and trails off downwards.
 */
export function showLines(ends) {
  lines = ends.map(({ from, to, rises, falls }) => {
    const path = document.createElementNS(canvas.namespaceURI, "path");
    for (const [name, is] of Object.entries({ rises, falls, loose: !from || !to })) path.classList.toggle(name, is);
    return { from, to, path };
  });
  canvas.replaceChildren(...lines.map(({ path }) => path));
  draw();
}

/** Draw the lines where the rows are now, and again in each frame while they slide. */
export function draw() {
  const { top, width } = canvas.getBoundingClientRect();
  const middle = (row) => {
    const box = row?.getBoundingClientRect();
    return box && box.top + box.height / 2 - top;
  };
  const curves = lines.map(({ from, to }) => curve(middle(from), middle(to), width));
  lines.forEach(({ path }, index) => path.setAttribute("d", curves[index]));
  if (awaitsFrame || !isSliding()) return;
  awaitsFrame = true;
  requestAnimationFrame(() => {
    awaitsFrame = false;
    draw();
  });
}

function curve(left, right, width) {
  const [near, half, far] = [0.4, 0.5, 0.6].map((share) => share * width);
  if (right === undefined) return `M0 ${left} Q${near} ${left} ${near} ${left + TRAIL_PX}`;
  if (left === undefined) return `M${width} ${right} Q${far} ${right} ${far} ${right + TRAIL_PX}`;
  return `M0 ${left} C${half} ${left} ${half} ${right} ${width} ${right}`;
}

new ResizeObserver(draw).observe($("board"));
