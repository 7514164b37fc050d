//! Claim ids and project names.

use leasehold_api::names::{claim_id, parse_claim_id, project};

#[test]
fn a_claim_id_looks_like_a_uuid_and_is_read_in_any_spelling() {
    for id in [0, 1, 1_800_000_000_000_000, u64::MAX] {
        let text = claim_id(id);
        assert_eq!(
            Vec::from_iter(text.split('-').map(str::len)),
            [8, 4, 4, 4, 12]
        );
        for typed in [
            text.clone(),
            text.to_uppercase(),
            text.replace('-', ""),
            format!(" {text}\n"),
        ] {
            assert_eq!(parse_claim_id(&typed), Ok(Some(id)), "{typed}");
        }
    }
}

#[test]
fn a_claim_id_with_one_wrong_digit_names_no_lease() {
    let text = claim_id(1_800_000_000_000_000);
    for (at, right) in text.char_indices().filter(|(_, c)| *c != '-') {
        for wrong in "0123456789abcdef".chars().filter(|digit| *digit != right) {
            let typed = format!("{}{wrong}{}", &text[..at], &text[at + 1..]);
            assert_eq!(parse_claim_id(&typed), Ok(None), "{typed}");
        }
    }
}

#[test]
fn other_text_is_no_claim_id() {
    for typed in [
        "",
        "1800000000000000",
        &"g".repeat(32),
        &"0".repeat(33),
        &"é".repeat(16),
    ] {
        assert_eq!(
            parse_claim_id(typed).unwrap_err().field,
            "claim_id",
            "{typed}"
        );
    }
}

#[test]
fn a_project_has_one_spelling_and_it_is_its_own() {
    for (typed, name) in [
        (" GitHub.com/Acme/Shop/ ", "github.com/acme/shop"),
        (r"D:\Code\.\Shop", "d:/code/shop"),
        ("/cafe\u{301}//x", "caf\u{e9}/x"),
        ("/ my shop /", "my shop"),
    ] {
        assert_eq!(project(typed).as_deref(), Ok(name));
        assert_eq!(project(name).as_deref(), Ok(name));
    }
    for typed in ["", "/", ".", "..", "/ /", "a\nb", &"x".repeat(513)] {
        assert_eq!(project(typed).unwrap_err().field, "project", "{typed:?}");
    }
}
