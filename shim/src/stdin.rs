//! An MCP client's lines, on their way to rmcp.

use std::borrow::Cow;

use leasehold_client::encoding::without_lone_surrogates;
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use tokio::io::{
    self, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream,
};
use tokio_util::sync::CancellationToken;

const BUFFER_BYTES: usize = 64 * 1024;

/// Cancels `ended` at the end of the input, which rmcp only tells of after the calls in flight.
pub fn watched(
    input: impl AsyncRead + Send + Unpin + 'static,
    ended: CancellationToken,
) -> DuplexStream {
    let (reader, mut writer) = io::duplex(BUFFER_BYTES);
    tokio::spawn(async move {
        let mut input = BufReader::new(input);
        let _ended = ended.drop_guard();
        loop {
            let mut line = Vec::new();
            if (&mut input)
                .take(DEFAULT_MAX_LINE_LENGTH as u64)
                .read_until(b'\n', &mut line)
                .await?
                == 0
            {
                return io::Result::Ok(());
            }
            writer.write_all(&mended(&line)).await?;
        }
    });
    reader
}

/// A cut emoji leaves half a character, and rmcp would drop that call with no answer.
fn mended(line: &[u8]) -> Cow<'_, [u8]> {
    match str::from_utf8(line) {
        Ok(text) if !text.contains("\\u") => Cow::Borrowed(line),
        _ => Cow::Owned(without_lone_surrogates(&String::from_utf8_lossy(line)).into_bytes()),
    }
}
