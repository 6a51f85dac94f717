//! Makes sure that git, as set up here, runs no other program when it is only asked to look; and
//! asks git questions once that is known.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use super::git_settings::{self, PAGERS, Setting, Uses, is_pager, runs_a_program};
use super::project::{Folder, read_settings, tidy};
use super::{Doubt, Proof, doubt, require, secrets};
use crate::judge::shell::flags::listed;

/// Asking the person is quicker than waiting longer for git.
const PATIENCE: Duration = Duration::from_secs(3);
/// The most that is read of git's answer.
const MAX_ANSWER_BYTES: u64 = 4 * 1024 * 1024;
/// Each question starts a process, and counts as this many steps: about twenty fit one command.
const QUESTION: usize = 2000;
/// Submodules within submodules.
const MAX_NESTING: usize = 3;

const HARMLESS_VARIABLES: &str = "GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_ASKPASS GIT_SSH GIT_SSH_COMMAND GIT_SSL_CAINFO \
    GIT_SSL_NO_VERIFY GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS GIT_CONFIG_NOSYSTEM GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM \
    GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_AUTHOR_DATE GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL GIT_COMMITTER_DATE";

pub struct Git<'a> {
    folder: &'a Folder<'a>,
    cwd: PathBuf,
    top: PathBuf,
    /// The repository's folder, and the one that it shares with its other work trees.
    own: PathBuf,
    common: PathBuf,
    /// The text of every settings file that git may read.
    files: String,
    /// What they set, where that can be told without starting git.
    plain_settings: Option<Vec<Setting>>,
}

impl<'a> Git<'a> {
    pub fn open(folder: &'a Folder<'a>, cwd: &Path) -> Proof<Self> {
        let project = folder.project;
        let mut inside = cwd
            .ancestors()
            .take_while(|above| above.starts_with(&project.root));
        // A folder with a HEAD may be a bare repository, with settings that came with the project.
        let top = inside.find(|above| above.join(".git").exists() || above.join("HEAD").exists());
        let Some(top) = top.filter(|top| top.join(".git").exists()) else {
            return doubt("the project is not the top of a git work tree");
        };
        // A relative PATH is searched from wherever git, and our own question to it, has moved to.
        for program in ["git", "git-lfs"].into_iter().chain(PAGERS.split(' ')) {
            [cwd, top]
                .iter()
                .try_for_each(|from| Folder::new(project, from, false).not_shadowed(program))?;
        }
        let (own, common) = folders_of(top)?;
        require(
            is_whole(&own, &common)?,
            || "git's own folder is not as expected",
        )?;
        if top != project.root && !common.starts_with(&project.root) {
            let is_ours = folders_of(&project.root).is_ok_and(|(_, ours)| common.starts_with(ours));
            require(is_ours, || {
                format!(
                    "the repository of {} is outside the project",
                    project.relative(top)
                )
            })?;
        }
        let place = project.place;
        let xdg = place.config_home();
        let mut files = vec![common.join("config"), own.join("config.worktree")];
        files.extend([place.home.join(".gitconfig"), xdg.join("git/config")]);
        files.extend(
            ["/etc", "/usr/local/etc", "/opt/homebrew/etc"]
                .map(|etc| Path::new(etc).join("gitconfig")),
        );
        files.extend(
            ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"]
                .iter()
                .filter_map(|v| Some(cwd.join(place.variable(v)?))),
        );
        let files = files
            .iter()
            .map(|file| read_settings(file))
            .collect::<Proof<Vec<_>>>()?
            .join("\n");
        let has_more = place
            .variables
            .0
            .iter()
            .any(|(name, _)| holds_setting(name));
        let plain_settings = if has_more {
            None
        } else {
            git_settings::read(&files)
        };
        Ok(Git {
            folder,
            cwd: cwd.into(),
            top: top.into(),
            own,
            common,
            files,
            plain_settings,
        })
    }

    pub fn runs_nothing(&self, uses: Uses) -> Proof {
        self.runs_nothing_within(uses, 0)
    }

    fn runs_nothing_within(&self, uses: Uses, nesting: usize) -> Proof {
        for (name, value) in &self.folder.project.place.variables.0 {
            let is_harmless = match name.as_str() {
                "PAGER" | "GIT_PAGER" => !uses.pager || is_pager(value),
                name => {
                    !name.starts_with("GIT_")
                        || holds_setting(name)
                        || listed(HARMLESS_VARIABLES, name)
                }
            };
            require(is_harmless, || {
                format!("{name} is set, which changes what git does")
            })?;
        }
        let is_harmful = |(key, value): &&Setting| {
            runs_a_program(key, value, uses) && !(key == "core.worktree" && self.is_top(value))
        };
        // A setting that we find may be in a file that git does not read, so git has the last word.
        let settings = match &self.plain_settings {
            Some(plain) if !plain.iter().any(|setting| is_harmful(&setting)) => plain,
            _ => &self.ask_for_settings()?,
        };
        if let Some((key, _)) = settings.iter().find(is_harmful) {
            return doubt(format!(
                "git's setting {key} may run a program or reach other files"
            ));
        }
        if uses.work_tree {
            let moved = settings
                .iter()
                .filter(|(key, _)| key == "core.hookspath")
                .map(|(_, path)| self.top.join(path));
            if moved
                .chain([self.common.join("hooks")])
                .any(|hooks| hooks.join("post-index-change").exists())
            {
                return doubt("git would run its post-index-change hook");
            }
            self.submodules_run_nothing(uses, nesting)?;
        }
        Ok(())
    }

    fn ask_for_settings(&self) -> Proof<Vec<Setting>> {
        let answer = self.ask(&["config", "-z", "--list"], "")?;
        let settings = answer
            .split('\0')
            .map(|setting| setting.split_once('\n').unwrap_or((setting, "true")));
        Ok(settings
            .map(|(key, value)| (key.into(), value.into()))
            .collect())
    }

    /// A submodule's settings name its own work tree.
    fn is_top(&self, work_tree: &str) -> bool {
        self.own
            .join(work_tree)
            .canonicalize()
            .is_ok_and(|real| real == self.top)
    }

    /// git looks into each submodule with that one's own settings.
    fn submodules_run_nothing(&self, uses: Uses, nesting: usize) -> Proof {
        if !self.may_have_submodules()? {
            return Ok(());
        }
        if nesting == MAX_NESTING {
            return doubt("its submodules are nested too deeply");
        }
        let entries = self.ask(&["ls-files", "-z", "--stage", "--", ":/"], "")?;
        let submodules = entries
            .split('\0')
            .filter(|entry| entry.starts_with("160000 "));
        for (_, path) in submodules.filter_map(|entry| entry.split_once('\t')) {
            let path = self.folder.name(&self.cwd.join(path).to_string_lossy())?;
            if path.join(".git").exists() {
                Git::open(self.folder, &path)?.runs_nothing_within(uses, nesting + 1)?;
            }
        }
        Ok(())
    }

    /// Looks for a submodule's mode among the bytes of the index, which is quicker than asking git.
    fn may_have_submodules(&self) -> Proof<bool> {
        let entries = self.folder.project.entries(&self.own)?;
        let is_split = entries
            .iter()
            .any(|(name, _)| name.starts_with("sharedindex"));
        let index = self.own.join("index");
        let has_mode = |bytes: Vec<u8>| bytes.windows(4).any(|mode| mode == [0, 0, 0xe0, 0]);
        Ok(is_split
            || index.exists() && (!index.is_file() || std::fs::read(index).map_or(true, has_mode)))
    }

    pub fn has_no_password(&self) -> Proof {
        let has_one = secrets::in_git_settings(&self.files)
            || self.plain_settings.is_none()
                && secrets::in_git_settings(&self.ask(&["config", "--list"], "")?);
        require(!has_one, || "git's settings hold a password or token")
    }

    /// Whether a diff may cover only the subfolder that it is started in.
    pub fn may_be_relative(&self, by_flag: bool) -> bool {
        let is_set =
            |settings: &Vec<Setting>| settings.iter().any(|(key, _)| key == "diff.relative");
        self.cwd != self.top && (by_flag || self.plain_settings.as_ref().is_none_or(is_set))
    }

    /// Whether a path as it is written climbs out of the work tree, even if it comes back.
    pub fn is_left_by(&self, path: &str) -> bool {
        let path = self.cwd.join(path);
        let Ok(below) = path.strip_prefix(&self.top) else {
            return true;
        };
        below
            .ancestors()
            .any(|step| !tidy(&self.top.join(step)).starts_with(&self.top))
    }

    /// A tracked folder, from the top of the work tree. `git grep` reads through one that has become a link.
    pub fn is_no_link(&self, folder: &str) -> Proof {
        let path = self.top.join(folder);
        require(self.folder.name(&path.to_string_lossy())? == path, || {
            format!("it follows the link {folder}")
        })
    }

    /// The files that a setting names.
    pub fn may_show_files_in(&self, key: &str) -> Proof {
        let settings = self
            .plain_settings
            .clone()
            .map_or_else(|| self.ask_for_settings(), Ok)?;
        settings
            .iter()
            .filter(|setting| setting.0 == key)
            .try_for_each(|(_, path)| {
                require(!path.starts_with(['~', '%', ':']), || {
                    format!("git's setting {key} may reach other files")
                })?;
                self.folder.contents(&self.top.join(path).to_string_lossy())
            })
    }

    /// A path as git prints it, from the top of the work tree.
    pub fn not_secret(&self, path: &str) -> Proof {
        let project = self.folder.project;
        let path = self.top.join(path);
        project.not_secret(&path)?;
        // Of a link, git prints only where it points.
        if path.is_symlink() {
            Ok(())
        } else {
            project.is_ordinary(&path)
        }
    }

    /// Runs git as the command would, except that it does not touch the index.
    pub fn ask(&self, args: &[&str], input: &str) -> Proof<String> {
        self.folder.project.spend(QUESTION)?;
        let failed = || {
            Doubt(format!(
                "`git {}` gave no answer about what would be shown",
                args[0]
            ))
        };
        let mut git = Command::new("git")
            .args([
                "--no-pager",
                "--no-optional-locks",
                "-c",
                "diff.autoRefreshIndex=false",
                "-c",
                "color.ui=never",
            ])
            .args(args)
            .current_dir(&self.cwd)
            .env_clear()
            .envs(self.folder.project.place.variables.0.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|_| failed())?;
        let pipes = git.stdin.take().zip(git.stdout.take());
        let input = input.to_owned();
        let (send, receive) = mpsc::channel();
        let reader = std::thread::Builder::new().spawn(move || {
            let (mut stdin, stdout) = pipes?;
            stdin.write_all(input.as_bytes()).ok()?;
            drop(stdin);
            let mut answer = Vec::new();
            stdout
                .take(MAX_ANSWER_BYTES)
                .read_to_end(&mut answer)
                .ok()?;
            send.send(answer).ok()
        });
        let answer = reader
            .ok()
            .and_then(|_| receive.recv_timeout(PATIENCE).ok());
        let answer = answer.filter(|answer| (answer.len() as u64) < MAX_ANSWER_BYTES);
        if answer.is_none() {
            _ = git.kill();
        }
        // grep exits with 1 when it finds nothing.
        let succeeded = git
            .wait()
            .is_ok_and(|status| status.success() || args[0] == "grep" && status.code() == Some(1));
        answer
            .filter(|_| succeeded)
            .map(|answer| String::from_utf8_lossy(&answer).into_owned())
            .ok_or_else(failed)
    }
}

/// A work tree's own folder, and the one that it shares with the repository's other work trees.
pub fn folders_of(top: &Path) -> Proof<(PathBuf, PathBuf)> {
    let line = |path: PathBuf| {
        read_settings(&path).map(|text| text.trim_end_matches(['\r', '\n']).to_owned())
    };
    let own = top.join(
        line(top.join(".git"))?
            .strip_prefix("gitdir: ")
            .unwrap_or(".git"),
    );
    let common = own.join(line(own.join("commondir"))?);
    Ok((own, common.canonicalize().unwrap_or(common)))
}

/// Past a repository that is not whole, git goes on to the one above.
fn is_whole(own: &Path, common: &Path) -> Proof<bool> {
    let head = read_settings(&own.join("HEAD"))?;
    let is_id = |id: &str| id.len() >= 40 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    Ok((head.starts_with("ref: refs/") || is_id(head.trim_end()))
        && !own.join("HEAD").is_symlink()
        && ["objects/.", "refs/."]
            .iter()
            .all(|folder| common.join(folder).is_dir()))
}

fn holds_setting(variable: &str) -> bool {
    let starts = [
        "GIT_CONFIG_COUNT",
        "GIT_CONFIG_KEY_",
        "GIT_CONFIG_VALUE_",
        "GIT_CONFIG_PARAMETERS",
    ];
    starts.iter().any(|start| variable.starts_with(start))
}
