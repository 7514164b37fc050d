//! Writes the Claude Code plugin under the working directory. `cargo xtask docs` runs it, so that
//! xtask itself need not link the client and the server.

use std::error::Error;
use std::fs;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    for (path, text) in leasehold_protect::setup::plugin_files()? {
        if let Some(folder) = Path::new(path).parent() {
            fs::create_dir_all(folder)?;
        }
        fs::write(path, text)?;
    }
    Ok(())
}
