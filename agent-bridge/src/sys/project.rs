//! Which project and branch a folder belongs to, read from git's files without running git.

use beckon_protocol::ids::Digest;
use beckon_tracker::Project;
use std::fs;
use std::path::{Path, PathBuf};

const MAX_POINTER_BYTES: u64 = 8192;
/// It has a section for each branch.
const MAX_CONFIG_BYTES: u64 = 1024 * 1024;

pub fn of(folder: &Path) -> Project {
    let real = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let real_folder = Some(real.clone());
    let Some((top, git)) = folder
        .ancestors()
        .find_map(|top| Some((top, git_folder(top)?)))
    else {
        return Project {
            site: Some(site(&from_home(&real), Path::new(""))),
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
    let repository =
        origin(&common).unwrap_or_else(|| from_home(&common.canonicalize().unwrap_or(common)));
    let top = top.canonicalize().unwrap_or_else(|_| top.to_owned());
    // A repository that keeps its references in a reftable leaves this placeholder in the file.
    Project {
        name,
        site: Some(site(&repository, real.strip_prefix(top).unwrap_or(&real))),
        branch: branch.filter(|branch| branch != ".invalid"),
        real_folder,
    }
}

fn site(repository: &str, below_top: &Path) -> Digest {
    Digest::of(format!("{repository}\n{}", below_top.display()).as_bytes())
}

/// With no origin, only its place tells a repository from another of that name. Homes differ from host to host.
fn from_home(path: &Path) -> String {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    match home.and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) => format!("~/{}", rest.display()),
        None => path.display().to_string(),
    }
}

/// The origin's address, the same by SSH and by HTTPS.
fn origin(common: &Path) -> Option<String> {
    let config = small_file(&common.join("config"), MAX_CONFIG_BYTES)?;
    let section = config
        .lines()
        .map(str::trim)
        .skip_while(|line| *line != "[remote \"origin\"]")
        .skip(1);
    let mut settings = section
        .take_while(|line| !line.starts_with('['))
        .filter_map(|line| line.split_once('='));
    let (_, url) = settings.find(|(name, _)| name.trim() == "url")?;
    let url = url.trim().rsplit("://").next()?.rsplit('@').next()?;
    Some(
        url.trim_end_matches('/')
            .trim_end_matches(".git")
            .replace(':', "/"),
    )
}

fn git_folder(folder: &Path) -> Option<PathBuf> {
    let git = folder.join(".git");
    if git.is_dir() {
        Some(git)
    } else {
        Some(folder.join(first_line(&git)?.strip_prefix("gitdir: ")?))
    }
}

fn first_line(path: &Path) -> Option<String> {
    Some(
        small_file(path, MAX_POINTER_BYTES)?
            .lines()
            .next()?
            .trim()
            .to_owned(),
    )
}

/// Only a small, regular file is read: a project's folder can hold anything under these names.
fn small_file(path: &Path, max_bytes: u64) -> Option<String> {
    fs::metadata(path)
        .ok()
        .filter(|file| file.is_file() && file.len() < max_bytes)?;
    fs::read_to_string(path).ok()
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
