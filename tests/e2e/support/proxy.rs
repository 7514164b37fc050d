//! A loopback TCP proxy that loses replies, cuts connections and refuses WebSockets on demand.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use super::{Sandbox, Shim};

pub struct Proxy {
    pub url: String,
    pub state: Arc<State>,
    key: String,
}

#[derive(Default)]
pub struct State {
    /// Cut the connection in place of passing on this many results.
    pub results_to_lose: AtomicUsize,
    pub refuse_sockets: AtomicBool,
    /// Pass nothing on, and close nothing.
    pub silent: AtomicBool,
    /// The first line of each request that clients have sent, in lower case.
    pub requests: Mutex<Vec<String>>,
    target: Mutex<String>,
    open: Mutex<Vec<TcpStream>>,
    stopped: AtomicBool,
}

impl Proxy {
    pub fn to(sandbox: &Sandbox) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
            key: sandbox.agent_key(),
        };
        proxy.follow(sandbox);
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener
                .incoming()
                .flatten()
                .take_while(|_| !state.stopped.load(SeqCst))
            {
                let Ok(server) = TcpStream::connect(&*state.target.lock().unwrap()) else {
                    continue;
                };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, state) = (
                        from.try_clone().unwrap(),
                        to.try_clone().unwrap(),
                        state.clone(),
                    );
                    let _ = to.set_nodelay(true);
                    thread::spawn(move || state.copy(from, to));
                }
                state.open.lock().unwrap().push(client);
            }
        });
        proxy
    }

    /// Starts the sandbox's server if need be, and sends new connections to it.
    pub fn follow(&self, sandbox: &Sandbox) {
        let url = sandbox.url();
        *self.state.target.lock().unwrap() = url.trim_start_matches("http://").to_owned();
    }

    pub fn variables(&self) -> [(&str, &str); 2] {
        [("LEASEHOLD_URL", &self.url), ("LEASEHOLD_KEY", &self.key)]
    }

    pub fn shim(&self, sandbox: &Sandbox, transport: &str) -> Shim {
        sandbox.shim_with(&[&self.variables()[..], &[("LEASEHOLD_TRANSPORT", transport)]].concat())
    }

    pub fn cut_all(&self) {
        for stream in self.state.open.lock().unwrap().drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

impl State {
    fn copy(&self, mut from: TcpStream, mut to: TcpStream) {
        let mut buffer = [0; 16 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let text = String::from_utf8_lossy(&buffer[..length]).to_lowercase();
            if text.starts_with("get /") || text.starts_with("post /") {
                let first = text.lines().next().map(str::to_owned);
                self.requests.lock().unwrap().extend(first);
            }
            if self.refuse_sockets.load(SeqCst) && text.contains("upgrade: websocket") {
                let _ = from.write_all(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n");
                break;
            }
            let is_lost = text.contains(r#"{"result""#)
                && self
                    .results_to_lose
                    .fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1))
                    .is_ok();
            if is_lost || (!self.silent.load(SeqCst) && to.write_all(&buffer[..length]).is_err()) {
                break;
            }
        }
        if !self.silent.load(SeqCst) {
            let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        self.cut_all();
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}
