// Turns the JSON text of the WebAssembly exports into objects. index.d.ts documents the API.

/** @import * as api from "./index.js" */
import * as bindings from "./bindings.js";

let loaded = false;

/** @type {typeof api.init} */
export function init(module) {
  bindings.initSync({ module });
  loaded = true;
}

/** @implements {api.Engine} */
export class Engine {
  /** @type {bindings.TextEngine | undefined} */
  #inner;

  constructor() {
    this.#inner = new (wasm().TextEngine)();
  }

  /** @param {string} snapshot */
  static restore(snapshot) {
    if (typeof snapshot !== "string") throw new Error("snapshot must be the string that snapshot() gave");
    const restored = wasm().TextEngine.restore(snapshot);
    const engine = new Engine();
    engine.free();
    engine.#inner = restored;
    return engine;
  }

  /** @type {api.Engine["apply"]} */
  apply(now, command) {
    const texts = /** @type {const} */ ([toJson("now", now), toJson("command", command)]);
    return JSON.parse(this.#live().apply(...texts));
  }

  leases() {
    return JSON.parse(this.#live().leases());
  }

  waiters() {
    return JSON.parse(this.#live().waiters());
  }

  snapshot() {
    return this.#live().snapshot();
  }

  free() {
    this.#inner?.free();
    this.#inner = undefined;
  }

  #live() {
    if (!this.#inner) throw new Error("this engine has been freed");
    return this.#inner;
  }
}

/** @type {typeof api.overlaps} */
export function overlaps(left, right) {
  return wasm().overlaps(toJson("left", left), toJson("right", right));
}

function wasm() {
  if (!loaded) throw new Error("call init() with the WebAssembly module first");
  return bindings;
}

/**
 * @param {string} field
 * @param {unknown} value
 */
function toJson(field, value) {
  try {
    return JSON.stringify(value) ?? "null";
  } catch (cause) {
    throw new Error(`${field} must be plain JSON data: ${cause}`, { cause });
  }
}
