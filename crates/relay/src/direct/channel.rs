//! A connection for calls, in whichever protocol its ticket asks for.

use std::io;

use leasehold_api::devices::Ticket;
use tokio::net::TcpStream;

use super::signed::Signed;
use crate::sealed::{Purpose, Sealed};

pub enum Channel {
    Sealed(Box<Sealed<TcpStream>>),
    Signed(Box<Signed>),
}

impl Channel {
    pub async fn open(stream: TcpStream, ticket: &Ticket) -> io::Result<Self> {
        Ok(if ticket.encrypts {
            Self::Sealed(Box::new(
                Sealed::open(stream, ticket, Purpose::Calls).await?,
            ))
        } else {
            Self::Signed(Box::new(Signed::open(stream, ticket).await?))
        })
    }

    pub async fn send(&mut self, body: &[u8]) -> io::Result<()> {
        match self {
            Self::Sealed(channel) => channel.send(body).await,
            Self::Signed(channel) => channel.send(body).await,
        }
    }

    pub async fn receive(&mut self, bytes_max: usize) -> io::Result<Vec<u8>> {
        match self {
            Self::Sealed(channel) => channel.receive(bytes_max).await,
            Self::Signed(channel) => channel.receive(bytes_max).await,
        }
    }

    /// Whether the connection is still open, and has no unread bytes.
    pub fn is_quiet(&self) -> bool {
        let connection = match self {
            Self::Sealed(channel) => Some(channel.transport()),
            Self::Signed(channel) => channel.connection(),
        };
        let read = connection.map(|it| crate::network::read_now(it, &mut [0]));
        read.is_some_and(|read| read.is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock))
    }
}
