// Rows slide to their new places, and the one that is being read stays on the screen.

// A slide adds to any that is under way, so a row never jumps.
const SLIDE = { id: "slide", duration: 550, easing: "ease", composite: "add" };
const FLASH_MS = 1400;

const calm = matchMedia("(prefers-reduced-motion: reduce)");
const header = document.querySelector("header");

/** Pixels of a rectangle's height that are on the screen. */
const seen = ({ top, bottom }) => Math.max(0, Math.min(bottom, innerHeight) - Math.max(top, header.offsetHeight));

/** A comment's row with its open replies. */
const extent = (item) => ({
  top: item.querySelector(".row").getBoundingClientRect().top,
  bottom: item.getBoundingClientRect().bottom,
});

/** Make a change, and then scroll after a comment's list item if some of it has been pushed off the screen. */
export function keepInView(item, change) {
  const before = item && extent(item);
  change();
  if (!item?.isConnected) return;
  const after = extent(item);
  if (seen(after) < seen(before)) scrollBy(0, after.top - before.top);
}

/** Make a change, and slide each row that it has moved on the screen from where it was. */
export function slideRows(change) {
  if (calm.matches) return change();
  const rows = [...document.querySelectorAll(".row")];
  const [before, places] = [rows.map((row) => row.getBoundingClientRect()), rows.map(placeOf)];
  change();
  const after = rows.map((row) => row.getBoundingClientRect());
  rows.forEach((row, index) => {
    const distance = before[index].top - after[index].top;
    if (!row.isConnected || !(seen(before[index]) || seen(after[index]))) return;
    if (Math.abs(distance) >= 1) row.animate({ translate: [`0 ${distance}px`, "0 0"] }, SLIDE);
    if (placeOf(row) < places[index]) row.animate({ backgroundColor: "var(--flash)", offset: 0 }, FLASH_MS);
  });
}

const placeOf = (row) => row.parentElement.value;

export const isSliding = () => document.getAnimations().some(({ id }) => id === SLIDE.id);

export function standStill() {
  for (const animation of document.getAnimations()) animation.finish();
}
