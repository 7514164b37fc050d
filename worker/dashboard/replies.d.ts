// Generated from crates/api by `cargo xtask docs`. Do not edit.

declare namespace Api {
  /** The fields of each tool's result, when its status is `ok`. */
  interface Replies {
    claim: Granted;
    release: Released;
    renew: Renewed;
    claims_list: LeasePage;
    status: StatusReply;
    claim_files: Granted;
    release_files: Released;
    claim_check: OneLease;
    claim_transfer: OneLease;
    claim_break: Broken;
    claims_log: LogPage;
    bmahs_devices: DevicesReply;
    bmahs_refresh: Refreshed;
    bmahs_describe: DescribeReply;
    bmahs_occupy: Occupied;
    bmahs_release: DevicesReleased;
    bmahs_call: CallReply;
    bmahs_screenshot: Worked;
    device_break: DevicesReleased;
    device_clear: Cleared;
    task_create: TaskReply;
    task_pull: Pulled;
    task_update: TaskReply;
    task_list: TaskPage;
    contract_publish: PublishedContract;
    contract_get: ContractReply;
    contract_list: ContractPage;
    notice_publish: NoticeReply;
    notice_list: NoticePage;
    decision_record: DecisionReply;
    decision_list: DecisionPage;
    memory_write: WrittenNote;
    memory_read: NoteReply;
    memory_search: FoundNotes;
    memory_delete: DeletedNote;
    message_send: SentMessage;
    message_list: MessagePage;
    guide: GuidePage;
    escalation_list: EscalationPage;
    escalation_answer: AnsweredEscalation;
    bridge_overview: OverviewReply;
    update_status: UpdatedStatus;
    send_message: SentMessage;
    read_messages: Messages;
    list_projects: ReachableProjects;
    conflicts_list: ConflictList;
    sequence_next: Numbered;
  }
  type Granted = {
    agent: string;
    claim_id: string | null;
    new_paths: Array<string>;
    new_paths_more?: number;
    new_locks?: Array<string>;
    new_locks_more?: number;
    renewed_paths: Array<string>;
    renewed_paths_more?: number;
    renewed_locks?: Array<string>;
    renewed_locks_more?: number;
    mode?: LeaseMode;
    expires_at: string;
    expires_in_secs: number;
    fence: number;
    chosen?: Array<string>;
    scope?: Scope;
  };
  type LeaseMode = "exclusive" | "shared";
  type Scope = "project" | "machine" | "tenant";
  type Blocked = {
    conflicts: Array<ConflictRow>;
    conflicts_more?: number;
    conflicts_truncated?: boolean;
    queued_behind?: Array<WaiterRow>;
    queued_behind_more?: number;
    deadlock?: Array<DeadlockRow>;
    deadlock_more?: number;
    position?: number;
    place_kept_until?: string;
  };
  type ConflictRow = {
    path: string;
    lock?: string;
    overlaps: string;
    owner: string;
    mode?: LeaseMode;
    reason: string;
    expires_at: string;
    expires_in_secs: number;
    last_seen: string;
    idle_secs: number;
    claim_id: string;
    checkout?: string;
    key_name?: string;
    editor?: string;
    machine?: string;
    branch?: string;
    conversation?: string;
    hook?: boolean;
  };
  type WaiterRow = {
    agent: string;
    paths: Array<string>;
    paths_more?: number;
    locks?: Array<string>;
    locks_more?: number;
    mode?: LeaseMode;
    reason: string;
    since: string;
    waited_secs: number;
    kept?: boolean;
    position?: number;
    key_name?: string;
    editor?: string;
    machine?: string;
    branch?: string;
    any_of?: Array<string>;
    any_of_more?: number;
    count?: number;
    slots?: number;
    scope?: Scope;
  };
  type DeadlockRow = {
    agent: string;
    path: string;
    lock?: string;
    held_by: string;
  };
  type Released = {
    agent: string;
    released: Array<string>;
    released_more?: number;
    released_locks?: Array<string>;
    released_locks_more?: number;
    count: number;
    not_held?: Array<string>;
    not_held_more?: number;
    not_held_locks?: Array<string>;
    not_held_locks_more?: number;
    still_held?: Array<string>;
    still_held_more?: number;
    still_held_truncated?: boolean;
  };
  type Unreleased = {
    not_held?: Array<string>;
    not_held_more?: number;
    not_held_locks?: Array<string>;
    not_held_locks_more?: number;
    still_held?: Array<string>;
    still_held_more?: number;
    still_held_truncated?: boolean;
  };
  type Renewed = {
    agent: string;
    count: number;
    expires_at: string;
    expires_in_secs: number;
  };
  type Empty = Record<string, unknown>;
  type LeasePage = {
    count: number;
    total: number;
    truncated: boolean;
    next_before?: string;
    claims: Array<LeaseRow>;
    held_by_others?: number;
    waiters: Array<WaiterRow>;
    waiters_more?: number;
  };
  type LeaseRow = {
    id: string;
    owner: string;
    paths: Array<string>;
    paths_more?: number;
    locks?: Array<string>;
    locks_more?: number;
    mode?: LeaseMode;
    exclusive_in_checkout?: boolean;
    reason: string;
    claimed_at: string;
    expires_at: string;
    expires_in_secs: number;
    ttl_secs: number;
    last_seen: string;
    fence: number;
    checkout?: string;
    key_name?: string;
    editor?: string;
    machine?: string;
    branch?: string;
    conversation?: string;
    hook?: boolean;
    slots?: Array<number>;
    scope?: Scope;
  };
  type StatusReply = {
    project: string;
    version: string;
    started_at: string;
    now: string;
    uptime_secs: number;
    seq: number;
    claims: number;
    paths: number;
    agents_active: number;
    waiting: number;
    persist_error: string | null;
    load_errors: Array<string>;
    waiters: Array<WaiterRow>;
    waiters_more?: number;
    agents?: Array<AgentRow>;
    agents_truncated?: boolean;
    lead_expires_at?: string;
    tasks_open: number;
    tasks_done: number;
    tasks_orphaned: number;
    contracts: number;
    notices: number;
    decisions: number;
    memory: number;
    messages_kept: number;
    needs_you: number;
    lead: string | null;
  };
  type AgentRow = {
    agent: string;
    paths_count: number;
    expires_at: string | null;
    tasks_in_progress: number;
  };
  type OneLease = {
    claim_id: string;
    owner: string;
    paths: Array<string>;
    paths_more?: number;
    locks?: Array<string>;
    locks_more?: number;
    mode?: LeaseMode;
    exclusive_in_checkout?: boolean;
    reason: string;
    claimed_at: string;
    expires_at: string;
    expires_in_secs: number;
    ttl_secs: number;
    last_seen: string;
    fence: number;
    checkout?: string;
    key_name?: string;
    editor?: string;
    machine?: string;
    branch?: string;
    conversation?: string;
    hook?: boolean;
    slots?: Array<number>;
    scope?: Scope;
    note?: string;
  };
  type Broken = {
    claim_id: string;
    owner: string;
    paths: Array<string>;
    paths_more?: number;
    locks?: Array<string>;
    locks_more?: number;
  };
  type LogPage = {
    count: number;
    truncated: boolean;
    next_before?: string;
    entries: Array<LogEntry>;
  };
  type LogEntry = {
    seq: number;
    at: string;
    event: string;
    agent: string;
    paths: Array<string>;
    paths_more?: number;
    locks?: Array<string>;
    locks_more?: number;
    mode?: LeaseMode;
    reason: string;
    claim_id?: string;
    fence?: number;
    by?: string;
    why?: string;
    waited_ms?: number;
    key_name?: string;
    editor?: string;
    machine?: string;
    branch?: string;
  };
  type DevicesReply = DevicePage | TypedTools;
  type DevicePage = {
    ok: boolean;
    count: number;
    total: number;
    next_after?: string;
    devices: Array<DeviceRow>;
    untrusted: string;
    relays?: Array<RelayRow>;
    relays_more?: number;
    note?: string;
  };
  type DeviceRow = {
    id: string;
    name: string;
    type: string;
    summary: string;
    service: string;
    model: string;
    protocol: string;
    occupancy: Occupancy;
    state: string;
    online: boolean;
    busy: boolean;
    holder: string | null;
    until: number | null;
    occupied_by_gateway: boolean;
    id_conflict: boolean;
    source: string;
    relay: string;
    tool_names: Array<string>;
    hint: string;
    expires_at?: string;
    expires_in_secs?: number;
    fence?: number;
    condition?: Condition;
    quarantine?: string;
    queue?: Array<WaiterRow>;
    queue_more?: number;
  };
  type Occupancy = "exclusive" | "last-wins";
  type Condition = "ready" | "resetting" | "quarantined";
  type RelayRow = {
    id: string;
    connected: boolean;
  };
  type TypedTools = {
    ok: boolean;
    tools: Array<TypedTool>;
  };
  type TypedTool = {
    tool: ToolListing;
    device: string;
    action: string;
  };
  type ToolListing = {
    name: string;
    description: string;
    inputSchema: unknown;
    annotations: ToolHints;
  };
  type ToolHints = {
    readOnlyHint: boolean;
    openWorldHint: boolean;
  };
  type DeviceRefusal = {
    ok: boolean;
    code: string;
    error: string;
    retryable: boolean;
    holder?: string;
    until?: number;
    candidates?: Array<string>;
    from_device?: Array<string>;
    device?: string;
    action?: string;
    coerced?: Array<Coercion>;
    conflicts?: Array<ConflictRow>;
    conflicts_more?: number;
    conflicts_truncated?: boolean;
    queued_behind?: Array<WaiterRow>;
    queued_behind_more?: number;
    deadlock?: Array<DeadlockRow>;
    deadlock_more?: number;
    position?: number;
    place_kept_until?: string;
  };
  type Coercion = {
    arg: string;
    from: unknown;
    to: unknown;
  };
  type Refreshed = {
    ok: boolean;
    count: number;
    total: number;
    next_after?: string;
    devices: Array<DeviceRow>;
    untrusted: string;
    relays?: Array<RelayRow>;
    relays_more?: number;
    note?: string;
    refreshed: number;
    refresh_failures: number;
  };
  type DescribeReply = Worked | DevicePage;
  type Worked = {
    ok: boolean;
    device: string;
    action: string;
    from_device: Array<string>;
    image?: string;
    coerced?: Array<Coercion>;
    until?: number;
    expires_at?: string;
    expires_in_secs?: number;
  };
  type Occupied = {
    ok: boolean;
    action: string;
    device?: string;
    occupied: Array<string>;
    holder: string;
    busy: boolean;
    until: number;
    expires_at: string;
    expires_in_secs: number;
    fence: number;
    cap_in_secs?: number;
    address?: string;
    addresses?: Record<string, unknown>;
  };
  type DevicesReleased = {
    ok: boolean;
    action: string;
    released: Array<string>;
    released_more?: number;
  };
  type CallReply = Worked | Occupied | DevicesReleased;
  type Cleared = {
    ok: boolean;
    device: string;
  };
  type TaskReply = {
    task: Task;
  };
  type Task = {
    id: string;
    title: string;
    description: string;
    priority: number;
    depends_on: Array<string>;
    paths: Array<string>;
    created_by: string;
    created_at: string;
    updated_at: string;
    notes: Array<TaskNote>;
    notes_dropped?: number;
    status: TaskStatus;
    owner?: string;
    reason?: string;
    by?: string;
    branch?: string;
    commit?: string;
  };
  type TaskNote = {
    at: string;
    by: string;
    text: string;
  };
  type TaskStatus = "todo" | "in_progress" | "blocked" | "done" | "cancelled";
  type LeadOnly = {
    lead: string;
  };
  type Pulled = {
    agent?: string;
    claim_id?: string;
    new_paths?: Array<string>;
    new_paths_more?: number;
    new_locks?: Array<string>;
    new_locks_more?: number;
    renewed_paths?: Array<string>;
    renewed_paths_more?: number;
    renewed_locks?: Array<string>;
    renewed_locks_more?: number;
    mode?: LeaseMode;
    expires_at?: string;
    expires_in_secs?: number;
    fence?: number;
    chosen?: Array<string>;
    scope?: Scope;
    task: Task;
    waiting_on?: Array<BusyPath>;
    waiting_on_more?: number;
    builds_on?: Array<Dependency>;
    builds_on_more?: number;
  };
  type BusyPath = {
    path: string;
    owner: string;
  };
  type Dependency = {
    id: string;
    title: string;
    by: string | null;
    branch: string | null;
    commit: string | null;
    in_your_copy?: boolean;
  };
  type TaskRefusal = LeadOnly | {
    owner: string;
    since: string;
  } | {
    unfinished: Array<string>;
  };
  type TaskPage = {
    count: number;
    total: number;
    truncated: boolean;
    next_before?: string;
    tasks: Array<Task>;
  };
  type PublishedContract = {
    contract: Contract;
    previous_version: number | null;
    notice_id: string | null;
    note?: string;
  };
  type Contract = {
    id: string;
    name: string;
    kind: string;
    consumers: Array<string>;
    current: ContractVersion;
    history: Array<ContractVersion>;
    history_dropped?: number;
  };
  type ContractVersion = {
    version: number;
    shape: unknown;
    notes: string;
    published_by: string;
    published_at: string;
  };
  type ContractRefusal = LeadOnly | {
    current_version: number;
    published_by: string | null;
  };
  type ContractReply = {
    contract: Contract;
  };
  type ContractPage = {
    count: number;
    total: number;
    truncated: boolean;
    next_before?: string;
    contracts: Array<Contract>;
  };
  type NoticeReply = {
    notice: Notice;
  };
  type Notice = {
    id: string;
    kind: string;
    summary: string;
    from: string | null;
    to: string | null;
    affected_paths: Array<string>;
    contract_id: string | null;
    published_by: string;
    published_at: string;
  };
  type NoticePage = {
    count: number;
    total: number;
    truncated: boolean;
    next_before?: string;
    notices: Array<Notice>;
  };
  type DecisionReply = {
    decision: Decision;
  };
  type Decision = {
    id: string;
    permalink: string;
    title: string;
    decision: string;
    rationale: string;
    alternatives: Array<string>;
    affects_paths: Array<string>;
    recorded_by: string;
    recorded_at: string;
  };
  type DecisionPage = {
    count: number;
    total: number;
    truncated: boolean;
    next_before?: string;
    decisions: Array<Decision>;
  };
  type WrittenNote = {
    created: boolean;
    note: WholeNote;
  };
  type WholeNote = {
    id: string;
    permalink: string;
    title: string;
    kind: string;
    body: string;
    paths: Array<string>;
    tags: Array<string>;
    author: string;
    updated_by: string;
    created_at: string;
    updated_at: string;
    file_updated_at?: string;
    observations: Array<Observation>;
    relations: Array<Relation>;
  };
  type Observation = {
    category: string;
    content: string;
    tags: Array<string>;
  };
  type Relation = {
    kind: string;
    target: string;
  };
  type NoteChanged = {
    permalink: string;
    updated_at: string;
  };
  type NoteReply = {
    note: WholeNote;
    related: Array<NoteDigest>;
    related_truncated?: boolean;
  };
  type NoteDigest = {
    permalink: string;
    title: string;
    kind: string;
    paths: Array<string>;
    paths_more?: number;
    tags: Array<string>;
    updated_at: string;
    excerpt: string;
  };
  type FoundNotes = {
    count: number;
    total?: number;
    truncated: boolean;
    next_before?: string;
    notes: Array<FoundNote>;
  };
  type FoundNote = {
    permalink: string;
    title: string;
    kind: string;
    paths: Array<string>;
    paths_more?: number;
    tags: Array<string>;
    updated_at: string;
    excerpt: string;
    score: number;
  };
  type DeletedNote = {
    removed: NoteDigest;
  };
  type SentMessage = {
    message: Message;
    note?: string;
  };
  type Message = {
    id: string;
    from: string;
    to: string;
    text: string;
    reply_to: string | null;
    paths: Array<string>;
    at: string;
    audience?: Array<string>;
  };
  type UnknownRecipient = {
    active: Array<string>;
  };
  type MessagePage = {
    count: number;
    total: number;
    truncated: boolean;
    next_before?: string;
    messages: Array<Message>;
  };
  type GuidePage = ({
    topic: string;
    message: string;
  }) & ({
    purpose: string;
    loop: Array<string>;
    rules: Array<string>;
    tools: ToolsByTopic;
    topics: Array<string>;
  } | {
    summary: string;
    tools: Array<ToolAdvice>;
    rules: Array<string>;
  });
  type ToolsByTopic = Record<string, unknown>;
  type ToolAdvice = {
    tool: string;
    when: string;
  };
  type EscalationPage = {
    count: number;
    total: number;
    truncated: boolean;
    next_before?: string;
    items: Array<EscalationRow>;
    lead: string | null;
  };
  type EscalationRow = {
    id: string;
    at: string;
    waited_secs: number;
    agent: string;
    trigger: string;
    task: string | null;
    text: string;
    paths: Array<string>;
    tag: string | null;
    route: string;
    outcome: string | null;
  };
  type AnsweredEscalation = {
    answered: PersonsAnswer;
  };
  type PersonsAnswer = {
    id: string;
    reply: string | null;
  };
  type OverviewReply = {
    count: number;
    total?: number;
    messages: Array<Message>;
    messages_more?: number;
    statuses: Array<StatusRow>;
    statuses_more?: number;
    claims: Array<LeaseRow>;
    claims_total: number;
  };
  type StatusRow = {
    agent: string;
    task: string;
    progress: string;
    blockers: string;
    next_step: string;
    updated_at: string;
  };
  type UpdatedStatus = {
    agent: string;
    unread: number;
  };
  type Messages = {
    count: number;
    total?: number;
    messages: Array<Message>;
    messages_more?: number;
  };
  type ReachableProjects = {
    projects: Array<ProjectRow>;
    projects_more?: number;
  };
  type ProjectRow = {
    name: string;
    created_at: string;
    active_at: string;
  };
  type ConflictList = {
    conflicts: Array<BranchConflict>;
    conflicts_more?: number;
    overlaps: Array<BranchConflict>;
    overlaps_more?: number;
    branches?: Array<BranchRow>;
    hot_files?: Array<HotFile>;
    truncated?: boolean;
    note?: string;
  };
  type BranchConflict = {
    path: string;
    kind: string;
    agent: string;
    branch: string;
    lines: Array<Array<number>>;
    checkout?: string;
    side?: BranchSide;
    diff?: string;
  };
  type BranchSide = {
    checkout: string;
    agent: string;
    branch: string;
  };
  type BranchRow = {
    checkout: string;
    agent: string;
    key_name?: string;
    editor?: string;
    machine?: string;
    branch?: string;
    files: number;
    truncated?: boolean;
    reported_at: string;
  };
  type HotFile = {
    path: string;
    pairs: number;
  };
  type Numbered = {
    name: string;
    number: number;
  };
  type TenantList = {
    tenants: Array<TenantRow>;
  };
  type TenantRow = {
    name: string;
    id: string;
    created_at: string;
  };
  type TenantCreated = {
    id: string;
    name: string;
    tenant: TenantDetails;
  };
  type TenantDetails = {
    id: string;
    name: string;
    location: string | null;
    quotas: Quotas;
  };
  type Quotas = {
    projects: number;
    keys: number;
    calls_per_minute: number;
  };
  type TenantDeleted = {
    id: string;
    remaining: number;
  };
  type TenantAndKey = {
    tenant: TenantDetails;
    key: OwnKey;
    now: string;
  };
  type OwnKey = {
    id: string;
    name: string;
    role: Role;
    projects: Array<string>;
  };
  type Role = "admin" | "agent" | "relay" | "viewer";
  type KeyList = {
    keys: Array<KeyRow>;
  };
  type KeyRow = {
    id: string;
    name: string;
    role: Role;
    projects: Array<string>;
    created_at: string;
    expires_at: string | null;
    revoked_at: string | null;
    grant?: GrantRow;
  };
  type GrantRow = {
    client: string;
    maker: string;
    devices: boolean;
  };
  type IssuedKey = {
    id: string;
    name: string;
    role: Role;
    projects: Array<string>;
    created_at: string;
    expires_at: string | null;
    revoked_at: string | null;
    grant?: GrantRow;
    key: string;
  };
  type ProjectList = {
    projects: Array<ProjectRow>;
    truncated: boolean;
  };
  type ProjectDeleted = {
    project: string;
  };
  type FleetDeleted = Record<string, unknown>;
  type UsageByDay = {
    days: Array<DayOfUsage>;
  };
  type DayOfUsage = {
    day: string;
    calls: number;
    refused: number;
  };
  type SignInCode = {
    code: string;
    expires_at: string;
  };
  type SocketTicket = {
    ticket: string;
    expires_at: string;
  };
  type Invite = {
    code: string;
    role: Role;
    expires_at: string;
  };
  type KeyReleased = {
    leases: number;
    next: string | null;
  };
  type GrantPreview = {
    client: string;
    client_host: string | null;
    destination: string;
    is_local: boolean;
    refusal: string;
  };
  type GrantRedirect = {
    redirect: string;
  };
  type SignedIn = {
    token: string;
    expires_at: string;
  };
  type TenantPage = {
    records: TenantRecords;
    projects: Array<string>;
    next: string | null;
  };
  type TenantRecords = {
    settings: TenantDetails | null;
    signatures: Array<string>;
    usage: Array<Array<number>>;
    keys: Array<KeyRecord>;
  };
  type KeyRecord = {
    id: string;
    name: string;
    role: Role;
    projects: Array<string>;
    created_at: number;
    expires_at: number | null;
    revoked_at: number | null;
    hash: string;
  };
  type TenantRestored = {
    keys: Array<KeyRow>;
    left_out: Array<string>;
    lacks_secret: boolean;
  };
}
