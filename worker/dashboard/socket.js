// A watching WebSocket that reconnects by itself.

import { OFFLINE, PATIENCE_MS, Refusal, Unanswered, messageOf, request } from "./api.js";

/** The runtime answers a ping without waking the project. */
const PING_MS = 2_000;
const PAUSE_MIN_MS = 500;
const PAUSE_MAX_MS = 15_000;

/**
 * @typedef {object} Listener
 * @property {() => void} reset Events may have been missed.
 * @property {(entry?: Entry) => void} changed
 * @property {() => void} leasesChanged
 * @property {() => void} branchesChanged
 * @property {(why: string, isRefused?: boolean) => void} down After a refusal, it does not try again.
 */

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
  /** Pings since the server was last heard. */
  #silence = 0;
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
   * The result, if it is `ok`. Otherwise it throws a `Refusal`, or `Unanswered`.
   * @template {keyof Api.Replies} Tool
   * @param {Tool} tool @param {object} args @returns {Promise<Api.Replies[Tool]>}
   */
  call(tool, args = {}) {
    return new Promise((resolve, reject) => {
      if (!this.isOpen) return reject(new Error(`${OFFLINE} Nothing was sent.`));
      const id = ++this.#lastId;
      const frame = JSON.stringify({ call: { id, tool, args } });
      this.#calls.set(id, { frame, resolve, reject });
      this.#socket?.send(frame);
      setTimeout(() => this.#calls.has(id) && this.#giveUp(), PATIENCE_MS);
    });
  }

  async #connect() {
    this.#close();
    const attempt = this.#attempt;
    // The header that a browser signs a socket in with can reach a log, so it never holds the token.
    /** @type {{ticket: string} | void} */
    const issued = await request("POST", "/v1/tickets", {}).catch((error) => {
      if (attempt === this.#attempt) this.#listener.down(messageOf(error));
    });
    if (attempt !== this.#attempt) return;
    if (!issued) return this.#lose();
    const url = `${location.origin.replace(/^http/, "ws")}${this.#base}/socket`;
    const socket = (this.#socket = new WebSocket(url, ["leasehold.watch", `ticket.${issued.ticket}`]));
    this.#silence = 0;
    socket.onopen = () => this.#listener.reset();
    socket.onmessage = ({ data }) => this.#take(data);
    socket.onclose = () => this.#lose();
  }

  /** @param {string} text */
  #take(text) {
    this.#silence = 0;
    if (text === "pong") return;
    const frame = JSON.parse(text);
    if (frame.result) {
      const { id, result } = frame.result;
      if (result.status === "ok") this.#calls.get(id)?.resolve(result);
      else this.#calls.get(id)?.reject(new Refusal(result));
      this.#calls.delete(id);
      this.#pause = PAUSE_MIN_MS;
    } else if (frame.retry) {
      for (const call of this.#calls.values()) this.#socket?.send(call.frame);
      this.#listener.reset();
    } else if (frame.event || frame.devices_changed || frame.board_changed) {
      this.#listener.changed(frame.event);
    } else if (frame.leases_changed) {
      this.#listener.leasesChanged();
    } else if (frame.branches_changed) {
      this.#listener.branchesChanged();
    }
  }

  #ping() {
    if (!this.#socket) return;
    this.#silence += 1;
    if (this.#silence * PING_MS >= PATIENCE_MS) this.#giveUp();
    else if (this.isOpen) this.#socket.send("ping");
  }

  #giveUp() {
    this.#listener.down(OFFLINE);
    this.#lose();
  }

  async #lose() {
    this.#close();
    this.#timer = setTimeout(() => this.#connect(), this.#pause * (1 + Math.random() / 2));
    this.#pause = Math.min(this.#pause * 2, PAUSE_MAX_MS);
    // A browser hides why a socket was refused. A plain request tells, and notices a session's end.
    const why = await request("POST", `${this.#base}/tools/${this.#probe}`, {}).then(
      () => new Error("The live connection is down."),
      (error) => error,
    );
    if (this.isOpen || this.#signal.aborted) return;
    const isRefused = why instanceof Refusal && ["denied", "invalid"].includes(why.status);
    if (isRefused) this.#close();
    this.#listener.down(why.message, isRefused);
  }

  #close() {
    this.#attempt += 1;
    clearTimeout(this.#timer);
    if (this.#socket) {
      this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
      this.#socket = undefined;
    }
    for (const call of this.#calls.values()) call.reject(new Unanswered());
    this.#calls.clear();
  }
}
