//! Random ids.

use std::time::UNIX_EPOCH;

/// This many random bytes, as hex digits.
pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).expect("the operating system gives random bytes");
    leasehold_api::key::hex(&random)
}

/// An id starts with the time, so that the server stores recent outcomes next to each other.
pub fn request_id() -> String {
    format!(
        "{:011x}{}",
        UNIX_EPOCH.elapsed().unwrap_or_default().as_millis(),
        random_hex(8)
    )
}
