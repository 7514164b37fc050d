//! Seeded properties of names, overlap and the index.

use std::sync::LazyLock;

use leasehold_core::{
    Claim, Command, Engine, Index, Mode, Party, Renewal, Resource, Wait, Work, fold, has_extension,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use unicode_normalization::UnicodeNormalization;

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0x1ea5e),
        failure_persistence: None,
        ..Config::default()
    }
}

fn joined(
    pieces: &'static [&'static str],
    most: usize,
    glue: &'static str,
) -> impl Strategy<Value = String> {
    vec(select(pieces), 1..=most).prop_map(move |pieces| pieces.join(glue))
}

/// Letters whose case or form is awkward.
fn word() -> impl Strategy<Value = String> {
    joined(
        &[
            "a", "B", "é", "e\u{301}", "ß", "ẞ", "ς", "Σ", "İ", "ı", "ǅ", "ᾳ", "\u{212a}", "한",
            "ﬁ", "-",
        ],
        4,
        "",
    )
}

/// Mostly the characters that mean something in a name.
fn noisy_resource() -> impl Strategy<Value = Resource> {
    const PIECES: &[&str] = &[
        "a", "B", "é", ".rs", ".", "..", "/", "/", "\\", "#", ":", "::", "1", "L1", "*", " ", "<",
        ">", "(", ")", "~",
    ];
    (joined(PIECES, 9, ""), 0..8).prop_filter_map("not a name", |(typed, kind)| {
        if kind == 0 {
            Resource::lock(&typed)
        } else {
            Resource::path(&typed)
        }
        .ok()
    })
}

/// From so few names that many pairs overlap.
fn crowded_resource() -> impl Strategy<Value = Resource> {
    let path = joined(
        &[
            "a", "A", "ab", "a-", "a.x", "b", "*", "a*", "*.x", "**", ".",
        ],
        4,
        "/",
    );
    (
        path,
        select(&["", "", "", "/", "#S", "#S::t", "#St"][..]),
        0..10,
    )
        .prop_filter_map("not a name", |(path, end, kind)| {
            if kind == 0 {
                Resource::lock(&path)
            } else {
                Resource::path(&(path + end))
            }
            .ok()
        })
}

/// The reference matcher: it tries every way to spend a star.
fn fits<P, T>(
    pattern: &[P],
    text: &[T],
    is_star: &impl Fn(&P) -> bool,
    agree: &impl Fn(&P, &T) -> bool,
) -> bool {
    match pattern.split_first() {
        None => text.is_empty(),
        Some((head, rest)) if is_star(head) => {
            (0..=text.len()).any(|at| fits(rest, &text[at..], is_star, agree))
        }
        Some((head, rest)) => {
            text.first().is_some_and(|item| agree(head, item))
                && fits(rest, &text[1..], is_star, agree)
        }
    }
}

fn name_matches(pattern: &str, name: &str) -> bool {
    fits(
        pattern.as_bytes(),
        name.as_bytes(),
        &|byte| *byte == b'*',
        &|a, b| a == b,
    )
}

/// The paths that a typed name stands for: a directory takes in all that is beneath it.
fn reach(typed: &str) -> Vec<&str> {
    let mut segments: Vec<&str> = typed.split_terminator('/').collect();
    if typed.ends_with('/') || !has_extension(segments.last().unwrap()) {
        segments.push("**");
    }
    segments
}

fn sequences<T: Copy>(items: &[T], longest: usize) -> Vec<Vec<T>> {
    let longer = |shorter: &Vec<Vec<T>>| {
        Some(
            shorter
                .iter()
                .flat_map(|start| {
                    items
                        .iter()
                        .map(move |item| [&start[..], &[*item]].concat())
                })
                .collect(),
        )
    };
    std::iter::successors(Some(vec![Vec::new()]), longer)
        .skip(1)
        .take(longest)
        .flatten()
        .collect()
}

/// Any two of these that share a name share one of `NAMES`.
const SEGMENTS: &[&str] = &["a", "a.x", "b.x", "*", "a*", "*.x", "**", "**"];
const NAMES: &[&str] = &["a", "a.x", "b.x"];

/// Long enough to hold a witness for any two patterns of three segments, or of four letters.
static PATHS: LazyLock<Vec<Vec<&str>>> = LazyLock::new(|| sequences(NAMES, 6));
static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    sequences(&["a", "b"], 8)
        .iter()
        .map(|letters| letters.concat())
        .collect()
});

fn typed_path() -> impl Strategy<Value = String> {
    (joined(SEGMENTS, 3, "/"), select(&["", "", "/"][..])).prop_map(|(path, end)| path + end)
}

fn overlap(left: &str, right: &str) -> bool {
    Resource::path(left)
        .unwrap()
        .overlaps(&Resource::path(right).unwrap())
}

proptest! {
    #![proptest_config(seeded(2_000))]

    #[test]
    fn folding_ignores_case_and_form(text in prop_oneof![word(), any::<String>()]) {
        let folded = fold(&text);
        prop_assert_eq!(&fold(&folded), &folded);
        let decomposed: String = text.nfd().collect();
        for respelled in [text.nfc().collect(), decomposed.to_uppercase(), decomposed.to_lowercase(), decomposed] {
            prop_assert_eq!(&fold(&respelled), &folded);
        }
    }

    #[test]
    fn spellings_of_a_path_have_one_key(
        parts in vec((word(), select(&["/", "\\", "//", "/./", "/x/../", "\\x\\y\\..\\..\\"][..])), 1..5),
    ) {
        let plain = parts.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join("/");
        let untidy: String = parts.iter().map(|(name, separator)| format!("{name}{separator}")).collect();
        let expected = Resource::path(&plain).unwrap();
        prop_assert_eq!(expected.as_str(), &plain);
        prop_assert_eq!(&Resource::path(&format!("./{untidy}")).unwrap(), &expected);
        let shouted = Resource::path(&untidy.nfd().collect::<String>().to_uppercase()).unwrap();
        prop_assert_eq!(shouted.key(), expected.key());
    }

    #[test]
    fn the_stored_form_round_trips(resource in noisy_resource()) {
        let stored = serde_json::to_string(&resource).unwrap();
        prop_assert_eq!(serde_json::from_str::<Resource>(&stored).unwrap(), resource);
    }

    #[test]
    fn any_name_that_can_be_claimed_can_be_restored(resources in vec(noisy_resource(), 1..5)) {
        let (mode, renewal) = (Mode::Exclusive, Renewal::Activity);
        let claim = Claim { resources, mode, reason: "".into(), ttl_ms: 1, keep_ttl: false, renewal, origin: "".into(), zone: "".into(), choices: Vec::new() };
        let mut engine = Engine::default();
        let by = Party { agent: "A".into(), session: None };
        let _ = engine.step(0, Command::Claim { by, claim, wait: Wait::default() });
        prop_assert_eq!(Engine::try_restore(engine.snapshot()).map(|restored| restored.totals().leases), Ok(1));
    }

    #[test]
    fn overlap_is_reflexive_and_symmetric(left in crowded_resource(), right in crowded_resource()) {
        prop_assert!(left.overlaps(&left));
        prop_assert_eq!(left.overlaps(&right), right.overlaps(&left));
    }

    #[test]
    fn names_overlap_when_some_name_matches_both(
        left in joined(&["a", "b", "*"], 4, ""),
        right in prop_oneof![joined(&["a", "b", "*"], 4, ""), joined(&["a", "b"], 8, "")],
    ) {
        let expected = WORDS.iter().any(|word| name_matches(&left, word) && name_matches(&right, word));
        prop_assert_eq!(overlap(&format!("{left}-.x"), &format!("{right}-.x")), expected);
    }

    #[test]
    fn paths_overlap_when_some_path_matches_both(left in typed_path(), right in typed_path()) {
        let matches = |pattern: &[&str], path: &[&str]| {
            fits(pattern, path, &|segment| *segment == "**", &|segment, name| name_matches(segment, name))
        };
        // Whatever its name looks like, a literal is a directory to anything spelled beneath it.
        let is_above = |upper: &str, lower: &str| !upper.contains('*') && lower.starts_with(&format!("{upper}/"));
        let (left_reach, right_reach) = (reach(&left), reach(&right));
        let expected = is_above(&left, &right)
            || is_above(&right, &left)
            || PATHS.iter().any(|path| matches(&left_reach, path) && matches(&right_reach, path));
        prop_assert_eq!(overlap(&left, &right), expected);
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_index_agrees_with_a_scan(
        entries in vec((crowded_resource(), any::<bool>()), 0..40),
        questions in vec(crowded_resource(), 10),
    ) {
        let mut index = Index::default();
        let numbered = || entries.iter().zip(0..);
        numbered().for_each(|((resource, _), id)| index.insert(resource, id));
        numbered().filter(|((_, stays), _)| !stays).for_each(|((resource, _), id)| index.remove(resource, id));
        for question in &questions {
            let mut found: Vec<u64> = index.overlapping(question, &Work::unlimited()).map(|(_, id)| id).collect();
            found.sort_unstable();
            let scanned = numbered().filter(|((resource, stays), _)| *stays && resource.overlaps(question));
            prop_assert_eq!(found, scanned.map(|(_, id)| id).collect::<Vec<_>>(), "{:?}", question);
        }
    }
}

/// Stored names were folded with another library's tables, in release 0.1.
#[test]
fn every_character_folds_as_it_did_in_the_release() {
    let all = Vec::from_iter('\0'..='\u{2ffff}');
    for some in all.chunks(64) {
        let text = String::from_iter(some.iter().flat_map(|c| [*c, '\u{301}', *c, ' ', *c]));
        let released = text
            .nfd()
            .flat_map(char::to_lowercase)
            .flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase)
            .nfc();
        assert_eq!(leasehold_core::fold(&text), String::from_iter(released));
    }
}
