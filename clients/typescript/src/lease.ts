// A granted lease, and its renewal.

import { setTimeout as sleep } from "node:timers/promises";
import type { Arguments, Http } from "./http.js";
import { LeaseLost, LeaseholdError, type Result, Unavailable } from "./results.js";

const RENEW_MS_MAX = 10_000;
const RELEASE_MS = 5_000;
const ENDED = "it expired, or was broken or released";

/** What `Client.withLease` gives its callback. */
export interface Lease {
  readonly agent: string;
  readonly claimId: string;
  /** Rises with every grant. Give it to whatever must refuse an earlier holder. */
  readonly fence: number;
  /** The members of `anyOf`, or the slots, that were granted. */
  readonly chosen: string[];
  /** Aborts with `LeaseLost` once the lease has ended, or may have. */
  readonly signal: AbortSignal;
  /** Throws `LeaseLost` if so. It makes no call, and is right even if timers have been held up. */
  check(): void;
}

/** Gives its own age from two clocks, since one stops while the machine sleeps and the other can be set back. */
export function moment(): () => number {
  const [steady, wall] = [performance.now(), Date.now()];
  return () => Math.max(performance.now() - steady, Date.now() - wall);
}

function size(result: Result, ...lists: string[]): number {
  const lengths = lists.map((name) => ((result[name] ?? []) as string[]).length + Number(result[`${name}_more`] ?? 0));
  return lengths.reduce((sum, length) => sum + length);
}

export class Keeper {
  readonly #lost = new AbortController();
  readonly #ended = new AbortController();

  /** The server counts the lease from some time after the last confirmed call was sent, which `age` is of. */
  constructor(
    private readonly http: Http,
    private readonly holder: Arguments,
    private readonly grant: Result,
    private readonly ttlMs: number,
    private age: () => number,
  ) {}

  get signal(): AbortSignal {
    return this.#lost.signal;
  }

  check(): void {
    this.#watchClock();
    this.signal.throwIfAborted();
  }

  async start(): Promise<void> {
    // After a wait, it is not known when the lease began.
    if (this.age() > this.ttlMs / 4) await this.#renew(this.ttlMs / 2);
    this.check();
    // It ends with an error when the lease is released or lost.
    this.#keep().catch(() => {});
  }

  /** Releases it, and returns its loss if it did not last until now. */
  async end(): Promise<LeaseLost | undefined> {
    this.#ended.abort();
    this.#watchClock();
    if (((await release(this.http, this.holder)) ?? Infinity) < this.#size()) this.#lose(ENDED);
    return this.signal.reason as LeaseLost | undefined;
  }

  async #keep(): Promise<never> {
    for (;;) {
      await sleep(Math.min(this.ttlMs / 4, RENEW_MS_MAX, this.#left()), undefined, { signal: this.#ended.signal });
      this.check();
      await this.#renew(this.#left());
      this.#ended.signal.throwIfAborted();
      this.check();
    }
  }

  async #renew(patienceMs: number): Promise<void> {
    const asked = moment();
    try {
      await this.http.call("renew", this.holder, patienceMs, this.#ended.signal);
      if (this.#size() === 1 || (await this.#isWhole(patienceMs - asked()))) this.age = asked;
      else this.#lose(ENDED);
    } catch (error) {
      if (!(error instanceof LeaseholdError) || error instanceof Unavailable) return;
      this.#lose(error.status === "not_found" ? ENDED : error.message.replace(/\.$/, ""));
    }
  }

  /** A person can release a part of a lease, under its holder's name. */
  async #isWhole(patienceMs: number): Promise<boolean> {
    const lease = { ...this.holder, claim_id: this.grant.claim_id };
    return size(await this.http.call("claim_check", lease, patienceMs, this.#ended.signal), "paths", "locks") >= this.#size();
  }

  #size(): number {
    return size(this.grant, "new_paths", "new_locks");
  }

  #left(): number {
    return Math.max(0, this.ttlMs - this.age());
  }

  #watchClock(): void {
    if (this.#left() === 0) this.#lose("no renewal was confirmed in time");
  }

  #lose(why: string): void {
    this.#lost.abort(new LeaseLost(why));
  }
}

/** How many names were released. Nothing, if the server could not be told; the lease then expires. */
export async function release(http: Http, holder: Arguments): Promise<number | undefined> {
  try {
    return size(await http.call("release", holder, RELEASE_MS), "released", "released_locks");
  } catch (error) {
    return error instanceof LeaseholdError && error.status === "not_found" ? 0 : undefined;
  }
}
