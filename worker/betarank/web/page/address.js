// The page's address holds `thread`, `sort`, `beside` and `comment`, so that any view can be shared.

export const address = () => Object.fromEntries(new URLSearchParams(location.search));

/** The present address with some parameters changed. Null removes one. */
export function addressWith(changes) {
  const parameters = Object.entries({ ...address(), ...changes });
  return `?${new URLSearchParams(parameters.filter(([, value]) => value !== null))}`;
}

/** Go there without loading the page again. Listeners hear of it as they do of the Back button. */
export function go(url, { replace = false } = {}) {
  const isSame = new URL(url, location).href === location.href;
  history[replace || isSame ? "replaceState" : "pushState"](null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** The click handler of a link within the page. With a modifier key, the browser opens it as usual. */
export function followLink(event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(event.currentTarget.href);
}
