//! Which project and branch a folder belongs to, read from git's files without running git.

use beckon_tracker::Project;
use std::fs;
use std::path::{Path, PathBuf};

pub fn of(folder: &Path) -> Project {
    let real_folder = Some(folder.canonicalize().unwrap_or_else(|_| folder.to_owned()));
    let Some(git) = folder.ancestors().find_map(git_folder) else {
        return Project {
            name: Project::name_of(folder),
            branch: None,
            real_folder,
        };
    };
    let common =
        first_line(&git.join("commondir")).and_then(|common| git.join(common).canonicalize().ok());
    let common = common.unwrap_or_else(|| git.clone());
    let name = match Project::name_of(&common) {
        hidden if hidden.starts_with('.') => Project::name_of(common.parent().unwrap_or(&common)),
        bare => bare.trim_end_matches(".git").to_owned(),
    };
    let branch =
        first_line(&git.join("HEAD")).map(|head| match head.strip_prefix("ref: refs/heads/") {
            Some(branch) => branch.to_owned(),
            None => head.chars().take(8).collect(),
        });
    // A repository that keeps its references in a reftable leaves this placeholder in the file.
    Project {
        name,
        branch: branch.filter(|branch| branch != ".invalid"),
        real_folder,
    }
}

fn git_folder(folder: &Path) -> Option<PathBuf> {
    let git = folder.join(".git");
    if git.is_dir() {
        Some(git)
    } else {
        Some(folder.join(first_line(&git)?.strip_prefix("gitdir: ")?))
    }
}

/// Only a small, regular file is read: a project's folder can hold anything under these names.
fn first_line(path: &Path) -> Option<String> {
    fs::metadata(path)
        .ok()
        .filter(|file| file.is_file() && file.len() < 8192)?;
    Some(
        fs::read_to_string(path)
            .ok()?
            .lines()
            .next()?
            .trim()
            .to_owned(),
    )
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
        shell
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", top.path());
        assert!(
            shell
                .args(["-c", script])
                .current_dir(&top)
                .status()
                .unwrap()
                .success()
        );

        for (folder, name, branch) in [
            ("shop/src", "shop", Some("main")),
            ("elsewhere", "shop", Some("fix/cart")),
            ("plain", "plain", None),
        ] {
            let project = of(&top.path().join(folder));
            assert_eq!(
                (project.name.as_str(), project.branch.as_deref()),
                (name, branch)
            );
        }
    }
}
