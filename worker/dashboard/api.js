// The session, and the HTTP API.

const TOKEN = "leasehold.token";

export const OFFLINE = "The server does not answer.";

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
 * The result, if it is `ok`. Otherwise it throws the server's message.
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
  const options = { method, headers, body: body && JSON.stringify(body), signal: AbortSignal.timeout(20_000) };
  const response = await fetch(path, options).catch(() => null);
  if (response?.status === 401 && bearer && bearer === token()) {
    signOut();
    session.dispatchEvent(new Event("end"));
  }
  const result = await response?.json().catch(() => null);
  if (result?.status !== "ok") throw new Error(result?.message ?? OFFLINE);
  return result;
}
