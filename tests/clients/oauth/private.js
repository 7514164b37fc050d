// A server as it ships connects to no private address, whatever name leads there.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ROOT, authorization, send, site } from "./support.js";

test("a document on loopback is not asked for", async (t) => {
  const mock = await site(t, (_, response) => response.end());
  const { query } = authorization(`${mock.origin}/client.json`, "https://app.example/done");
  const preview = await send("POST", "/v1/grants/preview", ROOT, { request: query });
  assert.match(preview.message, /public address/);
  assert.equal(mock.connections, 0);
});
