// Where the tests find the built package and the scenario files.

import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const near = (path) => fileURLToPath(new URL(path, import.meta.url));

export const ROOT = near("../../..");
export const PACKAGE = process.env.LEASEHOLD_PLUGIN ?? join(ROOT, "target", "plugin");
export const CHECKS = near("checks.js");

const folder = near("../../scenarios");

/** Each scenario as its name and its steps. */
export const SCENARIOS = readdirSync(folder)
  .filter((file) => file.endsWith(".json"))
  .flatMap((file) => {
    const { scenarios } = JSON.parse(readFileSync(join(folder, file), "utf8"));
    return Object.entries(scenarios).map(([name, steps]) => [`${file}: ${name}`, steps]);
  });

/** A folder that goes when the test ends. */
export function scratch(t) {
  const path = mkdtempSync(join(tmpdir(), "leasehold-plugin-"));
  t.after(() => rmSync(path, { recursive: true }));
  return path;
}
