// The parts of the server's results that the dashboard reads. Times are RFC 3339.

interface Resources {
  paths: string[];
  paths_more?: number;
  locks?: string[];
  locks_more?: number;
  mode?: "shared";
  reason: string;
}

interface Lease extends Resources {
  id: string;
  owner: string;
  claimed_at: string;
  expires_at: string;
  ttl_secs: number;
}

interface Waiter extends Resources {
  agent: string;
  since: string;
  position: number;
  kept?: boolean;
}

interface Entry extends Resources {
  seq: number;
  at: string;
  event: string;
  agent: string;
  claim_id?: string;
  by?: string;
  why?: string;
  waited_ms?: number;
}

interface Totals {
  now: string;
  seq: number;
  claims: number;
  paths: number;
  agents_active: number;
  waiting: number;
}

interface Question {
  id: string;
  at: string;
  agent: string;
  trigger: string;
  text: string;
  tag: string | null;
}

interface Task {
  id: string;
  title: string;
  status: string;
  priority: number;
  paths: string[];
  updated_at: string;
  owner?: string;
  by?: string;
  reason?: string;
}

interface Message {
  from: string;
  to: string;
  text: string;
  at: string;
}

interface Digest {
  permalink: string;
  kind: string;
  title: string;
  excerpt: string;
  updated_at: string;
}

interface Device {
  id: string;
  name: string;
  type: string;
  summary: string;
  model: string;
  relay: string;
  online: boolean;
  busy: boolean;
  id_conflict: boolean;
  holder: string | null;
  /** Unix seconds. */
  until: number | null;
  expires_at?: string;
  expires_in_secs?: number;
}

interface Key {
  id: string;
  name: string;
  role: string;
  projects: string[];
  created_at: string;
  expires_at: string | null;
  revoked_at: string | null;
}

interface Account {
  tenant: { name: string; quotas: { projects: number; keys: number; calls_per_minute: number } };
  key: { id: string; name: string; role: string; projects: string[] };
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
}
