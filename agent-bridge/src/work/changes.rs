//! What a run has changed in its folder since it began, committed or not.

pub use super::comparison::Comparison;

use super::baseline::{Baseline, Earlier, last_change};
use super::comparison::{Side, Version};
use super::git::Git;
use super::untracked;
use beckon_protocol::reading::Withheld;
use beckon_redact::text;
use std::collections::BTreeMap;

const MAX_COMMITS: usize = 30;
const MAX_SUBJECT_CHARS: usize = 120;
/// A file system's clock may lag this far behind the bridge's.
const CLOCK_SLACK: u64 = 50;

pub fn since(baseline: &Baseline) -> anyhow::Result<Comparison> {
    let folder = &baseline.folder;
    let began = baseline.began.saturating_sub(CLOCK_SLACK);
    let Some(git) = Git::find(folder)? else {
        return untracked::since(folder, began);
    };
    let tree = baseline.tree(&git)?;
    let mut files = BTreeMap::new();
    for path in git
        .differing(folder, &tree)?
        .into_iter()
        .chain(baseline.differing.keys().cloned())
    {
        let changed = last_change(&git.top().join(&path));
        let old = match baseline.differing.get(&path) {
            Some(earlier) if earlier.changed == changed => continue,
            None if changed.is_some_and(|changed| changed < began) => continue,
            None => Side::Stored(tree.clone()),
            Some(Earlier { changed: None, .. }) => Side::Known(Version::Absent),
            Some(Earlier {
                text: Some(text), ..
            }) => Side::Known(Version::Redacted(text.clone())),
            Some(Earlier { text: None, .. }) => Side::Known(Version::Withheld(Withheld::Unknown)),
        };
        files.insert(path, [old, Side::OnDisk]);
    }
    let commits = match git.commit("HEAD") {
        Some(head) => commits(&git, &head, &Vec::from_iter(baseline.commit.clone()))?,
        None => Vec::new(),
    };
    Ok(Comparison {
        top: git.top().to_owned(),
        shown_from: folder.canonicalize()?.strip_prefix(git.top())?.to_owned(),
        git: Some(git),
        files,
        commits,
        caveats: Vec::new(),
    })
}

/// Those that lead to `tip` and to none of `but`, newest first.
pub(super) fn commits(git: &Git, tip: &str, but: &[String]) -> anyhow::Result<Vec<String>> {
    let limit = format!("--max-count={}", MAX_COMMITS + 1);
    let mut arguments = vec!["rev-list", "--oneline", &limit, tip, "--not"];
    arguments.extend(but.iter().map(String::as_str));
    arguments.push("--");
    let mut commits: Vec<_> = git
        .lines(&arguments)?
        .iter()
        .map(|line| text::line(line, MAX_SUBJECT_CHARS))
        .collect();
    if let Some(surplus) = commits.get_mut(MAX_COMMITS) {
        *surplus = "… and earlier ones".to_owned();
    }
    Ok(commits)
}
