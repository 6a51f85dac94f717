//! Where the bridge keeps its files. Everything in the folder is private to the user.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub struct Home(PathBuf);

impl Home {
    /// `BECKON_HOME`, else `~/.beckon`. Nothing is created.
    pub fn locate() -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let chosen = variable("BECKON_HOME").or_else(|| Some(std::env::home_dir()?.join(".beckon")));
        Self::at(chosen.unwrap_or_else(scratch))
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
        create_private(&self.0).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot use {}: {error}; set BECKON_HOME to a folder of your own", self.0.display()),
            )
        })
    }
}

/// This user's folder under `/tmp`, for when the home will not do.
pub fn scratch() -> PathBuf {
    PathBuf::from(format!("/tmp/beckon-{}", rustix::process::geteuid().as_raw()))
}

/// Makes a folder, or accepts one that no other user can write to: whoever could would pose as the daemon.
pub fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let folder = fs::metadata(path)?;
    if folder.uid() != rustix::process::geteuid().as_raw() || folder.mode() & 0o002 != 0 {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "another user owns it or can write to it"));
    }
    Ok(())
}
