/** The server's root, wherever a reverse proxy has put it. Fetch refuses a base with credentials in it. */
export const root = new URL(".", location.origin + location.pathname).href;

const readTimeout = 15000;
/** The server refuses a change that reaches it after changeLife, so none starts once the page has given up. */
const changeLife = 8000;
const changeTimeout = 10000;

/** The server's clock less the browser's. It errs low, by the time that the last status took to arrive. */
let clockOffset = 0;
let mayOperate = false;

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} route @param {Query} query @param {RequestInit} options */
async function call(route, query, options) {
  const response = await fetch(`${root}api/v1/${route}?${new URLSearchParams(query)}`, options);
  if (response.ok) return response.json();
  const isJSON = response.headers.get("Content-Type") === "application/json";
  throw new Refusal(response.status, isJSON ? (await response.json()).error : (await response.text()).trim().slice(0, 300));
}

/**
 * A partial view will do while the node warms up, since the page says so. The header asks for no password prompt.
 * @template {keyof Replies} R
 * @param {R} route
 * @param {Query} [query]
 * @returns {Promise<Replies[R]>}
 */
export const get = (route, query) =>
  call(route, { ...query, partial: "true" }, { headers: { "X-Requested-With": "XMLHttpRequest" }, signal: AbortSignal.timeout(readTimeout) });

/**
 * For a route that has no partial answer, and so gives nothing while the node warms up.
 * @template {keyof Replies} R
 * @param {R} route
 */
export const getIfReady = (route) => get(route).catch((error) => (isRefusal(error, 503) ? undefined : Promise.reject(error)));

export async function getStatus() {
  const status = await get("status");
  clockOffset = Date.parse(status.now) - Date.now();
  mayOperate = status.caller.mayOperate;
  return status;
}

/**
 * @template {keyof Outcomes} R
 * @param {R} route
 * @param {Query} query
 * @returns {Promise<Outcomes[R]>}
 */
export async function post(route, query) {
  // Reading a route that needs the operate role brings up the password prompt, with no time limit on the typing.
  if (!mayOperate) await call("anonymous", {}, {});
  const before = new Date(Date.now() + clockOffset + changeLife).toISOString();
  try {
    return await call(route, { ...query, before }, { method: "POST", signal: AbortSignal.timeout(changeTimeout) });
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Error("The server did not answer. It may have taken the change already, but will not take it later. Look before you try again.");
  }
}

/** @param {unknown} error @param {number[]} statuses */
export const isRefusal = (error, ...statuses) => error instanceof Refusal && statuses.includes(error.status);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
