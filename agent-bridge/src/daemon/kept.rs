//! The form of the daemon's own files: a folder of `NAME.json`, each with a version around its content.

use crate::sys::files::{sync_folder_of, write_atomic, write_unsynced};
use crate::sys::home::create_private;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::fs;
use std::io;
use std::path::PathBuf;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct File<T> {
    version: u32,
    content: T,
}

pub fn encode(content: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&File {
        version: VERSION,
        content,
    })?)
}

pub struct Kept(pub PathBuf);

impl Kept {
    pub fn names(&self) -> impl Iterator<Item = String> + use<> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".json")?.to_owned()))
    }

    /// A file that is damaged, or from a later version, is left where it is and named in the log.
    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let path = self.path(name);
        let file = serde_json::from_slice::<File<T>>(&fs::read(&path).ok()?).ok();
        let file = file.filter(|file| file.version == VERSION);
        if file.is_none() {
            tracing::warn!(
                "passing over {}, which this version cannot read",
                path.display()
            );
        }
        file.map(|file| file.content)
    }

    /// Takes what [`encode`] gave. It is not synced: that would hold up every run, and a power cut ends the runs too.
    pub fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let write = || write_unsynced(&self.path(name), bytes);
        write().or_else(|_| create_private(&self.0).and_then(|()| write()))
    }

    /// As [`Self::write`], for what must outlast a power cut. It returns once the disk has it.
    pub fn write_synced(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        if !self.0.is_dir() {
            create_private(&self.0)?;
            sync_folder_of(&self.0);
        }
        write_atomic(&self.path(name), bytes, 0o600)
    }

    /// For a file that the daemon can do without, so a failure is only logged.
    pub fn save(&self, name: &str, content: &impl Serialize) {
        if let Err(error) = encode(content).and_then(|bytes| self.write(name, &bytes)) {
            tracing::warn!("cannot write {}: {error}", self.path(name).display());
        }
    }

    pub fn remove(&self, name: &str) {
        if let Err(error) = fs::remove_file(self.path(name))
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!("cannot delete {}: {error}", self.path(name).display());
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.json"))
    }
}
