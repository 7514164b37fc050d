//! A device in the flat form that does what a test's script says, and a rival that talks to a
//! device itself.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

pub const TOKEN: &str = "5ec2e7c0ffee";

pub enum Act {
    /// Succeed, with these fields over the usual ones.
    Reply(Value),
    After(Duration, Value),
    Raw(String),
    Stall,
    Close,
}

pub fn usual() -> Act {
    Act::Reply(json!({}))
}

pub fn refuse(code: &str, error: &str) -> Act {
    Act::Reply(json!({"ok": false, "code": code, "error": error}))
}

pub struct Mock {
    pub url: String,
    requests: Arc<Mutex<Vec<Value>>>,
    task: JoinHandle<()>,
}

fn merged(mut base: Value, changes: &Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    base
}

impl Mock {
    /// Its id is `mock`, unless `hello` changes that.
    pub async fn start(
        hello: Value,
        script: impl Fn(&str, &Value) -> Act + Send + Sync + 'static,
    ) -> Self {
        let operations = ["on", "status", "ui.start", "ui.stop"].map(|name| json!({"name": name}));
        let hello = merged(
            json!({"ok": true, "action": "hello", "id": "mock", "operations": operations}),
            &hello,
        );
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("tcp://{}", listener.local_addr().unwrap());
        let (requests, script) = (Arc::new(Mutex::new(Vec::new())), Arc::new(script));
        let log = requests.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(converse(stream, hello.clone(), log.clone(), script.clone()));
            }
        });
        Self {
            url,
            requests,
            task,
        }
    }

    pub fn urls(&self) -> [String; 1] {
        [self.url.clone()]
    }

    pub fn sent(&self, action: &str) -> Vec<Value> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request["action"] == action)
            .cloned()
            .collect()
    }

    /// All that it was asked but `who`, in order.
    pub fn actions(&self) -> Vec<String> {
        let requests = self.requests.lock().unwrap();
        requests
            .iter()
            .map(|request| request["action"].as_str().unwrap().to_owned())
            .filter(|name| name != "who")
            .collect()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn converse(
    stream: TcpStream,
    hello: Value,
    log: Arc<Mutex<Vec<Value>>>,
    script: Arc<impl Fn(&str, &Value) -> Act>,
) -> std::io::Result<()> {
    let (reader, mut writer) = stream.into_split();
    let mut lines = BufReader::new(reader).lines();
    writer.write_all(format!("{hello}\n").as_bytes()).await?;
    while let Some(line) = lines.next_line().await? {
        let request: Value = serde_json::from_str(&line)?;
        let action = request["action"].as_str().unwrap();
        let mut reply = json!({"ok": true, "action": action});
        {
            let mut log = log.lock().unwrap();
            log.push(request.clone());
            let last = log
                .iter()
                .rfind(|request| request["action"] == "occupy" || request["action"] == "release");
            match last.filter(|last| last["action"] == "occupy") {
                Some(_) if action == "occupy" => reply["token"] = TOKEN.into(),
                Some(last) if action == "who" => reply["holder"] = last["agent"].clone(),
                _ => {}
            }
        }
        let text = match script(action, &request) {
            Act::Reply(fields) => format!("{}\n", merged(reply, &fields)),
            Act::After(delay, fields) => {
                tokio::time::sleep(delay).await;
                format!("{}\n", merged(reply, &fields))
            }
            Act::Raw(text) => text,
            Act::Stall => continue,
            Act::Close => break,
        };
        writer.write_all(text.as_bytes()).await?;
    }
    Ok(())
}

/// Sends one request to a 1.2 light as the agent `rival`, and returns its result.
pub async fn rival(address: SocketAddr, method: &str, params: Value) -> Value {
    let (reader, mut writer) = TcpStream::connect(address).await.unwrap().into_split();
    let mut lines = BufReader::new(reader).lines();
    lines.next_line().await.unwrap();
    let params = merged(json!({"agent": "rival"}), &params);
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    writer
        .write_all(format!("{request}\n").as_bytes())
        .await
        .unwrap();
    serde_json::from_str::<Value>(&lines.next_line().await.unwrap().unwrap()).unwrap()["result"]
        .clone()
}
