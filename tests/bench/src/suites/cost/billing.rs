//! The rows that a call is billed for, in the project and in its tenant.

use std::slice;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

use crate::clients::Client;
use crate::server::Server;
use crate::suites::scale::HIBERNATION;

const MINUTE: Duration = Duration::from_secs(60);
const COLD_CALLS: usize = 4;
/// By then the history is full, and the first retry records have been pruned.
const FILLING_MINUTES: usize = 14;
const MEASURED_MINUTES: usize = 4;
const CALLS_A_MINUTE: usize = 1_152;

/// An agent that calls once a minute, so that each call wakes its project.
pub async fn cold() -> Result<()> {
    let (local, hosted) = (Server::probed()?, Server::probed()?);
    let (local_key, tenant_key) = (local.agent_key()?, hosted.tenant_key()?);
    let lines = tokio::try_join!(
        cold_calls(&local, &local_key),
        cold_calls(&hosted, &tenant_key)
    )?;
    println!("A claim, a release and so on, each after hibernation:");
    println!(
        "- with the local key, {}.\n- with a tenant's key, {}.\n",
        lines.0, lines.1
    );
    Ok(())
}

async fn cold_calls(server: &Server, key: &str) -> Result<String> {
    let mut client = server.socket_with(key, "bench", "a").await?;
    client.claim("first.rs").await?;
    client.release("first.rs").await?;
    tokio::time::sleep(HIBERNATION).await;
    let (mut rows, mut statements) = (Vec::new(), Vec::new());
    for call in 0..COLD_CALLS {
        server
            .skip(
                MINUTE - HIBERNATION + Duration::from_secs(1),
                slice::from_mut(&mut client),
            )
            .await?;
        let rows_before = server.probe("rows").await?;
        let statements_before = server.probe("statements").await?;
        let constructed = server.probe("constructed").await?;
        if call % 2 == 0 {
            client.claim("a.rs").await?;
        } else {
            client.release("a.rs").await?;
        }
        // Whatever the call causes later is counted too.
        tokio::time::sleep(HIBERNATION).await;
        ensure!(
            server.probe("constructed").await? > constructed,
            "the project had not hibernated"
        );
        rows.push(server.probe("rows").await? - rows_before);
        statements.push(server.probe("statements").await? - statements_before);
    }
    Ok(format!(
        "{rows:.0?} billed rows and {statements:.0?} statements"
    ))
}

/// Steady work on paths that never come again. One client makes a batch of each call.
pub async fn busy() -> Result<()> {
    for count in [1, 16] {
        let server = Server::probed()?;
        let key = server.tenant_key()?;
        let names = Vec::from_iter((0..count).map(|number| format!("agent{number}")));
        let sockets = names
            .iter()
            .map(|name| server.socket_with(&key, "bench", name));
        let mut clients = try_join_all(sockets).await?;
        let mut before = (0.0, 0.0);
        for minute in 0..FILLING_MINUTES + MEASURED_MINUTES {
            if minute == FILLING_MINUTES {
                before = (
                    server.probe("rows").await?,
                    server.probe("statements").await?,
                );
            }
            // In steps of one usage report.
            for step in 0..12 {
                let work = clients
                    .iter_mut()
                    .enumerate()
                    .map(async |(number, client)| {
                        for turn in 0..CALLS_A_MINUTE / 12 / 2 / count {
                            let path = format!("src/{minute}/{step}/{number}/{turn}.rs");
                            client.claim(&path).await?;
                            client.release(&path).await?;
                        }
                        anyhow::Ok(())
                    });
                try_join_all(work).await?;
                server.skip(MINUTE / 12, &mut clients).await?;
            }
        }
        let calls = (MEASURED_MINUTES * CALLS_A_MINUTE) as f64;
        let rows = (server.probe("rows").await? - before.0) / calls;
        let statements = (server.probe("statements").await? - before.1) / calls;
        println!(
            "Busy, with pruning, {count} at a time: {rows:.2} billed rows and {statements:.2} statements a call."
        );
    }
    Ok(())
}
