// One project on one server.

import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { type Arguments, Http } from "./http.js";
import { Keeper, type Lease, moment, release } from "./lease.js";
import { Conflict, LeaseLost, LeaseholdError, type Result, checked } from "./results.js";

const ROUND_SECS = 20;

export interface ClientOptions {
  /** The default is LEASEHOLD_URL. */
  url?: string;
  /** The default is LEASEHOLD_KEY. */
  key?: string;
  /** The default is LEASEHOLD_PROJECT. */
  project?: string;
  agent?: string;
  /** How long a call is tried while the server does not answer. The default is 30. */
  patienceSecs?: number;
  allowHttp?: boolean;
}

export interface LeaseOptions {
  paths?: string[];
  locks?: string[];
  anyOf?: string[];
  slots?: number;
  count?: number;
  shared?: boolean;
  scope?: "project" | "tenant";
  reason?: string;
  /** The default is 60. */
  ttlSecs?: number;
  /** After this long comes `Conflict`. The default is to wait for ever. */
  waitSecs?: number;
  /** Ends the wait. */
  signal?: AbortSignal;
}

interface Grant extends Result {
  claim_id: string;
  fence: number;
  expires_in_secs: number;
  chosen?: string[];
}

function setting(options: ClientOptions, name: "url" | "key" | "project"): string {
  const variable = `LEASEHOLD_${name.toUpperCase()}`;
  const value = (options[name] ?? process.env[variable] ?? "").trim();
  if (!value) throw new TypeError(`give ${name}, set ${variable}, or use Client.local()`);
  return value;
}

export class Client {
  readonly #http: Http;
  readonly #agent: string;
  readonly #patienceSecs: number;

  constructor(options: ClientOptions = {}) {
    const [url, key, project] = [setting(options, "url"), setting(options, "key"), setting(options, "project")];
    this.#http = new Http(url, key, project, options.allowHttp ?? false);
    this.#agent = options.agent ?? "node";
    this.#patienceSecs = options.patienceSecs ?? 30;
  }

  /** For the checkout in the working directory, on this machine's server. It runs `leasehold info`. */
  static async local(options: Pick<ClientOptions, "agent"> = {}): Promise<Client> {
    const printed = await new Promise<string>((resolve, reject) => {
      execFile("leasehold", ["info", "--json"], (error, stdout) => (stdout ? resolve(stdout) : reject(error)));
    });
    const { url, project, key_file: keyFile } = checked(JSON.parse(printed)) as Record<string, string>;
    if (!keyFile) throw new TypeError(`this checkout uses ${url}; give that url, a key and the project ${project}`);
    return new Client({ ...options, url, project, key: await readFile(keyFile, "utf8") });
  }

  /** Calls any tool, and throws unless its result is `ok`. */
  call(tool: string, args: Arguments = {}, signal?: AbortSignal): Promise<Result> {
    return this.#http.call(tool, { agent: this.#agent, ...args }, 1_000 * this.#patienceSecs, signal);
  }

  /**
   * Waits for all that is named, renews it while `work` runs, and releases it.
   * If the lease is lost, its `signal` aborts, and this throws `LeaseLost` once `work` has ended.
   */
  async withLease<T>(options: LeaseOptions, work: (lease: Lease) => T | Promise<T>): Promise<T> {
    const { lease, keeper } = await this.#take(options);
    let value: T;
    try {
      value = await work(lease);
    } catch (error) {
      const wasLost = keeper.signal.aborted;
      const lost = await keeper.end();
      // Work that heeds the signal fails with an abort error, which would hide the cause.
      throw wasLost && error instanceof Error && error.name === "AbortError" ? lost : error;
    }
    const lost = await keeper.end();
    if (lost) throw lost;
    return value;
  }

  async #take(options: LeaseOptions): Promise<{ lease: Lease; keeper: Keeper }> {
    // Each lease is an agent of its own, so two of them take turns and release only their own.
    const holder = { agent: `${this.#agent}-${crypto.randomUUID().slice(0, 8)}`, scope: options.scope };
    const { paths, locks, anyOf: any_of, slots, count, reason, ttlSecs: ttl_secs = 60 } = options;
    const mode = options.shared ? "shared" : undefined;
    try {
      const claim = { ...holder, paths, locks, any_of, slots, count, reason, ttl_secs, mode, brief: false };
      const { grant, asked } = await this.#waitFor(claim, options);
      const keeper = new Keeper(this.#http, holder, grant, 1_000 * Math.min(ttl_secs, grant.expires_in_secs), asked);
      await keeper.start();
      const { claim_id: claimId, fence, chosen = [] } = grant;
      return { keeper, lease: { agent: holder.agent, claimId, fence, chosen, signal: keeper.signal, check: () => keeper.check() } };
    } catch (error) {
      // An aborted wait may just have been granted.
      if (error instanceof LeaseLost || !(error instanceof LeaseholdError)) await release(this.#http, holder);
      throw error;
    }
  }

  /** Waits in rounds, and keeps its place in the queue from one to the next. */
  async #waitFor(claim: Arguments, { waitSecs = Infinity, signal }: LeaseOptions): Promise<{ grant: Grant; asked: () => number }> {
    const until = performance.now() / 1_000 + waitSecs;
    for (;;) {
      const [left, asked] = [Math.max(0, until - performance.now() / 1_000), moment()];
      const round = { wait_secs: Math.ceil(Math.min(left, ROUND_SECS)), keep_place: left > ROUND_SECS };
      try {
        return { grant: (await this.call("claim", { ...claim, ...round }, signal)) as Grant, asked };
      } catch (error) {
        if (!(error instanceof Conflict && "position" in error.result)) throw error;
      }
    }
  }
}
