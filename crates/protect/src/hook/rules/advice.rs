//! What an agent is told when a command cannot have what its rule asks for.

use leasehold_api::Outcome;
use leasehold_api::arguments::to_object;
use leasehold_api::leases::{Blocked, ClaimArgs};
use leasehold_api::scopes::Scope;
use leasehold_api::text::{Part, printable, quoted};
use leasehold_client::checkout::Takes;

use super::Need;

fn rule(need: &Need) -> String {
    let kind = match need.takes {
        Takes::Pool(_) => "pool",
        Takes::Lock { .. } => "lock",
    };
    let name = quoted(need.takes.name());
    format!("Here {} needs the {kind} {name}", quoted(&need.pattern))
}

fn quote(word: &str) -> String {
    printable(&shlex::try_quote(word).unwrap_or_default())
}

/// The words that make a command wait its turn.
fn run_prefix(need: &Need) -> String {
    let flags = match &need.takes {
        Takes::Pool(name) => format!("--pool {}", quote(name)),
        Takes::Lock { name, slots, scope } => {
            let slots = slots.map(|slots| format!(" --slots {slots}"));
            let scope = (*scope != Scope::Project).then(|| format!(" --scope {}", scope.name()));
            let [slots, scope] = [slots, scope].map(Option::unwrap_or_default);
            format!("--lock={}{slots}{scope}", quote(name))
        }
    };
    format!("`leasehold run {flags} --`")
}

pub(super) fn busy(need: &Need, refusal: &Outcome) -> String {
    let mut args = to_object(&ClaimArgs {
        // Many clients cut a call after 60 s.
        wait_secs: Some(45),
        keep_place: Some(true),
        ..need.claim()
    });
    if need.scope() != Scope::Project && !args.contains_key("pool") {
        args.insert("scope".to_owned(), need.scope().name().into());
    }
    let mut lines = vec![format!("{}, which is busy.", rule(need))];
    lines.extend(refusal.part::<Blocked>().unwrap_or_default().lines());
    // One holder of several slots has a line for each.
    lines.dedup();
    lines.push(format!(
        "To queue, call `claim` with {} until it is granted, then run the command again; it is \
         released afterwards. Or put {} before the command, which waits in the shell.",
        printable(&serde_json::Value::Object(args).to_string()),
        run_prefix(need)
    ));
    lines.join("\n")
}

pub(super) fn background(need: &Need) -> String {
    format!(
        "{} for as long as it runs. In the background, put {} before it.",
        rule(need),
        run_prefix(need)
    )
}

pub(super) fn member(need: &Need, variable: &str, member: &str) -> String {
    format!(
        "{}, and {} is now yours. Run it again with `{variable}={}` before it.",
        rule(need),
        quoted(member),
        quote(member)
    )
}

pub(super) fn chosen(need: &Need, member: &str) -> String {
    format!(
        "{}. While it runs, {} is yours; use no other.",
        rule(need),
        quoted(member)
    )
}

pub(super) fn unchecked(need: &Need, failure: &Outcome) -> String {
    let cause = printable(&failure.bare_message());
    format!("{}, which could not be taken: {cause}.", rule(need))
}
