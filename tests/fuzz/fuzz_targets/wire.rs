//! Text as a route and as a frame in each direction, and a result from any server as prose.

#![no_main]

use leasehold_api::wire::{ClientFrame, Endpoint, ServerFrame};
use leasehold_api::{catalogue, text};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let input = input.trim_end_matches('\n');
    for endpoint in [
        Endpoint::Frames,
        Endpoint::Socket,
        Endpoint::Tool("claim".into()),
    ] {
        assert_eq!(
            Endpoint::parse(&endpoint.path(input)),
            Some((input.to_owned(), endpoint))
        );
    }
    if let Some((project, endpoint)) = Endpoint::parse(input) {
        assert_eq!(
            Endpoint::parse(&endpoint.path(&project)),
            Some((project, endpoint))
        );
    }
    if let Ok(frame) = serde_json::from_str::<ClientFrame>(input) {
        assert_eq!(
            serde_json::from_str::<ClientFrame>(&serde_json::to_string(&frame).unwrap()).unwrap(),
            frame
        );
    }
    if let Ok(frame) = serde_json::from_str::<ServerFrame>(input) {
        assert_eq!(
            serde_json::from_str::<ServerFrame>(&serde_json::to_string(&frame).unwrap()).unwrap(),
            frame
        );
        let ServerFrame::Result { result, .. } = frame else {
            return;
        };
        for tool in catalogue::tools() {
            let prose = text::render(Some(tool), &result);
            assert!(
                prose.split('\n').all(|line| text::printable(line) == line),
                "{prose:?}"
            );
        }
    }
});
