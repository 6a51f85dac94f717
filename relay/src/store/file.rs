//! Whether the SQLite database is still where it was opened. SQLite goes on writing to a file that has lost
//! its name, and all of that is gone at the next start.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

const DELETED: &str = "the relay's database file was deleted or moved; put it back, or stop the relay and restore a backup\n";
const REPLACED: &str = "the relay's database file was replaced while the relay ran; put it back, or restart the relay\n";
const HIDDEN: &str =
    "the relay can no longer reach its database file; check the data folder and its permissions\n";

/// It holds no descriptor, since closing one would release SQLite's locks on the file.
#[derive(Clone)]
pub(super) struct DatabaseFile {
    path: PathBuf,
    identity: (u64, u64),
}

impl DatabaseFile {
    pub fn at(path: PathBuf) -> io::Result<Self> {
        Ok(Self {
            identity: identity(&path.metadata()?),
            path,
        })
    }

    /// A line for the operator, with the cause and the fix.
    pub fn loss(&self) -> Option<&'static str> {
        match self.path.metadata() {
            Ok(found) if identity(&found) == self.identity => None,
            Ok(_) => Some(REPLACED),
            Err(error) if error.kind() == ErrorKind::NotFound => Some(DELETED),
            Err(_) => Some(HIDDEN),
        }
    }
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}
