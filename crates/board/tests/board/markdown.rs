//! Notes and decisions survive being files.

use leasehold_api::board::{Decision, MemoryNote, Time};
use leasehold_board::markdown::Markdown;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

fn text() -> impl Strategy<Value = String> {
    let parts = [
        "a",
        " ",
        "\n",
        "\r\n",
        "## Rationale",
        "## Alternatives",
        "\\",
        "---",
        "- ",
        "\"",
        "'",
        ": ",
        "[",
        "]",
        ",",
        "#",
        "好",
    ];
    vec(select(parts.to_vec()), 0..8)
        .prop_map(|parts| parts.concat())
        .prop_filter("not blank", |text| !text.trim().is_empty())
}

proptest! {
    #[test]
    fn a_decision_reads_back_as_it_was(
        texts in vec(text(), 4),
        alternatives in vec(text(), 0..3),
        paths in vec(text(), 0..3),
    ) {
        let [title, decision, rationale, recorded_by] = texts.try_into().unwrap();
        let written = Decision {
            id: "1".to_owned(),
            permalink: "p".to_owned(),
            title,
            decision,
            rationale,
            alternatives,
            affects_paths: paths,
            recorded_by,
            recorded_at: Time(1_234),
        };
        let read = Decision::from_markdown(&written.to_markdown(), "other", Time(0));
        prop_assert_eq!(read, Ok(written));
    }
}

#[test]
fn a_file_written_by_hand_needs_only_a_title() {
    let text = "\u{feff}---\r\nTitle: [WIP] 1.0: yes\r\ntags: [Db, \"#b\"]\r\n\
        paths:\r\n  - src\r\n---\r\n\r\nOne\r\nTwo\r\n";
    let note = MemoryNote::from_markdown(text, "sub/hand", Time(7)).unwrap();
    assert_eq!(
        (&*note.title, &*note.body, &*note.permalink, &*note.kind),
        ("[WIP] 1.0: yes", "One\nTwo", "sub/hand", "note")
    );
    assert_eq!(
        (note.tags.join(" "), note.paths.join(" "), note.created_at),
        ("db b".to_owned(), "src".to_owned(), Time(7))
    );
    assert_eq!(
        MemoryNote::from_markdown(&note.to_markdown(), "x", Time(0)),
        Ok(note)
    );
    for (text, title) in [
        ("Just prose", "p"),
        ("# Heading\r\nb", "Heading"),
        ("---\nkind: fact\n---\nb", "p"),
    ] {
        assert_eq!(
            MemoryNote::from_markdown(text, "p", Time(0)).unwrap().title,
            title
        );
    }
    for (text, cause) in [
        (" \n", "empty"),
        ("---\nIntro\n---\nb", "Intro"),
        ("---\ntitle: t\n", "closing"),
    ] {
        assert!(
            MemoryNote::from_markdown(text, "p", Time(0))
                .unwrap_err()
                .contains(cause)
        );
    }
}
