//! What has changed in a folder that is in no repository. Only the files' times can tell.

use super::baseline::last_change;
use super::comparison::{Comparison, Side, Version};
use crate::sys::clock;
use beckon_protocol::Millis;
use beckon_protocol::reading::Withheld;
use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

const MAX_ENTRIES: usize = 20_000;
/// Beside hidden ones, the folders that programs fill by themselves.
const SKIPPED: [&str; 5] = ["node_modules", "target", "__pycache__", "venv", "Library"];

pub fn since(folder: &Path, began: Millis) -> anyhow::Result<Comparison> {
    let top = folder.canonicalize()?;
    let mut caveats = vec![
        "This folder is in no git repository, so only new and rewritten files can be shown, and whole. Deleted and hidden ones are not listed.".to_owned(),
    ];
    let mut files = BTreeMap::new();
    let mut folders = VecDeque::from([PathBuf::new()]);
    let mut seen = 0;
    while let Some(below) = folders.pop_front() {
        for entry in top
            .join(&below)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .take(MAX_ENTRIES)
        {
            seen += 1;
            let name = entry.file_name();
            let Ok(metadata) = entry.metadata() else {
                continue;
            };
            if name.as_encoded_bytes().starts_with(b".")
                || SKIPPED.iter().any(|skipped| name == *skipped)
            {
                continue;
            }
            if metadata.is_dir() {
                folders.push_back(below.join(name));
            } else if last_change(&entry.path()).is_some_and(|changed| changed >= began) {
                let is_new = metadata
                    .created()
                    .is_ok_and(|created| clock::millis(created) >= began);
                let old = if is_new {
                    Version::Absent
                } else {
                    Version::Withheld(Withheld::Unknown)
                };
                files.insert(below.join(name), [Side::Known(old), Side::OnDisk]);
            }
        }
        if seen >= MAX_ENTRIES {
            caveats.push(format!(
                "Only its first {MAX_ENTRIES} files were looked at."
            ));
            break;
        }
    }
    Ok(Comparison {
        top,
        shown_from: PathBuf::new(),
        git: None,
        files,
        commits: Vec::new(),
        caveats,
    })
}
