//! Bearer keys.

use leasehold_api::Effect;
use leasehold_api::key::{Identity, Role};

const SECRET: &str = "a-secret-for-tests-0123456789abcdef";

/// Made with Python's `hmac` and `base64`. Keys that have been given out must keep working.
const KEY: &str = "lh1.eyJ0ZW5hbnQiOiJkZWZhdWx0IiwiaWQiOiJjaSIsIm5hbWUiOiJjaSIsInJvbGUiOiJhZ2VudCJ9.XCiyE09h81rJ52jxNBkh0qP35uPJMCRUWhifkZJhMPc";

#[test]
fn a_key_has_a_fixed_format_and_gives_its_identity_back() {
    let identity = Identity::named("ci", Role::Agent);
    assert_eq!(identity.sign(SECRET), KEY);
    assert_eq!(Identity::verify(SECRET, KEY), Some(identity));
}

#[test]
fn the_secret_itself_is_an_admin_key() {
    assert_eq!(
        Identity::verify(SECRET, SECRET),
        Some(Identity::named("root", Role::Admin))
    );
}

#[test]
fn a_key_with_any_change_or_under_another_secret_is_refused() {
    for at in 0..KEY.len() {
        let mut changed = KEY.to_owned();
        changed.replace_range(at..=at, if &KEY[at..=at] == "A" { "B" } else { "A" });
        assert_eq!(Identity::verify(SECRET, &changed), None, "{changed}");
        assert_eq!(
            Identity::verify(SECRET, &KEY[..at]),
            None,
            "the first {at} bytes"
        );
    }
    assert_eq!(
        Identity::verify("another-secret-for-tests-0123456789", KEY),
        None
    );
}

#[test]
fn a_signed_name_that_could_be_read_as_two_is_refused() {
    for name in ["", "a@b", "a/b", &"x".repeat(65)] {
        assert_eq!(
            Identity::verify(SECRET, &Identity::named(name, Role::Agent).sign(SECRET)),
            None,
            "{name:?}"
        );
    }
}

#[test]
fn only_an_admin_may_end_what_others_hold() {
    let allowed =
        |role: Role| [Effect::Read, Effect::Write, Effect::Admin].map(|effect| role.allows(effect));
    assert_eq!(
        (allowed(Role::Agent), allowed(Role::Admin)),
        ([true, true, false], [true; 3])
    );
}
