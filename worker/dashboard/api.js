// The session, and the HTTP API.

const TOKEN = "leasehold.token";

export const OFFLINE = "The server does not answer.";
/** After this long without an answer, the page says so. */
export const PATIENCE_MS = 8_000;
/** A write is waited for longer, since its answer may hold a secret that is shown only once. */
const WRITE_WAIT_MS = 60_000;

/** A request may have arrived, but no answer did. */
export class Unanswered extends Error {
  constructor() {
    super(OFFLINE);
  }
}

/** The server's messages are written for agents. These stand in where the status says enough. @type {Record<string, string>} */
const WORDING = {
  unauthorized: "Your session has ended. Sign in again.",
  cancelled: "The server has dropped the request. Try again.",
};

export class Refusal extends Error {
  /** @param {{status: string, message?: string}} result */
  constructor({ status, message = "The server has refused this." }) {
    // A message that opens with an argument's name is about the field of that name.
    const plain = message.replace(/^`(\w+)`:/, (_, name) => `The ${name.replaceAll("_", " ")}`).replaceAll("`", "");
    super(WORDING[status] ?? plain);
    this.status = status;
  }
}

/** Fires `end` when the server no longer takes the token, and `change` when another tab signs in or out. */
export const session = new EventTarget();

// Every tab shares the session, so a link that is opened in a new one is signed in.
addEventListener("storage", ({ key }) => key === TOKEN && session.dispatchEvent(new Event("change")));

export function token() {
  return localStorage.getItem(TOKEN);
}

/** @param {string} code */
export async function signIn(code) {
  localStorage.setItem(TOKEN, (await send("POST", "/v1/sessions", { code }, null)).token);
}

export function signOut() {
  localStorage.removeItem(TOKEN);
}

/**
 * The result, if it is `ok`. Otherwise it throws a `Refusal`, or `Unanswered`.
 * @param {string} method @param {string} path @param {object} [body]
 */
export function request(method, path, body) {
  return send(method, path, body, token());
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {string} method @param {string} path @param {object | undefined} body @param {string | null} bearer
 * @returns {Promise<any>}
 */
async function send(method, path, body, bearer) {
  const headers = { "content-type": "application/json", ...(bearer && { authorization: `Bearer ${bearer}` }) };
  const isWrite = method !== "GET" && /^\/v1\/(keys|invites|grants)/.test(path);
  const signal = AbortSignal.timeout(isWrite ? WRITE_WAIT_MS : PATIENCE_MS);
  const options = { method, headers, body: body && JSON.stringify(body), signal };
  const response = await fetch(path, options).catch(() => null);
  if (response?.status === 401 && bearer && bearer === token()) {
    signOut();
    session.dispatchEvent(new Event("end"));
  }
  const result = await response?.json().catch(() => null);
  if (!result?.status) throw new Unanswered();
  if (result.status !== "ok") throw new Refusal(result);
  return result;
}
