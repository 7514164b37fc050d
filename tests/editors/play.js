// Plays one scenario in one editor. main.js starts this inside new namespaces.

import assert from "node:assert/strict";
import { networkInterfaces } from "node:os";

import { EDITORS } from "./editors/index.js";
import { SCENARIOS } from "./scenarios/index.js";
import { World } from "./world.js";

const [editorName, scenarioName, root, store, binary] = process.argv.slice(2);
assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "an editor may run only where loopback is the whole network");
const editor = EDITORS.find(({ name }) => name === editorName);
assert.ok(editor);

const world = new World(editor, { root, store, binary });
try {
  await world.create();
  await SCENARIOS[scenarioName].play(world);
} catch (error) {
  console.log(error instanceof Error ? error.stack : error);
  process.exitCode = 1;
}
// Whatever is still running ends with the PID namespace.
process.exit();
