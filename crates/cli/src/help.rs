//! `leasehold --help`: the commands by job, and examples of the common ones.

use clap::{Command, CommandFactory};

use crate::arguments::Arguments;
use crate::terminal::HEADING;

const GROUPS: &[(&str, &[&str])] = &[
    (
        "Start here",
        &["demo", "init", "doctor", "status", "dashboard"],
    ),
    ("Take turns", &["claim", "release", "run", "claims", "next"]),
    (
        "Keep work safe",
        &["conflicts", "stale", "snapshots", "restore"],
    ),
    (
        "Look after leases",
        &["log", "watch", "renew", "check", "transfer", "break"],
    ),
    (
        "Tasks, questions and notes",
        &[
            "tasks",
            "task",
            "questions",
            "answer",
            "send",
            "messages",
            "notes",
            "note",
        ],
    ),
    ("Devices and services", &["devices", "device", "relay"]),
    (
        "Work as a team",
        &["invite", "join", "login", "logout", "info"],
    ),
    (
        "Run a server",
        &["serve", "stop", "bundle", "admin", "export", "import"],
    ),
    (
        "For editors and scripts",
        &["mcp", "hook", "guard", "call", "completions"],
    ),
];

const EXAMPLES: &[(&str, &[&str])] = &[
    (
        "init",
        &[
            "init",
            "init claude codex --dry-run",
            "init --server https://leasehold.example.com",
        ],
    ),
    (
        "claim",
        &[
            "claim src/cart.rs -m 'add discounts'",
            "claim src docs --ttl 30m --wait=5m",
            "claim --lock staging --scope tenant",
        ],
    ),
    ("release", &["release", "release src/cart.rs"]),
    (
        "run",
        &[
            "run --lock db -- ./migrate.sh",
            "run --pool ports -- npm run dev",
            "run --device board --wait 10m -- ./flash.sh",
        ],
    ),
    ("claims", &["claims", "claims src --json"]),
    ("next", &["next migrations"]),
    (
        "conflicts",
        &["conflicts --diff", "conflicts --base origin/main"],
    ),
    (
        "restore",
        &["restore src/cart.rs", "restore --from 4be1f09a2c"],
    ),
    ("break", &["break 583edfde -m 'its editor has crashed'"]),
    ("invite", &["invite --name ana", "invite --role viewer"]),
    (
        "relay",
        &["relay", "relay --config relay.toml --no-discovery"],
    ),
    (
        "call",
        &[r#"call claim '{"paths": ["src"], "wait_secs": 30}'"#],
    ),
];

/// The grammar, with its help.
pub fn command() -> Command {
    let plain = Arguments::command();
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}{HEADING}Options:{HEADING:#}\n{{options}}{{after-help}}",
        groups(&plain)
    );
    plain.help_template(template).mut_subcommands(with_examples)
}

fn groups(command: &Command) -> String {
    let mut text = String::new();
    for (job, names) in GROUPS {
        text += &format!("{HEADING}{job}:{HEADING:#}\n");
        for name in *names {
            let about = command.find_subcommand(name).and_then(Command::get_about);
            text += &format!("  {name:<12} {}\n", about.cloned().unwrap_or_default());
        }
        text += "\n";
    }
    text
}

fn with_examples(command: Command) -> Command {
    let Some((_, lines)) = EXAMPLES
        .iter()
        .find(|(name, _)| *name == command.get_name())
    else {
        return command;
    };
    let mut text = format!("{HEADING}Examples:{HEADING:#}");
    text.extend(lines.iter().map(|line| format!("\n  leasehold {line}")));
    text.extend(command.get_after_help().map(|own| format!("\n\n{own}")));
    command.after_help(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_is_in_one_group() {
        let command = command();
        let shown = command.get_subcommands().filter(|it| !it.is_hide_set());
        let mut shown = Vec::from_iter(shown.map(Command::get_name));
        let mut grouped =
            Vec::from_iter(GROUPS.iter().flat_map(|(_, names)| names.iter().copied()));
        shown.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(shown, grouped);
    }

    #[test]
    fn each_example_is_accepted() {
        for line in EXAMPLES.iter().flat_map(|(_, lines)| *lines) {
            let words = shlex::split(&format!("leasehold {line}")).unwrap();
            assert!(command().try_get_matches_from(words).is_ok(), "{line}");
        }
    }
}
