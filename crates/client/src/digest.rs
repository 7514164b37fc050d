//! Short names for things whose own names are long, unsafe in a path, or private.

use leasehold_api::key;
use sha2::{Digest, Sha256};

pub fn of(parts: &[&str]) -> String {
    let hash = parts.iter().fold(Sha256::new(), |hash, part| {
        hash.chain_update(part).chain_update([0])
    });
    key::hex(hash.finalize().iter().take(8))
}
