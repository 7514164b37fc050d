//! Keeps a long-lived client connected between its calls, so that its leases stay its own.
//!
//! A socket does that for free. Over HTTP it takes requests, so they stop once nothing can be held.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use leasehold_api::limits::{HTTP_PRESENCE_MS, RECONNECT_GRACE_MS, TTL_SECS_DEFAULT};
use leasehold_api::wire::ClientFrame;
use tokio::time::{Instant, sleep};

use super::{Connection, Link, jittered};
use crate::server::Server;

/// With its jitter, it is still well within the time that a client has to come back.
const PAUSE_MIN: Duration = Duration::from_millis(RECONNECT_GRACE_MS / 5);
const PAUSE_MAX: Duration = Duration::from_secs(30);
const HERE_EVERY: Duration = Duration::from_millis(HTTP_PRESENCE_MS / 2);

/// For each agent that has taken a lease, how long it can still hold one.
#[derive(Default)]
pub(super) struct Holders(HashMap<String, Holding>);

struct Holding {
    /// No lease outlasts its holder's last call by more than its length.
    longest: Duration,
    until: Instant,
}

impl Holders {
    /// The agent may have a lease of this length from now on.
    fn grant(&mut self, agent: &str, length: Duration) {
        let until = Instant::now();
        let none = || Holding {
            longest: Duration::ZERO,
            until,
        };
        let holding = self.0.entry(agent.to_owned()).or_insert_with(none);
        holding.longest = holding.longest.max(length);
        self.touch(agent, Duration::ZERO);
    }

    /// The agent is active until `wait` from now.
    fn touch(&mut self, agent: &str, wait: Duration) {
        if let Some(holding) = self.0.get_mut(agent) {
            holding.until = (holding.until).max(Instant::now() + wait + holding.longest);
        }
    }

    fn may_hold(&self) -> bool {
        let now = Instant::now();
        self.0.values().any(|holding| holding.until > now)
    }
}

impl Link {
    /// The agent is about to ask for a lease, or has been granted one of this length.
    pub fn note_lease(self: &Arc<Self>, agent: &str, length: Option<Duration>) {
        // A claim that gets no answer may have been granted all the same.
        let length = length.unwrap_or(Duration::from_secs(TTL_SECS_DEFAULT));
        self.change_holders(|holders| holders.grant(agent, length));
        self.stay_connected();
    }

    /// The agent makes a call, which renews what it holds.
    pub fn note_call(&self, agent: &str, wait: Duration) {
        self.change_holders(|holders| holders.touch(agent, wait));
    }

    pub fn note_release_of_all(&self, agent: &str) {
        self.change_holders(|holders| {
            holders.0.remove(agent);
        });
    }

    fn change_holders(&self, change: impl FnOnce(&mut Holders)) {
        if self.session.is_some() {
            self.holders.send_modify(change);
        }
    }

    /// From now on, connects again whenever the connection ends.
    pub fn stay_connected(self: &Arc<Self>) {
        if self.session.is_none() || self.stays_connected.swap(true, Ordering::Relaxed) {
            return;
        }
        let (link, closed) = (self.clone(), self.closed.clone());
        tokio::spawn(closed.run_until_cancelled_owned(async move { link.attend().await }));
    }

    async fn attend(&self) {
        let mut pause = PAUSE_MIN;
        loop {
            let connection = self.connect_if_running().await;
            // Looking for a local server costs nothing, so only a remote one is tried less and
            // less often.
            pause = if connection.is_none() && matches!(self.server, Server::Remote(_)) {
                (pause * 5 / 4).min(PAUSE_MAX)
            } else {
                PAUSE_MIN
            };
            match connection {
                Some(Connection::Socket(socket)) => {
                    self.changes.send_replace(());
                    socket.closed().await;
                }
                Some(Connection::Http(..)) => self.attend_over_http().await,
                None => {}
            }
            sleep(jittered(pause)).await;
        }
    }

    async fn attend_over_http(&self) {
        let _ = self.holders.subscribe().wait_for(Holders::may_hold).await;
        sleep(HERE_EVERY).await;
        if self.holders.borrow().may_hold() {
            self.notify(&ClientFrame::Here {}).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;
    use crate::server::Address;
    use crate::settings::{Settings, Transport};

    const HOUR: Duration = Duration::from_secs(3_600);

    /// A link over HTTP, and the number of connections that its server has had.
    async fn counted_link() -> (Arc<Link>, Arc<AtomicUsize>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Server::Remote(Address {
            url: format!("http://{}", listener.local_addr().unwrap()),
            key: "k".to_owned(),
            loopback: true,
            socket_file: None,
        });
        let requests = Arc::new(AtomicUsize::new(0));
        let count = requests.clone();
        tokio::spawn(async move {
            while let Ok((mut caller, _)) = listener.accept().await {
                count.fetch_add(1, Ordering::Relaxed);
                let _ = caller.read(&mut [0; 1_024]).await;
                let done = "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{\"done\": {}}";
                let _ = caller.write_all(done.as_bytes()).await;
            }
        });
        let settings = Settings {
            transport: Transport::Http,
            ..Settings::from_env().unwrap()
        };
        let link = Link::new(server, "p".to_owned(), Some("s".to_owned()), &settings);
        (Arc::new(link), requests)
    }

    #[tokio::test(start_paused = true)]
    async fn over_http_a_client_says_that_it_is_there_only_while_it_may_hold_something() {
        let (link, requests) = counted_link().await;
        let requests_in = async |span| {
            // In short steps, or the paused clock would run ahead of the sockets.
            let end = Instant::now() + span;
            while Instant::now() < end {
                sleep(Duration::from_millis(100)).await;
            }
            requests.swap(0, Ordering::Relaxed)
        };
        link.note_lease("ann", None);
        assert!((16..=20).contains(&requests_in(HOUR / 5).await));
        assert_eq!(requests_in(HOUR).await, 0);

        link.note_lease("ann", Some(24 * HOUR));
        assert!(requests_in(HOUR).await > 100);
        link.note_release_of_all("ann");
        assert!(requests_in(HOUR).await <= 1);
    }
}
