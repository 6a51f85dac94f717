//! The folder that holds runs' folders: a project's `fleet/watch/runs`, or `runs` in the bridge's home.

use super::Folder;
use crate::sys::home::Home;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

const RUNS: &str = "runs";
/// Years of runs. Any further folders are passed over.
const MAX_FOLDERS: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Root(PathBuf);

impl Root {
    pub fn of_home(home: &Home) -> Self {
        Self(home.file(RUNS))
    }

    /// That of the nearest `fleet/watch` from `cwd` up to the top of its repository. One above `cwd` must
    /// be the user's own, since anyone can make `/tmp/fleet/watch`.
    pub fn of_project(cwd: &Path) -> io::Result<Option<Self>> {
        for project in cwd.ancestors().take_while(|project| project.is_absolute()) {
            let watch = project.join("fleet/watch");
            let is_own = |folder: &fs::Metadata| {
                project == cwd || folder.uid() == rustix::process::geteuid().as_raw()
            };
            if watch
                .metadata()
                .is_ok_and(|folder| folder.is_dir() && is_own(&folder))
            {
                let real = watch.canonicalize()?;
                if !real.starts_with(project.canonicalize()?) {
                    return Err(io::Error::other(format!(
                        "{} is a link that leaves the project",
                        watch.display()
                    )));
                }
                return Ok(Some(Self(real.join(RUNS))));
            }
            if project.join(".git").exists() {
                break;
            }
        }
        Ok(None)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The paths of its runs' folders. Links, hidden folders and names that are not UTF-8 are no runs.
    pub fn list(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let is_run = |entry: &fs::DirEntry| {
            entry.file_type().is_ok_and(|kind| kind.is_dir())
                && entry.path().to_str().is_some()
                && !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        entries
            .filter(is_run)
            .map(|entry| entry.path())
            .take(MAX_FOLDERS)
            .collect()
    }

    pub fn folders(&self) -> impl Iterator<Item = Folder> {
        self.list()
            .into_iter()
            .filter_map(|path| Folder::open(&path).ok())
    }
}
