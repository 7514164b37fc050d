//! Names that nobody else will pick.

use std::time::UNIX_EPOCH;

/// Twice `bytes` hex digits.
pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).expect("the operating system gives random bytes");
    leasehold_api::key::hex(&random)
}

/// It starts with the time, so that the server stores one moment's outcomes side by side.
pub fn request_id() -> String {
    format!(
        "{:011x}{}",
        UNIX_EPOCH.elapsed().unwrap_or_default().as_millis(),
        random_hex(8)
    )
}
