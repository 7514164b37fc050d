//! Plays the fleet's part against a real relay.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use leasehold_api::devices::uplink::{Ask, EndCause, FromRelay, Standing, ToRelay};
use leasehold_api::devices::{Answer, Device, Work};
use leasehold_relay::driver::Driver;
use leasehold_relay::simulate::{self, Kind, Options, Simulated};
use leasehold_relay::{Config, Relay, Uplink};
use serde_json::Value;
use tempfile::TempDir;

/// Only a test that has hung waits this long.
const HUNG: Duration = Duration::from_secs(60);
pub const LONG_MS: u64 = 600_000;

pub struct Fleet {
    pub relay: Relay,
    pub config: Config,
    pub uplink: Option<Uplink>,
    pub hello: Option<FromRelay>,
    pub devices: BTreeMap<String, Device>,
    /// How many times a device has been put.
    pub puts: usize,
    pub answers: HashMap<u64, Answer>,
    pub endings: HashMap<(String, u64), EndCause>,
    /// All that the relay has sent, as JSON.
    pub transcript: String,
    drivers: Vec<Arc<dyn Driver>>,
    last_ask: u64,
    _folder: TempDir,
}

pub async fn simulated(kind: Kind, id: &str) -> Simulated {
    simulate::start(Options::new(kind, id)).await.unwrap()
}

pub fn invoke(action: &str, args: Value) -> Work {
    Work::Invoke {
        action: action.to_owned(),
        args: args.as_object().cloned().unwrap_or_default(),
    }
}

pub fn code(answer: Answer) -> String {
    answer.map_or_else(|failure| failure.code, |_| "ok".to_owned())
}

pub async fn eventually(is_so: impl Fn() -> bool) {
    let wait = async {
        while !is_so() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(HUNG, wait)
        .await
        .expect("it never came about");
}

impl Fleet {
    pub async fn of(devices: &[String]) -> Self {
        Self::with(devices, |_| {}).await
    }

    pub async fn with(devices: &[String], change: impl FnOnce(&mut Config)) -> Self {
        Self::with_drivers(devices, Vec::new(), change).await
    }

    pub async fn with_drivers(
        devices: &[String],
        drivers: Vec<Arc<dyn Driver>>,
        change: impl FnOnce(&mut Config),
    ) -> Self {
        let folder = TempDir::new().unwrap();
        let mut config = Config {
            devices: devices.to_vec(),
            ..Config::new(folder.path().join("relay.json"))
        };
        change(&mut config);
        let mut fleet = Self {
            relay: Relay::start_with(config.clone(), drivers.clone())
                .await
                .unwrap(),
            config,
            uplink: None,
            hello: None,
            devices: BTreeMap::new(),
            puts: 0,
            answers: HashMap::new(),
            endings: HashMap::new(),
            transcript: String::new(),
            drivers,
            last_ask: 0,
            _folder: folder,
        };
        fleet.connect().await;
        fleet
    }

    pub async fn connect(&mut self) {
        self.uplink = Some(self.relay.connect().await);
        self.hello = None;
        self.until(|fleet| fleet.hello.is_some()).await;
    }

    /// The new relay has no uplink.
    pub async fn restart(&mut self) {
        self.relay.shutdown().await;
        self.config.listen = self.relay.listening();
        self.relay = Relay::start_with(self.config.clone(), self.drivers.clone())
            .await
            .unwrap();
    }

    pub fn hello_leases(&self) -> Vec<(String, u64)> {
        let Some(FromRelay::Hello { leases, .. }) = &self.hello else {
            panic!("no hello")
        };
        leases.clone()
    }

    pub fn stored(&self) -> String {
        std::fs::read_to_string(&self.config.state_file).unwrap()
    }

    /// Reads frames until something is so.
    pub async fn until(&mut self, is_so: impl Fn(&Self) -> bool) {
        while !is_so(self) {
            let next = tokio::time::timeout(HUNG, self.uplink.as_mut().unwrap().outgoing.recv());
            let frame = next.await.expect("the relay fell silent").unwrap();
            let text = serde_json::to_string(&frame).unwrap();
            self.transcript += &text;
            match frame {
                FromRelay::Hello { .. } => self.hello = Some(frame),
                FromRelay::Devices { put, gone } => {
                    assert!(text.len() < 512_000);
                    self.puts += put.len();
                    self.devices
                        .extend(put.into_iter().map(|device| (device.id.clone(), device)));
                    self.devices.retain(|id, _| !gone.contains(id));
                }
                FromRelay::Answer { ask, answer } => {
                    self.answers.insert(ask, answer);
                }
                FromRelay::Ended {
                    device,
                    fence,
                    cause,
                } => {
                    self.endings.insert((device, fence), cause);
                }
            }
        }
    }

    pub async fn device(&mut self, id: &str, is_so: impl Fn(&Device) -> bool) -> Device {
        self.until(|fleet| fleet.devices.get(id).is_some_and(&is_so))
            .await;
        self.devices[id].clone()
    }

    pub async fn online(&mut self, id: &str) -> Device {
        self.device(id, |device| device.online).await
    }

    pub async fn send(&self, frame: ToRelay) {
        self.uplink
            .as_ref()
            .unwrap()
            .incoming
            .send(frame)
            .await
            .unwrap();
    }

    pub async fn ask(&mut self, what: Ask) -> u64 {
        self.last_ask += 1;
        self.send(ToRelay::Ask {
            ask: self.last_ask,
            what,
        })
        .await;
        self.last_ask
    }

    pub async fn answer(&mut self, ask: u64) -> Answer {
        self.until(|fleet| fleet.answers.contains_key(&ask)).await;
        self.send(ToRelay::Taken { asks: vec![ask] }).await;
        self.answers.remove(&ask).unwrap()
    }

    pub async fn refresh(&mut self) {
        let ask = self.ask(Ask::Refresh).await;
        self.answer(ask).await.unwrap();
    }

    pub async fn occupy(&mut self, device: &str, fence: u64, ttl_ms: u64) -> Answer {
        self.until(|fleet| fleet.devices.contains_key(device)).await;
        let ask = self
            .ask(Ask::Occupy {
                device: device.to_owned(),
                fence,
                ttl_ms,
            })
            .await;
        self.answer(ask).await
    }

    pub async fn begin(&mut self, device: &str, fence: Option<u64>, work: Work) -> u64 {
        self.until(|fleet| fleet.devices.contains_key(device)).await;
        self.ask(Ask::Work {
            device: device.to_owned(),
            fence,
            work,
        })
        .await
    }

    pub async fn work(&mut self, device: &str, fence: Option<u64>, work: Work) -> Answer {
        let ask = self.begin(device, fence, work).await;
        self.answer(ask).await
    }

    pub async fn call(&mut self, device: &str, fence: Option<u64>, action: &str) -> Answer {
        self.work(device, fence, invoke(action, Value::Null)).await
    }

    pub async fn sync(&self, leases: &[(&str, u64, u64)]) {
        let standing = |&(device, fence, remaining_ms): &(&str, _, _)| Standing {
            device: device.to_owned(),
            fence,
            remaining_ms,
        };
        self.send(ToRelay::Sync {
            leases: leases.iter().map(standing).collect(),
        })
        .await;
    }

    pub async fn ended(&mut self, device: &str, fence: u64) -> EndCause {
        let key = (device.to_owned(), fence);
        self.until(|fleet| fleet.endings.contains_key(&key)).await;
        self.endings[&key]
    }

    pub async fn end(&mut self, device: &str, fence: u64) -> EndCause {
        self.send(ToRelay::End {
            device: device.to_owned(),
            fence,
        })
        .await;
        self.ended(device, fence).await
    }
}
