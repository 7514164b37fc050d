// Private copies of pinned npm packages, each in a folder of its own.

import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, renameSync, rmSync } from "node:fs";
import { basename, join } from "node:path";

/** @typedef {{ name: string, version: string }} Package */

/** @type {Package} */
export const WORKERD = {
  name: "workerd",
  version: readFileSync(new URL("../../crates/runtime/workerd.version", import.meta.url), "utf8").trim(),
};

/**
 * @param {string} store
 * @param {Package} pinned
 */
export const folderOf = (store, pinned) => join(store, `${basename(pinned.name)}-${pinned.version}`);

/**
 * Installs the package unless it is there. Returns false if the registry cannot be reached.
 * @param {string} store
 * @param {Package} pinned
 */
export function install(store, pinned) {
  const folder = folderOf(store, pinned);
  if (existsSync(folder)) return true;
  const spec = `${pinned.name}@${pinned.version}`;
  console.log(`Installing ${spec} in ${folder}`);
  // The folder is renamed last, so an interrupted install is never taken for a finished one.
  const draft = `${folder}.draft`;
  rmSync(draft, { recursive: true, force: true });
  try {
    execFileSync("npm", ["install", "--prefix", draft, "--no-audit", "--no-fund", "--no-package-lock", spec], { stdio: "pipe" });
  } catch (error) {
    if (/code (ENOTFOUND|EAI_AGAIN|ECONN\w+|ENETUNREACH|ETIMEDOUT|E50\d)/.test(String(error))) return false;
    throw error;
  }
  renameSync(draft, folder);
  return true;
}
