//! The `leasehold` binary: the command line, and MCP over stdio.

mod mcp;
mod roots;
mod stdio;
mod typed_tools;

fn main() -> anyhow::Result<()> {
    let arguments = leasehold_cli::Arguments::read();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let code = runtime.block_on(leasehold_cli::run(arguments, mcp::serve));
    // Dropping the runtime would wait for a read of stdin that may never end.
    std::process::exit(code)
}
