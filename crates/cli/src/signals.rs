//! Requests to stop: Ctrl-C; on Unix SIGTERM, SIGQUIT and SIGHUP; on Windows Ctrl-Break and a closed console.

use tokio_util::sync::CancellationToken;

/// A token that the first such request cancels. From this call on, none ends the process.
pub fn interrupted() -> CancellationToken {
    let token = CancellationToken::new();
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut kinds = vec![
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::quit(),
        ];
        if !ignores_hangup() {
            kinds.push(SignalKind::hangup());
        }
        for mut stream in kinds.into_iter().flat_map(signal) {
            let token = token.clone();
            tokio::spawn(async move { stream.recv().await.map(|()| token.cancel()) });
        }
    }
    #[cfg(windows)]
    {
        use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
        if let (Ok(mut c), Ok(mut pause), Ok(mut close)) = (ctrl_c(), ctrl_break(), ctrl_close()) {
            let token = token.clone();
            tokio::spawn(async move {
                loop {
                    tokio::select! {
                        _ = c.recv() => token.cancel(),
                        _ = pause.recv() => token.cancel(),
                        _ = close.recv() => token.cancel(),
                    }
                }
            });
        }
    }
    token
}

/// Whether this process was started under `nohup`. Only Linux tells.
#[cfg(unix)]
fn ignores_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|signals| signals & 1 == 1)
}
