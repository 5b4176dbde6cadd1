/** The server's root, wherever a reverse proxy has put it. Fetch refuses a base with credentials in it. */
export const root = new URL(".", location.origin + location.pathname).href;

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} method @param {string} route @param {Query} query */
async function call(method, route, query) {
  const response = await fetch(`${root}api/v1/${route}?${new URLSearchParams(query)}`, { method, signal: AbortSignal.timeout(15000) });
  if (response.ok) return response.json();
  const isJSON = response.headers.get("Content-Type") === "application/json";
  throw new Refusal(response.status, isJSON ? (await response.json()).error : (await response.text()).slice(0, 300));
}

/**
 * A partial view will do while the node warms up, since the page says so.
 * @template {keyof Replies} R
 * @param {R} route
 * @param {Query} [query]
 * @returns {Promise<Replies[R]>}
 */
export const get = (route, query) => call("GET", route, { ...query, partial: "true" });

/** @param {string} route @param {Query} query @returns {Promise<{evicted?: number, unserved?: string[], unanswered?: Proxies["unanswered"]}>} */
export const post = (route, query) => call("POST", route, query);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
