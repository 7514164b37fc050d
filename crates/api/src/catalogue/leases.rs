//! The tools for leases on files, symbols and locks.

use super::{Effect, Kind, Output, Param, Set, Tool, ToolId, optional, required, unlisted};

const GRANT: &[(&str, Output)] = &[
    ("new_paths", Output::Texts),
    ("renewed_paths", Output::Texts),
    ("expires_at", Output::Text),
    ("fence", Output::Integer),
    ("conflicts", Output::Rows),
];
const RELEASED: &[(&str, Output)] = &[("released", Output::Texts)];
const LEASE: &[(&str, Output)] = &[
    ("owner", Output::Text),
    ("fence", Output::Integer),
    ("expires_at", Output::Text),
];

const CLAIM_ID: Param = required(
    "claim_id",
    Kind::Name,
    "The id from `claim` or `claims_list`.",
);
pub(super) const LIMIT: Param = optional("limit", Kind::Integer, "Rows a page, 1-200. Default 20.");
pub(super) const BEFORE: Param = optional(
    "before",
    Kind::Text,
    "`next_before` of the last page, or a time.",
);

pub(super) const TOOLS: &[Tool] = &[
    Tool {
        id: ToolId::Claim,
        name: "claim",
        title: "Claim paths",
        set: Set::Claims,
        effect: Effect::Write,
        description: "Lease files, directories, symbols or named locks before you change them; all or nothing. \
            Claiming what you hold renews it. To look without taking, use `claims_list`. Returns `ok` with \
            `claim_id`, `fence` and `expires_at`, or `conflict` with each holder, reason and expiry: then do not edit.",
        own_params: &[
            optional(
                "paths",
                Kind::Paths,
                "Relative to the repository root: `src/a.rs`, `src` (all in it), `.` (everything), \
                 `src/a.rs#Type::method`, `**/*.sql`. Give these, `locks` or both.",
            ),
            optional(
                "reason",
                Kind::Text,
                "What you are doing; shown to agents that you block.",
            ),
            optional(
                "ttl_secs",
                Kind::Integer,
                "Lease length, 1-86400. Default 600.",
            ),
            optional(
                "wait_secs",
                Kind::Integer,
                "Queue this long if blocked, first come first served. 0-120, default 0.",
            ),
            optional(
                "keep_place",
                Kind::Flag,
                "If the wait runs out, keep your place for 60 s; repeat the claim to resume.",
            ),
            optional(
                "mode",
                Kind::Choice(&["exclusive", "shared"]),
                "`shared` admits other shared holders. Default `exclusive`.",
            ),
            optional(
                "locks",
                Kind::Names,
                "Names of things that are not files, such as `db-migrations`.",
            ),
            unlisted(
                "brief",
                Kind::Flag,
                "`false` leaves out what the board has on these paths.",
            ),
        ],
        output: GRANT,
    },
    Tool {
        id: ToolId::Release,
        name: "release",
        title: "Release paths",
        set: Set::Claims,
        effect: Effect::Write,
        description: "Give up your leases as soon as you are done, so that waiters go on. Name paths exactly as \
            claimed (a file does not stand for an anchor in it), or name nothing to release all; `claims_list` shows \
            what you hold. Returns `released`, or `not_found` if one is not yours: then nothing is released.",
        own_params: &[
            optional(
                "paths",
                Kind::Paths,
                "Leave out, with `locks`, to release everything.",
            ),
            optional("locks", Kind::Names, "Named locks to release."),
        ],
        output: RELEASED,
    },
    Tool {
        id: ToolId::Renew,
        name: "renew",
        title: "Renew leases",
        set: Set::Claims,
        effect: Effect::Write,
        description: "Restart the clock of all your leases. Use it during long work, or when a result has `expiring`; \
            to change a lease's length, `claim` it again. Returns `count` and the latest `expires_at`, or \
            `not_found` if you hold none.",
        own_params: &[],
        output: &[("count", Output::Integer), ("expires_at", Output::Text)],
    },
    Tool {
        id: ToolId::ClaimsList,
        name: "claims_list",
        title: "List leases",
        set: Set::Claims,
        effect: Effect::Read,
        description: "See who holds and who waits for what, to plan around others. It reserves nothing: `claim` does. \
            Returns `claims` (yours, plus any that overlap `path`; or everyone's with `all`), newest first, and `waiters`.",
        own_params: &[
            optional(
                "path",
                Kind::Path,
                "Leases that overlap this path or pattern.",
            ),
            optional("all", Kind::Flag, "Everyone's leases, narrowed by `path`."),
            LIMIT,
            BEFORE,
        ],
        output: &[
            ("claims", Output::Rows),
            ("total", Output::Integer),
            ("truncated", Output::Flag),
            ("waiters", Output::Rows),
        ],
    },
    Tool {
        id: ToolId::Status,
        name: "status",
        title: "Project status",
        set: Set::Claims,
        effect: Effect::Read,
        description: "Check that the service answers, and how busy the project is. For the leases themselves use \
            `claims_list`. Returns the project, the version, counts of leases and active agents, and `waiters`.",
        own_params: &[optional(
            "verbose",
            Kind::Flag,
            "Also list the active agents.",
        )],
        output: &[
            ("claims", Output::Integer),
            ("agents_active", Output::Integer),
            ("waiters", Output::Rows),
        ],
    },
    Tool {
        id: ToolId::ClaimFiles,
        name: "claim_files",
        title: "Claim files",
        set: Set::Files,
        effect: Effect::Write,
        description: "Lease files for a fixed time before you edit them; if any is taken, none is claimed. The same \
            leases as `claim`, which can also wait and is renewed by activity; this one is renewed only by claiming \
            again or `renew`. Returns `ok` with `expires_at`, or `conflict` with each holder, note and expiry.",
        own_params: &[
            required(
                "files",
                Kind::Paths,
                "Paths relative to the repository root, or absolute.",
            ),
            optional(
                "note",
                Kind::Text,
                "What you are doing; shown to agents that you block.",
            ),
            optional(
                "ttl_minutes",
                Kind::Integer,
                "Lease length. Default 60, at most 1440.",
            ),
        ],
        output: GRANT,
    },
    Tool {
        id: ToolId::ReleaseFiles,
        name: "release_files",
        title: "Release files",
        set: Set::Files,
        effect: Effect::Write,
        description: "Give up files when you are done with them. Unlike `release`, it passes over those that you do \
            not hold. Returns `released`, `count` and any `not_held`.",
        own_params: &[optional(
            "files",
            Kind::Paths,
            "Leave out, or give none, to release all of yours.",
        )],
        output: RELEASED,
    },
    Tool {
        id: ToolId::ClaimCheck,
        name: "claim_check",
        title: "Check a lease",
        set: Set::Advanced,
        effect: Effect::Read,
        description: "Verify one lease just before a step that cannot be undone, such as a deploy. To find leases by \
            path use `claims_list`. Returns `ok` with its `owner`, `fence` and `expires_at`; `not_found` if it has \
            ended; `conflict` if its fence is not the one given.",
        own_params: &[
            CLAIM_ID,
            optional(
                "fence",
                Kind::Integer,
                "The fence that you were granted. A transfer changes it.",
            ),
        ],
        output: LEASE,
    },
    Tool {
        id: ToolId::ClaimTransfer,
        name: "claim_transfer",
        title: "Hand over a lease",
        set: Set::Advanced,
        effect: Effect::Write,
        description: "Hand one of your leases to another agent with no gap in which a waiter could take it. To give \
            it to whoever is next, use `release`. Returns the new `owner`, `fence` and `expires_at`, or `conflict` if \
            another lease of yours overlaps it.",
        own_params: &[
            CLAIM_ID,
            required(
                "to",
                Kind::Name,
                "The agent that takes it, as `name` or `name@key-name`.",
            ),
        ],
        output: LEASE,
    },
    Tool {
        id: ToolId::ClaimBreak,
        name: "claim_break",
        title: "Break a lease",
        set: Set::Advanced,
        effect: Effect::Admin,
        description: "End another agent's lease, when it is dead or stuck. Needs an admin key; for your own leases use \
            `release`. It is recorded, and the holder is told. Returns the `owner` and `paths`, or `not_found`.",
        own_params: &[
            CLAIM_ID,
            required("reason", Kind::Name, "Why; shown to the holder."),
        ],
        output: &[("owner", Output::Text), ("paths", Output::Texts)],
    },
    Tool {
        id: ToolId::ClaimsLog,
        name: "claims_log",
        title: "Lease history",
        set: Set::Advanced,
        effect: Effect::Read,
        description: "See who held, waited for or lost what, and when. For live leases use `claims_list`. Returns \
            `entries`, newest first, from the project's last 10,000.",
        own_params: &[
            optional(
                "path",
                Kind::Path,
                "Entries that overlap this path or pattern.",
            ),
            optional("owner", Kind::Text, "Entries of this agent."),
            LIMIT,
            BEFORE,
        ],
        output: &[("entries", Output::Rows), ("truncated", Output::Flag)],
    },
];
