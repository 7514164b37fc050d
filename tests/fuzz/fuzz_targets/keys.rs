//! Text as a bearer key, as `tenant|id|name` to sign, and as damage to a good key.

#![no_main]

use leasehold_api::key::{Identity, Role};

/// Built at run time from a hash, so that the fuzzer cannot copy it into an input.
fn secret() -> String {
    Identity::named("secret", Role::Admin).sign("")
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (text, secret) = (text.trim_end_matches('\n'), secret());
    assert_eq!(Identity::verify(&secret, text), None);

    let good = Identity::named("ci", Role::Agent).sign(&secret);
    let (head, tail) = good.split_at(text.len() % good.len());
    let damaged = format!("{head}{text}{}", &tail[1..]);
    assert_eq!(
        Identity::verify(&secret, &damaged).is_some(),
        damaged == good
    );

    let [tenant, id, name] = text.splitn(3, '|').collect::<Vec<_>>()[..] else {
        return;
    };
    let identity = Identity {
        tenant: tenant.into(),
        id: id.into(),
        name: name.into(),
        ..Identity::named("", Role::Agent)
    };
    let read = Identity::verify(&secret, &identity.sign(&secret));
    assert_eq!(
        read,
        [tenant, id, name]
            .into_iter()
            .all(Identity::is_plain)
            .then_some(identity)
    );
});
