//! What tells a checkout from any other, even from its copy in another container of one image.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use leasehold_api::key;
use leasehold_runtime::random_hex;
use sha2::{Digest, Sha256};

/// In the checkout's own git folder.
const TOKEN_FILE: &str = "leasehold-id";
/// Docker and Podman make one of these anew for each container.
const CONTAINER_FILES: [&str; 2] = ["/.dockerenv", "/run/.containerenv"];

/// Tells this folder on this machine from any other, and gives neither away.
pub fn of_folder(folder: &Path) -> String {
    digest(folder, "")
}

/// Like [`of_folder`], but it also differs between machines that were copied from one another.
pub fn of_checkout(root: &Path, home: &Path) -> String {
    digest(root, &salt(root, home).unwrap_or_default())
}

/// What the worktrees of one repository share, given its common git folder.
pub fn of_repository(common: &Path, home: &Path) -> String {
    digest(common, &salt_in(common, home).unwrap_or_default())
}

/// Names the machine's scope. Containers of one image may share the system's id, and so on Linux
/// the host's name counts too. Elsewhere that name changes with the network.
pub fn of_machine() -> String {
    if let Some(name) = crate::settings::variable("LEASEHOLD_MACHINE") {
        return crate::digest::of(&[&name.to_lowercase()]);
    }
    let host = cfg!(target_os = "linux").then(host_name);
    digest(Path::new(""), &host.unwrap_or_default())
}

fn digest(folder: &Path, salt: &str) -> String {
    static MACHINE: LazyLock<String> = LazyLock::new(|| {
        let machine = machine_id().filter(|id| !id.trim().is_empty());
        machine.unwrap_or_else(host_name)
    });
    let digest = Sha256::new_with_prefix(&*MACHINE)
        .chain_update([0])
        .chain_update(folder.as_os_str().as_encoded_bytes())
        .chain_update(salt);
    key::hex(digest.finalize().iter().take(6))
}

#[cfg(not(target_os = "macos"))]
fn machine_id() -> Option<String> {
    machine_uid::get().ok()
}

/// The `IOPlatformUUID`, as `ioreg` prints it. Running that would slow every hook down.
#[cfg(target_os = "macos")]
#[expect(unsafe_code)]
fn machine_id() -> Option<String> {
    let (mut id, wait) = (
        [0_u8; 16],
        libc::timespec {
            tv_sec: 5,
            tv_nsec: 0,
        },
    );
    // SAFETY: the call writes the 16 bytes of `id`, and only reads `wait`.
    let status = unsafe { libc::gethostuuid(id.as_mut_ptr(), &raw const wait) };
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| key::hex(&id[group]));
    (status == 0).then(|| groups.join("-").to_uppercase())
}

/// `None` outside git, and for a checkout that keeps the id that release 0.1 gave it.
fn salt(root: &Path, home: &Path) -> Option<String> {
    salt_in(&leasehold_git::own_directory(root)?, home)
}

fn salt_in(git_folder: &Path, home: &Path) -> Option<String> {
    let file = git_folder.join(TOKEN_FILE);
    if !file.exists() {
        create_token(&file, home);
    }
    let token = fs::read_to_string(&file).ok()?;
    if token.is_empty() {
        return None;
    }
    // A copy of the checkout has the token too, but in a younger file. Containers may share even
    // that file, in a layer of their image.
    let mut parts = vec![token, birth(&file)];
    if cfg!(target_os = "linux") {
        parts.push(host_name());
        parts.extend(CONTAINER_FILES.map(|file| birth(Path::new(file))));
    }
    Some(parts.join("\n"))
}

/// The file appears whole or not at all, and only once, however many processes race to make it.
fn create_token(file: &Path, home: &Path) {
    let draft = file.with_extension(random_hex(4));
    let _ = File::create_new(&draft).and_then(|mut draft_file| {
        if !has_released_ledger(home) {
            draft_file.write_all(random_hex(16).as_bytes())?;
        }
        fs::hard_link(&draft, file)
    });
    let _ = fs::remove_file(draft);
}

/// Whether release 0.1 has claimed from this home folder. Its checkouts then keep their ids, since
/// leases, reported changes and the command line's names on the server all rest on them.
fn has_released_ledger(home: &Path) -> bool {
    home.join("copies").exists() && !home.join(LEDGER_MARK).exists()
}

const LEDGER_MARK: &str = "copies/random-ids";

/// Starts the folder of ledgers, marked as one that release 0.1 has not used.
pub fn start_ledgers(home: &Path) {
    if !home.join("copies").exists() {
        let _ = fs::create_dir_all(home.join(LEDGER_MARK));
    }
}

/// Empty if the file is missing, or its file system does not keep that time.
fn birth(file: &Path) -> String {
    let created = file.metadata().and_then(|meta| meta.created()).ok();
    let since_epoch = created.and_then(|at| at.duration_since(UNIX_EPOCH).ok());
    since_epoch.map_or_else(String::new, |span| span.as_nanos().to_string())
}

fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}
