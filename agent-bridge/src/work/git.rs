//! Asking git about a repository without running any of that repository's code. Only its plumbing is called, which
//! lists names and gives objects as they are stored, and with filters, hooks, the file monitor and fetching off.

use crate::sys::log::OrLog;
use anyhow::{Context, bail, ensure};
use beckon_redact::text;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A device gives up on its query soon after.
const TIME_LIMIT_SECONDS: u32 = 15;
const MAX_OUTPUT_BYTES: u64 = 64 * 1024 * 1024;
const MAX_ERROR_CHARS: usize = 200;

pub struct Git {
    /// The top of its work tree, with links resolved.
    top: PathBuf,
    /// Each turns one thing off.
    settings: Vec<OsString>,
}

/// What a name such as `HEAD:src/main.rs` stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Object {
    /// No file has that name, though a folder may.
    Missing,
    Blob {
        bytes: u64,
    },
    Other,
}

impl Git {
    /// `None` where the folder is in no repository.
    pub fn find(folder: &Path) -> anyhow::Result<Option<Self>> {
        ensure!(folder.is_dir(), "its folder is gone");
        let Some(top) = Self::top_of(folder) else {
            return Ok(None);
        };
        let mut git = Self {
            top,
            settings: [
                "core.fsmonitor=",
                "core.hooksPath=/dev/null",
                "core.untrackedCache=false",
            ]
            .map(OsString::from)
            .into(),
        };
        // Git runs a file's filter to see whether the file has changed.
        for key in split(&git.run(&["config", "--list", "--name-only", "-z"], &[])?) {
            let key = key.into_os_string();
            if key.as_bytes().starts_with(b"filter.") {
                ensure!(
                    !key.as_bytes().contains(&b'='),
                    "its repository has a filter that cannot be switched off"
                );
                git.settings
                    .push(OsString::from_vec([key.as_bytes(), b"="].concat()));
            }
        }
        Ok(Some(git))
    }

    pub fn top_of(folder: &Path) -> Option<PathBuf> {
        let folder = folder.canonicalize().ok()?;
        Some(
            folder
                .ancestors()
                .find(|above| above.join(".git").exists())?
                .to_owned(),
        )
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    /// The id of the commit that a name stands for, if there is one.
    pub fn commit(&self, name: &str) -> Option<String> {
        self.line(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])
    }

    /// What an empty repository is compared with.
    pub fn empty_tree(&self) -> anyhow::Result<String> {
        self.line(&["hash-object", "-t", "tree", "--stdin"])
            .context("git does not answer")
    }

    /// `None` where it fails or prints nothing.
    pub fn line(&self, arguments: &[&str]) -> Option<String> {
        self.lines(arguments).ok()?.into_iter().next()
    }

    pub fn lines(&self, arguments: &[&str]) -> anyhow::Result<Vec<String>> {
        let output = self.run(arguments, &[])?;
        Ok(String::from_utf8_lossy(&output)
            .lines()
            .map(str::to_owned)
            .collect())
    }

    /// The paths, from the top, that a command lists when it is run in that folder with `-z`.
    pub fn paths(&self, folder: &Path, arguments: &[&str]) -> anyhow::Result<Vec<PathBuf>> {
        let mut all = vec![OsStr::new("-C"), folder.as_os_str()];
        all.extend(arguments.iter().map(OsStr::new));
        Ok(split(&self.run(&all, &[])?))
    }

    /// The files in a folder that may differ from a commit, and those that git neither tracks nor ignores.
    pub fn differing(&self, folder: &Path, commit: &str) -> anyhow::Result<Vec<PathBuf>> {
        let tracked = [
            "diff-index",
            "-z",
            "--name-only",
            "--no-renames",
            "--ignore-submodules=dirty",
            commit,
            "--",
            ".",
        ];
        let mut paths = self.paths(folder, &tracked)?;
        paths.extend(self.paths(
            folder,
            &[
                "ls-files",
                "-z",
                "--full-name",
                "--others",
                "--exclude-standard",
            ],
        )?);
        Ok(paths)
    }

    /// The files that have become executable since a commit, or stopped being so.
    pub fn with_new_mode(&self, commit: &str) -> anyhow::Result<HashSet<PathBuf>> {
        let listed = self.paths(
            &self.top,
            &[
                "diff-index",
                "--raw",
                "-z",
                "--no-renames",
                "--ignore-submodules",
                commit,
                "--",
            ],
        )?;
        let is_changed = |modes: &[u8]| {
            modes.starts_with(b":100644 100755") || modes.starts_with(b":100755 100644")
        };
        let changed = listed
            .chunks_exact(2)
            .filter(|entry| is_changed(entry[0].as_os_str().as_bytes()));
        Ok(changed.map(|entry| entry[1].clone()).collect())
    }

    /// No name may hold a line feed.
    pub fn objects(&self, names: &[OsString]) -> anyhow::Result<Vec<Object>> {
        let output = self.run(
            &["cat-file", "--batch-check=%(objecttype) %(objectsize)"],
            &one_a_line(names),
        )?;
        let object = |line: &str| match line.strip_prefix("blob ").map(str::parse) {
            Some(Ok(bytes)) => Object::Blob { bytes },
            _ if line.ends_with(" missing") || line.starts_with("tree ") => Object::Missing,
            _ => Object::Other,
        };
        Ok(String::from_utf8_lossy(&output)
            .split_terminator('\n')
            .map(object)
            .collect())
    }

    /// Each name must stand for a blob.
    pub fn blobs(&self, names: &[OsString]) -> anyhow::Result<Vec<Vec<u8>>> {
        let output = self.run(&["cat-file", "--batch=%(objectsize)"], &one_a_line(names))?;
        let mut rest = &output[..];
        let mut blobs = Vec::new();
        while let Some(newline) = memchr::memchr(b'\n', rest) {
            let len = str::from_utf8(&rest[..newline])
                .ok()
                .and_then(|len| len.parse::<usize>().ok());
            let blob = len.and_then(|len| rest.get(newline + 1..newline + 2 + len));
            let blob = blob.context("its repository changed while it was read; try again")?;
            blobs.push(blob[..blob.len() - 1].to_vec());
            rest = &rest[newline + 1 + blob.len()..];
        }
        Ok(blobs)
    }

    fn run(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> anyhow::Result<Vec<u8>> {
        let mut command = Command::new("git");
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"GIT_"))
        {
            command.env_remove(name);
        }
        for setting in &self.settings {
            command.arg("-c").arg(setting);
        }
        command
            .args(arguments)
            .current_dir(&self.top)
            .env("GIT_WORK_TREE", &self.top)
            .envs([
                ("GIT_OPTIONAL_LOCKS", "0"),
                ("GIT_NO_LAZY_FETCH", "1"),
                ("GIT_ALLOW_PROTOCOL", ""),
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let limit_time = || {
            // SAFETY: it only sets a timer, which outlasts `exec`.
            unsafe { libc::alarm(TIME_LIMIT_SECONDS) };
            Ok(())
        };
        // SAFETY: `limit_time` makes only a system call that is safe between fork and exec.
        let mut child = unsafe { command.pre_exec(limit_time) }
            .spawn()
            .context("cannot run git on its host")?;
        let (mut stdin, stdout) = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .context("git has no pipes")?;
        let mut output = Vec::new();
        let (read, ended) = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input).or_log("write to git"));
            let read = scope.spawn(|| stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output));
            let ended = child.wait_with_output();
            (read.join(), ended)
        });
        let ended = ended?;
        if ended.status.success() && matches!(read, Ok(Ok(_))) {
            return Ok(output);
        }
        let said = String::from_utf8_lossy(&ended.stderr);
        match said.lines().next() {
            Some(cause) => bail!("git says: {}", text::line(cause, MAX_ERROR_CHARS)),
            None => bail!("its repository is too large to read within {TIME_LIMIT_SECONDS} s"),
        }
    }
}

fn split(listed: &[u8]) -> Vec<PathBuf> {
    let names = listed
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty());
    names.map(|name| OsStr::from_bytes(name).into()).collect()
}

fn one_a_line(names: &[OsString]) -> Vec<u8> {
    names
        .iter()
        .flat_map(|name| [name.as_bytes(), b"\n"].concat())
        .collect()
}
