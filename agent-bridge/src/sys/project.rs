//! Which project and branch a folder belongs to, read from git's files without running git.

use crate::tracker::Project;
use std::fs;
use std::path::{Path, PathBuf};

impl Project {
    pub fn of(folder: &Path) -> Self {
        let Some(git) = folder.ancestors().find_map(git_folder) else {
            return Self { name: name_of(folder), branch: None };
        };
        let common = first_line(&git.join("commondir")).and_then(|common| git.join(common).canonicalize().ok());
        let common = common.unwrap_or_else(|| git.clone());
        let name = match name_of(&common) {
            hidden if hidden.starts_with('.') => name_of(common.parent().unwrap_or(&common)),
            bare => bare.trim_end_matches(".git").to_owned(),
        };
        let branch = first_line(&git.join("HEAD")).map(|head| match head.strip_prefix("ref: refs/heads/") {
            Some(branch) => branch.to_owned(),
            None => head.chars().take(8).collect(),
        });
        // A repository that keeps its references in a reftable leaves this placeholder in the file.
        Self { name, branch: branch.filter(|branch| branch != ".invalid") }
    }
}

fn git_folder(folder: &Path) -> Option<PathBuf> {
    let git = folder.join(".git");
    if git.is_dir() { Some(git) } else { Some(folder.join(first_line(&git)?.strip_prefix("gitdir: ")?)) }
}

/// Only a small, regular file is read: a project's folder can hold anything under these names.
fn first_line(path: &Path) -> Option<String> {
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() < 8192)?;
    Some(fs::read_to_string(path).ok()?.lines().next()?.trim().to_owned())
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn worktrees_share_a_project_and_keep_their_branches() {
        let top = tempfile::tempdir().unwrap();
        let script = "git init -q -b main shop && cd shop && mkdir src \
            && git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m start \
            && git worktree add -q -b fix/cart ../elsewhere && mkdir ../plain";
        let mut shell = std::process::Command::new("sh");
        shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", top.path());
        assert!(shell.args(["-c", script]).current_dir(&top).status().unwrap().success());

        let project = |name: &str, branch: Option<&str>| Project { name: name.into(), branch: branch.map(Into::into) };
        assert_eq!(Project::of(&top.path().join("shop/src")), project("shop", Some("main")));
        assert_eq!(Project::of(&top.path().join("elsewhere")), project("shop", Some("fix/cart")));
        assert_eq!(Project::of(&top.path().join("plain")), project("plain", None));
    }
}
