import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import { checks, runAll } from "./checks.js";
import { PACKAGE, ROOT, SCENARIOS, scratch } from "./support.js";

const plugin = await import(pathToFileURL(join(PACKAGE, "node.js")));

/** A user's project, with the package installed and one file of its own. */
function project(t, file, text) {
  const folder = scratch(t);
  cpSync(PACKAGE, join(folder, "node_modules", "leasehold-core"), { recursive: true });
  writeFileSync(join(folder, file), text);
  return folder;
}

for (const [name, check] of checks(plugin, SCENARIOS)) test(name, check);

test("a wrong expectation fails", () => {
  const step = { at: 0, do: { op: "claim", agent: "A", resources: ["x"] } };
  const wrong = [{ expect: { status: "refused" } }, { expect: { new: [] } }, { throws: "x" }, { leases: [] }];
  const scenarios = wrong.map((part) => ["wrong", [{ ...step, ...part }]]);
  assert.equal(runAll(plugin, scenarios).failures.length, wrong.length);
});

test("the example runs only the jobs that do not overlap side by side", () => {
  const output = execFileSync(process.execPath, [join(PACKAGE, "examples", "schedule.js")], { encoding: "utf8" });
  const lines = output.trim().split("\n");
  assert.deepEqual(lines.slice(0, 2), ["format starts", "spellcheck starts"]);
  assert.deepEqual(
    lines.filter((line) => !line.startsWith("spellcheck")),
    ["format starts", "format ends", "migrate starts", "migrate ends"],
  );
});

test("the manual entry works once it is given a compiled module", (t) => {
  const script = `
    import { readFileSync } from "node:fs";
    import { init, overlaps } from "leasehold-core/manual";
    try { overlaps("a", "a"); } catch (error) { console.log(error.message); }
    init(new WebAssembly.Module(readFileSync(new URL(import.meta.resolve("leasehold-core/engine.wasm")))));
    console.log(overlaps("a", "a"));`;
  const output = execFileSync(process.execPath, ["use.mjs"], { cwd: project(t, "use.mjs", script), encoding: "utf8" });
  assert.equal(output, "call init() with the WebAssembly module first\ntrue\n");
});

test("the types describe every command and result of the scenarios", (t) => {
  const lines = [
    'import { Engine } from "leasehold-core";',
    'import type { Command, Effects, Lease, Replies, Waiter } from "leasehold-core";',
    "// @ts-expect-error: only a grant has a fence",
    'new Engine().apply(0, { op: "claim", agent: "A", resources: ["x"] }).fence;',
  ];
  const typed = (value, type) => lines.push(`(${JSON.stringify(value)}) satisfies ${type};`);
  for (const [, steps] of SCENARIOS) {
    const engine = new plugin.Engine();
    for (const step of steps.filter((step) => step.expect)) {
      typed(step.do, "Command");
      typed(engine.apply(step.at, step.do), `Replies["${step.do.op}"] & Effects`);
      typed([engine.leases(), engine.waiters()], "[Lease[], Waiter[]]");
    }
  }
  const tsc = join(ROOT, "node_modules", "typescript", "bin", "tsc");
  const options = ["--noEmit", "--strict", "--module", "nodenext", "--lib", "es2023", "use.mts"];
  const cwd = project(t, "use.mts", lines.join("\n"));
  const { status, stdout, stderr } = spawnSync(process.execPath, [tsc, ...options], { cwd, encoding: "utf8" });
  assert.equal(status, 0, stdout + stderr);
});
