// Calls to the admin API. Paths are relative, so the page also works under a proxy's prefix.
import { signOut, token } from "./session.js";

/** @typedef {Record<string, string | number | string[] | undefined>} Query */

const patience = 30_000;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const isMissing = (error) => error instanceof ApiError && error.status === 404;

/** @param {Query} query Empty values are left out. */
export function queryText(query) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().flatMap((value) => (value === "" ? [] : `${name}=${encodeURIComponent(value)}`)),
  );
  return pairs.length ? `?${pairs.join("&")}` : "";
}

/** @param {string[]} parts */
function pathOf(parts) {
  // A browser would resolve these, however they are escaped, and so call some other route.
  const dots = parts.find((part) => part === "." || part === "..");
  if (dots) throw new ApiError(400, `A browser cannot ask for the name "${dots}". Use the command line.`);
  return `admin/v1/${parts.map(encodeURIComponent).join("/")}`;
}

/**
 * @param {string} method
 * @param {string[]} parts The path below /admin/v1, a segment to a part.
 * @param {{query?: Query, body?: object, bearer?: string}} options
 */
export async function call(method, parts, { query = {}, body, bearer = token() ?? "" } = {}) {
  const address = pathOf(parts) + queryText(query);
  const headers = new Headers({ "x-tokenweir-actor": "dashboard" });
  if (body) headers.set("content-type", "application/json");
  // No header can carry anything else, so no token holds it.
  if (/^[ -~]+$/.test(bearer)) headers.set("authorization", `Bearer ${bearer}`);
  const response = await fetch(address, {
    method,
    headers,
    body: body && JSON.stringify(body),
    redirect: "error",
    signal: AbortSignal.timeout(patience),
  }).catch(() => {
    throw new ApiError(0, "The gateway is not answering.");
  });
  const answer = await response.json().catch(() => undefined);
  if (response.ok && (answer || response.status === 204)) return answer;
  if (response.status === 401 && bearer === token()) signOut();
  throw new ApiError(response.status, answer?.error?.message ?? `The answer had status ${response.status}.`);
}

/**
 * @param {string[]} parts
 * @param {Query} query
 */
export const get = (parts, query = {}) => call("GET", parts, { query });
