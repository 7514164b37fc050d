//! Claim then release, on Leasehold and on each peer.

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde_json::json;

use crate::clients::{Etcd, Stdio};
use crate::load::{self, Round, median, percentile};
use crate::server::{self, Server};
use crate::{Options, chart, peers};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Product {
    Leasehold,
    /// Leasehold as it is hosted: with a tenant's key, and a rate limit.
    Tenant,
    Tirith,
    Etcd,
    Floor,
}

struct Work {
    name: &'static str,
    clients: usize,
    held: usize,
    /// Leasehold first.
    products: &'static [Product],
}

const SHIMS: &[Product] = &[Product::Leasehold, Product::Tirith];
const SOCKETS: &[Product] = &[
    Product::Leasehold,
    Product::Tenant,
    Product::Etcd,
    Product::Floor,
];
const WORK: [Work; 5] = [
    Work {
        name: "Stdio shim, 1 agent",
        clients: 1,
        held: 0,
        products: SHIMS,
    },
    Work {
        name: "Stdio shims, 32 agents",
        clients: 32,
        held: 0,
        products: SHIMS,
    },
    Work {
        name: "Stdio shims, 32 agents, 10,000 leases held",
        clients: 32,
        held: 10_000,
        products: SHIMS,
    },
    Work {
        name: "Socket, 1 client",
        clients: 1,
        held: 0,
        products: SOCKETS,
    },
    Work {
        name: "Sockets, 32 clients",
        clients: 32,
        held: 0,
        products: SOCKETS,
    },
];

pub async fn run(options: &Options) -> Result<()> {
    println!(
        "| Work | Product | Calls/s | Range | Median ms | p99 ms | Server MB | Leasehold's ratio |\n|---|---|--:|--:|--:|--:|--:|--:|"
    );
    let mut groups = Vec::new();
    for work in WORK.iter().filter(|work| work.name.contains(&options.only)) {
        let products = if options.alone {
            &work.products[..1]
        } else {
            work.products
        };
        let mut rounds: Vec<Vec<(Round, f64)>> = products.iter().map(|_| Vec::new()).collect();
        for _ in 0..options.rounds {
            for (product, rounds) in products.iter().zip(&mut rounds) {
                rounds.push(round(work, *product, options.secs).await?);
            }
        }
        let rate = |rounds: &[(Round, f64)], share| {
            percentile(rounds.iter().map(|(round, _)| round.per_second()), share)
        };
        let mut bars = Vec::new();
        for (product, own) in products.iter().zip(&rounds) {
            let latency = |share| {
                median(
                    own.iter()
                        .map(|(round, _)| percentile(round.calls(), share)),
                )
            };
            let name = match product {
                Product::Etcd => "etcd".to_owned(),
                Product::Tenant => "Tenant's key".to_owned(),
                _ => format!("{product:?}"),
            };
            println!(
                "| {} | {name} | {:.0} | {:.0}-{:.0} | {:.2} | {:.2} | {:.0} | {:.2} |",
                work.name,
                rate(own, 0.5),
                rate(own, 0.0),
                rate(own, 1.0),
                latency(0.5),
                latency(0.99),
                median(own.iter().map(|(_, memory)| *memory)),
                rate(&rounds[0], 0.5) / rate(own, 0.5)
            );
            bars.push((name, rate(own, 0.5)));
        }
        groups.push((work.name, bars));
    }
    if let Some(file) = &options.chart {
        std::fs::write(file, chart::bars(&groups))?;
    }
    Ok(())
}

/// One round on a fresh server, and that server's memory at its end.
async fn round(work: &Work, product: Product, secs: u64) -> Result<(Round, f64)> {
    let names: Vec<String> = (0..work.clients)
        .map(|number| format!("agent{number}"))
        .collect();
    let folder = server::scratch()?;
    let through_shims = async |mut shims: Vec<Stdio>, pid| {
        let held = shims[0].call("status", json!({})).await?["claims"].clone();
        ensure!(
            held == work.held,
            "{product:?} holds {held} leases, not {}",
            work.held
        );
        Ok((load::measure(&mut shims, secs).await?, load::resident(pid)?))
    };
    match product {
        Product::Tirith => {
            let root = server::checkout(folder.path(), work.clients)?;
            let daemon = peers::tirith(&root, work.held).await?;
            through_shims(
                try_join_all(names.iter().map(|name| peers::tirith_shim(&root, name))).await?,
                daemon.0.id(),
            )
            .await
        }
        Product::Leasehold if work.products == SHIMS => {
            let (root, server) = (
                server::checkout(folder.path(), work.clients)?,
                Server::start()?,
            );
            server
                .socket("bench", "")
                .await?
                .hold(work.held, &load::agents(100))
                .await?;
            let shims = names
                .iter()
                .map(async |name| Stdio::start(server.command(&root, &["mcp"])?, name).await);
            through_shims(try_join_all(shims).await?, server.running.pid).await
        }
        Product::Leasehold | Product::Tenant | Product::Floor => {
            let server = if product == Product::Floor {
                Server::floor()?
            } else {
                Server::start()?
            };
            let key = match product {
                Product::Tenant => server.tenant_key()?,
                _ => server.agent_key()?,
            };
            let sockets = names
                .iter()
                .map(|name| server.socket_with(&key, "bench", name));
            let mut sockets = try_join_all(sockets).await?;
            Ok((
                load::measure(&mut sockets, secs).await?,
                load::resident(server.running.pid)?,
            ))
        }
        Product::Etcd => {
            let (etcd, port) = peers::etcd(folder.path()).await?;
            let mut clients = try_join_all(names.iter().map(|_| Etcd::open(port))).await?;
            Ok((
                load::measure(&mut clients, secs).await?,
                load::resident(etcd.0.id())?,
            ))
        }
    }
}
