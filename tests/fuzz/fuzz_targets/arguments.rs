//! A JSON body, as the arguments of each tool.

#![no_main]

use leasehold_api::args::{self, Args};
use leasehold_api::request::{Action, Immediate, Request};
use leasehold_api::{Outcome, catalogue, text};
use leasehold_core::{Selection, limits};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let Ok(given) = args::parse_json(body) else {
        return;
    };
    for tool in catalogue::tools() {
        let request = match Request::decode(tool, given.clone()) {
            Ok(request) => request,
            Err(invalid) => {
                let message = Outcome::from(invalid).message().to_owned();
                assert!(
                    message.len() < 2_000 && text::printable(&message) == message,
                    "{message:?}"
                );
                continue;
            }
        };
        match &request.action {
            Action::Claim(claim) => {
                assert!(
                    !claim.claim.resources.is_empty()
                        && claim.claim.reason.len() <= limits::REASON_BYTES
                );
                assert!(
                    (1..=limits::TTL_MS).contains(&claim.claim.ttl_ms) && claim.wait_ms <= 120_000
                );
            }
            // A slip must never be read as "release everything".
            Action::Immediate(Immediate::Release(Selection::All)) => {
                for list in ["paths", "locks", "files"]
                    .iter()
                    .filter_map(|name| given.get(*name))
                {
                    assert!(!list.to_string().contains(['.', '/']), "{list}");
                }
            }
            Action::Immediate(_) | Action::Board(_) | Action::Device(_) => {}
        }
        // The shim reads the arguments, and the server reads what the shim sends on.
        let forwarded = Args::read(tool, given.clone()).unwrap().into_fields();
        let again = Request::decode(tool, forwarded).unwrap();
        assert_eq!(
            format!("{:?}", (again.action, again.agent)),
            format!("{:?}", (request.action, request.agent))
        );
        assert_eq!(again.key, request.key);
    }
});
