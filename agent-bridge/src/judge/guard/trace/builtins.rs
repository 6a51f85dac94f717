//! The few commands whose effect on the shell, or whose output, later commands depend on.

use super::{Detached, Output, PID, Tracer, UNKNOWN, base_name, join, pattern_of};
use crate::judge::guard::find;
use crate::judge::shell::flags::{after_flags, has_flag, operands};
use crate::judge::shell::glob;

impl Tracer<'_> {
    /// Does what the call does to the shell, and gives what it prints.
    pub(super) fn builtin(&mut self, name: &str, args: &[String], input: Output) -> Output {
        let words = || operands(args, "");
        let text = |text: &str| Some(glob::unescape(text).into());
        match name {
            "cd" | "pushd" => {
                let home = pattern_of(&self.place.home);
                let from = self.shell.cwd.clone();
                self.shell.cwd = match args.last().filter(|last| *last == "-") {
                    Some(_) => self.get("OLDPWD").unwrap_or(UNKNOWN.into()),
                    None => join(&from, words().first().unwrap_or(&home.as_str())),
                };
                self.set("OLDPWD", &from);
            }
            "popd" => self.shell.cwd = self.get("OLDPWD").unwrap_or(UNKNOWN.into()),
            "export" | "local" | "declare" | "readonly" | "typeset" => {
                for (name, value) in args.iter().filter_map(|arg| arg.split_once('=')) {
                    self.set(name, value);
                }
            }
            "read" => {
                let line = input.as_deref().and_then(|input| input.lines().next());
                self.set(words().last()?, line.unwrap_or(UNKNOWN));
            }
            "wait" | "fg" => self.each_job(&words(), |job| job.awaited = true),
            "tail" if has_flag(args, "", "--pid") => self.each_job(&[], |job| job.awaited = true),
            "disown" => {
                let last = self.get("!").filter(|_| args.is_empty());
                let pids = last.as_deref().map_or_else(words, |last| vec![last]);
                self.each_job(&pids, |job| (job.how, job.owner) = ("disown", None));
            }
            "echo" => return text(&after_flags(args, "").join(" ")),
            "printf" => {
                let text = glob::unescape(&args.join("\n")).replace("\\n", "\n");
                return Some(text.replace("%s\n", "").into());
            }
            "cat" if !args.is_empty() => return self.written.get(base_name(args.last()?)).cloned(),
            "tee" => {
                let text = input.clone()?;
                let files = words().into_iter().map(|file| base_name(file).to_owned());
                self.written.extend(files.map(|file| (file, text.clone())));
                return input;
            }
            "cat" | "sort" | "head" | "uniq" => return input,
            "ls" if words().iter().any(|word| word.ends_with(['.', '/'])) => {}
            "ls" | "realpath" | "readlink" => return text(&words().join("\n")),
            "seq" => return text("1"),
            "dirname" => return text(words().first()?.rsplit_once('/')?.0),
            "find" => return text(&find::found(args, &self.shell.cwd, self.place)),
            "pwd" => return text(&self.shell.cwd),
            "mktemp" => return text("/tmp/mktemp"),
            "git" if has_flag(args, "", "--show-toplevel") => {
                return text(&pattern_of(&self.place.project));
            }
            "which" | "command" if words() == ["agent-bridge"] => {
                return text(&pattern_of(&self.place.bridge));
            }
            // The pids stand under the name that they were found by.
            "pgrep" | "pidof" => return text(words().last()?),
            _ => {}
        }
        None
    }

    /// Applies to this shell's jobs with these pids; to all of them unless each pid is known.
    fn each_job(&mut self, pids: &[&str], apply: impl Fn(&mut Detached)) {
        let number = |pid: &&str| pid.strip_prefix(PID)?.parse::<usize>().ok();
        let named: Vec<usize> = pids
            .iter()
            .map(number)
            .collect::<Option<_>>()
            .unwrap_or_default();
        self.spend(self.trace.jobs.len() * (1 + named.len()));
        for (number, job) in self.trace.jobs.iter_mut().enumerate() {
            if job.owner == Some(self.shell.id) && (named.is_empty() || named.contains(&number)) {
                apply(job);
            }
        }
    }
}
