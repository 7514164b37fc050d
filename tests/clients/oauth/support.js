// What the OAuth tests share. The environment names the server, its root secret and a certificate.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";

export const { SERVER, ROOT } = process.env;
export const RESOURCE = `${SERVER}/oauth/mcp`;

export async function send(method, path, key, body) {
  const isForm = body instanceof URLSearchParams;
  const headers = key ? { authorization: `Bearer ${key}` } : {};
  const response = await fetch(SERVER + path, { method, headers, body: isForm ? body : JSON.stringify(body), redirect: "manual" });
  const text = await response.text();
  return { http: response.status, headers: response.headers, ...(text.startsWith("{") && JSON.parse(text)) };
}

export function createKey(role, more = {}) {
  return send("POST", "/v1/keys", ROOT, { name: `k${randomBytes(4).toString("hex")}`, role, ...more });
}

/** A client's site on loopback. `answer` is given each request's URL, and the response. */
export async function site(t, answer) {
  const tls = { cert: readFileSync(process.env.TLS_FILE), key: readFileSync(process.env.TLS_KEY) };
  const server = createServer(tls, (request, response) => answer(mock.origin + request.url, response));
  const mock = { connections: 0 };
  server.on("connection", () => (mock.connections += 1));
  await once(server.listen(0, "127.0.0.1"), "listening");
  mock.origin = `https://localhost:${server.address().port}`;
  t.after(() => (server.close(), server.closeAllConnections()));
  return mock;
}

/** A good authorization request, but for `changes`. One that is null is left out. */
export function authorization(client_id, redirect_uri, changes = {}) {
  const verifier = randomBytes(32).toString("base64url");
  const code_challenge = createHash("sha256").update(verifier).digest("base64url");
  const fields = { response_type: "code", client_id, redirect_uri, state: "a b&c", resource: RESOURCE };
  return { verifier, query: form({ ...fields, code_challenge, code_challenge_method: "S256", ...changes }).toString() };
}

export function form(fields) {
  return new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== null));
}
