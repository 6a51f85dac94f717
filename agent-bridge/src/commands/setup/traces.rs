//! `setup.json`: what setup has changed that could not be told from the user's own doing, so that `uninstall` undoes
//! that and no more.

use crate::sys::files::{read_text, write_atomic};
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const FORMAT: u32 = 1;
const FILE: &str = "setup.json";

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traces {
    /// It has turned these on.
    pub steering: bool,
    pub linger: bool,
    /// The shell's files that have its alias, and whether it made each.
    pub shell_files: BTreeMap<PathBuf, bool>,
    /// Those that were not there before it.
    folders: BTreeSet<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    #[serde(flatten)]
    traces: T,
}

impl Traces {
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.file(FILE);
        let text = match read_text(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let Stored { version, traces } = serde_json::from_str(&text)
            .with_context(|| format!("{} is damaged; delete it", path.display()))?;
        ensure!(
            version <= FORMAT,
            "{} was written by a newer agent-bridge; upgrade this one",
            path.display()
        );
        Ok(traces)
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        let path = home.file(FILE);
        if *self == Self::default() {
            std::fs::remove_file(path).or_log("forget what setup did");
            return Ok(());
        }
        home.create()?;
        let json = serde_json::to_vec(&Stored {
            version: FORMAT,
            traces: self,
        })?;
        write_atomic(&path, &json, 0o600)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn note_missing_folders(&mut self, file: &Path) {
        self.folders.extend(
            file.ancestors()
                .skip(1)
                .take_while(|folder| !folder.exists())
                .map(Path::to_owned),
        );
    }

    pub fn make_folders_for(&mut self, file: &Path) -> Result<()> {
        self.note_missing_folders(file);
        file.parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .with_context(|| format!("cannot make a folder for {}", file.display()))
    }

    /// The deepest go first. One that holds anything stays.
    pub fn remove_empty_folders(&mut self) {
        for folder in self.folders.iter().rev() {
            std::fs::remove_dir(folder).or_log("remove an empty folder");
        }
        self.folders.retain(|folder| folder.exists());
    }
}
