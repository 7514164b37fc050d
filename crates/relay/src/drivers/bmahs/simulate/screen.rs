//! The simulated phone's UI stream: a gradient, with a dot where it was last tapped.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use jpeg_encoder::{ColorType, Encoder};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use super::machine::{Machine, refusal};
use crate::drivers::bmahs::protocol::object;
use crate::drivers::bmahs::protocol::screen::JPEG;
use crate::drivers::bmahs::protocol::wire::Reply;

pub const WIDTH: u64 = 180;
pub const HEIGHT: u64 = 320;
const KEY_FRAME: u8 = 1;
const DOT_RADIUS: u64 = 10;

pub async fn start(
    machine: &Arc<Machine>,
    host: IpAddr,
    width: u64,
    fps: u64,
    ended: CancellationToken,
) -> Reply {
    let (listener, address) = crate::listen(SocketAddr::new(host, 0))
        .await
        .map_err(|_| refusal("busy", "no port is free for the stream"))?;
    let machine = machine.clone();
    let serve = move |stream| stream_frames(machine.clone(), stream, width, fps);
    super::spawn(&ended, super::accept(listener, ended.clone(), serve));
    Ok(object(json!({
        "ui": format!("tcp://{address}"),
        "width": width,
        "height": height(width),
        "fps": fps,
        "codec": "jpeg",
    })))
}

fn height(width: u64) -> u64 {
    width * HEIGHT / WIDTH
}

async fn stream_frames(
    machine: Arc<Machine>,
    mut stream: TcpStream,
    width: u64,
    fps: u64,
) -> io::Result<()> {
    let mut token = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut token).await?;
    let is_holder = machine.state().token().unwrap_or_default().as_bytes() == token;
    stream.write_u8(u8::from(!is_holder)).await?;
    if !is_holder {
        return Ok(());
    }
    loop {
        let tap = machine.state().tap;
        stream.write_all(&frame(width, tap)?).await?;
        tokio::time::sleep(Duration::from_millis(1000 / fps)).await;
    }
}

fn frame(width: u64, tap: Option<(u64, u64)>) -> io::Result<Vec<u8>> {
    let pixel = |index: u64| {
        let (x, y) = (index % width * WIDTH / width, index / width * WIDTH / width);
        let is_dot = tap.is_some_and(|tap| {
            x.abs_diff(tap.0).pow(2) + y.abs_diff(tap.1).pow(2) <= DOT_RADIUS.pow(2)
        });
        if is_dot {
            [255; 3]
        } else {
            [30, (40 + x / 2) as u8, (90 + y / 2) as u8]
        }
    };
    let pixels: Vec<u8> = (0..width * height(width)).flat_map(pixel).collect();
    let height = height(width) as u16;
    let width = width as u16;
    let mut image = Vec::new();
    Encoder::new(&mut image, 70)
        .encode(&pixels, width, height, ColorType::Rgb)
        .map_err(io::Error::other)?;
    let length = (image.len() as u32).to_be_bytes();
    Ok([
        &length[..],
        &width.to_be_bytes(),
        &height.to_be_bytes(),
        &[JPEG, KEY_FRAME],
        &image,
    ]
    .concat())
}
