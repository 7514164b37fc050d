//! `leasehold hook EDITOR`: reads an editor's payload from stdin, and prints the answer.

use std::io::{self, Read, Write};

use leasehold_client::settings::Settings;
use leasehold_protect::editors::Editor;
use leasehold_protect::hook::{self, Event, Verdict};
use leasehold_protect::setup::Scope;

/// An edit's payload holds the file's whole new text.
const PAYLOAD_BYTES: u64 = 64 << 20;

pub async fn run(settings: Settings, editor: Editor, scope: Scope) -> i32 {
    let event = match read_event(editor) {
        Ok(event) => event,
        Err(problem) => {
            // Every editor takes 1 as a fault of the hook's, shows it, and goes on.
            eprintln!("leasehold: this edit was not checked: {problem}");
            return 1;
        }
    };
    let verdict = if hook::admit(&settings, &event, editor, scope) {
        hook::decide(settings, &event).await
    } else {
        Verdict::Pass
    };
    let answer = hook::answer(&event, verdict);
    let mut stdout = io::stdout();
    let _ = stdout.write_all(answer.stdout.as_bytes());
    let _ = stdout.flush();
    eprint!("{}", answer.stderr);
    answer.code
}

fn read_event(editor: Editor) -> Result<Event, String> {
    let mut payload = Vec::new();
    io::stdin()
        .take(PAYLOAD_BYTES)
        .read_to_end(&mut payload)
        .map_err(|error| error.to_string())?;
    hook::read(editor, &payload)
}
