// The Worker's main module. It forwards every event to the wasm, and recovers from a trap.
//
// One wasm instance serves the front and every object in the isolate. After a trap that instance
// is replaced: each object is rebuilt from storage on its next event, and every caller that was
// still being served is told to send its call again.
import { withHeartbeat } from "./heartbeat.js";
import * as wasm from "./leasehold.js";

export { Tunnels } from "./tunnels.js";

/** Counts the wasm instances that have been replaced. */
let generation = 0;
/** @type {Set<(reason: Error) => void>} Fails each event that is inside the wasm. */
const inFlight = new Set();

/** A longer message would be copied into the wasm twice if it could not join. */
const JOINED_MAX = 16_384;
const RETRY_MESSAGE = "the server recovered from an internal fault";

// The glue calls this on any trap, panic or stray exception, before the error travels on.
wasm.onTrap(() => {
  console.error(JSON.stringify({ event: "trap" }));
  generation += 1;
  // Their futures died with the instance, so nothing else would ever settle them.
  for (const fail of inFlight) fail(new Error(RETRY_MESSAGE));
  inFlight.clear();
});

/**
 * @template T
 * @param {() => Promise<T>} enter
 * @returns {Promise<T>}
 */
function guarded(enter) {
  return new Promise((resolve, reject) => {
    inFlight.add(reject);
    (async () => enter())()
      .then(resolve, reject)
      .finally(() => inFlight.delete(reject));
  });
}

/**
 * @template T
 * @param {() => T} build
 * @returns {() => T} Gives an object of the present wasm instance.
 */
function rebuilt(build) {
  /** @type {{object: T, generation: number} | undefined} */
  let built;
  return () => {
    if (built?.generation !== generation) built = { object: build(), generation };
    return built.object;
  };
}

/** @returns {Response} */
function unavailable() {
  const message = `The call failed (${RETRY_MESSAGE}). Send it again, with the same request key.`;
  return Response.json({ status: "unavailable", message }, { status: 503, headers: { "retry-after": "1" } });
}

export default {
  /**
   * @param {Request} request
   * @param {unknown} env
   * @param {ExecutionContext} context
   * @returns {Promise<Response>}
   */
  fetch(request, env, context) {
    const response = guarded(() => wasm.fetch(request, env, context)).catch(unavailable);
    // A request that its client abandons must still run to its end, or its wasm memory leaks.
    context.waitUntil(response);
    return response;
  },
};

export class Project {
  #state;
  #current;
  /** @type {WeakMap<WebSocket, string>} */
  #lines = new WeakMap();

  /**
   * @param {DurableObjectState} state
   * @param {unknown} env
   */
  constructor(state, env) {
    this.#state = state;
    this.#current = rebuilt(() => new wasm.ProjectObject(state, env));
  }

  /** @param {Request} request */
  fetch(request) {
    const answer = this.#enter((object) => object.fetch(request)).catch(unavailable);
    return request.headers.has("upgrade") ? answer : withHeartbeat(answer, request);
  }

  /** A failed alarm is run again by the runtime. */
  async alarm() {
    await this.#enter((object) => object.alarm());
  }

  /**
   * @param {WebSocket} socket
   * @param {string | ArrayBuffer} message
   */
  webSocketMessage(socket, message) {
    const hasOpened = this.#join(socket, message);
    if (hasOpened === false) return;
    return this.#enter((object) => (hasOpened ? this.#flush() : object.webSocketMessage(socket, message))).catch(() => {});
  }

  /** The timer lets the messages that have arrived meanwhile join the batch. */
  async #flush() {
    await new Promise((resolve) => setTimeout(resolve, 0));
    await this.#current().flush();
  }

  /**
   * Most messages go into a batch by a plain call, which costs far less than an event in the wasm.
   * @param {WebSocket} socket
   * @param {string | ArrayBuffer} message
   * @returns {boolean | undefined} Whether it opened the batch. Nothing, if it must be an event.
   */
  #join(socket, message) {
    if (typeof message !== "string" || message.length > JOINED_MAX) return undefined;
    try {
      const line = this.#lines.get(socket) ?? this.#current().lineOf(socket);
      this.#lines.set(socket, line);
      return this.#current().join(line, message);
    } catch {
      // A trap has lost this message, and the batch with it.
      this.#askToResend();
      return false;
    }
  }

  /**
   * @param {WebSocket} socket
   * @param {number} code
   * @param {string} reason
   * @param {boolean} wasClean
   */
  async webSocketClose(socket, code, reason, wasClean) {
    await this.#enter((object) => object.webSocketClose(socket, code, reason, wasClean));
  }

  /**
   * @param {WebSocket} socket
   * @param {unknown} error
   */
  async webSocketError(socket, error) {
    await this.#enter((object) => object.webSocketError(socket, error));
  }

  /**
   * @template T
   * @param {(object: wasm.ProjectObject) => Promise<T>} event
   * @returns {Promise<T>}
   */
  async #enter(event) {
    const entered = generation;
    try {
      return await guarded(() => event(this.#current()));
    } catch (error) {
      if (generation !== entered) this.#askToResend();
      throw error;
    }
  }

  /** The batch that died may have held any socket's call. */
  #askToResend() {
    const frame = JSON.stringify({ retry: { message: RETRY_MESSAGE } });
    for (const socket of this.#state.getWebSockets()) {
      if (socket.readyState === WebSocket.OPEN) socket.send(frame);
    }
  }
}

/** A tenant's devices. The wasm tells it from a project by its name. */
export class Fleet extends Project {}

export class Tenant {
  #current;

  /**
   * @param {DurableObjectState} state
   * @param {unknown} env
   */
  constructor(state, env) {
    this.#current = rebuilt(() => new wasm.TenantObject(state, env));
  }

  /** @param {Request} request */
  fetch(request) {
    return guarded(() => this.#current().fetch(request)).catch(unavailable);
  }
}
