//! The lines in a shell's start-up file that start an agent under `agent-bridge run`.

use super::talk::Talk;
use super::traces::Traces;
use crate::agents::install;
use crate::ipc;
use crate::sys::environment::path_variable;
use crate::sys::home::Home;
use crate::sys::output::say;
use crate::sys::settings::Settings;
use anyhow::{Context, Result};
use std::path::PathBuf;

/// Beckon's lines begin with a line break of their own, so taking them out leaves the file as it was to the byte.
const FIRST: &str = "\n# >>> agent-bridge setup: replies from your phone; `agent-bridge uninstall` takes this out >>>";
const LAST: &str = "# <<< agent-bridge setup <<<";

#[derive(Clone, Copy)]
enum Syntax {
    Posix,
    Fish,
}

pub fn offer(home: &Home, talk: &Talk, flag: Option<bool>) -> Result<()> {
    let names: Vec<_> = install::typed_agents()
        .filter(|agent| install::is_present(agent))
        .map(|agent| agent.name)
        .collect();
    if names.is_empty() {
        return Ok(());
    }
    let which = names.join(" and ");
    let by_hand =
        format!("Start {which} with `agent-bridge run -- NAME`, so that a reply is your own turn.");
    let Some((path, syntax)) = start_up_file() else {
        return say(&by_hand);
    };
    let mut traces = Traces::load(home)?;
    let flag = flag.or(traces.shell_files.contains_key(&path).then_some(true));
    let question = format!(
        "A reply reaches {which} as your own turn only under `agent-bridge run`.\nAdd an alias to {}, so that your shell always starts it that way?",
        path.display()
    );
    if !talk.switch(flag, &question, false)? {
        return say(&by_hand);
    }
    let program = ipc::program_path()
        .and_then(|path| path.to_str())
        .context("cannot find this program's file")?;
    let file = Settings::read(&path)?;
    let before = file.text().unwrap_or_default();
    let lines = lines(syntax, program, &names)?;
    let text = match own_lines_in(before) {
        Some(own) => format!("{}{lines}{}", &before[..own.start], &before[own.end..]),
        None => format!("{before}{lines}"),
    };
    traces.note_missing_folders(&path);
    if text != before {
        file.write(Some(&text))
            .context("the alias is not added, and --no-alias goes on without it")?;
    }
    traces
        .shell_files
        .entry(path.clone())
        .or_insert(file.text().is_none());
    traces.save(home)?;
    say(&format!(
        "The alias is in {}. It holds in each terminal that you open from now on.",
        path.display()
    ))
}

pub fn remove(traces: &mut Traces) -> Result<()> {
    let mut files = traces.shell_files.clone();
    if let Some((path, _)) = start_up_file() {
        files.entry(path).or_insert(false);
    }
    for (path, was_made) in files {
        let file = match Settings::read(&path) {
            Err(_) if !traces.shell_files.contains_key(&path) => continue,
            file => file?,
        };
        let text = file.text().unwrap_or_default();
        if let Some(own) = own_lines_in(text) {
            let (before, after) = (&text[..own.start], &text[own.end..]);
            // What was added after it must not run into a last line that had no break.
            let gap = if before.is_empty() || before.ends_with('\n') || after.is_empty() {
                ""
            } else {
                "\n"
            };
            let rest = format!("{before}{gap}{after}");
            file.write(Some(&*rest).filter(|rest| !was_made || !rest.is_empty()))?;
            say(&format!("Removed the alias from {}.", path.display()))?;
        }
        traces.shell_files.remove(&path);
    }
    Ok(())
}

fn own_lines_in(text: &str) -> Option<std::ops::Range<usize>> {
    let last = text.find(LAST)?;
    let start = text[..last].rfind(FIRST)?;
    let end = text[last..]
        .find('\n')
        .map_or(text.len(), |line_break| last + line_break + 1);
    Some(start..end)
}

/// The alias is a function, since a true alias would break a function of that name further down the file. One of the
/// user's own is left in force, and so is the agent itself once the bridge has gone.
fn lines(syntax: Syntax, program: &str, agents: &[&str]) -> Result<String> {
    let program = shlex::try_quote(program)?;
    let mut text = format!("{FIRST}\n");
    for agent in agents {
        text += &match syntax {
            Syntax::Posix => format!(
                "if [ -x {program} ] && ! alias {agent} >/dev/null 2>&1 && ! typeset -f {agent} >/dev/null; then\n  \
                 function {agent} {{ {program} run -- {agent} \"$@\"; }}\nfi\n"
            ),
            Syntax::Fish => format!(
                "if status is-interactive; and test -x {program}; and not functions -q {agent}\n  \
                 function {agent}; {program} run -- {agent} $argv; end\nend\n"
            ),
        };
    }
    Ok(format!("{text}{LAST}\n"))
}

fn start_up_file() -> Option<(PathBuf, Syntax)> {
    let home = std::env::home_dir()?;
    match path_variable("SHELL")?.file_name()?.to_str()? {
        // A Mac's terminals start login shells, which read only the first of these that is there.
        "bash" if cfg!(target_os = "macos") => {
            let files = [".bash_profile", ".bash_login", ".profile"].map(|name| home.join(name));
            Some((
                files
                    .iter()
                    .find(|file| file.exists())
                    .unwrap_or(&files[0])
                    .clone(),
                Syntax::Posix,
            ))
        }
        "bash" => Some((home.join(".bashrc"), Syntax::Posix)),
        "zsh" => Some((
            path_variable("ZDOTDIR").unwrap_or(home).join(".zshrc"),
            Syntax::Posix,
        )),
        "fish" => Some((
            path_variable("XDG_CONFIG_HOME")
                .unwrap_or(home.join(".config"))
                .join("fish/config.fish"),
            Syntax::Fish,
        )),
        _ => None,
    }
}
