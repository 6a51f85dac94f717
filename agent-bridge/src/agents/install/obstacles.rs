//! Why hooks that are installed cannot run. Each agent's `obstacles` follows that agent's own order of settings.
//!
//! It only reads files, and starts no agent. Where it cannot tell, it finds nothing: a false warning would
//! hide the app's "All clear" for good.

pub mod layer;
#[cfg(test)]
mod tests;

use std::env;
use std::path::{Path, PathBuf};

use super::command::{self, PROGRAM};
use super::{hooks, plugin};
use crate::agents::Agent;
use crate::sys::settings::Settings;

/// How an agent was started, or would be.
pub struct Start<'a> {
    /// Those after the program's name.
    pub arguments: &'a [String],
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    /// `None` asks only for what holds in every session on this host.
    pub folder: Option<&'a Path>,
    /// What the administrator's folders are under: `/`, but for tests.
    pub root: &'a Path,
}

pub struct Obstacle {
    pub cause: String,
    pub fix: String,
    /// The agent will ask for trust by itself, as it does after every first install.
    pub is_first_trust: bool,
}

impl Obstacle {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            fix: fix.into(),
            is_first_trust: false,
        }
    }

    pub fn of_option(option: &str) -> Self {
        Self::new(
            format!("it was started with {option}"),
            "start it without that",
        )
    }

    pub fn of_variable(name: &str) -> Self {
        Self::new(
            format!("{name} is set in its environment"),
            "unset that variable",
        )
    }

    pub fn line(&self, agent: &Agent) -> String {
        format!(
            "{} cannot run Beckon's hooks: {}; {}",
            agent.title, self.cause, self.fix
        )
    }
}

/// The first thing that keeps `agent` from running hooks of Beckon's. Without such hooks, there is none.
pub fn find(agent: &Agent, start: &Start) -> Option<Obstacle> {
    let file = start.settings_path(agent)?;
    let commands = commands_in(&file, agent);
    if commands.is_empty() && !(agent.installation.has_hooks_elsewhere)(agent, start, &file) {
        return None;
    }
    let obstacle = (agent.installation.obstacle)(agent, start, &file);
    obstacle.or_else(|| lost_binary(agent, start, &file, commands.first()?))
}

/// Whether it is given hooks of Beckon's at all.
pub fn has_hooks(agent: &Agent, start: &Start) -> bool {
    let Some(file) = start.settings_path(agent) else {
        return false;
    };
    !commands_in(&file, agent).is_empty()
        || (agent.installation.has_hooks_elsewhere)(agent, start, &file)
}

/// For a session with no hooks: it keeps its settings elsewhere than `usual` ones, which have them.
pub fn moved(agent: &Agent, start: &Start, usual: &Start) -> Option<Obstacle> {
    let moved = (start.variable)(agent.installation.folder_variable)?;
    let file = start.settings_path(agent)?;
    if !has_hooks(agent, usual) {
        return None;
    }
    Some(Obstacle::new(
        format!("it reads {}, which has none", file.display()),
        format!(
            "run `{}={} {PROGRAM} install {}`",
            agent.installation.folder_variable,
            shlex::try_quote(&moved).ok()?,
            agent.name
        ),
    ))
}

/// The shell commands of Beckon's in an agent's file.
fn commands_in(file: &Path, agent: &Agent) -> Vec<String> {
    let Some(text) = read(file) else {
        return Vec::new();
    };
    match agent.installation.plugin {
        Some(_) => plugin::command(&text).into_iter().collect(),
        None => hooks::commands(&text, agent),
    }
}

fn lost_binary(agent: &Agent, start: &Start, file: &Path, command: &str) -> Option<Obstacle> {
    let programs = command::programs(command, &start.home()?)?;
    let search_path = (start.variable)("PATH")?;
    let is_found = |program: &PathBuf| {
        if program.is_absolute() {
            super::is_executable(program)
        } else {
            super::is_in(search_path.as_ref(), program)
        }
    };
    if programs.iter().any(is_found) {
        return None;
    }
    let missing = programs
        .iter()
        .find(|program| program.is_absolute())
        .or(programs.first())?;
    Some(Obstacle::new(
        format!(
            "{} calls {}, which is gone or cannot be run",
            file.display(),
            missing.display()
        ),
        format!("run `{PROGRAM} install {}`", agent.name),
    ))
}

pub fn read(path: &Path) -> Option<String> {
    Settings::read(path).ok()?.text().map(str::to_owned)
}

pub fn is_yes(value: &str) -> bool {
    ["1", "true", "yes", "on"].contains(&value.trim().to_lowercase().as_str())
}

impl Start<'_> {
    pub fn settings_path(&self, agent: &Agent) -> Option<PathBuf> {
        Some(self.settings_folder(agent)?.join(agent.installation.file))
    }

    pub fn settings_folder(&self, agent: &Agent) -> Option<PathBuf> {
        let folder = match (self.variable)(agent.installation.folder_variable) {
            Some(moved) => self.resolve(&moved),
            None => self.home()?.join(agent.installation.folder),
        };
        Some(folder.join(agent.installation.subfolder))
    }

    pub fn home(&self) -> Option<PathBuf> {
        (self.variable)("HOME")
            .map(PathBuf::from)
            .or_else(env::home_dir)
    }

    pub fn resolve(&self, path: &str) -> PathBuf {
        self.folder.unwrap_or(Path::new("")).join(path)
    }

    /// A variable that people set for one session. The daemon may have inherited it, which says nothing of the host.
    pub fn session_variable(&self, name: &str) -> Option<String> {
        self.folder.and_then(|_| (self.variable)(name))
    }

    /// What follows `--` is a prompt.
    pub fn options(&self) -> &[String] {
        let end = self.arguments.iter().position(|word| word == "--");
        &self.arguments[..end.unwrap_or(self.arguments.len())]
    }

    pub fn has_option(&self, name: &str) -> bool {
        self.options().iter().any(|word| word == name)
    }

    /// The values of an option that has any of these names, in order.
    pub fn values(&self, names: &[&str]) -> Vec<&str> {
        let mut values = Vec::new();
        let mut words = self.options().iter();
        while let Some(word) = words.next() {
            if names.contains(&word.as_str()) {
                values.extend(words.next().map(String::as_str));
            } else if let Some((name, value)) = word.split_once('=')
                && names.contains(&name)
            {
                values.push(value);
            }
        }
        values
    }
}
