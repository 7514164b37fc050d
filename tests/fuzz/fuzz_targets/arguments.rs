//! A JSON body, as the arguments of each tool.

#![no_main]

use leasehold_api::arguments::{self, Arguments};
use leasehold_api::leases::ClaimInput;
use leasehold_api::request::Request;
use leasehold_api::{Outcome, catalogue, text};
use leasehold_core::{Selection, limits};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let Ok(given) = arguments::parse_json(body) else {
        return;
    };
    for tool in catalogue::tools() {
        let request = match Request::decode(tool, given.clone()) {
            Ok(request) => request,
            Err(invalid) => {
                let message = Outcome::from(invalid).message();
                assert!(
                    message.len() < 2_000 && text::printable(&message) == message,
                    "{message:?}"
                );
                continue;
            }
        };
        assert!(request.wait.ms <= 120_000);
        if let Some(ClaimInput { claim, .. }) = request.input() {
            assert!(!claim.resources.is_empty() && claim.reason.len() <= limits::REASON_BYTES);
            assert!((1..=limits::TTL_MS).contains(&claim.ttl_ms));
        }
        // A slip must never be read as "release everything".
        if let Some(Selection::All) = request.input() {
            for list in ["paths", "locks", "files"]
                .iter()
                .filter_map(|name| given.get(*name))
            {
                assert!(!list.to_string().contains(['.', '/']), "{list}");
            }
        }
        // The shim reads the arguments, and the server reads what the shim sends on.
        // A tool's input follows from the arguments as they are read, so equal ones mean the same.
        let read = Arguments::read(tool, given.clone()).unwrap();
        let forwarded = Arguments::read(tool, read.fields().clone()).unwrap();
        assert_eq!(forwarded, read);
        let again = Request::from_arguments(tool, &forwarded).unwrap();
        assert_eq!((again.agent, again.key), (request.agent, request.key));
    }
});
