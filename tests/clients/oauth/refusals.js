// What the MCP specification and OAuth 2.1 require of a server, and the limits of a grant.
import assert from "node:assert/strict";
import { test } from "node:test";
import { RESOURCE, ROOT, SERVER, authorization, createKey, form, send, site } from "./support.js";

const REDIRECT = "https://app.example/done";
const register = (redirect_uris) => send("POST", "/oauth/register", null, { client_name: "App", redirect_uris });
const { client_id } = await register([REDIRECT, "http://127.0.0.1/done", "cursor://anysphere.cursor-mcp/oauth/callback"]);
const token = (fields) => send("POST", "/oauth/token", null, form({ client_id, resource: RESOURCE, ...fields }));
const refresh = (refresh_token, more) => token({ grant_type: "refresh_token", refresh_token, ...more });

/** Gives the fields with which a client redeems its code. */
async function consent(key, terms = {}) {
  const { query, verifier } = authorization(client_id, REDIRECT);
  const granted = await send("POST", "/v1/grants", key, { request: query, project: "shop", agent: "app", ...terms });
  assert.equal(granted.http, 200, granted.message);
  const answer = new URL(granted.redirect).searchParams;
  assert.deepEqual([answer.get("state"), answer.get("iss")], ["a b&c", SERVER]);
  return { grant_type: "authorization_code", code: answer.get("code"), code_verifier: verifier, redirect_uri: REDIRECT };
}

const connect = async (key, terms) => token(await consent(key, terms));
const rpc = (key, method, params, path = "/oauth/mcp") => send("POST", path, key, { jsonrpc: "2.0", id: 1, method, params });
const call = async (key, name, args = {}, path) => (await rpc(key, "tools/call", { name, arguments: args }, path)).result.structuredContent;

test("discovery starts from a 401, and /mcp offers none", async () => {
  const metadata = `${SERVER}/.well-known/oauth-protected-resource/oauth/mcp`;
  for (const key of [null, "junk", ROOT]) {
    const { http, headers } = await rpc(key, "tools/list");
    assert.equal(http, 401);
    assert.ok(headers.get("www-authenticate").startsWith(`Bearer resource_metadata="${metadata}"`));
  }
  assert.equal((await rpc(null, "tools/list", {}, "/mcp")).headers.get("www-authenticate"), "Bearer");
  const { resource, authorization_servers } = await (await fetch(metadata)).json();
  assert.deepEqual([resource, authorization_servers], [RESOURCE, [SERVER]]);
  const server = await send("GET", "/.well-known/oauth-authorization-server");
  assert.deepEqual([server.issuer, server.code_challenge_methods_supported], [SERVER, ["S256"]]);
});

test("a redirect is https, loopback or an application's, and is matched exactly", async () => {
  for (const uri of ["http://app.example/", "javascript:alert(1)", "https://app.example/#a", "https://a@app.example/", "done"]) {
    assert.equal((await register([uri])).error, "invalid_redirect_uri", uri);
  }
  const page = (uri, changes) => send("GET", `/oauth/authorize?${authorization(client_id, uri, changes).query}`);
  for (const uri of [REDIRECT, "http://127.0.0.1:5151/done", "cursor://anysphere.cursor-mcp/oauth/callback"]) {
    const { http, headers } = await page(uri);
    assert.equal(http, 200);
    assert.match(headers.get("content-security-policy"), /frame-ancestors 'none'/);
  }
  for (const [uri, changes, error] of [
    [`${REDIRECT}/more`, {}, "invalid_request"],
    [`${REDIRECT}?a=1`, {}, "invalid_request"],
    ["https://app.example:444/done", {}, "invalid_request"],
    ["http://127.0.0.1:5151/other", {}, "invalid_request"],
    [REDIRECT, { code_challenge: null }, "invalid_request"],
    [REDIRECT, { code_challenge_method: "plain" }, "invalid_request"],
    [REDIRECT, { response_type: "token" }, "unsupported_response_type"],
    [REDIRECT, { resource: "https://other.example/oauth/mcp" }, "invalid_target"],
    [REDIRECT, { client_id: `x${client_id}` }, "invalid_client"],
    [REDIRECT, { client_id: "http://app.example/client.json" }, "invalid_client"],
    [REDIRECT, { client_id: "https://127.0.0.1/client.json" }, "invalid_client"],
  ]) {
    const refused = await page(uri, changes);
    assert.deepEqual([refused.http, refused.error], [400, error], JSON.stringify([uri, changes]));
  }
});

test("a code needs its verifier, client and redirect, and a second use ends its grant", async () => {
  const other = (await register([REDIRECT])).client_id;
  for (const [changes, error] of [
    [{ code_verifier: "x".repeat(43) }, "invalid_grant"],
    [{ code_verifier: null }, "invalid_request"],
    [{ client_id: other }, "invalid_grant"],
    [{ redirect_uri: "http://127.0.0.1/done" }, "invalid_grant"],
    [{ resource: `${SERVER}/mcp` }, "invalid_target"],
    [{ grant_type: "password" }, "unsupported_grant_type"],
    [{ code: "default.made.up" }, "invalid_grant"],
  ]) {
    assert.equal((await token({ ...(await consent(ROOT)), ...changes })).error, error, JSON.stringify(changes));
  }
  const fields = await consent(ROOT);
  assert.equal((await send("POST", "/v1/sessions", null, { code: fields.code })).http, 401);
  const first = await token(fields);
  assert.deepEqual([first.token_type, first.expires_in, first.headers.get("cache-control")], ["Bearer", 3600, "no-store"]);
  assert.equal((await token(fields)).error, "invalid_grant");
  assert.equal((await rpc(first.access_token, "tools/list")).http, 401);
});

test("a refresh token rotates, survives a lost reply, and ends its grant if it is replayed", async () => {
  const first = await connect(ROOT);
  assert.equal((await refresh(first.refresh_token, { client_id: "other" })).error, "invalid_grant");
  const second = await refresh(first.refresh_token);
  assert.notEqual(second.refresh_token, first.refresh_token);
  assert.equal((await refresh(first.refresh_token)).refresh_token, second.refresh_token);
  const third = await refresh(second.refresh_token);
  assert.equal((await rpc(first.access_token, "tools/list")).http, 200);
  assert.equal((await refresh(first.refresh_token)).error, "invalid_grant");
  assert.equal((await refresh(third.refresh_token)).error, "invalid_grant");
});

test("a token is for one URL and one project, as an agent, with devices only if ticked", async () => {
  const { access_token: key } = await connect(ROOT);
  for (const path of ["/mcp?project=shop", "/v1/projects/shop/tools/status", "/v1/fleet/frames", "/v1/codes", "/v1/grants"]) {
    assert.equal((await send("POST", path, key, {})).http, 401, path);
  }
  assert.equal((await send("POST", `/oauth/mcp?access_token=${key}`, null, {})).http, 401);
  const held = await call(key, "claim", { paths: ["a.rs"] }, "/oauth/mcp?project=other");
  assert.equal((await send("POST", "/v1/projects/shop/tools/claim_check", ROOT, { claim_id: held.claim_id })).owner, "app");
  for (const [name, args] of [
    ["claim_break", { claim_id: held.claim_id, reason: "r" }],
    ["bmahs_devices", {}],
    ["claim", { locks: ["staging"], scope: "tenant" }],
  ]) {
    assert.equal((await call(key, name, args)).status, "denied", name);
  }
  assert.deepEqual((await call(key, "release")).released, ["a.rs"]);
  assert.ok((await rpc(key, "tools/list")).result.tools.every(({ name }) => !name.startsWith("bmahs")));
  assert.equal((await call((await connect(ROOT, { devices: true })).access_token, "bmahs_devices")).status, "ok");
});

test("no wider scope can be granted as a project", async () => {
  const request = authorization(client_id, REDIRECT).query;
  assert.equal((await send("POST", "/v1/grants", ROOT, { request, project: ".leasehold/tenant", agent: "a" })).http, 400);
});

test("a grant is never above its maker, is listed, and ends with its maker's key", async () => {
  const viewer = await createKey("viewer", { projects: ["git@github.com:Acme/Shop.git"] });
  const request = authorization(client_id, REDIRECT).query;
  assert.equal((await send("POST", "/v1/grants", viewer.key, { request, project: "other", agent: "a" })).http, 400);
  const watching = await connect(viewer.key, { project: "github.com/acme/shop" });
  assert.equal((await call(watching.access_token, "claim", { paths: ["a.rs"] })).status, "denied");
  const listed = (await send("GET", "/v1/keys", ROOT)).keys.find(({ grant }) => grant?.maker === viewer.id);
  assert.deepEqual([listed.role, listed.projects, listed.grant.client], ["viewer", ["github.com/acme/shop"], "App"]);

  for (const end of [(id) => send("DELETE", `/v1/keys/${id}`, ROOT), (id) => send("POST", `/v1/keys/${id}/rotate`, ROOT)]) {
    const maker = await createKey("admin");
    const [tokens, unused] = [await connect(maker.key), await consent(maker.key)];
    await end(maker.id);
    assert.match((await rpc(tokens.access_token, "tools/list")).headers.get("www-authenticate"), /invalid_token/);
    assert.equal((await refresh(tokens.refresh_token)).error, "invalid_grant");
    assert.equal((await token(unused)).error, "invalid_grant");
  }
});

test("a metadata document must name itself, own the redirect, and be small and direct", async (t) => {
  const mock = await site(t, (url, response) => {
    const document = { client_id: url, client_name: "Published", redirect_uris: [REDIRECT] };
    const kind = url.split("/").at(-1);
    if (kind === "moved") response.writeHead(302, { location: "/good" });
    const changes = { other: { client_id: `${url}x` }, large: { logo: "x".repeat(11_000) }, foreign: { redirect_uris: ["https://b.example/"] } };
    response.end(kind === "junk" ? "<html>" : JSON.stringify({ ...document, ...changes[kind] }));
  });
  const query = (kind) => authorization(`${mock.origin}/${kind}`, REDIRECT).query;
  assert.equal((await send("GET", `/oauth/authorize?${query("good")}`)).http, 200);
  assert.equal((await send("POST", "/v1/grants/preview", null, { request: query("good") })).http, 401);
  assert.equal(mock.connections, 0);
  const preview = (kind) => send("POST", "/v1/grants/preview", ROOT, { request: query(kind) });
  const good = await preview("good");
  assert.deepEqual([good.client, good.client_host, good.destination], ["Published", "localhost", "app.example"]);
  for (const kind of ["other", "large", "foreign", "moved", "junk"]) assert.equal((await preview(kind)).http, 400, kind);
});
