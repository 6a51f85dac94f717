//! Makes sure that git, as set up here, runs no other program when it is only asked to look; and
//! asks git questions once that is known.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use super::project::{Folder, read_settings};
use super::{Doubt, Proof, doubt, secrets};
use crate::shell::flags::listed;

/// Asking the person is quicker than waiting longer for git.
const PATIENCE: Duration = Duration::from_secs(3);
/// The most that is read of git's answer.
const MAX_ANSWER_BYTES: u64 = 4 * 1024 * 1024;
/// Each question starts a process, and counts as this many steps: about twenty fit one command.
const QUESTION: usize = 2000;
/// Submodules within submodules.
const MAX_NESTING: usize = 3;

/// If none of these is in any settings file, nothing there names a program, and git is not asked.
const SUSPECT: [&str; 15] = [
    "include",
    "fsmonitor",
    "external",
    "textconv",
    "command",
    "filter",
    "pager",
    "signature",
    "%g",
    "worktree",
    "promisor",
    "partialclone",
    "hook",
    "submodule",
    "diffmerges",
];
const HARMLESS_VARIABLES: &str = "GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_ASKPASS GIT_SSH GIT_SSH_COMMAND GIT_SSL_CAINFO \
    GIT_SSL_NO_VERIFY GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS GIT_CONFIG_NOSYSTEM GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM \
    GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_AUTHOR_DATE GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL GIT_COMMITTER_DATE";
const PAGERS: &str = "cat less more most bat delta diff-so-fancy true false on off yes no";
/// What `git lfs install` writes. It only turns large files into pointers and back.
const LFS: [&str; 3] = ["git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process"];

pub struct Git<'a> {
    folder: &'a Folder<'a>,
    cwd: PathBuf,
    top: PathBuf,
    /// The repository's folder, and the one that it shares with its other work trees.
    own: PathBuf,
    common: PathBuf,
    /// The text of the settings files.
    settings: String,
}

/// What a command does that lets settings start a program.
#[derive(Clone, Copy, Default)]
pub struct Uses {
    /// Compares the work tree with the index.
    pub work_tree: bool,
    /// Compares or prints files' text.
    pub diff: bool,
    pub pager: bool,
}

impl<'a> Git<'a> {
    pub fn open(folder: &'a Folder<'a>, cwd: &Path) -> Proof<Self> {
        let project = folder.project;
        let mut inside = cwd.ancestors().take_while(|above| above.starts_with(&project.root));
        // A folder with a HEAD may be a bare repository, with settings that came with the project.
        let top = inside.find(|above| above.join(".git").exists() || above.join("HEAD").exists());
        let Some(top) = top.filter(|top| top.join(".git").exists()) else {
            return doubt("the project is not the top of a git work tree");
        };
        let pointer = read_settings(&top.join(".git"))?;
        let own = top.join(pointer.strip_prefix("gitdir: ").map_or(".git", str::trim_end));
        let common = own.join(read_settings(&own.join("commondir"))?.trim_end());
        if !(own.join("HEAD").is_file() && common.join("objects").is_dir() && common.join("refs").is_dir()) {
            return doubt("git's own folder is not as expected");
        }
        let place = project.place;
        let xdg = place.variable("XDG_CONFIG_HOME").map_or(place.home.join(".config"), PathBuf::from);
        let mut files = vec![common.join("config"), own.join("config.worktree")];
        files.extend([place.home.join(".gitconfig"), xdg.join("git/config")]);
        files.extend(["/etc", "/usr/local/etc", "/opt/homebrew/etc"].map(|etc| Path::new(etc).join("gitconfig")));
        files.extend(
            ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"].iter().filter_map(|v| Some(cwd.join(place.variable(v)?))),
        );
        let settings = files.iter().map(|file| read_settings(file)).collect::<Proof<Vec<_>>>()?.join("\n");
        Ok(Git { folder, cwd: cwd.into(), top: top.into(), own, common, settings })
    }

    pub fn runs_nothing(&self, uses: Uses) -> Proof {
        self.runs_nothing_within(uses, 0)
    }

    fn runs_nothing_within(&self, uses: Uses, nesting: usize) -> Proof {
        let mut from_environment = false;
        for (name, value) in &self.folder.project.place.variables.0 {
            let is_setting = ["GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_", "GIT_CONFIG_PARAMETERS"];
            let is_harmless = match name.as_str() {
                "PAGER" | "GIT_PAGER" => !uses.pager || is_pager(value),
                name if is_setting.iter().any(|start| name.starts_with(start)) => {
                    from_environment = true;
                    true
                }
                name => !name.starts_with("GIT_") || listed(HARMLESS_VARIABLES, name),
            };
            if !is_harmless {
                return doubt(format!("{name} is set, which changes what git does"));
            }
        }
        let mut hooks = self.common.join("hooks");
        let text = self.settings.to_ascii_lowercase();
        if from_environment
            || text.contains("\\\n")
            || text.contains("%\"")
            || SUSPECT.iter().any(|word| text.contains(word))
        {
            for setting in self.ask(&["config", "-z", "--list"], "")?.split('\0') {
                let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
                if runs_a_program(key, value, uses) && !(key == "core.worktree" && self.is_top(value)) {
                    return doubt(format!("git's setting {key} may run a program or reach other files"));
                }
                if key == "core.hookspath" {
                    hooks = self.top.join(value);
                }
            }
        }
        if uses.work_tree {
            if hooks.join("post-index-change").exists() {
                return doubt("git would run its post-index-change hook");
            }
            self.submodules_run_nothing(uses, nesting)?;
        }
        Ok(())
    }

    /// A submodule's settings name its own work tree.
    fn is_top(&self, work_tree: &str) -> bool {
        self.own.join(work_tree).canonicalize().is_ok_and(|real| real == self.top)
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
        let submodules = entries.split('\0').filter(|entry| entry.starts_with("160000 "));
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
        let is_split = entries.iter().any(|(name, _)| name.starts_with("sharedindex"));
        let index = self.own.join("index");
        let has_mode = |bytes: Vec<u8>| bytes.windows(4).any(|mode| mode == [0, 0, 0xe0, 0]);
        Ok(is_split || index.exists() && (!index.is_file() || std::fs::read(index).map_or(true, has_mode)))
    }

    pub fn has_no_password(&self) -> Proof {
        let included = || Ok::<_, Doubt>(secrets::in_git_settings(&self.ask(&["config", "--list"], "")?));
        if secrets::in_git_settings(&self.settings)
            || self.settings.to_ascii_lowercase().contains("include") && included()?
        {
            return doubt("git's settings hold a password or token");
        }
        Ok(())
    }

    /// A path as git prints it, from the top of the work tree.
    pub fn not_secret(&self, path: &str) -> Proof {
        self.folder.project.not_secret(&self.top.join(path))
    }

    /// Runs git as the command would, except that it does not touch the index.
    pub fn ask(&self, args: &[&str], input: &str) -> Proof<String> {
        self.folder.project.spend(QUESTION)?;
        let failed = || Doubt(format!("`git {}` gave no answer about what would be shown", args[0]));
        let mut git = Command::new("git")
            .args(["--no-pager", "--no-optional-locks", "-c", "diff.autoRefreshIndex=false", "-c", "color.ui=never"])
            .args(args)
            .current_dir(&self.cwd)
            .env_clear()
            .envs(self.folder.project.place.variables.0.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|_| failed())?;
        let (pipes, input) = (git.stdin.take().zip(git.stdout.take()), input.to_owned());
        let (send, receive) = mpsc::channel();
        let reader = std::thread::Builder::new().spawn(move || {
            let (mut stdin, stdout) = pipes?;
            stdin.write_all(input.as_bytes()).ok()?;
            drop(stdin);
            let mut answer = Vec::new();
            stdout.take(MAX_ANSWER_BYTES).read_to_end(&mut answer).ok()?;
            send.send(answer).ok()
        });
        let answer = reader.ok().and_then(|_| receive.recv_timeout(PATIENCE).ok());
        let answer = answer.filter(|answer| (answer.len() as u64) < MAX_ANSWER_BYTES);
        if answer.is_none() {
            _ = git.kill();
        }
        // grep exits with 1 when it finds nothing.
        let succeeded =
            git.wait().is_ok_and(|status| status.success() || args[0] == "grep" && status.code() == Some(1));
        answer.filter(|_| succeeded).map(|answer| String::from_utf8_lossy(&answer).into_owned()).ok_or_else(failed)
    }
}

fn runs_a_program(key: &str, value: &str, uses: Uses) -> bool {
    let section = key.split('.').next().unwrap_or_default();
    let name = key.rsplit('.').next().unwrap_or_default();
    let is_off = value.is_empty() || listed("false no off 0", value);
    match (section, name) {
        ("core", "fsmonitor") => !is_off && value != "true",
        ("core", "worktree") | ("extensions", "partialclone") | ("hook", _) => true,
        ("core", "hookspath") => uses.work_tree && value.starts_with(['~', '%']),
        ("core", "pager") | ("pager", _) => uses.pager && !is_pager(value),
        ("diff", "external" | "command" | "textconv") => uses.diff,
        ("log", "diffmerges") => value.starts_with('r'),
        ("diff", "submodule") => value == "diff",
        ("filter", "clean" | "smudge" | "process") => uses.work_tree && !LFS.contains(&value),
        ("log", "showsignature") | ("remote", "promisor") | ("submodule", "recurse") => !is_off,
        ("format", "pretty") | ("pretty", _) | ("branch" | "tag", "sort") => checks_signature(value),
        _ => false,
    }
}

/// These placeholders run gpg.
pub fn checks_signature(format: &str) -> bool {
    let placeholders = format.split('%').skip(1);
    format.contains("signature")
        || placeholders.into_iter().any(|p| p.trim_start_matches(['+', '-', ' ']).starts_with('G'))
}

fn is_pager(command: &str) -> bool {
    let is_flag = |word: &str| {
        word.starts_with('-') && word.chars().all(|c| c.is_ascii_alphanumeric() && !"oO".contains(c) || c == '-')
    };
    let mut words = command.split(' ');
    words.next().is_some_and(|name| name.is_empty() || listed(PAGERS, name)) && words.all(is_flag)
}
