// Short names for the server's types, which are in replies.d.ts. Their times are RFC 3339.

type Lease = Api.LeaseRow;
/** A listing always gives the position. */
type Waiter = Api.WaiterRow & { position: number };
type Entry = Api.LogEntry;
type Resources = Lease | Waiter | Entry;
type Totals = Api.StatusReply;
type Question = Api.EscalationRow;
type Task = Api.Task;
type Message = Api.Message;
type Digest = Api.NoteDigest;
type Device = Api.DeviceRow;
type Key = Api.KeyRow;
type Account = Api.TenantAndKey;

interface Project {
  name: string;
  created_at: string;
  active_at: string;
}

// The dashboard's own. Times are milliseconds on the server's clock.

interface Span {
  agent: string;
  kind: "held" | "lost" | "waited" | "refused";
  start: number;
  /** Infinity while it lasts. */
  end: number;
  what: string;
}

interface Contention {
  name: string;
  blocked: number;
  waitedMs: number;
}

type Tab = "leases" | "branches" | "board";

type Child = Node | string | number | false | null | undefined | Child[];

/** What a page may ask of the shell. Its work ends when `signal` aborts. */
interface Shell {
  account: Account;
  signal: AbortSignal;
  redraw(): void;
}

interface Page {
  title: string;
  draw(): Child;
  /** Why what is drawn may be out of date. */
  problem(): string;
  /** How many things here wait for a person, for the browser tab's title. */
  needs?(): number;
}
