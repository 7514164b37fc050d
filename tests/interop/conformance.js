// Runs the official MCP conformance suite's scenarios that need no fixture tools and no session. Part of hosted.sh.
// Usage: URL=... KEY=... node conformance.js SUITE_COMMAND
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { globSync, readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { pipeline } from "node:stream";

const SCENARIOS = {
  "2025-06-18": ["server-initialize", "ping", "tools-list"],
  "2025-11-25": ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"],
  "2026-07-28": [
    "server-stateless",
    "tools-list",
    "dns-rebinding-protection",
    "server-sse-multiple-streams",
    "caching",
    "http-header-validation",
  ],
};
/** Checks within those scenarios that do not apply. */
const EXCUSED = new Set([
  // They call fixture tools.
  "sep-2575-server-rejects-undeclared-capability",
  "sep-2575-missing-capability-http-400",
  "sep-2575-http-server-no-independent-requests-on-stream",
  "sep-2575-server-no-log-without-loglevel",
  // They list prompts and resources, which the server does not offer.
  "sep-2549-prompts-list-caching-hints",
  "sep-2549-resources-list-caching-hints",
  "sep-2549-resources-templates-list-caching-hints",
]);

// The suite cannot send a key, so this adds it.
const proxy = createServer((incoming, outgoing) => {
  const headers = { ...incoming.headers, authorization: `Bearer ${process.env.KEY}` };
  const upstream = request(`${process.env.URL}/mcp?project=p&agent=suite`, { method: incoming.method, headers });
  upstream.on("response", (answer) => pipeline(answer, outgoing.writeHead(answer.statusCode, answer.headers), () => {}));
  pipeline(incoming, upstream, (error) => error && outgoing.destroy());
});
await once(proxy.listen(0, "127.0.0.1"), "listening");
const url = `http://127.0.0.1:${proxy.address().port}/mcp`;

const failures = [];
for (const [revision, scenarios] of Object.entries(SCENARIOS)) {
  for (const scenario of scenarios) {
    const folder = `results/${revision}/${scenario}`;
    const options = ["--url", url, "--spec-version", revision, "--scenario", scenario, "--output-dir", folder];
    await once(spawn(process.argv[2], ["server", ...options], { stdio: ["ignore", "ignore", "inherit"] }), "exit");
    const checks = globSync(`${folder}/**/checks.json`).flatMap((file) => JSON.parse(readFileSync(file, "utf8")));
    assert.ok(checks.length, `${scenario} did not run`);
    const verdict = (check) => (EXCUSED.has(check.id) && check.status !== "SUCCESS" ? "EXCUSED" : check.status);
    const groups = Object.groupBy(checks, verdict);
    const counts = Object.entries(groups).map(([status, group]) => `${group.length} ${status.toLowerCase()}`);
    console.log(`${revision} ${scenario}: ${counts.join(", ")}`);
    failures.push(...(groups.FAILURE ?? []), ...(groups.WARNING ?? []));
  }
}
for (const { id, status, errorMessage } of failures) console.error(`${status} ${id}: ${errorMessage}`);
process.exit(failures.length ? 1 : 0);
