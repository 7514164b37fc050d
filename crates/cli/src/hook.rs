//! `leasehold hook EDITOR`: reads an editor's payload from stdin, and prints the answer.

use std::io::{self, Read, Write};

use leasehold_client::settings::Settings;
use leasehold_protect::editors::Editor;
use leasehold_protect::hook::{self, Event, Verdict};
use leasehold_protect::setup::Scope;

/// An edit's payload holds the file's whole new text.
const PAYLOAD_BYTES: u64 = 64 << 20;

pub async fn run(settings: Settings, editor: Editor, scope: Scope) -> i32 {
    let answer = match read_event(editor) {
        Ok(event) if hook::admit(&settings, &event, editor, scope) => {
            hook::answer(&event, hook::decide(settings, &event).await)
        }
        Ok(event) => hook::answer(&event, Verdict::Pass),
        Err(problem) => hook::unreadable(editor, &problem),
    };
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
