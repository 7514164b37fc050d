/** One project's leases and queue. It has no clock: every command comes with its time. */
export class Engine {
  constructor();
  /** Throws if the text is corrupt, contradicts itself or has another version. */
  static restore(snapshot: string): Engine;
  /** Ends whatever is overdue at `now`, then applies the command. Bad input throws, and changes nothing. */
  apply<C extends Command>(now: Time, command: C): Replies[C["op"]] & Effects;
  /** The leases that were live at the last command, oldest first. */
  leases(): Lease[];
  /** The queue at the last command, in order. */
  waiters(): Waiter[];
  /** The whole state, as versioned JSON text. */
  snapshot(): string;
  /** Frees the engine's memory without waiting for the garbage collector. */
  free(): void;
}

/** Whether two agents could not both hold these exclusively. Throws on a bad name. */
export function overlaps(left: Resource, right: Resource): boolean;

/** Loads `leasehold-core/engine.wasm`, compiled or as bytes. Only `leasehold-core/manual` needs the call. */
export function init(module: object): void;

/** Whole milliseconds, usually `Date.now()`. */
export type Time = number;
/** A file, directory, `file#Symbol` or pattern, relative to the project's root; or a named lock. */
export type Resource = string | Lock;
/** With `slot`, one slot of the lock. They count from 1. */
export type Lock = { lock: string; slot?: number };
export type Mode = "exclusive" | "shared";
/** What keeps a lease alive: any command by its holder, or only `renew` and a repeated claim. */
export type Renewal = "activity" | "explicit";

export interface Caller {
  agent: string;
  /** The client that the agent speaks through. See `attend`. */
  session?: string;
}

export interface Claim extends Caller {
  op: "claim";
  /** It may be left out with `any_of`. */
  resources?: readonly Resource[];
  /** Also take any `count` of these that are free. Those that come first are preferred. */
  any_of?: readonly Lock[];
  /** How many of `any_of`, or else how many slots. The default is 1. */
  count?: number;
  /** Each lock in `resources` has this many slots, and the claim takes one that is free. */
  slots?: number;
  mode?: Mode;
  reason?: string;
  /** At most 24 hours. Left out, a new lease lasts 10 minutes and a held one keeps its length. */
  ttl_ms?: number;
  renewal?: Renewal;
  /** How long to wait in the queue, at most 24 hours. The outcome comes in a later result's `answers`. */
  wait_ms?: number;
  /** When the wait runs out, keep the place for 60 s, for the same claim to resume. */
  keep_place?: boolean;
  /** Names the call in its answer. The same claim and ticket again take over the wait. */
  ticket?: string;
}

export type Command =
  | Claim
  | (Caller & { op: "release"; resources?: readonly Resource[]; partial?: boolean })
  | (Caller & { op: "renew" | "touch" })
  | (Caller & { op: "transfer"; lease: number; to: string })
  | { op: "break"; agent: string; lease: number; reason: string }
  | { op: "cancel" | "suspend"; waiter: number }
  | { op: "attend"; session: string; until?: Time }
  | { op: "leave"; session: string }
  | { op: "tick" };

/** What each command can be answered with. */
export interface Replies {
  claim: Granted | Refused | Full | { status: "queued"; waiter: number; position: number };
  release:
    | { status: "released"; released: Resource[]; not_held: Resource[] }
    | { status: "not_held"; not_held: Resource[] };
  renew: NoLease | { status: "renewed"; count: number; first_expiry: Time; last_expiry: Time };
  transfer:
    | { status: "transferred"; lease: number; fence: number; expires_at: Time }
    | { status: "not_yours"; holder: Party }
    | NoLease
    | Refused
    | Full;
  break: NoLease | { status: "broken"; lease: number };
  touch: Done;
  cancel: Done;
  suspend: Done;
  attend: Done;
  leave: Done;
  tick: Done;
}

/** What every result also holds. */
export interface Effects {
  /** Waits that this command ended, whoever's they were. */
  answers: Answer[];
  events: Event[];
  /** The caller's leases that activity no longer renews. */
  ageing: number[];
  /** The waiters that the caller's leases block. */
  awaited_by: number[];
  /** No deadline falls before this. Send a `tick` then. */
  wake_at: Time | null;
}

export type Done = { status: "done" };
export type NoLease = { status: "no_lease" };
/** The project or its queue is at a limit. */
export type Full = { status: "full"; message: string };
export type Answer = Call & (Granted | Refused | Full | { status: "cancelled" });

export interface Granted {
  status: "granted";
  /** The lease that was made, if any. */
  created: number | null;
  /** Every lease that holds a part of the claim. */
  leases: number[];
  /** The highest fence among them. */
  fence: number;
  /** The earliest deadline among them. */
  expires_at: Time;
  new: Resource[];
  renewed: Resource[];
  /** The members of `any_of`, and then the slots, that the claim now holds. */
  chosen: Lock[];
}

export interface Refused {
  status: "refused";
  conflicts: Conflict[];
  /** Earlier waiters that the claim may not pass. */
  queued_behind: Call[];
  /** One of the lists above was cut. */
  truncated: boolean;
  /** The cycle that waiting would close, starting with the caller. */
  deadlock: { agent: string; resource: Resource; holder: string }[];
  kept: { position: number; until: Time } | null;
}

export interface Party {
  agent: string;
  session: string | null;
}

export interface Call extends Party {
  waiter: number;
  ticket: string | null;
}

export interface Conflict extends Party {
  requested: Resource;
  held: Resource;
  lease: number;
  mode: Mode;
  reason: string;
  expires_at: Time;
  last_seen: Time;
}

export interface Lease extends Party {
  lease: number;
  fence: number;
  resources: Resource[];
  mode: Mode;
  reason: string;
  ttl_ms: number;
  renewal: Renewal;
  claimed_at: Time;
  expires_at: Time;
  last_seen: Time;
}

export interface Waiter extends Call {
  resources: Resource[];
  choices: { any_of: Lock[]; count: number }[];
  mode: Mode;
  reason: string;
  /** 1 if no waiter is ahead of it. */
  position: number;
  since: Time;
  until: Time;
  /** No call is waiting. The place is granted only when the claim comes again. */
  kept: boolean;
}

export type Event = Party & {
  at: Time;
  resources: Resource[];
  mode: Mode;
  reason: string;
  lease: number | null;
  fence: number | null;
} & (
    | { kind: "granted" | "left"; waited_ms: number }
    | { kind: "released" | "expired" | "refused" | "queued" }
    | { kind: "broken"; by: string; why: string }
    | { kind: "transferred"; from: string }
  );
