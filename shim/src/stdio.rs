//! An MCP client's lines, on their way to rmcp. It would drop an unreadable one with no answer.

use std::borrow::Cow;

use leasehold_api::mcp;
use leasehold_client::encoding::without_lone_surrogates;
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::{AsyncRwTransport, DEFAULT_MAX_LINE_LENGTH};
use tokio::io::{
    self, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
    DuplexStream,
};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

const BUFFER_BYTES: usize = 64 * 1024;

pub struct Stdio<W: AsyncWrite> {
    readable: AsyncRwTransport<RoleServer, DuplexStream, W>,
    refusals: mpsc::Receiver<ServerJsonRpcMessage>,
    /// A task sends each refusal, since rmcp cancels `receive` at any time.
    refusing: Option<JoinHandle<io::Result<()>>>,
}

impl<W: AsyncWrite + Send + Unpin + 'static> Stdio<W> {
    /// Cancels `ended` at the end of the input, which rmcp only tells of after the calls in flight.
    pub fn new(
        input: impl AsyncRead + Send + Unpin + 'static,
        output: W,
        ended: CancellationToken,
    ) -> Self {
        let (reader, writer) = io::duplex(BUFFER_BYTES);
        let (refuse, refusals) = mpsc::channel(1);
        tokio::spawn(async move {
            let _ended = ended.drop_guard();
            sort_lines(input, writer, refuse).await
        });
        Self {
            readable: AsyncRwTransport::new(reader, output),
            refusals,
            refusing: None,
        }
    }
}

impl<W: AsyncWrite + Send + Unpin + 'static> Transport<RoleServer> for Stdio<W> {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.readable.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(refusing) = &mut self.refusing {
                let _ = refusing.await;
                self.refusing = None;
            }
            tokio::select! {
                biased;
                Some(refusal) = self.refusals.recv() => {
                    self.refusing = Some(tokio::spawn(self.readable.send(refusal)));
                }
                message = self.readable.receive() => return message,
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.readable.close().await
    }
}

async fn sort_lines(
    input: impl AsyncRead + Unpin,
    mut readable: DuplexStream,
    refuse: mpsc::Sender<ServerJsonRpcMessage>,
) -> io::Result<()> {
    let mut input = BufReader::new(input);
    let mut is_cut = false;
    loop {
        let mut line = Vec::new();
        let mut limited = (&mut input).take(DEFAULT_MAX_LINE_LENGTH as u64);
        let length = limited.read_until(b'\n', &mut line).await?;
        if length == 0 {
            return Ok(());
        }
        let is_rest = is_cut;
        is_cut = length == DEFAULT_MAX_LINE_LENGTH && !line.ends_with(b"\n");
        let line = mended(&line);
        // rmcp answers a line that is too long by itself.
        if is_cut || is_rest {
            readable.write_all(&line).await?;
            continue;
        }
        match mcp::read(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line)) {
            Ok(_) => readable.write_all(&line).await?,
            // Nobody waits for the answer to a line that has no id.
            Err(error) if error["id"].is_null() => {}
            Err(error) => {
                if let Ok(refusal) = serde_json::from_value(error) {
                    let _ = refuse.send(refusal).await;
                }
            }
        }
    }
}

/// A cut emoji leaves half a character, which is no reason to refuse its call.
fn mended(line: &[u8]) -> Cow<'_, [u8]> {
    match str::from_utf8(line) {
        Ok(text) if !text.contains("\\u") => Cow::Borrowed(line),
        _ => Cow::Owned(without_lone_surrogates(&String::from_utf8_lossy(line)).into_bytes()),
    }
}
