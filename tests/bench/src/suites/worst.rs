//! The worst legal inputs, each beside an ordinary claim of 1,000 paths and beside a tenth of itself.

mod board;
mod leases;
mod patterns;

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use crate::Options;
use crate::clients::Socket;
use crate::load::{held_path, median, millis};
use crate::server::Server;

const RATIO_MAX: f64 = 10.0;
const WASM_MB_MAX: f64 = 80.0;
const REPEATS: usize = 3;

/// One group of inputs, on a server of its own.
struct Trial {
    server: Server,
    socket: Socket,
    /// 1 for the whole input, and 10 for a tenth.
    divisor: usize,
    rows: Vec<Row>,
}

struct Row {
    name: &'static str,
    status: String,
    ms: f64,
    wasm_mb: f64,
}

impl Trial {
    async fn start(divisor: usize) -> Result<Self> {
        let server = Server::probed()?;
        Ok(Self {
            socket: server.socket("bench", "caller").await?,
            server,
            divisor,
            rows: Vec::new(),
        })
    }

    fn scaled(&self, whole: usize) -> usize {
        whole / self.divisor
    }

    /// The median time of a claim of 1,000 paths in an empty project, once the runtime is warm.
    async fn ordinary_claim(&self) -> Result<f64> {
        let mut socket = self.server.socket("ordinary", "caller").await?;
        let claim = json!({"paths": Vec::from_iter((0..1_000).map(held_path)), "reason": "edit"});
        let mut times = Vec::new();
        for _ in 0..30 {
            let sent = Instant::now();
            socket.call("claim", claim.clone()).await?;
            times.push(millis(sent));
            socket.call("release", json!({})).await?;
        }
        Ok(median(times.split_off(15)))
    }

    /// The time and status of a tool's call, or with `protect` of a hook's request.
    async fn timed(&mut self, tool: &str, args: Value) -> Result<(f64, String)> {
        let sent = Instant::now();
        match tool {
            "protect" => self.socket.send_protect(args).await?,
            _ => self.socket.send(tool, args).await?,
        }
        let answer = self.socket.answer().await?;
        let status = answer["status"].as_str().unwrap_or("no result");
        Ok((millis(sent), status.to_owned()))
    }

    async fn once(&mut self, name: &'static str, tool: &str, args: Value) -> Result<()> {
        let (ms, status) = self.timed(tool, args).await?;
        self.note(name, status, ms).await
    }

    /// For a call that costs the same when it comes again.
    async fn repeated(&mut self, name: &'static str, tool: &str, args: Value) -> Result<()> {
        let (mut times, mut status) = (vec![0.0; REPEATS], String::new());
        for ms in &mut times {
            (*ms, status) = self.timed(tool, args.clone()).await?;
        }
        self.note(name, status, median(times)).await
    }

    /// The longest that another project waits for a call during this time.
    async fn stall(&mut self, name: &'static str, during: Duration) -> Result<()> {
        let mut bystander = self.server.socket("ordinary", "bystander").await?;
        let (end, mut longest) = (Instant::now() + during, 0.0_f64);
        while Instant::now() < end {
            let sent = Instant::now();
            bystander.call("claims_list", json!({})).await?;
            longest = longest.max(millis(sent));
        }
        self.note(name, "ok".to_owned(), longest).await
    }

    async fn note(&mut self, name: &'static str, status: String, ms: f64) -> Result<()> {
        let wasm_mb = self.server.probe("wasm_bytes").await? / 1e6;
        self.rows.push(Row {
            name,
            status,
            ms,
            wasm_mb,
        });
        Ok(())
    }
}

pub async fn run(options: &Options) -> Result<()> {
    println!(
        "Targets: at most {RATIO_MAX} ordinary claims, {WASM_MB_MAX} MB, and about 10 times a tenth. \
         Wasm memory is the peak of its group so far.\n\n\
         | Input | Status | ms | Ordinary claims | Times a tenth of it | Wasm MB |\n|---|---|--:|--:|--:|--:|"
    );
    group(options, "patterns", patterns::against_many_paths).await?;
    group(options, "held patterns", patterns::held).await?;
    group(options, "long names", patterns::against_long_names).await?;
    group(options, "queue", leases::queue).await?;
    group(options, "readers", leases::readers).await?;
    group(options, "endings", leases::endings).await?;
    group(options, "history", leases::history).await?;
    group(options, "projects", leases::projects).await?;
    group(options, "search", board::search).await?;
    group(options, "briefs", board::briefs).await?;
    group(options, "shape", board::shape).await
}

async fn group(
    options: &Options,
    name: &str,
    inputs: impl AsyncFn(&mut Trial) -> Result<()>,
) -> Result<()> {
    if !name.contains(&options.only) {
        return Ok(());
    }
    let measure = async |divisor| {
        let mut trial = Trial::start(divisor).await?;
        let ordinary = trial.ordinary_claim().await?;
        inputs(&mut trial).await?;
        anyhow::Ok((ordinary, trial.rows))
    };
    let ((_, tenths), (ordinary, rows)) = (measure(10).await?, measure(1).await?);
    println!("| **{name}**: an ordinary claim | ok | {ordinary:.1} | 1 | | |");
    let judged = |value: f64, most: f64| {
        if value > most {
            format!("**{value:.1}**")
        } else {
            format!("{value:.1}")
        }
    };
    for (row, tenth) in rows.iter().zip(tenths) {
        println!(
            "| {} | {} | {:.1} | {} | {:.1} | {} |",
            row.name,
            row.status,
            row.ms,
            judged(row.ms / ordinary, RATIO_MAX),
            row.ms / tenth.ms,
            judged(row.wasm_mb, WASM_MB_MAX),
        );
    }
    Ok(())
}

/// `shape` with each of these numbers in place of its `N`.
fn numbered(shape: &str, numbers: std::ops::Range<usize>) -> Vec<String> {
    numbers
        .map(|number| shape.replace('N', &number.to_string()))
        .collect()
}

fn claim(agent: &str, paths: Vec<String>) -> Value {
    json!({"agent": agent, "paths": paths, "ttl_secs": 3_600})
}

fn guard(paths: Vec<String>) -> Value {
    json!({"guard": {"origin": {"checkout": "here"}, "paths": paths, "deleted": false}})
}

/// Has `holder` take this many paths, in leases of 1,000.
async fn hold_paths(socket: &mut Socket, count: usize) -> Result<()> {
    for first in (0..count).step_by(1_000) {
        let paths = (first..first + 1_000).map(held_path).collect();
        socket.call("claim", claim("holder", paths)).await?;
    }
    Ok(())
}
