//! The path index finds what comparing every pair would.

use leasehold_core::Resource;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use crate::TestBoard;

/// Some start below the levels that the index files one by one.
fn path() -> impl Strategy<Value = String> {
    let start = select(vec![
        String::new(),
        String::new(),
        "a/".repeat(14),
        format!("{}/", "é".repeat(300)),
    ]);
    let segments = vec(
        select(&["a", "A", "ab", "b.rs", "*", "**", "*.rs", "."][..]),
        1..4,
    );
    let anchor = select(&["", "", "", "/c.rs#One", "/c.rs#Two"][..]);
    (start, segments, anchor)
        .prop_map(|(start, segments, anchor)| format!("{start}{}{anchor}", segments.join("/")))
        .prop_filter("readable", |path| {
            Resource::path(path).is_ok() && !path.ends_with("/.")
        })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]
    #[test]
    fn a_path_finds_exactly_the_notes_that_overlap_it(
        notes in vec(vec(path(), 1..3), 1..12),
        asked in vec(path(), 8),
    ) {
        let file = |path: &String| Resource::path(path).unwrap().without_anchor().unwrap();
        let mut board = TestBoard::new();
        for (title, paths) in notes.iter().enumerate() {
            board.call("memory_write", json!({"title": title, "body": "b", "paths": paths}));
        }
        for path in asked {
            let overlaps = |own: &String| file(own).overlaps(&file(&path));
            let newest_first = notes.iter().enumerate().rev();
            let overlapping = newest_first.filter(|(_, paths)| paths.iter().any(overlaps));
            let expected: Vec<String> = overlapping.map(|(title, _)| title.to_string()).collect();
            prop_assert_eq!(board.found(json!({"path": path, "limit": 50})), expected, "{}", path);
        }
    }
}
