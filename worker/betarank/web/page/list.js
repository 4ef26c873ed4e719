// Lists whose items keep their elements, and slide to their new places.

const calm = matchMedia("(prefers-reduced-motion: reduce)");

export const fromTemplate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

/** Set an element's text, leaving it alone if it is the same, so that a selection in it survives. */
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Make `elements` the children of `list`. Keyboard focus stays where it was. */
export function arrange(list, elements) {
  const focused = document.activeElement;
  const before = new Map([...list.children].map((element, place) => [element, { place, top: element.offsetTop }]));
  if (elements.length === before.size && elements.every((element, i) => element === list.children[i])) return;
  list.replaceChildren(...elements);
  if (list.contains(focused)) focused.focus({ preventScroll: true });
  if (calm.matches) return;
  elements.forEach((element, place) => {
    const old = before.get(element);
    if (!old || old.place === place) return;
    element.animate({ translate: [`0 ${old.top - element.offsetTop}px`, "0 0"] }, { duration: 550, easing: "ease" });
    if (place < old.place) {
      (element.querySelector(".row") ?? element).animate({ backgroundColor: "var(--flash)", offset: 0 }, 1400);
    }
  });
}

/** Fill in what every row has: its place, id and tally. */
export function showTally(element, comment, place) {
  say(element.querySelector(".place"), comment.removed ? "" : String(place));
  say(element.querySelector(".id"), comment.comment);
  element.querySelector(".name").title = comment.comment;
  for (const [side, arrow] of [["up", "▲"], ["down", "▼"]]) {
    const count = (comment[side] ?? 0).toLocaleString("en");
    say(element.querySelector(`.${side}`), `${arrow} ${count}`);
    element.querySelector(`.${side}`).ariaLabel = `${count} ${side}`;
  }
}
