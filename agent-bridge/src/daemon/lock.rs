//! The lock that makes a daemon the only one in its folder.

use crate::ipc::DAEMON_LOCK;
use crate::sys::home::Home;
use anyhow::{Context, bail};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

/// A client holds the lock for an instant to see whether a daemon runs, so one refusal proves nothing.
const TRIES: u32 = 10;
const PAUSE: Duration = Duration::from_millis(10);

pub struct Lock {
    home: Home,
    /// Held open, so that no new folder can get its inode.
    folder: File,
    file: File,
}

impl Lock {
    pub fn take(home: &Home) -> anyhow::Result<Self> {
        let unwritable = || format!("cannot write in {}", home.path().display());
        let folder = File::open(home.path()).with_context(unwritable)?;
        let file = File::create(home.file(DAEMON_LOCK)).with_context(unwritable)?;
        for _ in 0..TRIES {
            if file.try_lock().is_ok() {
                return Ok(Self {
                    home: home.clone(),
                    folder,
                    file,
                });
            }
            std::thread::sleep(PAUSE);
        }
        bail!(
            "a daemon is already running for {}; `agent-bridge daemon stop` ends it",
            home.path().display()
        )
    }

    /// Whether the folder is still this daemon's. A lock that alone was deleted is taken again.
    pub fn holds(&mut self) -> bool {
        if is_at(&self.file, &self.home.file(DAEMON_LOCK)) {
            return true;
        }
        if !is_at(&self.folder, self.home.path()) {
            return false;
        }
        match Self::take(&self.home) {
            Ok(lock) => *self = lock,
            Err(_) => return false,
        }
        tracing::warn!("{DAEMON_LOCK} was deleted, and is taken again");
        true
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), path.metadata()) {
        (Ok(held), Ok(on_disk)) => held.ino() == on_disk.ino(),
        _ => false,
    }
}
