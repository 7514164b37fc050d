//! Requests to stop: Ctrl-C, and on Unix SIGTERM and SIGHUP.

use tokio_util::sync::CancellationToken;

/// A token that the first such request cancels. From this call on, none ends the process.
pub fn interrupted() -> CancellationToken {
    let token = CancellationToken::new();
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        for mut stream in
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].into_iter().flat_map(signal)
        {
            let token = token.clone();
            tokio::spawn(async move { stream.recv().await.map(|()| token.cancel()) });
        }
    }
    #[cfg(not(unix))]
    {
        let token = token.clone();
        tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| token.cancel()) });
    }
    token
}
