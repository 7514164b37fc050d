//! One client for each transport. Any answer but success is an error, so nothing is measured that failed.

mod etcd;
mod socket;
mod stdio;

use anyhow::{Result, ensure};
pub use etcd::Etcd;
use serde_json::Value;
pub use socket::Socket;
pub use stdio::Stdio;

pub trait Client {
    async fn claim(&mut self, path: &str) -> Result<()>;
    async fn release(&mut self, path: &str) -> Result<()>;
}

fn succeeded(result: Value) -> Result<Value> {
    ensure!(result["status"] == "ok", "a call failed: {result}");
    Ok(result)
}
