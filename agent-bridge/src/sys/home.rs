//! Where the bridge keeps its files. Everything in the folder is private to the user.

mod privacy;

pub use privacy::{create_private, require_private};

use super::environment::path_variable;
use beckon_protocol::ids::Digest;
use rustix::fs::{Access, access};
use rustix::io::Errno;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub struct Home(PathBuf);

impl Home {
    /// `BECKON_HOME`, else `~/.beckon`, else, where that is read-only, a temporary stand-in. Only a stand-in
    /// is created here: it lies among other users' files, and is no use unless it is this user's own.
    pub fn locate() -> Self {
        let is_own = |path: &PathBuf| !path.is_symlink() && create_private(path).is_ok();
        let chosen = path_variable("BECKON_HOME")
            .or_else(|| usual().filter(|path| is_writable(path)))
            .or_else(|| stand_ins().find(is_own))
            .or_else(usual);
        Self::at(chosen.unwrap_or_else(scratch))
    }

    /// Whether this is a temporary folder in place of a read-only home.
    pub fn is_stand_in(&self) -> bool {
        stand_ins().any(|path| path == self.0)
    }

    /// A file of the user's settings, for reading. Those in a read-only home still count.
    pub fn setting(&self, name: &str) -> PathBuf {
        let own = self.file(name);
        let original = (!own.exists() && self.is_stand_in())
            .then(usual)
            .flatten()
            .map(|folder| folder.join(name));
        original.filter(|path| path.exists()).unwrap_or(own)
    }

    /// The daemon and the hooks have different working folders, so the path is made absolute.
    pub fn at(path: impl AsRef<Path>) -> Self {
        Self(std::path::absolute(&path).unwrap_or_else(|_| path.as_ref().to_owned()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn create(&self) -> io::Result<()> {
        let made = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.0);
        made.map_err(|error| self.unusable(error, "; set BECKON_HOME to a folder of your own"))?;
        self.require_private()
    }

    /// Fails with the cause and the fix where the folder is missing, or another user can write to it.
    pub fn require_private(&self) -> io::Result<()> {
        require_private(&self.0).map_err(|error| self.unusable(error, ""))
    }

    fn unusable(&self, error: io::Error, fix: &str) -> io::Error {
        io::Error::new(
            error.kind(),
            format!("cannot use {}: {error}{fix}", self.0.display()),
        )
    }
}

fn usual() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".beckon"))
}

/// Whether the folder, or else the nearest one above it that exists, takes new files.
fn is_writable(path: &Path) -> bool {
    let mut answers = path
        .ancestors()
        .map(|folder| access(folder, Access::WRITE_OK));
    answers
        .find(|answer| *answer != Err(Errno::NOENT))
        .is_some_and(|answer| answer.is_ok())
}

/// `/dev/shm` comes first: a sandbox nearly always has its own, where `/tmp` may be shared or read-only.
fn stand_ins() -> impl Iterator<Item = PathBuf> {
    let home = Digest::of(usual().unwrap_or_default().as_os_str().as_encoded_bytes());
    let name = format!("beckon-{}-{home:.8}", rustix::process::geteuid().as_raw());
    let memory = cfg!(target_os = "linux").then(|| PathBuf::from("/dev/shm"));
    [memory, path_variable("TMPDIR"), Some("/tmp".into())]
        .into_iter()
        .flatten()
        .map(move |folder| folder.join(&name))
}

/// This user's folder under `/tmp`, for when the home will not do.
pub fn scratch() -> PathBuf {
    PathBuf::from(format!(
        "/tmp/beckon-{}",
        rustix::process::geteuid().as_raw()
    ))
}
