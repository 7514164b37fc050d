//! Simulated BMAHS devices, for demos and tests: a light, and a phone with a screen.

mod announce;
mod catalogue;
mod machine;
mod screen;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::Object;
use leasehold_api::devices::Device;
pub use leasehold_api::devices::Occupancy;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use crate::drivers::bmahs::protocol::wire::{Reply, rpc_code};
use crate::drivers::bmahs::protocol::{field, object, word};
use machine::{Machine, refusal};

const REQUEST_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `on`, `off`, `brightness(level)`, `slow(ms)` and `status`.
    Light,
    /// `ui.start`, `ui.stop`, `tap(x, y)`, `status`, and `reset`, which needs confirmation.
    Phone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Always exclusive.
    V1_0,
    V1_1,
    V1_2,
}

/// What the person at the device does when asked to confirm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirm {
    After(Duration),
    Deny,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub kind: Kind,
    pub id: String,
    pub name: String,
    pub listen: SocketAddr,
    pub protocol: Protocol,
    pub occupancy: Occupancy,
    /// Announce it by multicast.
    pub announce: bool,
    pub confirm: Confirm,
}

impl Options {
    /// An exclusive 1.2 device on a free loopback port. Its name is its id, and it does not
    /// announce itself.
    pub fn new(kind: Kind, id: impl Into<String>) -> Self {
        let id = id.into();
        Self {
            kind,
            name: id.clone(),
            id,
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            protocol: Protocol::V1_2,
            occupancy: Occupancy::Exclusive,
            announce: false,
            confirm: Confirm::After(Duration::from_millis(200)),
        }
    }
}

/// A running device. Dropping it stops it.
pub struct Simulated {
    machine: Arc<Machine>,
    address: SocketAddr,
    _announcer: Option<announce::Announcer>,
}

impl Simulated {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its address as the static list takes it.
    pub fn url(&self) -> String {
        format!("tcp://{}", self.address)
    }

    /// What `status` would say, read without any traffic. `commands` counts all but reads, lease
    /// traffic and stream control.
    pub fn status(&self) -> Value {
        self.machine.status().into()
    }

    pub fn holder(&self) -> Option<String> {
        field(&self.machine.who(), "holder")
            .as_str()
            .map(str::to_owned)
    }
}

impl Drop for Simulated {
    fn drop(&mut self) {
        self.machine.stop.cancel();
    }
}

pub async fn start(mut options: Options) -> io::Result<Simulated> {
    if !Device::is_valid_id(&options.id) {
        return Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            "a device's id is 1 to 63 letters, digits and hyphens",
        ));
    }
    if options.protocol == Protocol::V1_0 {
        options.occupancy = Occupancy::Exclusive;
    }
    let (listener, address) = crate::listen(options.listen).await?;
    let control = crate::network::reachable(address)
        .first()
        .copied()
        .unwrap_or(address);
    let machine = Arc::new(Machine::new(options, control));
    let mut announcer = None;
    if machine.options.announce {
        announcer = Some(announce::start(&machine)?);
    }
    let shared = machine.clone();
    spawn(
        &machine.stop,
        accept(listener, machine.stop.clone(), move |stream| {
            converse(shared.clone(), stream)
        }),
    );
    Ok(Simulated {
        machine,
        address,
        _announcer: announcer,
    })
}

fn spawn<T: Send + 'static>(
    stop: &CancellationToken,
    task: impl Future<Output = T> + Send + 'static,
) {
    tokio::spawn(stop.clone().run_until_cancelled_owned(task));
}

async fn accept<F>(listener: TcpListener, stop: CancellationToken, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    loop {
        match listener.accept().await {
            Ok((stream, _)) => spawn(&stop, serve(stream)),
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn converse(machine: Arc<Machine>, stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let host = stream.local_addr()?.ip().to_canonical();
    let is_rpc = machine.options.protocol == Protocol::V1_2;
    let mut stream = BufReader::with_capacity(1024, stream);
    stream
        .write_all(notice(is_rpc, "hello", machine.describe()).as_bytes())
        .await?;
    loop {
        let mut line = Vec::new();
        (&mut stream)
            .take(REQUEST_BYTES)
            .read_until(b'\n', &mut line)
            .await?;
        if !line.ends_with(b"\n") || machine.stop.is_cancelled() {
            return Ok(());
        }
        let request: Object = serde_json::from_slice(&line).unwrap_or_default();
        let action = word(&request, if is_rpc { "method" } else { "action" });
        let params = if is_rpc {
            object(field(&request, "params").clone())
        } else {
            request.clone()
        };
        let reply = match action {
            "" => Err(refusal(
                if is_rpc { "invalid-request" } else { "bad-arg" },
                "not a request",
            )),
            _ => machine.run(action, &params, host).await,
        };
        let mut lines = String::new();
        if machine.options.kind == Kind::Phone {
            lines = notice(
                is_rpc,
                "event",
                object(json!({"event": "activity", "cause": action})),
            );
        }
        lines += &format!(
            "{}\n",
            envelope(is_rpc, field(&request, "id"), action, reply)
        );
        stream.write_all(lines.as_bytes()).await?;
    }
}

/// A line that answers no request.
fn notice(is_rpc: bool, name: &str, fields: Object) -> String {
    let line = if is_rpc {
        json!({"jsonrpc": "2.0", "method": name, "params": fields})
    } else {
        envelope(false, &Value::Null, name, Ok(fields))
    };
    format!("{line}\n")
}

fn envelope(is_rpc: bool, id: &Value, action: &str, reply: Reply) -> Value {
    match reply {
        Ok(result) if is_rpc => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err(mut data) if is_rpc => {
            let number = rpc_code(word(&data, "code"));
            let message = data.remove("error");
            let code = data.remove("code").unwrap_or_default();
            data.insert("bmahs_code".to_owned(), code);
            let error = json!({"code": number, "message": message, "data": data});
            json!({"jsonrpc": "2.0", "id": id, "error": error})
        }
        flat => {
            let mut line = object(json!({"ok": flat.is_ok(), "action": action}));
            line.extend(flat.unwrap_or_else(|refusal| refusal));
            line.into()
        }
    }
}
