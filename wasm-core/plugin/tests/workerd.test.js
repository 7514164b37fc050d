import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { checks } from "./checks.js";
import { CHECKS, PACKAGE, SCENARIOS, scratch } from "./support.js";

const WORKER = `
import * as plugin from "./workerd.js";
import { runAll } from "./checks.js";
import scenarios from "./scenarios.json";
export default { test: () => console.log(JSON.stringify(runAll(plugin, scenarios))) };`;

const CONFIG = `
using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (services = [(name = "user", worker = (
  compatibilityDate = "2025-01-01",
  modules = [
    (name = "main.js", esModule = embed "main.js"),
    (name = "checks.js", esModule = embed "checks.js"),
    (name = "scenarios.json", json = embed "scenarios.json"),
    (name = "workerd.js", esModule = embed "workerd.js"),
    (name = "engine.js", esModule = embed "engine.js"),
    (name = "bindings.js", esModule = embed "bindings.js"),
    (name = "engine.wasm", wasm = embed "engine.wasm"),
  ],
))]);`;

const workerd = process.env.LEASEHOLD_WORKERD;

test("every check passes in a Worker", { skip: !workerd && "set LEASEHOLD_WORKERD to a workerd executable" }, (t) => {
  const folder = scratch(t);
  cpSync(PACKAGE, folder, { recursive: true });
  cpSync(CHECKS, join(folder, "checks.js"));
  writeFileSync(join(folder, "main.js"), WORKER);
  writeFileSync(join(folder, "scenarios.json"), JSON.stringify(SCENARIOS));
  writeFileSync(join(folder, "config.capnp"), CONFIG);
  const { error, stdout, stderr } = spawnSync(workerd, ["test", join(folder, "config.capnp")], { encoding: "utf8" });
  assert.ifError(error);
  const expected = JSON.stringify({ passed: checks(null, SCENARIOS).length, failures: [] });
  assert.ok((stdout + stderr).includes(expected), stdout + stderr);
});
