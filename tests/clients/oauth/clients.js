// The official TypeScript and Python clients sign in, with a person at the consent page in Chromium.
// Usage: node clients.js CHROMIUM PYTHON
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { chromium } from "playwright-core";
import { RESOURCE, ROOT, authorization, send, site } from "./support.js";

const [executablePath, python] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
const landing = createServer((_, response) => response.end("done"));
await once(landing.listen(0, "127.0.0.1"), "listening");
const redirect = `http://127.0.0.1:${landing.address().port}/done`;
after(() => Promise.all([browser.close(), landing.close()]));

/** A person who is not signed in opens the page, signs in from a terminal, and answers. */
async function answer(url, agent, button = "Connect") {
  const context = await browser.newContext();
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  await page.goto(String(url));
  await page.getByText("leasehold dashboard").waitFor();
  await (await context.newPage()).goto(JSON.parse(execFileSync(process.env.BINARY, ["dashboard", "--json"])).url);
  await page.getByText(new URL(redirect).host).waitFor();
  assert.equal(await page.locator("main b").count(), 0);
  await page.getByLabel("Project").fill("shop");
  await page.getByLabel("Agent name").fill(agent);
  await page.getByRole("button", { name: button }).click();
  await page.waitForURL(`${redirect}*`);
  const landed = new URL(page.url());
  await context.close();
  return landed;
}

async function holderOf(path) {
  return (await send("POST", "/v1/projects/shop/tools/claims_list", ROOT, { path })).claims[0].owner;
}

async function signInAndClaim(agent, clientMetadataUrl) {
  const kept = {};
  const authProvider = {
    redirectUrl: redirect,
    clientMetadataUrl,
    clientMetadata: { client_name: "<b>TypeScript", redirect_uris: [redirect] },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => void (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => void (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
    redirectToAuthorization: (url) => void (kept.url = url),
  };
  const transport = () => new StreamableHTTPClientTransport(new URL(RESOURCE), { authProvider });
  const [client, first] = [new Client({ name: "test", version: "1" }), transport()];
  await assert.rejects(client.connect(first), UnauthorizedError);
  await first.finishAuth((await answer(kept.url, agent)).searchParams.get("code"));
  await client.connect(transport());
  // The client then has to refresh.
  const { refresh_token } = kept.tokens;
  kept.tokens.access_token = "expired";
  await client.callTool({ name: "claim", arguments: { paths: [agent] } });
  assert.notEqual(kept.tokens.refresh_token, refresh_token);
  assert.equal(await holderOf(agent), agent);
  await client.close();
  return kept.client.client_id;
}

test("the TypeScript client, registered dynamically", () => signInAndClaim("registered"));

test("the TypeScript client, with a metadata document", async (t) => {
  const { origin } = await site(t, (client_id, response) =>
    response.end(JSON.stringify({ client_id, client_name: "Published", redirect_uris: ["http://127.0.0.1/done"] })),
  );
  assert.equal(await signInAndClaim("published", `${origin}/client.json`), `${origin}/client.json`);
});

test("the Python client", async () => {
  const child = spawn(python, [`${import.meta.dirname}/client.py`, RESOURCE, redirect], { stdio: ["pipe", "pipe", "inherit"] });
  const exit = once(child, "exit");
  for await (const url of createInterface(child.stdout)) child.stdin.end(`${await answer(url, "python")}\n`);
  assert.deepEqual(await exit, [0, null]);
  assert.equal(await holderOf("a.py"), "python");
});

test("a person refuses", async () => {
  const { client_id } = await send("POST", "/oauth/register", null, { redirect_uris: [redirect] });
  const landed = await answer(new URL(`authorize?${authorization(client_id, redirect).query}`, RESOURCE), "none", "Refuse");
  assert.deepEqual([landed.searchParams.get("error"), landed.searchParams.get("code")], ["access_denied", null]);
});
