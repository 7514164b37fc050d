//! What the environment sets.

use std::env;
use std::path::PathBuf;

use leasehold_api::{Invalid, Outcome, Status};
use leasehold_runtime::Local;

use crate::link::Patience;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// A WebSocket, or HTTP where none gets through.
    Auto,
    Socket,
    Http,
}

#[derive(Clone)]
pub struct Settings {
    pub home: PathBuf,
    pub local: Local,
    pub directory: PathBuf,
    /// Paths start at `directory`, as a shell's do, and not at the repository root.
    pub paths_from_directory: bool,
    /// Another program chose `directory`, so `/` or the home folder is taken for no project.
    pub needs_workspace: bool,
    pub url: Option<String>,
    pub key: Option<String>,
    pub project: Option<String>,
    pub agent: Option<String>,
    /// `agent` was chosen for this one command, and does not come from the environment.
    pub is_agent_explicit: bool,
    /// A person is administering the server, and so may use its admin key or its root secret.
    pub is_admin: bool,
    pub transport: Transport,
    pub allow_http: bool,
    pub patience: Patience,
}

impl Settings {
    pub fn from_env() -> Result<Self, Outcome> {
        let transport = match variable("LEASEHOLD_TRANSPORT")
            .unwrap_or_default()
            .to_ascii_lowercase()
            .as_str()
        {
            "" | "auto" => Transport::Auto,
            "websocket" | "socket" | "ws" => Transport::Socket,
            "http" => Transport::Http,
            _ => {
                return Err(
                    Invalid::new("LEASEHOLD_TRANSPORT", "must be auto, websocket or http").into(),
                );
            }
        };
        let directory = env::current_dir().map_err(|error| {
            Outcome::failure(
                Status::Unavailable,
                format!("The working directory cannot be read ({error}). Change to another."),
            )
        })?;
        let home = variable("LEASEHOLD_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(dirs::data_local_dir()?.join("leasehold")));
        let home = home.ok_or_else(|| {
            Invalid::new(
                "LEASEHOLD_HOME",
                "must be set, because this user has no home folder",
            )
        })?;
        let home = directory.join(home);
        Ok(Self {
            local: Local::new(&home),
            home,
            paths_from_directory: false,
            needs_workspace: false,
            is_agent_explicit: false,
            is_admin: false,
            directory,
            url: variable("LEASEHOLD_URL"),
            key: variable("LEASEHOLD_KEY"),
            project: variable("LEASEHOLD_PROJECT"),
            // Bridge folds its names.
            agent: variable("LEASEHOLD_AGENT")
                .or_else(|| variable("BRIDGE_AGENT").map(|name| name.to_lowercase())),
            transport,
            patience: Patience::default(),
            allow_http: variable("LEASEHOLD_ALLOW_HTTP").is_some_and(|value| {
                matches!(value.to_ascii_lowercase().as_str(), "1" | "true" | "yes")
            }),
        })
    }

    /// For one call and no more: a request is quicker than a socket's handshake and a frame.
    pub fn for_one_call(self) -> Self {
        Self {
            transport: if self.transport == Transport::Auto {
                Transport::Http
            } else {
                self.transport
            },
            ..self
        }
    }

    #[must_use]
    pub fn as_admin(&self) -> Self {
        Self {
            is_admin: true,
            ..self.clone()
        }
    }

    /// For a hook, which an edit or a commit waits for. Clones of the result share their patience.
    pub fn impatient(self) -> Self {
        Self {
            patience: self.patience.clone().shared(),
            ..self.for_one_call()
        }
    }
}

/// A blank variable counts as not set.
pub fn variable(name: &str) -> Option<String> {
    env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}

pub fn user_name() -> String {
    let name = variable("USER").or_else(|| variable("USERNAME"));
    name.unwrap_or_else(|| "user".to_owned())
}

/// `leasehold run` lists in it the leases that its command works under, the outermost first.
pub const RUN_VARIABLE: &str = "LEASEHOLD_RUN";

/// The ids of the leases that the runs around this process hold or have borrowed.
pub fn leases_of_run() -> Vec<String> {
    let ids = variable(RUN_VARIABLE).unwrap_or_default();
    ids.split_whitespace().map(str::to_owned).collect()
}
