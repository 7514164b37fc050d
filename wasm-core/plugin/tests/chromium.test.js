import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, join } from "node:path";
import { test } from "node:test";

import { chromium } from "playwright-core";

import { checks } from "./checks.js";
import { CHECKS, PACKAGE, SCENARIOS } from "./support.js";

function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const names = ["chromium", "chromium-browser"];
  const found = process.env.CHROMIUM || names.flatMap((name) => folders.map((at) => join(at, name))).find(existsSync);
  assert.ok(found, "no chromium on PATH; install it, or set CHROMIUM to a Chromium or Chrome executable");
  return found;
}

/** Serves the package, the checks and an empty page. Returns the page's URL. */
async function serve(t) {
  const files = new Map(readdirSync(PACKAGE).map((name) => [`/${name}`, join(PACKAGE, name)]));
  files.set("/checks.js", CHECKS);
  const server = createServer(({ url }, response) => {
    if (!files.has(url)) return response.writeHead(url === "/" ? 200 : 404, { "content-type": "text/html" }).end();
    const type = url.endsWith(".js") ? "text/javascript" : "application/octet-stream";
    response.writeHead(200, { "content-type": type }).end(readFileSync(files.get(url)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  return `http://127.0.0.1:${server.address().port}/`;
}

test("every check passes in Chromium", async (t) => {
  const browser = await chromium.launch({ executablePath: findChromium() });
  t.after(() => browser.close());
  const page = await browser.newPage();
  await page.goto(await serve(t));
  const report = await page.evaluate(async (scenarios) => {
    const { runAll } = await import("/checks.js");
    return runAll(await import("/browser.js"), scenarios);
  }, SCENARIOS);
  assert.deepEqual(report, { passed: checks(null, SCENARIOS).length, failures: [] });
});
