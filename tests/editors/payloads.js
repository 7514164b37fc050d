// Keeps what the editors send to `leasehold hook`, and turns it into fixtures.

import { existsSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const FIXTURES = fileURLToPath(new URL("../fixtures/payloads", import.meta.url));

/** @typedef {{ hook_event_name?: string, tool_name?: string, agent_id?: string, session_id?: string }} Payload */

/**
 * The `leasehold` on the editors' PATH. It becomes the real one, which so has the same parent process as it has for a user.
 * @param {string} binary
 * @param {string} root
 */
export const recorder = (binary, root) => `#!/bin/sh
if [ "$1" = hook ]; then
  mkdir -p '${root}/hooks'
  payload='${root}/hooks/'$(date +%s%N)
  cat >"$payload.part" && mv "$payload.part" "$payload.json"
  exec '${binary}' "$@" <"$payload.json"
fi
exec '${binary}' "$@"
`;

/**
 * The payloads so far, oldest first.
 * @param {string} root
 * @returns {Payload[]}
 */
function payloadsIn(root) {
  const folder = join(root, "hooks");
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => name.endsWith(".json")) : [];
  return names.sort().map((name) => JSON.parse(readFileSync(join(folder, name), "utf8")));
}

/**
 * Makes a fixture of the first payload of each wanted event and tool, if there is any.
 * @param {string} root
 * @param {RegExp} wanted
 * @param {string} fixture
 */
export function record(root, wanted, fixture) {
  /** @type {Record<string, Payload>} */
  const firsts = {};
  for (const payload of payloadsIn(root)) {
    const name = [payload.hook_event_name, payload.tool_name, payload.agent_id && "in a subagent"].filter(Boolean).join(" ");
    if (wanted.test(name)) firsts[name] ??= payload;
  }
  if (Object.keys(firsts).length === 0) return;
  const file = join(FIXTURES, fixture);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, scrubbed(firsts, root));
}

/**
 * As text, without the scratch folder, ids and times.
 * @param {Record<string, Payload>} payloads
 * @param {string} root
 */
function scrubbed(payloads, root) {
  let text = JSON.stringify(payloads, (field, value) => (field.endsWith("transcript_path") && value ? "/transcript" : value), 2);
  for (const { session_id, agent_id } of Object.values(payloads)) {
    if (session_id) text = text.replaceAll(session_id, "the-conversation");
    if (agent_id) text = text.replaceAll(agent_id, "the-subagent");
  }
  return `${text}\n`
    .replaceAll(root, "")
    .replaceAll(root.replaceAll("/", "-"), "")
    .replace(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g, "00000000-0000-0000-0000-000000000000")
    .replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, "2026-01-01T00:00:00.000Z");
}
