// Makes a test of each chosen scenario in each chosen editor. `cargo xtask editors` starts this.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";

import { EDITORS } from "./editors/index.js";
import { WORKERD, install } from "./install.js";
import { record } from "./payloads.js";
import { SCENARIOS } from "./scenarios/index.js";

/** @import { Editor } from "./editors/index.js" */
/** @import { Scenario } from "./scenarios/index.js" */

const PLAY = fileURLToPath(new URL("play.js", import.meta.url));
const QUICK_EDITORS = ["claude", "codex", "gemini"];
const TIME_LIMIT_MS = 600_000;
const BARE_ENV = { PATH: "/usr/sbin:/usr/bin:/sbin:/bin" };

/** The arguments of `unshare`, before a command. The shell stays as process 1, to reap orphans. */
const ISOLATED = [
  ...["--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"],
  ...["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"],
];

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: { quick: { type: "boolean" }, record: { type: "boolean" } },
});
const [store, binary, ...names] = positionals;

/** @param {string[]} known Returns those that the command line names, or else all. */
function chosen(known) {
  const named = known.filter((name) => names.includes(name));
  return named.length > 0 ? named : known;
}

function chosenRuns() {
  const [editorNames, scenarioNames] = [EDITORS.map(({ name }) => name), Object.keys(SCENARIOS)];
  const unknown = names.find((name) => !editorNames.includes(name) && !scenarioNames.includes(name));
  if (unknown) stop(`"${unknown}" is neither an editor (${editorNames.join(", ")}) nor a scenario (${scenarioNames.join(", ")}).`);
  return EDITORS.filter(({ name }) => chosen(editorNames).includes(name))
    .flatMap((editor) => chosen(scenarioNames).map((name) => ({ editor, name, scenario: SCENARIOS[name] })))
    .filter(({ editor, scenario }) => scenario.only?.includes(editor.name) ?? true)
    .filter(({ editor, scenario }) => !options.quick || (scenario.quick && QUICK_EDITORS.includes(editor.name)))
    .filter(({ scenario }) => !options.record || scenario.records);
}

/** @param {string} message */
function stop(message) {
  console.error(message);
  process.exit(2);
}

/**
 * @param {string} program
 * @param {string[]} flags
 */
const succeeds = (program, ...flags) => spawnSync(program, flags, { env: BARE_ENV }).status === 0;

/**
 * Installs what a run needs. Returns why this machine cannot make the run, if it cannot.
 * @param {Editor} editor
 * @param {Scenario} scenario
 */
function prepare(editor, scenario) {
  if (!succeeds("unshare", ...ISOLATED, "true")) return "`unshare` and `ip` cannot make user, network and PID namespaces here";
  const missing = scenario.needs?.find((program) => !succeeds("sh", "-c", `command -v ${program}`));
  if (missing) return `${missing} is not installed`;
  if (!install(store, WORKERD) || !install(store, editor.package)) return "npm cannot reach its registry";
  return undefined;
}

/**
 * @param {Editor} editor
 * @param {string} name
 */
async function play(editor, name) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "editors-")));
  const transcript = join(root, "transcript.txt");
  const output = openSync(transcript, "a");
  const child = spawn("unshare", [...ISOLATED, process.execPath, PLAY, editor.name, name, root, store, binary], {
    env: BARE_ENV,
    stdio: ["ignore", output, output],
    timeout: TIME_LIMIT_MS,
    killSignal: "SIGKILL",
  });
  const [code] = await once(child, "exit");
  closeSync(output);
  if (code !== 0) throw new Error(`${readFileSync(transcript, "utf8").slice(-5000)}\nThe whole transcript and the files are in ${root}`);
  const { records } = SCENARIOS[name];
  if (options.record && records) record(root, records, `${editor.name}/${name}.json`);
  rmSync(root, { recursive: true, maxRetries: 5 });
}

const runs = chosenRuns().map((run) => ({ ...run, skip: prepare(run.editor, run.scenario) }));
if (runs.length === 0) stop("None of the chosen scenarios is for the chosen editors.");
for (const { editor, name, skip } of runs) {
  test(`${editor.name} ${editor.package.version}: ${name}`, { skip }, () => play(editor, name));
}

process.on("exit", () => {
  for (const reason of new Set(runs.flatMap(({ skip }) => skip ?? []))) {
    const count = runs.filter(({ skip }) => skip === reason).length;
    // GitHub Actions shows a line with this prefix on the run's summary page.
    const prefix = process.env.GITHUB_ACTIONS ? "::warning::" : "\n";
    console.log(`${prefix}REAL EDITORS WERE NOT CHECKED in ${count} of ${runs.length} scenarios: ${reason}.`);
  }
});
