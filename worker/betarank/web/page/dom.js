// Changing the document without disturbing a click, a selection or the keyboard's focus.

// Pixels that a pressed pointer may stray and still click: about the browsers' own allowance for a finger.
const STRAY_PX = 10;

export const $ = (id) => document.getElementById(id);

export const fromTemplate = (id) => $(id).content.firstElementChild.cloneNode(true);

/** Set an element's text, leaving it alone if it is the same, so that a selection in it survives. */
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Set a menu's value, leaving it alone if it is the same, since the reader may have it open. */
export function choose(menu, value) {
  if (menu.value !== value) menu.value = value;
}

/** Whether the element holds the pressed pointer, the focus or selected text. */
export function inUse(element) {
  const selection = getSelection();
  return element.matches(":active, :focus-within") || (!selection.isCollapsed && selection.containsNode(element, true));
}

/**
 * Make `elements` the children of `list`. The browser drops the focus, selection or press of an element that is
 * moved, so one that is in use stays where it is, and the others move around it.
 */
export function arrange(list, elements) {
  const [focused, staying] = [document.activeElement, new Set(elements)];
  const fixed = new Set([...list.children].filter(inUse));
  for (const child of [...list.children]) if (!staying.has(child)) child.remove();
  let next = list.firstElementChild;
  for (const element of elements) {
    if (element === next || (fixed.has(element) && follows(element, next))) next = element.nextElementSibling;
    else list.insertBefore(element, next);
  }
  if (list.contains(focused)) focused.focus({ preventScroll: true }); // Two in use may have passed each other.
}

const follows = (element, other) => other?.compareDocumentPosition(element) & Node.DOCUMENT_POSITION_FOLLOWING;

/** Let a click end on the link or button where it began, even if that has moved from under the pointer. */
export function holdClick(press) {
  const control = press.target.closest("a, button");
  if (!control) return;
  control.setPointerCapture(press.pointerId);
  control.onpointermove = (move) => {
    const strayed = Math.hypot(move.clientX - press.clientX, move.clientY - press.clientY) > STRAY_PX;
    if (strayed && control.hasPointerCapture(move.pointerId)) control.releasePointerCapture(move.pointerId);
  };
}
