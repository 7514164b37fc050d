//! The `leasehold` binary: MCP over stdio, the command line, and all that needs the local disk.

mod checkout;
mod cli;
mod client;
mod conversation;
mod copies;
mod digest;
mod link;
mod logins;
mod mcp;
mod server;
mod settings;
mod signals;
mod stdin;
mod typed_tools;

use clap::Parser;

fn main() -> anyhow::Result<()> {
    let arguments = cli::Arguments::parse();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let code = runtime.block_on(cli::run(arguments));
    // Dropping the runtime would wait for a read of stdin that may never end.
    std::process::exit(code)
}
