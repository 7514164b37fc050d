// Runs the real Worker, and answers a socket at /probe with what it has cost so far.
// `/probe?skip=MS` first moves its clock on, which spares a benchmark the wait for pruning.
const counts = { rows: 0, statements: 0, constructed: 0, skipped_ms: 0 };
const realNow = Date.now;
Date.now = () => realNow() + counts.skipped_ms;
/** @type {WebAssembly.Memory | undefined} */
let memory;

// The instance is made while the Worker's module loads, so that is imported only afterwards.
WebAssembly.Instance = class extends WebAssembly.Instance {
  /** @param {[WebAssembly.Module, WebAssembly.Imports?]} parts */
  constructor(...parts) {
    super(...parts);
    memory = /** @type {WebAssembly.Memory} */ (this.exports.memory);
  }
};
const real = await import("./entry.js");

/**
 * Counts what Cloudflare bills as rows written: SQLite's own count, and each alarm that is set.
 * @param {DurableObjectState} state
 */
function metered(state) {
  const { storage } = state;
  const [exec, setAlarm] = [storage.sql.exec.bind(storage.sql), storage.setAlarm.bind(storage)];
  counts.constructed += 1;
  storage.sql.exec = /** @type {typeof exec} */ (
    (statement, ...params) => {
      const cursor = exec(statement, ...params);
      counts.statements += 1;
      counts.rows += cursor.rowsWritten;
      return cursor;
    }
  );
  storage.setAlarm = (at) => {
    counts.rows += 1;
    return setAlarm(at);
  };
  return state;
}

/** @param {new (state: DurableObjectState, env: unknown) => object} Real */
const withMeter = (Real) =>
  class extends Real {
    /**
     * @param {DurableObjectState} state
     * @param {unknown} env
     */
    constructor(state, env) {
      super(metered(state), env);
    }
  };

export const Project = withMeter(real.Project);
export const Fleet = withMeter(real.Fleet);
export const Tenant = withMeter(real.Tenant);

export default {
  /**
   * @param {Request} request
   * @param {unknown} env
   * @param {ExecutionContext} context
   */
  fetch(request, env, context) {
    const url = new URL(request.url);
    if (url.pathname !== "/probe") return real.default.fetch(request, env, context);
    counts.skipped_ms += Number(url.searchParams.get("skip"));
    const { 0: client, 1: server } = new WebSocketPair();
    server.accept();
    server.send(JSON.stringify({ ...counts, wasm_bytes: memory?.buffer.byteLength }));
    return new Response(null, { status: 101, webSocket: client });
  },
};
