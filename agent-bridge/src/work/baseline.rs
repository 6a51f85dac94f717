//! How a run's folder stood when the run began: its commit, and the files that already differed from that. Without
//! those, a person's own unfinished work would count as the agent's.

use super::comparison::{Version, read_plain, text_of};
use super::git::Git;
use beckon_protocol::{Millis, SECOND};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Past this many files that differ, only a file's time says whether the run has changed it.
const MAX_NOTED: usize = 2000;
/// Of all the copies of one baseline. A file that has none is named when it changes, and has no diff.
const MAX_COPIED_BYTES: u64 = 1024 * 1024;
/// A baseline that is taken any later may follow a commit of the run's.
const IN_TIME: Millis = 5 * SECOND;

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    pub folder: PathBuf,
    pub began: Millis,
    /// `None` before a repository's first commit, and outside any.
    pub commit: Option<String>,
    /// By their paths from the top of the repository.
    pub differing: BTreeMap<PathBuf, Earlier>,
}

#[derive(Serialize, Deserialize)]
pub struct Earlier {
    /// `None` for a file that had been deleted.
    pub changed: Option<Millis>,
    /// Redacted. A secret, large or binary file has none.
    pub text: Option<String>,
}

impl Baseline {
    pub fn take(folder: &Path, began: Millis, now: Millis) -> anyhow::Result<Self> {
        let mut baseline = Self {
            folder: folder.to_owned(),
            began,
            commit: None,
            differing: BTreeMap::new(),
        };
        let Some(git) = Git::find(folder)? else {
            return Ok(baseline);
        };
        let is_late = now > began + IN_TIME;
        baseline.commit = if is_late {
            git.line(&[
                "rev-list",
                "-1",
                "--first-parent",
                &format!("--min-age={}", began / SECOND),
                "HEAD",
            ])
        } else {
            git.commit("HEAD")
        };
        let mut room = MAX_COPIED_BYTES;
        for path in git
            .differing(folder, &baseline.tree(&git)?)?
            .into_iter()
            .take(MAX_NOTED)
        {
            let changed = last_change(&git.top().join(&path));
            let is_the_runs = changed.map_or(is_late, |changed| changed > began);
            // The file that this is kept in can name only paths that are UTF-8.
            if is_the_runs || path.to_str().is_none() {
                continue;
            }
            let text = match read_plain(git.top(), &path, &mut room) {
                Version::Absent => None,
                version => text_of(&path, version, true).ok(),
            };
            baseline.differing.insert(path, Earlier { changed, text });
        }
        Ok(baseline)
    }

    pub(super) fn tree(&self, git: &Git) -> anyhow::Result<String> {
        self.commit.clone().map_or_else(|| git.empty_tree(), Ok)
    }
}

/// When the file was last written, moved or replaced. No program can set this time back.
pub(super) fn last_change(file: &Path) -> Option<Millis> {
    let metadata = file.symlink_metadata().ok()?;
    Some(
        metadata.ctime().unsigned_abs() * SECOND + metadata.ctime_nsec().unsigned_abs() / 1_000_000,
    )
}
