//! One user's local server.
//!
//! workerd takes no lock on its data, and two servers on the same data could grant one path twice.
//! So it is made to hold `data.lock` for its whole life, and that lock alone says whether it runs.
//! Finding, starting and stopping the server all happen under `start.lock`.
//!
//! Any of these files may be deleted under a running server. It is then ended before the next starts.

use std::fs::{self, File};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use leasehold_api::key::{self, Identity, Role, SECRET_BYTES_MIN};
use serde::{Deserialize, Serialize};

use crate::namespaces::Namespaces;
use crate::storage::{CLASSES, DATA, PROJECTS, Storage};
use crate::{Error, Result, at, bundle, files, process, strays, workerd};

pub const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const DATA_LOCK: &str = "data.lock";
const SECRET: &str = "root.secret";
const PREVIOUS_SECRETS: &str = "previous.secrets";
/// Tells `serve` that its server has been stopped on purpose.
const STOPPED: &str = "stopped";
const STOP_LIMIT: Duration = Duration::from_secs(10);

/// The record of the last server that was started. It outlives the server, so that the next one
/// can use the same port.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Running {
    pub pid: u32,
    host: IpAddr,
    /// This is 0 until the server listens.
    port: u16,
    digest: String,
    /// The version and age of the binary that started it.
    build: Vec<u64>,
    foreground: bool,
    #[serde(default)]
    namespaces: Namespaces,
    /// Release 0.1 recorded none.
    footing: Option<Footing>,
}

/// What a server took from its folder as it started, and cannot do without.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Footing {
    files: Vec<Option<u64>>,
    secret_hash: Option<String>,
}

impl Footing {
    fn is_as_good_as(&self, present: Self) -> bool {
        let is_hidden = present.secret_hash.is_none();
        self.files == present.files && (is_hidden || self.secret_hash == present.secret_hash)
    }
}

/// Changes when a server's data is deleted, or its key may have changed. It is cheap enough to
/// compare before every call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(Option<u64>, Option<SystemTime>);

impl Running {
    pub fn url(&self) -> String {
        let host = match self.host {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => LOOPBACK,
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            host => host,
        };
        format!("http://{}", SocketAddr::new(host, self.port))
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// For the parent of the server alone: to any other process, its pid may have been reused.
    pub fn kill(&self) {
        process::kill(self.pid);
    }

    /// Only a newer binary replaces a server. Otherwise an old shim and a new one would keep
    /// replacing each other's. Nor is one replaced from a sandbox, where the next would be shut in.
    fn is_outdated(&self) -> bool {
        !self.foreground
            && self.digest != bundle::digest()
            && self.build < own_build()
            && !self.namespaces.has_other_network()
            && !self.namespaces.has_other_processes()
    }
}

/// How to start a server.
struct StartOptions {
    host: IpAddr,
    /// `None` takes the last server's port if it is free, and otherwise any.
    port: Option<u16>,
    foreground: bool,
}

/// A module that workerd runs in place of the Worker's entry.
#[derive(Clone, Debug)]
struct Wrapper {
    name: String,
    source: String,
}

#[derive(Clone, Debug)]
pub struct Local {
    home: PathBuf,
    folder: PathBuf,
    wrapper: Option<Wrapper>,
    mock_certificate: Option<String>,
}

impl Local {
    pub fn new(home: &Path) -> Self {
        Self {
            home: home.to_owned(),
            folder: home.join("local"),
            wrapper: None,
            mock_certificate: None,
        }
    }

    /// A separate server with its data in `folder`, on the same workerd binary.
    #[must_use]
    pub fn in_folder(self, folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            ..self
        }
    }

    /// Runs the Worker inside a wrapper module, which imports `./entry.js`.
    #[must_use]
    pub fn wrapped_in(self, name: &str, source: &str) -> Self {
        Self {
            wrapper: Some(Wrapper {
                name: name.to_owned(),
                source: source.to_owned(),
            }),
            ..self
        }
    }

    /// For tests: the Worker reaches loopback in place of the internet, and trusts this PEM text.
    #[must_use]
    pub fn reaching_mock(self, certificate: &str) -> Self {
        Self {
            mock_certificate: Some(certificate.to_owned()),
            ..self
        }
    }

    pub fn needs_install(&self) -> bool {
        workerd::installed(&self.home).is_none()
    }

    pub fn install(&self) -> Result<PathBuf> {
        workerd::ensure(&self.home)
    }

    pub fn key_file(&self) -> PathBuf {
        self.folder.join("agent.key")
    }

    pub fn log_file(&self) -> PathBuf {
        self.folder.join(process::LOG)
    }

    /// The way to a server whose port cannot be reached from this process's network.
    pub fn socket_file(&self, running: &Running) -> Option<PathBuf> {
        let is_needed = running.namespaces.has_other_network();
        is_needed.then(|| self.folder.join(process::SOCKET_FILE))
    }

    /// The admin key. It is made on first use.
    pub fn root_secret(&self) -> Result<String> {
        files::create_private_dir(&self.folder)?;
        let path = self.folder.join(SECRET);
        let secret = files::keep_or_create(&path, || crate::random_hex(32))?;
        if secret.len() < SECRET_BYTES_MIN {
            Err(Error::Secret(path))
        } else {
            Ok(secret)
        }
    }

    fn previous_secrets(&self) -> String {
        fs::read_to_string(self.folder.join(PREVIOUS_SECRETS)).unwrap_or_default()
    }

    /// Makes a new root secret. The old one goes on vouching for the stored keys that it has signed.
    pub fn rotate_secret(&self) -> Result<()> {
        let _starting = self.start_lock()?;
        let previous = format!("{}\n{}", self.root_secret()?, self.previous_secrets());
        files::write_private(&self.folder.join(PREVIOUS_SECRETS), &previous)?;
        files::write_private(&self.folder.join(SECRET), &(crate::random_hex(32) + "\n"))?;
        if self.data_lock()?.is_none() {
            self.end()?;
        }
        Ok(())
    }

    /// Whether a server that has ended should be started again. It should not if it was stopped,
    /// or has lost its data or its secret.
    pub fn should_restart(&self, ended: &Running) -> bool {
        let Some(footing) = &ended.footing else {
            return false;
        };
        let (present, previous) = (self.footing(), self.previous_secrets());
        let is_rotated = previous
            .lines()
            .any(|it| Some(key::hash(it)) == footing.secret_hash);
        // A caller that has started the next server meanwhile has made a new socket file.
        let has_data = footing
            .files
            .iter()
            .take(CLASSES.len() + 1)
            .eq(present.files.iter().take(CLASSES.len() + 1));
        let was_stopped = fs::read_to_string(self.folder.join(STOPPED))
            .is_ok_and(|pid| pid == ended.pid.to_string());
        has_data && (is_rotated || footing.secret_hash == present.secret_hash) && !was_stopped
    }

    /// The key that shims use. Each start writes it, and it is made again if it is lost or damaged.
    pub fn agent_key(&self) -> Result<String> {
        // A sandbox may hide the secret.
        let secret = fs::read_to_string(self.folder.join(SECRET)).unwrap_or_default();
        let is_sound = |key: &str| match secret.trim() {
            "" => !key.is_empty(),
            secret => Identity::verify(secret, key).is_some(),
        };
        match fs::read_to_string(self.key_file()) {
            Ok(key) if is_sound(key.trim()) => Ok(key.trim().to_owned()),
            _ => {
                // The key is good even where it cannot be stored.
                let _ = self.write_agent_key();
                Ok(agent_key(&self.root_secret()?))
            }
        }
    }

    pub fn storage(&self) -> Storage<'_> {
        Storage(&self.folder)
    }

    pub fn stamp(&self) -> Stamp {
        let key_written = fs::metadata(self.key_file()).and_then(|meta| meta.modified());
        let projects = files::identity(&self.folder.join(DATA).join(PROJECTS));
        Stamp(projects, key_written.ok())
    }

    /// Whether the folder still has all that this server was started with.
    pub fn is_intact(&self, running: &Running) -> bool {
        // A sandbox may hide files, and could not end the server anyway.
        running.namespaces.has_other_processes()
            || (running.footing.as_ref())
                .is_none_or(|footing| footing.is_as_good_as(self.footing()))
    }

    fn footing(&self) -> Footing {
        let folders = CLASSES.map(|class| self.folder.join(DATA).join(class));
        let others = [DATA_LOCK, process::SOCKET_FILE].map(|name| self.folder.join(name));
        let paths = folders.iter().chain(&others);
        let secret_hash = match fs::read_to_string(self.folder.join(SECRET)) {
            Err(error) if files::is_forbidden(&error) => None,
            secret => Some(key::hash(secret.unwrap_or_default().trim())),
        };
        Footing {
            files: paths.map(|path| files::identity(path)).collect(),
            secret_hash,
        }
    }

    /// The last server's record, if that server came up and can still serve this folder.
    fn last_sound(&self) -> Option<Running> {
        self.last()
            .filter(|running| running.port != 0 && self.is_intact(running))
    }

    /// The process of the last server that was started. It waits for no lock.
    pub fn last_pid(&self) -> Option<u32> {
        self.last().map(|running| running.pid)
    }

    /// The port of the last server that was started.
    pub fn last_port(&self) -> Option<u16> {
        self.last()
            .map(|running| running.port)
            .filter(|port| *port != 0)
    }

    /// The server, if one is running. Starts nothing.
    pub fn find(&self) -> Result<Option<Running>> {
        let _starting = self.start_lock()?;
        if self.data_lock()?.is_some() {
            return Ok(None);
        }
        Ok(self.last_sound())
    }

    /// The server, started or replaced if need be. It outlives this process.
    pub fn ensure(&self) -> Result<Running> {
        if let Some(running) = self.find()?.filter(|running| !running.is_outdated()) {
            return Ok(running);
        }
        let binary = self.install()?;
        let _starting = self.start_lock()?;
        let lock = match (self.data_lock()?, self.last_sound()) {
            (Some(lock), _) => lock,
            (None, Some(running)) if !running.is_outdated() => {
                return Ok(running);
            }
            (None, _) => {
                // A process that may not write here must not end a server that it cannot replace.
                match (self.write_agent_key(), self.last()) {
                    (Err(error), Some(running)) if error.is_forbidden_write() => {
                        return Ok(running);
                    }
                    _ => self.end()?,
                }
            }
        };
        let options = StartOptions {
            host: LOOPBACK,
            port: None,
            foreground: false,
        };
        let (running, mut child) = self.start(&binary, lock, &options)?;
        // Unless it is waited for, a server that exits stays a zombie while this process lives.
        thread::spawn(move || child.wait());
        Ok(running)
    }

    /// Starts a server that the caller watches over, on `port` or any free one. It takes the place
    /// of one that some command has started in the background.
    pub fn serve(&self, host: IpAddr, port: Option<u16>) -> Result<(Running, Child)> {
        let binary = self.install()?;
        let _starting = self.start_lock()?;
        let lock = match (self.data_lock()?, self.last_sound()) {
            (Some(lock), _) => lock,
            (None, Some(running)) if running.foreground => {
                return Err(Error::AlreadyRunning(running.url()));
            }
            (None, _) => self.end()?,
        };
        let options = StartOptions {
            host,
            port,
            foreground: true,
        };
        self.start(&binary, lock, &options)
    }

    /// Returns whether a server was running.
    pub fn stop(&self) -> Result<bool> {
        let _starting = self.start_lock()?;
        if self.data_lock()?.is_some() {
            return self.end_strays();
        }
        if let Some(pid) = self.last_pid() {
            // A full disk must not keep a server from being stopped.
            let _ = fs::write(self.folder.join(STOPPED), pid.to_string());
        }
        self.end()?;
        Ok(true)
    }

    /// Ends the servers that have lost their lock or their record. Returns whether there were any.
    fn end_strays(&self) -> Result<bool> {
        let mut alive = strays::find(&self.folder);
        let were_any = !alive.is_empty();
        let started = Instant::now();
        while !alive.is_empty() || strays::is_listening(&self.folder) {
            if started.elapsed() > STOP_LIMIT {
                return Err(Error::Elsewhere);
            }
            alive.into_iter().for_each(process::kill);
            thread::sleep(Duration::from_millis(20));
            alive = strays::find(&self.folder);
        }
        Ok(were_any)
    }

    /// Ends the process that holds the data lock, and takes the lock.
    fn end(&self) -> Result<File> {
        if let Some(running) = self.last() {
            // Here, its pid may be that of any other process.
            if running.namespaces.has_other_processes() {
                return Err(Error::Elsewhere);
            }
            process::kill(running.pid);
        } else {
            self.end_strays()?;
        }
        let started = Instant::now();
        while started.elapsed() < STOP_LIMIT {
            if let Some(lock) = self.data_lock()? {
                return Ok(lock);
            }
            thread::sleep(Duration::from_millis(5));
        }
        Err(Error::Stuck(self.folder.join(DATA_LOCK)))
    }

    fn start(&self, binary: &Path, lock: File, options: &StartOptions) -> Result<(Running, Child)> {
        let StartOptions {
            host,
            port,
            foreground,
        } = *options;
        self.end_strays()?;
        let secret = self.root_secret()?;
        self.write_agent_key()?;
        self.storage().prepare()?;
        let has_socket_file = process::can_have_socket_file(&self.folder);
        self.write_worker(has_socket_file)?;
        let launch = process::Launch {
            binary,
            folder: &self.folder,
            host,
            secret: &secret,
            previous_secrets: &self.previous_secrets(),
            has_socket_file,
        };
        // The last port is tried first, so that a URL that someone has saved keeps working.
        let last_port = self.last_port();
        let attempt = |port| {
            // The old record goes first. Its pid may have been reused, and while the lock is held
            // a stop would kill that process.
            let _ = fs::remove_file(self.record_file());
            let lock = lock.try_clone().map_err(at(&self.folder))?;
            let mut child = process::spawn(&launch, port, lock)?;
            let mut running = Running {
                pid: child.id(),
                host,
                port: 0,
                digest: bundle::digest().to_owned(),
                build: own_build(),
                foreground,
                namespaces: Namespaces::own(),
                footing: None,
            };
            self.record(&running)?;
            running.port = process::await_port(&mut child, &self.folder)?;
            running.footing = Some(self.footing());
            self.record(&running)?;
            Ok((running, child))
        };
        match (port, last_port) {
            (None, Some(last_port)) => attempt(last_port).or_else(|_: Error| attempt(0)),
            _ => attempt(port.unwrap_or(0)),
        }
    }

    fn write_agent_key(&self) -> Result<()> {
        let key = agent_key(&self.root_secret()?);
        files::write_private(&self.key_file(), &(key + "\n"))
    }

    fn write_worker(&self, has_socket_file: bool) -> Result<()> {
        let folder = self.folder.join("worker");
        let write =
            |name: &str, text: &str| fs::write(folder.join(name), text).map_err(at(&folder));
        bundle::write_modules(&folder)?;
        let mut main = bundle::ENTRY;
        if let Some(wrapper) = &self.wrapper {
            write(&wrapper.name, &wrapper.source)?;
            main = &wrapper.name;
        }
        write(
            "config.capnp",
            &bundle::workerd_config(main, has_socket_file, self.mock_certificate.as_deref()),
        )
    }

    fn start_lock(&self) -> Result<File> {
        files::create_private_dir(&self.folder)?;
        files::lock(&self.folder.join("start.lock"))
    }

    /// Returns `None` while a server runs.
    fn data_lock(&self) -> Result<Option<File>> {
        files::try_inheritable_lock(&self.folder.join(DATA_LOCK))
    }

    fn record_file(&self) -> PathBuf {
        self.folder.join("server.json")
    }

    fn record(&self, running: &Running) -> Result<()> {
        files::write_private(&self.record_file(), &serde_json::json!(running).to_string())
    }

    fn last(&self) -> Option<Running> {
        serde_json::from_slice(&fs::read(self.record_file()).ok()?).ok()
    }
}

fn agent_key(secret: &str) -> String {
    Identity::named("local", Role::Agent).sign(secret)
}

/// Orders binaries: by version, then by the time that the file was written.
fn own_build() -> Vec<u64> {
    let version = leasehold_api::VERSION
        .split(['.', '-'])
        .take(3)
        .map(|part| part.parse().unwrap_or(0));
    let written = std::env::current_exe()
        .and_then(fs::metadata)
        .and_then(|meta| meta.modified());
    let written_secs = written
        .ok()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
        .map_or(0, |since| since.as_secs());
    version.chain([written_secs]).collect()
}
