//! The wrapper's side: the files exist before its command starts and are final before it exits, with no
//! daemon involved.

use super::folder::{PAGED, WRAPPER};
use super::{DONE, Folder, LOG, Root};
use crate::sys::clock;
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use beckon_protocol::card::Exit;
use beckon_protocol::ids::RunId;
use beckon_protocol::update::State;
use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

/// The first note of every run.
pub const STARTED: &str = "run started";

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("a run with the id {0} is still going; choose another --id")]
    Running(RunId),
    #[error("this run has no run files: {0}")]
    Io(#[from] io::Error),
}

/// Dropping it without [`Self::finish`], as a killed process does, leaves a run that is gone.
pub struct Writer {
    folder: Folder,
    _alive: File,
    /// Why the files are not in the project, though it has a folder for them.
    pub warning: Option<String>,
}

impl Writer {
    pub fn start(home: &Home, cwd: &Path, id: &RunId) -> Result<Self, StartError> {
        let in_project = Root::of_project(cwd).map_err(StartError::Io);
        let cause = match in_project
            .and_then(|root| root.map(|root| Self::start_in(&root, id)).transpose())
        {
            Ok(Some(writer)) => return Ok(writer),
            Ok(None) => None,
            Err(StartError::Io(error)) => Some(error),
            Err(running) => return Err(running),
        };
        home.create()?;
        let root = Root::of_home(home);
        // The home may be open to readers. Any failure shows in the next step.
        DirBuilder::new()
            .mode(0o700)
            .create(root.path())
            .or_log("make the folder of runs");
        let writer = match Self::start_in(&root, id) {
            // The old folder of this id was being deleted.
            Err(StartError::Io(error)) if error.kind() == io::ErrorKind::NotFound => {
                Self::start_in(&root, id)?
            }
            started => started?,
        };
        let warning =
            cause.map(|cause| format!("{cause}; the run files are in {}", writer.path().display()));
        Ok(Self { warning, ..writer })
    }

    fn start_in(root: &Root, id: &RunId) -> Result<Self, StartError> {
        let folder = Folder::create(&root.path().join(id.as_str()))?;
        let alive = folder.in_turn(|| {
            if folder.wrapper_is_alive() == Some(true) {
                return Err(StartError::Running(id.clone()));
            }
            for name in [DONE, LOG, PAGED, WRAPPER].iter() {
                folder.remove(name);
            }
            folder.write_status(State::Working, STARTED, clock::now())?;
            let alive = folder.create_new(WRAPPER)?;
            // A file system with no locks refuses the readers' too, and they take that for alive.
            alive.try_lock().or_log("show that a run is alive");
            Ok(alive)
        })?;
        Ok(Self {
            folder,
            _alive: alive,
            warning: None,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn finish(self, exit: Exit) -> io::Result<()> {
        self.folder
            .in_turn(|| self.folder.write_end(exit, clock::now()))
    }
}
