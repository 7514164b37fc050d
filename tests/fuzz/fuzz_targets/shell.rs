//! Text as a shell's command line.

#![no_main]

use std::path::Path;

use leasehold_protect::shell::{self, Word};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let nowhere = Path::new("/nonexistent");
    shell::read(text, nowhere);
    // Whatever stands in single quotes is one word, and no command.
    let quoted = shell::read(&format!("echo '{}'", text.replace('\'', r"'\''")), nowhere);
    if quoted.unread.is_empty() {
        assert_eq!(quoted.commands.len(), 1);
        assert_eq!(quoted.commands[0].arguments(), [Word::Literal(text.into())]);
    }
});
