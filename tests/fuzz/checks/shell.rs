//! Text as a shell's command line.

use std::path::Path;

use leasehold_protect::shell::{self, Word};

pub fn check(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    let nowhere = Path::new("/nonexistent");
    shell::read(text, nowhere);
    // Whatever stands in single quotes is one word, and no command.
    let quoted = shell::read(&format!("echo '{}'", text.replace('\'', r"'\''")), nowhere);
    if quoted.unread.is_empty() {
        assert_eq!(quoted.commands.len(), 1);
        assert_eq!(quoted.commands[0].arguments(), [Word::Literal(text.into())]);
    }
}
