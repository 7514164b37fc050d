#!/usr/bin/env node
// Runs this platform's `leasehold`, on the workerd that npm has installed beside it.
import { spawn } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { constants } from "node:os";
import { join } from "node:path";

// As `leasehold` itself exits; its 1 means a conflict.
const UNAVAILABLE = 5;

const platform = `${process.platform}-${process.arch}`;
const binaries = join(import.meta.dirname, "bin");
const binary = join(binaries, platform, process.platform === "win32" ? "leasehold.exe" : "leasehold");
if (!existsSync(binary)) {
  const built = readdirSync(binaries).join(", ");
  console.error(`leasehold: this package has no binary for ${platform}, only for ${built}. Build one with cargo install.`);
  process.exit(UNAVAILABLE);
}

/** @returns {string} Empty if npm has left it out; `leasehold` then installs its own. */
function workerd() {
  try {
    return createRequire(import.meta.url)("workerd").default;
  } catch {
    return "";
  }
}

const env = { ...process.env, LEASEHOLD_WORKERD: process.env.LEASEHOLD_WORKERD || workerd() };
const child = spawn(binary, process.argv.slice(2), { stdio: "inherit", env });
for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGQUIT", "SIGHUP"])) {
  // A Windows console tells the child itself, and `kill` would end it before it has released anything.
  process.on(signal, () => process.platform === "win32" || child.kill(signal));
}
child.on("error", (error) => {
  console.error(`leasehold: ${binary} cannot be run (${error.message}).`);
  process.exit(UNAVAILABLE);
});
child.on("exit", (code, signal) => process.exit(code ?? 128 + (signal ? constants.signals[signal] : 0)));
