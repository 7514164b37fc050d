//! The way in to the system's table of processes.

use sysinfo::System;

/// An empty table to refresh. On its first use the library raises this process's limit on open
/// files, which the commands of `run` must not inherit.
pub fn process_table() -> System {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};

        let limit = getrlimit(Resource::Nofile);
        // Under the old limit, it cannot keep a file open for each process.
        sysinfo::set_open_files_limit(0);
        let _ = setrlimit(Resource::Nofile, limit);
    }
    System::new()
}
