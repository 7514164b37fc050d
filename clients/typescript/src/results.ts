// What the server answers, as types and errors.

export interface Result {
  status: string;
  message?: string;
  [field: string]: unknown;
}

/** An agent that is in the way. */
export interface Holder {
  owner: string;
  reason: string;
  expiresInSecs: number;
}

/** A call that was not `ok`. `result` is the server's whole answer. */
export class LeaseholdError extends Error {
  readonly status: string;

  constructor(readonly result: Result) {
    super(result.message ?? result.status);
    this.name = new.target.name;
    this.status = result.status;
  }
}

/** Nothing was claimed. `holders` is empty if only earlier waiters are in the way. */
export class Conflict extends LeaseholdError {
  get holders(): Holder[] {
    const rows = (this.result.conflicts ?? []) as { owner: string; reason: string; expires_in_secs: number }[];
    return rows.map(({ owner, reason, expires_in_secs }) => ({ owner, reason, expiresInSecs: expires_in_secs }));
  }
}

/** The server did not answer in time, or is over a quota. */
export class Unavailable extends LeaseholdError {}

/** The lease ended while its callback ran, so another agent may have been granted it. */
export class LeaseLost extends LeaseholdError {
  constructor(why: string) {
    super({ status: "lost", message: `The lease is lost: ${why}.` });
  }
}

export function checked(result: Result): Result {
  if (result.status === "ok") return result;
  if (result.status === "conflict") throw new Conflict(result);
  throw result.status === "unavailable" ? new Unavailable(result) : new LeaseholdError(result);
}
