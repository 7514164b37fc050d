//! Random ids.

use std::time::{SystemTime, UNIX_EPOCH};

/// This many random bytes, as hex digits.
pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).expect("the operating system gives random bytes");
    leasehold_api::key::hex(&random)
}

pub fn request_id() -> String {
    request_id_at(SystemTime::now())
}

/// An id starts with the time, by which the server packs many outcomes into one stored row.
pub fn request_id_at(time: SystemTime) -> String {
    let since_1970 = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    format!("{:011x}{}", since_1970.as_millis(), random_hex(8))
}

/// From 0 to 1.
pub fn random_fraction() -> f64 {
    let random = getrandom::u32().expect("the operating system gives random bytes");
    f64::from(random) / f64::from(u32::MAX)
}
