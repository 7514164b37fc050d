//! The direct path of release 0.1, for its shims and relays. Each side proves that it has the
//! ticket's secret, without sending it. Nothing is encrypted.

use std::io;

use hmac::{Hmac, Mac};
use leasehold_api::devices::Ticket;
use sha2::Sha256;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::sealed::refused;

pub const MAGIC: [u8; 4] = *b"LHD1";
const NONCE_BYTES: usize = 16;
const TAG_BYTES: usize = 32;
const CLIENT: u8 = b'c';
const RELAY: u8 = b'r';

pub struct Signed {
    stream: BufReader<TcpStream>,
    /// This covers the secret and both nonces, so a frame is valid on this connection only.
    session: Hmac<Sha256>,
    side: u8,
    sent: u64,
    received: u64,
}

fn opening(device: &str, fence: u64, nonce: &[u8]) -> Vec<u8> {
    [
        &MAGIC,
        nonce,
        &fence.to_be_bytes(),
        &[device.len() as u8],
        device.as_bytes(),
    ]
    .concat()
}

impl Signed {
    fn new(
        stream: BufReader<TcpStream>,
        side: u8,
        secret: &str,
        handshake: [&[u8]; 2],
    ) -> io::Result<Self> {
        let mut session = Hmac::new_from_slice(secret.as_bytes()).map_err(io::Error::other)?;
        for part in handshake {
            Mac::update(&mut session, part);
        }
        Ok(Self {
            stream,
            session,
            side,
            sent: 0,
            received: 0,
        })
    }

    /// The client's side of the handshake. It succeeds only with a peer that has the secret.
    pub async fn open(stream: TcpStream, ticket: &Ticket) -> io::Result<Self> {
        let mut stream = BufReader::new(stream);
        let opening = opening(
            &ticket.device,
            ticket.fence,
            &crate::random::<NONCE_BYTES>(),
        );
        stream.write_all(&opening).await?;
        let mut nonce = [0; NONCE_BYTES];
        stream.read_exact(&mut nonce).await?;
        let mut channel = Self::new(stream, CLIENT, &ticket.secret, [&opening, &nonce])?;
        channel.receive(0).await?;
        channel.send(&[]).await?;
        Ok(channel)
    }

    /// The relay's side, after [`MAGIC`]. Given a device and a fence, `lease` returns the live
    /// lease's secret, and a value that is passed back to the caller.
    pub async fn accept<T>(
        stream: TcpStream,
        lease: impl FnOnce(&str, u64) -> Option<(String, T)>,
    ) -> io::Result<(Self, T)> {
        let mut stream = BufReader::new(stream);
        let mut their_nonce = [0; NONCE_BYTES];
        stream.read_exact(&mut their_nonce).await?;
        let fence = stream.read_u64().await?;
        let mut device = vec![0; stream.read_u8().await?.into()];
        stream.read_exact(&mut device).await?;
        let device = String::from_utf8(device).map_err(io::Error::other)?;
        let (secret, found) = lease(&device, fence).ok_or_else(|| refused("no such lease"))?;
        let nonce = crate::random::<NONCE_BYTES>();
        let mut channel = Self::new(
            stream,
            RELAY,
            &secret,
            [&opening(&device, fence, &their_nonce), &nonce],
        )?;
        channel.stream.write_all(&nonce).await?;
        channel.send(&[]).await?;
        channel.receive(0).await?;
        Ok((channel, found))
    }

    fn tag(&self, side: u8, number: u64, body: &[u8]) -> Hmac<Sha256> {
        self.session
            .clone()
            .chain_update([side])
            .chain_update(number.to_be_bytes())
            .chain_update(body)
    }

    pub async fn send(&mut self, body: &[u8]) -> io::Result<()> {
        let tag = self.tag(self.side, self.sent, body).finalize().into_bytes();
        self.sent += 1;
        self.stream
            .write_all(&[&(body.len() as u32).to_be_bytes(), &tag[..], body].concat())
            .await
    }

    pub async fn receive(&mut self, bytes_max: usize) -> io::Result<Vec<u8>> {
        let bytes = self.stream.read_u32().await?;
        if bytes as usize > bytes_max {
            return Err(refused("a frame is too large"));
        }
        let mut tag = [0; TAG_BYTES];
        let mut body = Vec::new();
        self.stream.read_exact(&mut tag).await?;
        (&mut self.stream)
            .take(bytes.into())
            .read_to_end(&mut body)
            .await?;
        let peer = if self.side == CLIENT { RELAY } else { CLIENT };
        self.tag(peer, self.received, &body)
            .verify_slice(&tag)
            .map_err(|_| refused("the peer lacks the ticket"))?;
        self.received += 1;
        Ok(body)
    }

    /// The connection, unless bytes have been read ahead from it.
    pub fn connection(&self) -> Option<&TcpStream> {
        self.stream
            .buffer()
            .is_empty()
            .then(|| self.stream.get_ref())
    }
}
