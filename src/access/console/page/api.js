// Calls to the server. The token lasts as long as the tab, and the secret is not kept.
import { queryOf } from "./address.js";

const TOKEN = "streamlake.token";

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} message
   * @param {unknown} [reply]
   */
  constructor(status, message, reply) {
    super(message);
    this.status = status;
    this.reply = reply;
  }
}

/**
 * Integers that a double cannot hold, such as snapshots' ids, become strings.
 * @param {string} text
 */
function parse(text) {
  return JSON.parse(text, (_, value, /** @type {{source?: string}} */ context = {}) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? (context.source ?? value) : value,
  );
}

/**
 * @param {string} path Relative, so that a proxy may serve the console below a prefix.
 * @param {RequestInit & {headers?: Record<string, string>}} options
 */
export async function fetchText(path, options) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new ApiError(0, "The server cannot be reached.");
  });
  const text = await response.text();
  if (response.ok) return text;
  const reply = response.headers.get("Content-Type") === "application/json" ? parse(text) : {};
  const message = reply.error?.message ?? reply.error_description;
  throw new ApiError(response.status, message ?? `The server answered ${response.status}.`, reply);
}

/** The admin API, for one visit to a page. Leaving the page ends its calls. */
export class Api {
  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.signal = signal;
  }

  /**
   * @param {(string | number)[]} segments
   * @param {import("./address.js").Parameters} [query]
   */
  async get(segments, query = {}) {
    return parse(await fetchText(pathOf(segments) + queryOf(query), { signal: this.signal }));
  }

  /**
   * @param {string[]} segments
   * @param {object} body
   */
  async post(segments, body) {
    const headers = { "Content-Type": "application/json" };
    const options = { method: "POST", body: JSON.stringify(body), headers, signal: this.signal };
    return parse(await fetchText(pathOf(segments), options));
  }
}

/** @param {(string | number)[]} segments */
function pathOf(segments) {
  return `admin/v1/${segments.map(encodeURIComponent).join("/")}`;
}

/**
 * @param {unknown} error
 * @param {number} status
 */
export function hasStatus(error, status) {
  return error instanceof ApiError && error.status === status;
}

/**
 * @param {string} user
 * @param {string} secret
 */
export async function signIn(user, secret) {
  const grant = { grant_type: "client_credentials", client_id: user, client_secret: secret };
  const body = new URLSearchParams(grant);
  const reply = parse(await fetchText("v1/oauth/tokens", { method: "POST", body }));
  sessionStorage.setItem(TOKEN, reply.access_token);
}

/** Returns whether there was a token. */
export function forgetToken() {
  const had = sessionStorage.getItem(TOKEN) !== null;
  sessionStorage.removeItem(TOKEN);
  return had;
}
