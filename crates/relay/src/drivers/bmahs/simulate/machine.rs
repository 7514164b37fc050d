//! A simulated device's occupancy and actions.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use leasehold_api::Object;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Confirm, Kind, Occupancy, Options, Protocol, catalogue, screen};
use crate::drivers::bmahs::discovery::datagram::unix_now;
use crate::drivers::bmahs::protocol::wire::Reply;
use crate::drivers::bmahs::protocol::{field, object, word};

const TTL_DEFAULT: u64 = 60;
const TTL_ENDLESS: u64 = 9999;

pub struct Machine {
    pub options: Options,
    pub control: SocketAddr,
    pub stop: CancellationToken,
    /// Changes when the holder does.
    pub changes: watch::Sender<()>,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    occupation: Option<Occupation>,
    /// The last agent that gave a command. Only a last-wins device has one.
    last_controller: Option<String>,
    commands: u64,
    is_on: bool,
    level: u64,
    /// The last tap, in the full screen's pixels.
    pub tap: Option<(u64, u64)>,
    /// The width of the open stream, which ends when this is dropped.
    stream: Option<(u64, DropGuard)>,
}

struct Occupation {
    agent: String,
    token: String,
    ttl: u64,
    renewed: Instant,
    until: u64,
}

impl Occupation {
    fn renew(&mut self) {
        self.renewed = Instant::now();
        self.until = if self.ttl == TTL_ENDLESS {
            0
        } else {
            unix_now() + self.ttl
        };
    }
}

impl State {
    pub fn token(&self) -> Option<&str> {
        self.occupation
            .as_ref()
            .map(|occupation| occupation.token.as_str())
    }
}

pub fn refusal(code: &str, error: &str) -> Object {
    object(json!({"code": code, "error": error, "retryable": matches!(code, "occupied" | "busy")}))
}

impl Machine {
    pub fn new(options: Options, control: SocketAddr) -> Self {
        let state = Mutex::new(State {
            level: 100,
            ..State::default()
        });
        Self {
            options,
            control,
            stop: CancellationToken::new(),
            changes: watch::Sender::new(()),
            state,
        }
    }

    /// The state, after ending a lease that is over.
    pub fn state(&self) -> MutexGuard<'_, State> {
        let mut state = crate::lock(&self.state);
        if state.occupation.as_ref().is_some_and(|occupation| {
            occupation.ttl != TTL_ENDLESS
                && occupation.renewed.elapsed().as_secs() >= occupation.ttl
        }) {
            self.free(&mut state);
        }
        state
    }

    fn free(&self, state: &mut State) {
        state.occupation = None;
        state.stream = None;
        self.changes.send_replace(());
    }

    pub fn who(&self) -> Object {
        let state = self.state();
        let occupation = state.occupation.as_ref();
        let condition = match (self.options.protocol, occupation) {
            (Protocol::V1_0, Some(_)) => "managed",
            (Protocol::V1_0, None) => "registered",
            _ => "online",
        };
        let holder = occupation
            .map(|occupation| &occupation.agent)
            .or(state.last_controller.as_ref());
        object(json!({
            "state": condition,
            "busy": occupation.is_some(),
            "holder": holder,
            "until": occupation.map(|occupation| occupation.until),
        }))
    }

    pub fn summary(&self) -> Object {
        let mut summary = catalogue::identity(&self.options);
        summary.extend(self.who());
        summary.insert(
            "control".to_owned(),
            format!("tcp://{}", self.control).into(),
        );
        summary
    }

    pub fn describe(&self) -> Object {
        let operations = (
            "operations".to_owned(),
            catalogue::operations(self.options.kind).into(),
        );
        self.summary()
            .into_iter()
            .chain([catalogue::advice(&self.options), operations])
            .collect()
    }

    pub fn status(&self) -> Object {
        let state = self.state();
        object(match self.options.kind {
            Kind::Light => json!({
                "state": if state.is_on { "on" } else { "off" },
                "level": state.level,
                "commands": state.commands,
            }),
            Kind::Phone => json!({
                "tap": state.tap,
                "streams": u8::from(state.stream.is_some()),
                "commands": state.commands,
            }),
        })
    }

    /// `host` is the address at which the caller reached this device.
    pub async fn run(self: &Arc<Self>, action: &str, params: &Object, host: IpAddr) -> Reply {
        match action {
            "who" => return Ok(self.who()),
            "describe" => return Ok(self.describe()),
            "info" => return Ok(self.summary()),
            "register" if self.options.protocol == Protocol::V1_0 => return Ok(self.who()),
            _ => self.check(action, params)?,
        }
        let token = self.admit(action, params)?;
        let mut reply = self.act(action, params, host).await?;
        if let Some(token) = token
            && action != "release"
        {
            reply.insert("token".to_owned(), token.into());
        }
        Ok(reply)
    }

    fn check(&self, action: &str, params: &Object) -> Result<(), Object> {
        let operations = catalogue::operations(self.options.kind);
        let operation = operations
            .iter()
            .find(|operation| operation["name"] == action);
        let operation = operation.ok_or_else(|| refusal("unknown-action", "no such action"))?;
        for argument in operation["args"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|argument| argument["type"] == "int")
        {
            let name = argument["name"].as_str().unwrap_or_default();
            let is_good = match field(params, name) {
                Value::Null => argument["required"] == false,
                given => {
                    (argument["min"].as_u64()..=argument["max"].as_u64()).contains(&given.as_u64())
                }
            };
            if !is_good {
                return Err(refusal(
                    "bad-arg",
                    &format!(
                        "{name} must be from {} to {}",
                        argument["min"], argument["max"]
                    ),
                ));
            }
        }
        Ok(())
    }

    /// Applies the rules of occupancy, and returns the caller's token.
    fn admit(&self, action: &str, params: &Object) -> Result<Option<String>, Object> {
        let (agent, token) = (word(params, "agent"), word(params, "token"));
        let mut state = self.state();
        if self.options.occupancy == Occupancy::LastWins {
            if matches!(action, "occupy" | "release") {
                return Err(refusal(
                    "unknown-action",
                    "a last-wins device is not occupied",
                ));
            }
            if action != "status" {
                state.last_controller = Some(agent.to_owned());
            }
            return Ok(None);
        }
        match &state.occupation {
            Some(occupation) if occupation.agent != agent => {
                let mut held = refusal("occupied", "another agent holds the device");
                held.insert("holder".to_owned(), occupation.agent.as_str().into());
                held.insert("until".to_owned(), occupation.until.into());
                return Err(held);
            }
            Some(occupation) if occupation.token == token => {}
            None if token.is_empty() && action != "release" => self.changes.send_replace(()),
            _ => return Err(refusal("unauthorized", "the token is not valid")),
        }
        let occupation = state.occupation.get_or_insert_with(|| Occupation {
            agent: agent.to_owned(),
            token: crate::random_hex::<8>(),
            ttl: TTL_DEFAULT,
            renewed: Instant::now(),
            until: 0,
        });
        if action == "occupy" {
            occupation.ttl = field(params, "ttl").as_u64().unwrap_or(TTL_DEFAULT);
        }
        occupation.renew();
        Ok(Some(occupation.token.clone()))
    }

    async fn act(self: &Arc<Self>, action: &str, params: &Object, host: IpAddr) -> Reply {
        let number = |name| field(params, name).as_u64();
        match action {
            "occupy" => {
                let event = if self.options.protocol == Protocol::V1_0 {
                    "manage"
                } else {
                    "occupy"
                };
                return Ok(self
                    .who()
                    .into_iter()
                    .chain([("event".to_owned(), event.into())])
                    .collect());
            }
            "release" => {
                self.free(&mut self.state());
                return Ok(self.who());
            }
            "ui.start" => {
                let width = number("max_width").unwrap_or(screen::WIDTH);
                let ended = self.stop.child_token();
                let started =
                    screen::start(self, host, width, number("fps").unwrap_or(5), ended.clone())
                        .await?;
                self.state().stream = Some((width, ended.drop_guard()));
                return Ok(started);
            }
            "ui.stop" => self.state().stream = None,
            "status" => {}
            "reset" => {
                self.confirm().await?;
                let mut state = self.state();
                // The lease may have ended while the person made up their mind.
                if state.token().unwrap_or_default() != word(params, "token")
                    && params.contains_key("token")
                {
                    return Err(refusal("unauthorized", "the token is not valid"));
                }
                state.tap = None;
                state.commands += 1;
            }
            _ => {
                let mut state = self.state();
                state.commands += 1;
                let width = state
                    .stream
                    .as_ref()
                    .map_or(screen::WIDTH, |(width, _)| *width);
                let full = |name| number(name).unwrap_or(0) * screen::WIDTH / width;
                match action {
                    "on" | "off" => state.is_on = action == "on",
                    "brightness" => state.level = number("level").unwrap_or(0),
                    "tap" => state.tap = Some((full("x"), full("y"))),
                    _ => {}
                }
            }
        }
        if action == "slow" {
            sleep(Duration::from_millis(number("ms").unwrap_or(0))).await;
        }
        Ok(self.status())
    }

    async fn confirm(&self) -> Result<(), Object> {
        let limit = Duration::from_secs(catalogue::CONFIRM_SECS);
        let Confirm::After(delay) = self.options.confirm else {
            return Err(refusal("denied", "the person at the device said no"));
        };
        sleep(delay.min(limit)).await;
        if delay > limit {
            let mut late = refusal("denied", "nobody confirmed in time");
            late.insert("retryable".to_owned(), true.into());
            return Err(late);
        }
        Ok(())
    }
}
