//! An encrypted connection between a lease's holder and its relay, over any transport.
//!
//! It is the Noise protocol, with the ticket's secret as the pre-shared key. The holder opens with
//! [`MAGIC`], its purpose, the fence and the device, which the handshake then vouches for.

use std::io;

use leasehold_api::devices::Ticket;
use sha2::{Digest, Sha256};
use snow::{Builder, HandshakeState, StatelessTransportState};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};

pub const MAGIC: [u8; 4] = *b"LHN1";
const PROTOCOL: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
/// Each message of the handshake is a public key and a tag.
const HANDSHAKE_BYTES: usize = 32 + TAG_BYTES;
const TAG_BYTES: usize = 16;
const LENGTH_BYTES: usize = 2;
/// The most that one record carries, after its kind and before its tag.
pub const RECORD_BYTES: usize = u16::MAX as usize - TAG_BYTES - 1;

pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Calls = 0,
    Stream = 1,
}

/// What a record says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    More = 0,
    /// The last part of a message, or of one direction of a stream.
    End = 1,
    /// Its bytes say why.
    Failed = 2,
}

pub struct Sealed<T> {
    transport: T,
    cipher: StatelessTransportState,
    sent: u64,
    received: u64,
}

/// One direction of a connection, so that both can be used at once.
pub struct Half<'a, T> {
    transport: T,
    cipher: &'a StatelessTransportState,
    nonce: &'a mut u64,
    plain: Vec<u8>,
    sealed: Vec<u8>,
}

pub fn refused(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

fn opening(purpose: Purpose, device: &str, fence: u64) -> Vec<u8> {
    let sizes = [purpose as u8, device.len() as u8];
    [&MAGIC[..], &sizes, &fence.to_be_bytes(), device.as_bytes()].concat()
}

fn handshake(opening: &[u8], secret: &str, is_holder: bool) -> io::Result<HandshakeState> {
    let key: [u8; 32] = Sha256::digest(secret).into();
    let build = || {
        let builder = Builder::new(PROTOCOL.parse()?);
        let builder = builder.prologue(opening)?.psk(0, &key)?;
        match is_holder {
            true => builder.build_initiator(),
            false => builder.build_responder(),
        }
    };
    build().map_err(io::Error::other)
}

fn speak(handshake: &mut HandshakeState) -> io::Result<[u8; HANDSHAKE_BYTES]> {
    let mut message = [0; HANDSHAKE_BYTES];
    (handshake.write_message(&[], &mut message)).map_err(io::Error::other)?;
    Ok(message)
}

async fn listen(transport: &mut impl Transport, handshake: &mut HandshakeState) -> io::Result<()> {
    let mut message = [0; HANDSHAKE_BYTES];
    transport.read_exact(&mut message).await?;
    let read = handshake.read_message(&message, &mut []);
    read.map(drop)
        .map_err(|_| refused("the peer lacks the ticket"))
}

impl<T: Transport> Sealed<T> {
    fn new(transport: T, handshake: HandshakeState) -> io::Result<Self> {
        let cipher = handshake.into_stateless_transport_mode();
        Ok(Self {
            transport,
            cipher: cipher.map_err(io::Error::other)?,
            sent: 0,
            received: 0,
        })
    }

    /// The holder's side. It succeeds only with a peer that has the secret.
    pub async fn open(mut transport: T, ticket: &Ticket, purpose: Purpose) -> io::Result<Self> {
        let opening = opening(purpose, &ticket.device, ticket.fence);
        let mut handshake = handshake(&opening, &ticket.secret, true)?;
        let first = [&opening[..], &speak(&mut handshake)?].concat();
        transport.write_all(&first).await?;
        listen(&mut transport, &mut handshake).await?;
        Self::new(transport, handshake)
    }

    /// The relay's side, once it has read [`MAGIC`]. Given a device and a fence, `lease` returns
    /// the live lease's secret, and a value that is passed back to the caller.
    ///
    /// The holder's first message can be replayed, so act on nothing before its first record.
    pub async fn accept<L>(
        mut transport: T,
        lease: impl FnOnce(&str, u64) -> Option<(String, L)>,
    ) -> io::Result<(Self, Purpose, L)> {
        let purpose = match transport.read_u8().await? {
            0 => Purpose::Calls,
            1 => Purpose::Stream,
            _ => return Err(refused("no such purpose")),
        };
        let mut device = vec![0; transport.read_u8().await?.into()];
        let fence = transport.read_u64().await?;
        transport.read_exact(&mut device).await?;
        let device = String::from_utf8(device).map_err(io::Error::other)?;
        let (secret, found) = lease(&device, fence).ok_or_else(|| refused("no such lease"))?;
        let mut handshake = handshake(&opening(purpose, &device, fence), &secret, false)?;
        listen(&mut transport, &mut handshake).await?;
        transport.write_all(&speak(&mut handshake)?).await?;
        Ok((Self::new(transport, handshake)?, purpose, found))
    }

    pub fn transport(&self) -> &T {
        &self.transport
    }

    pub fn halves(&mut self) -> (Half<'_, ReadHalf<&mut T>>, Half<'_, WriteHalf<&mut T>>) {
        let (reader, writer) = tokio::io::split(&mut self.transport);
        (
            Half::new(reader, &self.cipher, &mut self.received),
            Half::new(writer, &self.cipher, &mut self.sent),
        )
    }

    /// Sends one message of any size.
    pub async fn send(&mut self, mut message: &[u8]) -> io::Result<()> {
        let (_, mut writer) = self.halves();
        while message.len() > RECORD_BYTES {
            let (part, rest) = message.split_at(RECORD_BYTES);
            writer.write(Kind::More, part).await?;
            message = rest;
        }
        writer.write(Kind::End, message).await
    }

    pub async fn fail(&mut self, why: &str) -> io::Result<()> {
        self.halves().1.write(Kind::Failed, why.as_bytes()).await
    }

    pub async fn receive(&mut self, bytes_max: usize) -> io::Result<Vec<u8>> {
        let (mut reader, _) = self.halves();
        let mut message = Vec::new();
        loop {
            let (is_end, part) = reader.read().await?;
            if message.len() + part.len() > bytes_max {
                return Err(refused("a message is too large"));
            }
            message.extend_from_slice(part);
            if is_end {
                return Ok(message);
            }
        }
    }
}

impl<'a, T> Half<'a, T> {
    fn new(transport: T, cipher: &'a StatelessTransportState, nonce: &'a mut u64) -> Self {
        Self {
            transport,
            cipher,
            nonce,
            plain: Vec::new(),
            sealed: Vec::new(),
        }
    }
}

/// The first `bytes` of a buffer that only ever grows.
fn room(buffer: &mut Vec<u8>, bytes: usize) -> &mut [u8] {
    buffer.resize(buffer.len().max(bytes), 0);
    &mut buffer[..bytes]
}

impl<T: AsyncWrite + Unpin> Half<'_, T> {
    pub async fn write(&mut self, kind: Kind, bytes: &[u8]) -> io::Result<()> {
        self.plain.clear();
        self.plain.push(kind as u8);
        self.plain.extend_from_slice(bytes);
        let length = self.plain.len() + TAG_BYTES;
        let record = room(&mut self.sealed, LENGTH_BYTES + length);
        let (head, body) = record.split_at_mut(LENGTH_BYTES);
        let written = self.cipher.write_message(*self.nonce, &self.plain, body);
        head.copy_from_slice(&(written.map_err(io::Error::other)? as u16).to_be_bytes());
        *self.nonce += 1;
        self.transport.write_all(record).await
    }
}

impl<T: AsyncRead + Unpin> Half<'_, T> {
    /// The next record's bytes, and whether it is an end. One that says `Failed` is an error.
    pub async fn read(&mut self) -> io::Result<(bool, &[u8])> {
        let length = usize::from(self.transport.read_u16().await?);
        let (sealed, plain) = (
            room(&mut self.sealed, length),
            room(&mut self.plain, length),
        );
        self.transport.read_exact(sealed).await?;
        let read = self.cipher.read_message(*self.nonce, sealed, plain);
        let length = read.map_err(|_| refused("a record was changed on its way"))?;
        *self.nonce += 1;
        match plain[..length].split_first() {
            Some((&kind, bytes)) if kind == Kind::More as u8 => Ok((false, bytes)),
            Some((&kind, bytes)) if kind == Kind::End as u8 => Ok((true, bytes)),
            Some((_, why)) => Err(io::Error::other(String::from_utf8_lossy(why))),
            None => Err(refused("a record is empty")),
        }
    }
}
