// Calls a project's tools over HTTP, and retries safely.

import { setTimeout as sleep } from "node:timers/promises";
import { type Result, checked } from "./results.js";

/** How long one try may take, beyond any wait that it asks for. */
const ANSWER_MS = 10_000;
const PAUSE_MS_MIN = 100;
const PAUSE_MS_MAX = 5_000;

export type Arguments = Record<string, unknown>;

export class Http {
  readonly #tools: string;
  readonly #key: string;

  constructor(url: string, key: string, project: string, allowHttp: boolean) {
    const { protocol, hostname } = new URL(url);
    const isLoopback = ["localhost", "127.0.0.1", "[::1]"].includes(hostname);
    if (protocol !== "https:" && !(protocol === "http:" && (isLoopback || allowHttp))) {
      throw new TypeError("url must start with https://; plain http needs allowHttp");
    }
    if (!/^[!-~]+$/.test(key)) throw new TypeError("key has characters that no key has; copy it again");
    this.#tools = `${url.replace(/\/$/, "")}/v1/projects/${encodeURIComponent(project)}/tools/`;
    this.#key = key;
  }

  /** Tries for `patienceMs`. Under one request key, the call takes effect once. */
  async call(tool: string, args: Arguments, patienceMs: number, signal?: AbortSignal): Promise<Result> {
    const headers = {
      authorization: `Bearer ${this.#key}`,
      "content-type": "application/json",
      "idempotency-key": crypto.randomUUID(),
    };
    // A redirect would carry the call to another address.
    const request: RequestInit = { method: "POST", headers, body: JSON.stringify(args), redirect: "error" };
    const waitMs = 1_000 * Number(args.wait_secs ?? 0);
    let until = performance.now() + patienceMs;
    for (let pause = PAUSE_MS_MIN; ; pause = Math.min(2 * pause, PAUSE_MS_MAX)) {
      const sent = performance.now();
      const limitMs = waitMs + Math.max(100, Math.min(ANSWER_MS, until - sent));
      const result = await send(this.#tools + encodeURIComponent(tool), request, limitMs, signal);
      // Time in the queue is no time out of reach.
      if (pause === PAUSE_MS_MIN) until += Math.min(performance.now() - sent, waitMs);
      const delay = Math.max(1_000 * Number(result.retry_after_secs ?? 0), pause * (1 + Math.random() / 2));
      if (result.status !== "unavailable" || performance.now() + delay >= until) return checked(result);
      await sleep(delay, undefined, { signal });
    }
  }
}

async function send(url: string, request: RequestInit, limitMs: number, signal?: AbortSignal): Promise<Result> {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(new Error("no answer in time")), limitMs);
  try {
    const response = await fetch(url, { ...request, signal: AbortSignal.any(signal ? [late.signal, signal] : [late.signal]) });
    const result = (await response.json()) as Result | null;
    if (typeof result?.status !== "string") throw new Error("the answer is not Leasehold's");
    return result;
  } catch (error) {
    signal?.throwIfAborted();
    const { cause, message } = error as Error;
    return { status: "unavailable", message: `Leasehold is unavailable: ${cause instanceof Error ? cause.message : message}.` };
  } finally {
    clearTimeout(timer);
  }
}
