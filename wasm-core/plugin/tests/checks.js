// The checks that every host runs. Nothing here may need Node.

/** Returns each check as a name and a function that throws if it fails. */
export function checks(plugin, scenarios) {
  return [
    ...scenarios.map(([name, steps]) => [name, () => runScenario(plugin, steps)]),
    ...Object.entries(API_CHECKS).map(([name, check]) => [name, () => check(plugin)]),
  ];
}

/** For hosts without a test runner. */
export function runAll(plugin, scenarios) {
  const report = { passed: 0, failures: [] };
  for (const [name, check] of checks(plugin, scenarios)) {
    try {
      check();
      report.passed += 1;
    } catch (error) {
      report.failures.push(`${name}: ${error.message}`);
    }
  }
  return report;
}

const CLAIM = { op: "claim", agent: "A", resources: ["src"] };

const API_CHECKS = {
  "overlaps compares paths, patterns and locks"({ overlaps }) {
    match([true, false], [overlaps("src/**", "SRC\\a.rs"), overlaps("src/auth", "src/authz")]);
    match([true, false], [overlaps({ lock: "db" }, { lock: "DB" }), overlaps({ lock: "db" }, "db")]);
    throws(() => overlaps("../a", "b"), 'left "../a" is outside the project');
    throws(() => overlaps("a"), "right must be a path");
  },

  "values that JSON cannot carry throw, and leave the engine usable"({ Engine }) {
    const engine = new Engine();
    engine.apply(0, CLAIM);
    const before = engine.snapshot();
    const cyclic = { op: "tick" };
    cyclic.self = cyclic;
    const deep = JSON.parse("[".repeat(500) + "]".repeat(500));
    for (const [now, command, message] of [
      [undefined, CLAIM, "now must be a whole number"],
      [NaN, CLAIM, "now must be a whole number"],
      [new Date(0), CLAIM, "now must be a whole number"],
      [1n, CLAIM, "now must be plain JSON data"],
      [0, undefined, "command must be an object"],
      [0, cyclic, "command must be plain JSON data"],
      [0, deep, "command is not valid JSON"],
      [0, { ...CLAIM, ttl_ms: NaN }, "ttl_ms must be a whole number"],
      [0, { ...CLAIM, resources: ["\ud800"] }, "command is not valid JSON"],
      [0, { ...CLAIM, resources: ["x".repeat(1 << 20)] }, "is longer than 4096 bytes"],
      [0, { op: "release", agent: "A", resources: new Set(["x"]) }, "resources must be an array"],
    ]) {
      throws(() => engine.apply(now, command), message);
    }
    match(before, engine.snapshot());
    match({ status: "refused" }, engine.apply(0, { ...CLAIM, agent: "B" }));
  },

  "a bad snapshot throws, and leaves the plugin usable"({ Engine }) {
    const engine = new Engine();
    engine.apply(0, CLAIM);
    engine.apply(0, { ...CLAIM, agent: "B", resources: ["docs"] });
    const good = engine.snapshot();
    for (const [snapshot, message] of [
      [undefined, "snapshot must be the string"],
      [JSON.parse(good), "snapshot must be the string"],
      ["", "snapshot is corrupt"],
      [good.slice(0, -9), "snapshot is corrupt"],
      [good.replace('"version":1', '"version":3'), "snapshot has version 3"],
      [good.replace('"docs"', '"src/a.rs"'), "leases 1 and 2 give one resource to two agents"],
    ]) {
      throws(() => Engine.restore(snapshot), message);
    }
    match(engine.leases(), Engine.restore(good).leases());
  },

  "thousands of errors leak no stack"({ Engine }) {
    const engine = new Engine();
    for (let round = 0; round < 10_000; round++) throws(() => engine.apply(0, {}), "op is missing");
    match({ status: "granted" }, engine.apply(0, CLAIM));
  },

  "a freed engine says so, and others carry on"({ Engine }) {
    const [freed, other] = [new Engine(), new Engine()];
    freed.apply(0, CLAIM);
    freed.free();
    freed.free();
    throws(() => freed.leases(), "this engine has been freed");
    match({ status: "granted" }, other.apply(0, { ...CLAIM, agent: "B" }));
  },
};

/** Follows scenarios/README.md, as the native runner does. */
function runScenario({ Engine }, steps) {
  const steady = new Engine();
  let restarted = new Engine();
  steps.forEach((step, index) => {
    try {
      const snapshot = restarted.snapshot();
      restarted.free();
      restarted = Engine.restore(snapshot);
      match(take(steady, step), take(restarted, step));
    } catch (cause) {
      throw new Error(`step ${index + 1}: ${cause.message}`, { cause });
    }
  });
}

/** Checks one step, and returns all that it showed. */
function take(engine, step) {
  if (step.throws) {
    const before = engine.snapshot();
    throws(() => engine.apply(step.at, step.do), step.throws);
    match(before, engine.snapshot());
    return null;
  }
  const result = engine.apply(step.at, step.do);
  match({ answers: [], ...step.expect }, result);
  if (step.leases) match(step.leases, engine.leases());
  if (step.waiters) match(step.waiters, engine.waiters());
  // `wake_at` is only a lower bound, which a restart may tighten.
  return [{ ...result, wake_at: null }, engine.leases(), engine.waiters()];
}

function throws(action, part) {
  try {
    action();
  } catch (error) {
    if (error instanceof Error && error.message.includes(part)) return;
    throw error;
  }
  throw new Error(`expected an error with "${part}"`);
}

function match(expected, actual) {
  if (!isPartOf(expected, actual)) throw new Error(`expected ${JSON.stringify(expected)}, got ${JSON.stringify(actual)}`);
}

function isPartOf(expected, actual) {
  if (typeof expected !== "object" || expected === null) return expected === actual;
  if (typeof actual !== "object" || actual === null) return false;
  if (Array.isArray(expected) && expected.length !== actual.length) return false;
  return Object.entries(expected).every(([key, value]) => isPartOf(value, actual[key]));
}
