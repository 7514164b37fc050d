//! The bytes, as git's loose objects. They are written here and not by git, so that a save starts
//! no process, and no filter, hook, setting or variable can touch it.

use std::fs;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use sha1::{Digest, Sha1};

use super::{Store, Version};

/// No ref leads to the objects, so `preciousObjects` keeps a stray `git gc` from deleting them.
const CONFIG: &str = "[core]\n\trepositoryformatversion = 1\n\tbare = true\n\
                      [extensions]\n\tpreciousObjects = true\n";

fn header(bytes: &[u8]) -> String {
    format!("blob {}\0", bytes.len())
}

pub(super) fn id_of(bytes: &[u8]) -> String {
    let hash = Sha1::new_with_prefix(header(bytes)).chain_update(bytes);
    format!("{:x}", hash.finalize())
}

impl Store {
    /// Whether this version can still be restored.
    pub fn has(&self, version: &Version) -> bool {
        version.blob().is_none_or(|blob| self.size_of(blob) > 0)
    }

    /// What a blob takes in the store. It is 0 if it is missing, or a power cut left it empty.
    pub(super) fn size_of(&self, blob: &str) -> u64 {
        fs::metadata(self.object(blob)).map_or(0, |file| file.len())
    }

    pub(super) fn object(&self, blob: &str) -> PathBuf {
        let (folder, name) = blob.split_at_checked(2).unwrap_or(("none", "none"));
        self.folder.join("objects").join(folder).join(name)
    }

    /// The bytes of a blob, checked against its id.
    pub(super) fn get(&self, blob: &str) -> io::Result<Vec<u8>> {
        let packed = fs::read(self.object(blob))?;
        let mut whole = Vec::new();
        if ZlibDecoder::new(&packed[..])
            .read_to_end(&mut whole)
            .is_ok()
            && let Some(end) = whole.iter().position(|byte| *byte == 0)
            && id_of(&whole[end + 1..]) == blob
        {
            return Ok(whole.split_off(end + 1));
        }
        // With these gone, the next save that meets the same bytes writes them again.
        let _ = fs::remove_dir_all(self.caches());
        let _ = fs::remove_file(self.object(blob));
        Err(io::Error::other("its saved copy is damaged"))
    }

    /// Stores the bytes whose id is `blob`, and returns how much that added.
    pub(super) fn put(&self, blob: &str, bytes: &[u8]) -> io::Result<u64> {
        if self.size_of(blob) > 0 {
            return Ok(0);
        }
        let head = self.folder.join("HEAD");
        if !head.exists() {
            fs::create_dir_all(self.folder.join("refs"))?;
            self.write(&self.folder.join("config"), CONFIG.as_bytes())?;
            self.write(&head, b"ref: refs/heads/main\n")?;
        }
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(header(bytes).as_bytes())?;
        encoder.write_all(bytes)?;
        let packed = encoder.finish()?;
        self.write(&self.object(blob), &packed)?;
        Ok(on_disk(packed.len() as u64))
    }
}

/// A file takes whole blocks.
pub(super) fn on_disk(bytes: u64) -> u64 {
    bytes.next_multiple_of(4_096)
}
