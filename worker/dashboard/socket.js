// A watching WebSocket that reconnects by itself.

import { OFFLINE, messageOf, request } from "./api.js";

const PING_MS = 20_000;
const PAUSE_MIN_MS = 500;
const PAUSE_MAX_MS = 15_000;

/**
 * @typedef {object} Listener
 * @property {() => void} reset Events may have been missed.
 * @property {(entry?: Entry) => void} changed
 * @property {() => void} branchesChanged
 * @property {(why: string) => void} down
 */

/** With one, a frame that is sent again cannot report a failure for a write that worked. */
export function requestKey() {
  // Plain http has no `randomUUID`.
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

export class Socket {
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {Map<number, {frame: string, resolve: (result: any) => void, reject: (error: Error) => void}>} */
  #calls = new Map();
  #lastId = 0;
  /** Rises at each close, so that a ticket which arrives after it opens nothing. */
  #attempt = 0;
  #pause = PAUSE_MIN_MS;
  #timer = 0;
  #heard = true;
  #base;
  #probe;
  #listener;
  #signal;

  /**
   * @param {string} base The route of a project or the fleet.
   * @param {string} probe A read-only tool there.
   * @param {Listener} listener
   * @param {AbortSignal} signal
   */
  constructor(base, probe, listener, signal) {
    this.#base = base;
    this.#probe = probe;
    this.#listener = listener;
    this.#signal = signal;
    const pings = setInterval(() => this.#ping(), PING_MS);
    addEventListener("online", () => this.#socket || this.#connect(), { signal });
    // A server on this machine outlasts the network, so this only brings the next attempt forward.
    addEventListener("offline", () => this.#lose(), { signal });
    signal.addEventListener("abort", () => {
      clearInterval(pings);
      this.#close();
    });
    this.#connect();
  }

  get isOpen() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  /**
   * The result, if it is `ok`. Otherwise it throws the server's message.
   * @template {keyof Api.Replies} Tool
   * @param {Tool} tool @param {object} args @returns {Promise<Api.Replies[Tool]>}
   */
  call(tool, args = {}) {
    return new Promise((resolve, reject) => {
      if (!this.isOpen) return reject(new Error(OFFLINE));
      const id = ++this.#lastId;
      const frame = JSON.stringify({ call: { id, tool, args } });
      this.#calls.set(id, { frame, resolve, reject });
      this.#socket?.send(frame);
    });
  }

  async #connect() {
    this.#close();
    const attempt = this.#attempt;
    // The header that a browser signs a socket in with can reach a log, so it never holds the token.
    /** @type {{ticket: string} | undefined} */
    const issued = await request("POST", "/v1/tickets", {}).catch(() => undefined);
    if (attempt !== this.#attempt) return;
    if (!issued) return this.#lose();
    const url = `${location.origin.replace(/^http/, "ws")}${this.#base}/socket`;
    const socket = (this.#socket = new WebSocket(url, ["leasehold.watch", `ticket.${issued.ticket}`]));
    this.#heard = true;
    socket.onopen = () => this.#listener.reset();
    socket.onmessage = ({ data }) => this.#take(data);
    socket.onclose = () => this.#lose();
  }

  /** @param {string} text */
  #take(text) {
    this.#heard = true;
    if (text === "pong") return;
    const frame = JSON.parse(text);
    if (frame.result) {
      const { id, result } = frame.result;
      if (result.status === "ok") this.#calls.get(id)?.resolve(result);
      else this.#calls.get(id)?.reject(new Error(result.message));
      this.#calls.delete(id);
      this.#pause = PAUSE_MIN_MS;
    } else if (frame.retry) {
      for (const call of this.#calls.values()) this.#socket?.send(call.frame);
      this.#listener.reset();
    } else if (frame.event || frame.devices_changed || frame.board_changed) {
      this.#listener.changed(frame.event);
    } else if (frame.branches_changed) {
      this.#listener.branchesChanged();
    }
  }

  #ping() {
    if (!this.#socket) return;
    if (!this.#heard) return void this.#lose();
    this.#heard = false;
    if (this.isOpen) this.#socket.send("ping");
  }

  async #lose() {
    this.#close();
    this.#timer = setTimeout(() => this.#connect(), this.#pause * (1 + Math.random() / 2));
    this.#pause = Math.min(this.#pause * 2, PAUSE_MAX_MS);
    // A browser hides why a socket was refused. A plain request tells, and notices a session's end.
    const why = await request("POST", `${this.#base}/tools/${this.#probe}`, {}).then(
      () => "The live connection is down.",
      messageOf,
    );
    if (!this.isOpen && !this.#signal.aborted) this.#listener.down(why);
  }

  #close() {
    this.#attempt += 1;
    clearTimeout(this.#timer);
    if (this.#socket) {
      this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
      this.#socket = undefined;
    }
    for (const call of this.#calls.values()) call.reject(new Error(OFFLINE));
    this.#calls.clear();
  }
}
