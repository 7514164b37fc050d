//! etcd over gRPC: a create-if-absent transaction under a lease, then a delete. The messages have
//! only the fields that this needs, under the numbers of etcd's API.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use h2::client::SendRequest;
use prost::Message;
use tokio::net::TcpStream;

use super::Client;

#[derive(Message)]
struct LeaseGrant {
    #[prost(int64, tag = 1)]
    ttl: i64,
}

/// A lease's id, whether a transaction succeeded, and how many keys a delete took are all field 2.
#[derive(Message)]
struct Answer {
    #[prost(int64, tag = 2)]
    value: i64,
}

#[derive(Message)]
struct Txn {
    #[prost(message, tag = 1)]
    compare: Option<Compare>,
    #[prost(message, tag = 2)]
    success: Option<Operation>,
}

#[derive(Message)]
struct Compare {
    /// 1 compares the revision that created the key.
    #[prost(int32, tag = 2)]
    target: i32,
    #[prost(string, tag = 3)]
    key: String,
    #[prost(int64, optional, tag = 5)]
    create_revision: Option<i64>,
}

#[derive(Message)]
struct Operation {
    #[prost(message, tag = 2)]
    put: Option<Put>,
}

#[derive(Message)]
struct Put {
    #[prost(string, tag = 1)]
    key: String,
    #[prost(string, tag = 2)]
    value: String,
    #[prost(int64, tag = 3)]
    lease: i64,
}

#[derive(Message)]
struct Delete {
    #[prost(string, tag = 1)]
    key: String,
}

pub struct Etcd {
    sender: SendRequest<Bytes>,
    lease: i64,
}

impl Etcd {
    pub async fn open(port: u16) -> Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port)).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = h2::client::handshake(stream).await?;
        tokio::spawn(connection);
        let mut client = Self { sender, lease: 0 };
        client.lease = client
            .call("Lease/LeaseGrant", LeaseGrant { ttl: 600 })
            .await?;
        Ok(client)
    }

    async fn call(&mut self, method: &str, message: impl Message) -> Result<i64> {
        let request = http::Request::post(format!("http://127.0.0.1/etcdserverpb.{method}"));
        let request = request
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(())?;
        let (response, mut stream) = self
            .sender
            .clone()
            .ready()
            .await?
            .send_request(request, false)?;
        let length = u32::try_from(message.encoded_len())?.to_be_bytes();
        stream.send_data(
            [&[0][..], &length, &message.encode_to_vec()]
                .concat()
                .into(),
            true,
        )?;
        let (mut body, mut bytes) = (response.await?.into_body(), Vec::new());
        while let Some(chunk) = body.data().await.transpose()? {
            body.flow_control().release_capacity(chunk.len())?;
            bytes.extend(chunk);
        }
        let value = Answer::decode(
            bytes
                .get(5..)
                .with_context(|| format!("etcd refused {method}"))?,
        )?
        .value;
        ensure!(value != 0, "etcd did nothing for {method}");
        Ok(value)
    }
}

impl Client for Etcd {
    async fn claim(&mut self, path: &str) -> Result<()> {
        let compare = Compare {
            target: 1,
            key: path.to_owned(),
            create_revision: Some(0),
        };
        let put = Put {
            key: path.to_owned(),
            value: "edit".to_owned(),
            lease: self.lease,
        };
        self.call(
            "KV/Txn",
            Txn {
                compare: Some(compare),
                success: Some(Operation { put: Some(put) }),
            },
        )
        .await
        .map(drop)
    }

    async fn release(&mut self, path: &str) -> Result<()> {
        self.call(
            "KV/DeleteRange",
            Delete {
                key: path.to_owned(),
            },
        )
        .await
        .map(drop)
    }
}
