// All that a page shows follows from the address, so any view can be linked to.

export function currentRoute() {
  const [page, query] = location.hash.replace(/^#\/?/, "").split("?");
  return { page, query: /** @type {Query} */ (Object.fromEntries(new URLSearchParams(query))) };
}

/** @param {string} page @param {Query} [query] */
export function href(page, query = {}) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#/${page}${text && "?"}${text}`;
}

/** The current page with other filters, from its start. @param {Query} changes */
export function hrefWith(changes) {
  const { page, query } = currentRoute();
  return href(page, { ...query, after: "", ...changes });
}

/** Asks for the page to be fetched again now. */
export const refreshNow = () => dispatchEvent(new Event("refresh"));
