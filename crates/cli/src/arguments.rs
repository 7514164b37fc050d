//! The command line's grammar.

use std::path::PathBuf;

use clap::{Args, FromArgMatches, Parser, Subcommand};
use leasehold_api::catalogue::{CommonArgs, ToolSets};
use leasehold_api::lists::PageArgs;
use leasehold_api::scopes::Scope;
use leasehold_protect::editors::Editor;

const EXIT_CODES: &str = "\
Exit codes: 0 ok, 1 conflict, 2 invalid, 3 not found, 4 denied, 5 unavailable, 130 cancelled.
Paths are relative to the working directory, except in the JSON of `call`.
`leasehold COMMAND --help` has a command's flags, and examples.";

/// Atomic, expiring leases on files, symbols and locks, for AI agents that work side by side.
#[derive(Parser)]
#[command(name = "leasehold", version, after_help = EXIT_CODES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Act as this agent [default: LEASEHOLD_AGENT, else a name for this user and checkout]
    #[arg(long, global = true, value_name = "NAME")]
    pub agent: Option<String>,
}

impl Arguments {
    /// Reads the process's arguments, or exits with help or an error.
    pub fn read() -> Self {
        Self::from_arg_matches(&crate::help::command().get_matches())
            .unwrap_or_else(|error| error.exit())
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Set up this checkout's editors and its commit guard
    Init(crate::init::Options),
    /// Check the setup, and say how to mend it
    Doctor {
        /// Test the server itself, in a scratch project: alarms, hibernation, an abandoned wait and a slow reply
        #[arg(long)]
        server: bool,
    },
    /// Serve the tools to an editor, as MCP over stdio
    Mcp {
        /// Sets to list: claims, files, numbers, devices, board, team, advanced or all
        #[arg(
            long,
            value_name = "SET,...",
            default_value = "",
            hide_default_value = true,
            value_parser = tool_sets
        )]
        tools: ToolSets,
    },
    /// Lease files, folders, locks or members of a pool; all or nothing
    Claim(crate::leases::ClaimOptions),
    /// Give up leases; with no names, all of yours
    Release {
        /// Exactly as claimed
        paths: Vec<String>,
        /// A named lock
        #[arg(long = "lock", value_name = "NAME")]
        locks: Vec<String>,
        #[command(flatten)]
        within: Within,
    },
    /// Restart the clock of all your leases
    Renew,
    /// Print a number that nobody else gets, as for a migration
    Next(crate::numbers::Options),
    /// Show who holds and who waits for what
    Claims {
        /// Only your own leases, and those on PATH
        #[arg(long)]
        mine: bool,
        #[command(flatten)]
        filter: Filter,
    },
    /// Show the history, newest first
    Log {
        /// Only this agent's entries
        #[arg(long, value_name = "NAME")]
        owner: Option<String>,
        #[command(flatten)]
        filter: Filter,
    },
    /// Show who works on what, what conflicts, and what to do next
    Status,
    /// Print each event as it happens
    Watch,
    /// Hold a lease for as long as a command runs
    #[command(after_help = crate::run::HELP)]
    Run(crate::run::Options),
    /// Verify that a lease is live
    Check {
        /// From `claim` or `claims`; its first 8 digits are enough
        claim_id: String,
        /// Also require this fence
        #[arg(long)]
        fence: Option<u64>,
    },
    /// Hand one of your leases to another agent
    Transfer {
        /// From `claim` or `claims`; its first 8 digits are enough
        claim_id: String,
        /// The agent that takes it
        to: String,
    },
    /// End anyone's lease, with the admin key
    Break {
        /// From `claims`; its first 8 digits are enough
        claim_id: String,
        /// Shown to the holder
        #[arg(long, short = 'm')]
        reason: String,
        /// Only under this fence, and so not after a transfer
        #[arg(long)]
        fence: Option<u64>,
    },
    /// Claim what an editor is about to change; `init` registers it
    Hook {
        #[arg(help = format!("{}; its payload comes on stdin", Editor::choices()))]
        editor: Editor,
        /// Whose settings run it: project, user or plugin. The last two act only where you have run `init`
        #[arg(long, default_value_t)]
        scope: leasehold_protect::setup::Scope,
    },
    /// Renew what a hook holds for a command, while that runs
    #[command(hide = true)]
    Keep { note: PathBuf },
    /// Refuse a commit that touches what others hold; `init` registers it
    Guard {
        /// Only warn
        #[arg(long)]
        warn: bool,
        /// The exit code of a refusal
        #[arg(
            long,
            value_name = "CODE",
            default_value_t = 1,
            value_parser = clap::value_parser!(u8).range(1..)
        )]
        refusal_code: u8,
    },
    /// List others' changes that this copy lacks
    Stale {
        /// [default: the whole project]
        #[arg(required_if_eq("dismiss", "true"))]
        paths: Vec<String>,
        /// Forget the changes to these paths as abandoned, for every checkout
        #[arg(long)]
        dismiss: bool,
    },
    /// List where branches will conflict; exits with 1 if they will
    Conflicts(crate::conflicts::Options),
    /// List the saved versions of uncommitted files, newest first
    Snapshots(crate::snapshots::Options),
    /// Bring back saved versions of files
    Restore(crate::restore::Options),
    #[command(flatten)]
    Board(crate::board::Command),
    /// List the devices that relays can reach
    Devices {
        /// Only this type
        #[arg(long = "type", value_name = "TYPE")]
        kind: Option<String>,
        /// Make the relays search first
        #[arg(long)]
        refresh: bool,
    },
    /// Lease, drive or simulate a device
    #[command(subcommand)]
    Device(crate::device::Command),
    /// Connect the devices and services on this network to the server
    Relay(crate::relay::Options),
    /// Call any tool, and print its result as JSON
    Call {
        /// The tool's name
        tool: String,
        /// Its arguments as a JSON object, or - to read them from stdin
        #[arg(value_name = "JSON", default_value = "{}")]
        arguments: String,
    },
    /// Show the server and project in use
    Info,
    /// Run the local server in the foreground
    Serve {
        /// Listen here, to host a team; put TLS in front of it
        #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
        host: std::net::IpAddr,
        /// [default: the last one used, else any free one]
        #[arg(long)]
        port: Option<u16>,
    },
    /// Stop the local server; leases stay stored
    Stop,
    /// Open the dashboard, signed in
    Dashboard {
        /// Only print the link
        #[arg(long)]
        no_open: bool,
    },
    /// Make a link with which one teammate joins this server
    Invite(crate::team::InviteOptions),
    /// Join a team with an invitation's link, and set this checkout up
    Join(crate::team::JoinOptions),
    /// Store a key for a server, read from LEASEHOLD_KEY, stdin or a prompt
    Login(crate::admin::LoginOptions),
    /// Forget a stored key
    Logout {
        /// [default: the server that is in use here]
        url: Option<String>,
    },
    /// Manage tenants, keys, projects and backups
    Admin(crate::admin::Admin),
    /// Back up a project, or with --move freeze it and take its leases too
    Export(crate::backup::ExportOptions),
    /// Load an export, or with `tirith DIR` merge in a .tirith folder
    Import(crate::backup::ImportOptions),
    /// Write the Worker into a folder that `wrangler deploy` takes
    Bundle {
        /// Made if it is missing
        dir: PathBuf,
    },
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Watch Leasehold keep two agents apart, in a scratch repository
    Demo,
}

#[derive(Args)]
pub struct Filter {
    /// Only what overlaps this path or pattern
    pub path: Option<String>,
    #[command(flatten)]
    pub page: Page,
    #[command(flatten)]
    pub within: Within,
}

#[derive(Args, Clone, Copy)]
pub struct Within {
    /// Whose locks: the project's, this machine's or the tenant's
    #[arg(long, value_name = "project|machine|tenant")]
    pub scope: Option<Scope>,
}

impl From<Within> for CommonArgs {
    fn from(Within { scope }: Within) -> Self {
        Self {
            scope,
            ..Self::default()
        }
    }
}

#[derive(Args)]
pub struct Page {
    /// Rows to show, at most 200
    #[arg(
        long,
        short = 'n',
        default_value_t = 50,
        value_parser = clap::value_parser!(u64).range(1..=200)
    )]
    limit: u64,
    /// Continue from this cursor or time
    #[arg(long, value_name = "CURSOR")]
    before: Option<String>,
}

impl From<Page> for PageArgs {
    fn from(page: Page) -> Self {
        Self {
            limit: Some(integer(page.limit)),
            before: page.before,
        }
    }
}

/// A number as a tool takes it. One that is too large still meets its argument's own limit.
pub fn integer(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

pub(crate) fn tool_sets(list: &str) -> Result<ToolSets, String> {
    list.parse()
        .map_err(|invalid: leasehold_api::Invalid| invalid.problem)
}
