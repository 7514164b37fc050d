//! Takes one frame from a device's UI stream.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use leasehold_api::Object;
use leasehold_api::devices::{Answer, Failure, Operation, Success, code};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub const JPEG: u8 = 1;
const FRAME_WAIT: Duration = Duration::from_secs(10);

/// The arguments of `ui.start` for one JPEG, as far as the device declares them.
pub fn start_args(start: &Operation, max_width: Option<u64>) -> Object {
    let mut args = Object::new();
    for argument in &start.args {
        let within = |wanted: f64| {
            let least = argument.min.unwrap_or(wanted);
            let most = argument.max.unwrap_or(f64::MAX);
            json!(wanted.max(least).min(most) as u64)
        };
        let value = match (argument.name.as_str(), max_width) {
            ("codec", _) if argument.json_type() == "integer" => json!(JPEG),
            ("codec", _) => json!("jpeg"),
            ("max_width", Some(width)) => within(width.max(64) as f64),
            ("max_width", None) if argument.required => within(1080.0),
            ("fps", _) if argument.required => within(5.0),
            _ => continue,
        };
        args.insert(argument.name.clone(), value);
    }
    args
}

fn failure(problem: impl Into<String>) -> Failure {
    Failure::new(code::UI_STREAM, problem)
}

/// The address of the stream. Its host is always that of the control connection, so that a device
/// cannot point the relay at another machine.
pub fn address(
    uri: &str,
    mut control: SocketAddr,
    own_host: Option<IpAddr>,
) -> Result<SocketAddr, Failure> {
    let named = crate::network::literal(uri)
        .ok_or_else(|| failure("the device gave no usable address for its screen"))?;
    if named.ip() != control.ip().to_canonical()
        && Some(named.ip()) != own_host
        && !named.ip().is_unspecified()
    {
        return Err(failure(
            "the device put its screen on another host, which the relay does not dial",
        ));
    }
    control.set_port(named.port());
    Ok(control)
}

pub async fn capture(address: SocketAddr, token: &str, bytes_max: usize) -> Answer {
    match tokio::time::timeout(FRAME_WAIT, read_frame(address, token, bytes_max)).await {
        Ok(Ok(answer)) => answer,
        Ok(Err(error)) => Err(failure(format!(
            "the screen's stream broke: {}",
            error.kind()
        ))),
        Err(_) => Err(failure(format!(
            "the screen's stream gave no frame in {} s",
            FRAME_WAIT.as_secs()
        ))),
    }
}

async fn read_frame(address: SocketAddr, token: &str, bytes_max: usize) -> std::io::Result<Answer> {
    let Ok(length) = u8::try_from(token.len()) else {
        return Ok(Err(failure(
            "the device's token is too long for its screen's handshake",
        )));
    };
    let mut stream = TcpStream::connect(address).await?;
    stream
        .write_all(&[&[length], token.as_bytes()].concat())
        .await?;
    if stream.read_u8().await? != 0 {
        return Ok(Err(failure("the screen's stream refused the lease")));
    }
    let bytes = stream.read_u32().await? as usize;
    let width = stream.read_u16().await?;
    let height = stream.read_u16().await?;
    let codec = stream.read_u8().await?;
    let _flags = stream.read_u8().await?;
    if codec != JPEG {
        return Ok(Err(failure(format!(
            "the screen's stream is in codec {codec}, not JPEG"
        ))));
    }
    if bytes > bytes_max {
        let most = bytes_max >> 20;
        let problem = format!(
            "the image has {bytes} bytes, and this route carries {most} MiB; \
             give a smaller `max_width`"
        );
        return Ok(Err(failure(problem)));
    }
    // The buffer grows as bytes arrive, so that a false length costs no memory.
    let mut image = Vec::new();
    stream.take(bytes as u64).read_to_end(&mut image).await?;
    if image.len() < bytes || !image.starts_with(&[0xff, 0xd8]) {
        return Ok(Err(failure("the screen's frame is not a whole JPEG")));
    }
    let fields =
        super::object(json!({"width": width, "height": height, "codec": "jpeg", "bytes": bytes}));
    Ok(Ok(Success {
        fields,
        image: Some(BASE64.encode(image)),
        ticket: None,
    }))
}
