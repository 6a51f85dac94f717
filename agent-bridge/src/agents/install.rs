//! `install` and `uninstall`: Beckon's hooks in each agent's own settings.
//!
//! This file is the shell that reads the environment and prints. It knows nothing of what a hook does.

pub(super) mod command;
mod hooks;
pub(super) mod installation;
mod json;
mod moved;
pub(super) mod obstacles;
mod plugin;
#[cfg(test)]
mod tests;

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use beckon_protocol::Millis;
use serde_json::Value;

use super::{AGENTS, Agent};
use crate::sys::clock;
use crate::sys::environment::variable;
use crate::sys::home::Home;
use crate::sys::output::say;
use crate::sys::settings::Settings;
use beckon_redact::text::printable;
use command::{Launcher, PROGRAM};
use moved::Moved;
use obstacles::Start;

/// The names that [`install`] takes.
pub fn agent_names() -> impl Iterator<Item = &'static str> {
    AGENTS.iter().map(|agent| agent.name)
}

/// As people know them.
pub fn agent_titles() -> impl Iterator<Item = &'static str> {
    AGENTS.iter().map(|agent| agent.title)
}

/// Adds or updates the hooks of `agent`, or of every agent found on this host.
pub fn install(agent: Option<&str>) -> anyhow::Result<()> {
    let mut agents = chosen(agent)?;
    agents.retain(|candidate| agent.is_some() || is_present(candidate));
    ensure!(
        !agents.is_empty(),
        "found no coding agent on this host; install one first, or name it: `{PROGRAM} install {}`",
        AGENTS[0].name
    );
    let folder = env::current_dir().ok();
    for_each(&agents, |agent, path| {
        let mut report = add(agent, path, &launcher())?;
        if let Err(error) = Moved::note(&Home::locate(), agent) {
            report += &format!("\nWarning: the daemon will not know to check that file: {error}.");
        }
        // The next step tells of the trust that an agent first asks for.
        if let Some(obstacle) = obstacles::find(agent, &own_start(folder.as_deref()))
            && !obstacle.is_first_trust
        {
            report += &format!("\nWarning: {}.", printable(&obstacle.line(agent)));
        }
        Ok(format!("{report}\n{}", agent.installation.next_step))
    })
}

/// Takes the hooks of `agent`, or of every agent, out again.
pub fn uninstall(agent: Option<&str>) -> anyhow::Result<()> {
    for_each(&chosen(agent)?, remove)
}

/// Whether every hook is in place, so that `install` has nothing to change.
pub fn installed(agent: &Agent) -> anyhow::Result<bool> {
    let settings = Settings::read(&settings_path(agent)?)?;
    let wanted = wanted(&settings, agent, &launcher())?;
    Ok(settings.text() == Some(&wanted))
}

/// For each agent whose hooks are installed and can run nowhere on this host, a line with the cause and the fix.
pub fn warnings() -> Vec<String> {
    let moved = Moved::load(&Home::locate());
    let variable = |name: &str| moved.variable(name).or_else(|| variable(name));
    let start = Start {
        variable: &variable,
        ..own_start(None)
    };
    obstructed(&start)
        .into_iter()
        .map(|obstacle| obstacle.line)
        .collect()
}

/// The same for the agents that this shell would start in its working folder.
pub fn warnings_here() -> Vec<String> {
    obstacles_here()
        .into_iter()
        .map(|obstacle| obstacle.line)
        .collect()
}

/// What keeps one agent from running hooks that are installed.
pub struct Obstructed {
    pub agent: &'static str,
    /// The cause and the fix.
    pub line: String,
    pub is_first_trust: bool,
}

pub fn obstacles_here() -> Vec<Obstructed> {
    obstructed(&own_start(env::current_dir().ok().as_deref()))
}

fn obstructed(start: &Start) -> Vec<Obstructed> {
    let mut found = Vec::new();
    for agent in AGENTS {
        if let Some(obstacle) = obstacles::find(agent, start) {
            let line = obstacle.line(agent);
            found.push(Obstructed {
                agent: agent.name,
                line,
                is_first_trust: obstacle.is_first_trust,
            });
        }
    }
    found
}

/// Whether a running agent will report. A line holds the cause and the fix.
#[derive(Clone, Debug, PartialEq)]
pub enum Prospect {
    NotInstalled,
    Ready,
    /// It asks for trust by itself, and runs no hook until it has that.
    AwaitsTrust(String),
    Blocked(String),
}

/// `arguments` are those after the program's name.
pub fn prospect(
    agent: &Agent,
    arguments: &[String],
    variable: &dyn Fn(&str) -> Option<String>,
    folder: &Path,
) -> Prospect {
    let start = Start {
        arguments,
        variable,
        ..own_start(Some(folder))
    };
    if !obstacles::has_hooks(agent, &start) {
        let moved = obstacles::moved(agent, &start, &own_start(None));
        return moved.map_or(Prospect::NotInstalled, |obstacle| {
            Prospect::Blocked(obstacle.line(agent))
        });
    }
    match obstacles::find(agent, &start) {
        None => Prospect::Ready,
        Some(obstacle) if obstacle.is_first_trust => Prospect::AwaitsTrust(obstacle.line(agent)),
        Some(obstacle) => Prospect::Blocked(obstacle.line(agent)),
    }
}

/// When the file that holds a running agent's hooks was last written.
pub fn hooks_written(
    agent: &Agent,
    variable: &dyn Fn(&str) -> Option<String>,
    folder: &Path,
) -> Option<Millis> {
    let path = Start {
        variable,
        ..own_start(Some(folder))
    }
    .settings_path(agent)?;
    Some(clock::millis(path.metadata().ok()?.modified().ok()?))
}

/// An agent that is started with this process's environment.
pub(super) fn own_start(folder: Option<&Path>) -> Start<'_> {
    Start {
        arguments: &[],
        variable: &variable,
        folder,
        root: Path::new("/"),
    }
}

/// A `{"hooks": …}` object, for an agent that takes settings on its command line.
///
/// Its commands are spelled as the installed ones are, because the agent runs equal commands once.
pub fn hooks_alone(agent: &Agent) -> Value {
    let settings = settings_path(agent)
        .and_then(|path| Settings::read(&path))
        .ok();
    hooks::alone(
        settings.as_ref().and_then(Settings::text),
        agent,
        &launcher(),
    )
}

/// What the file is to hold.
fn wanted(settings: &Settings, agent: &Agent, launcher: &Launcher) -> anyhow::Result<String> {
    let text = match agent.installation.plugin {
        Some(source) => plugin::text(source, settings.text(), agent, launcher),
        None => hooks::add(settings.text(), agent, launcher),
    };
    text.map_err(|fault| settings.refusal(fault.line, &fault.cause))
}

fn add(agent: &Agent, path: &Path, launcher: &Launcher) -> anyhow::Result<String> {
    let settings = Settings::read(path)?;
    let text = wanted(&settings, agent, launcher)?;
    let title = agent.title;
    let path = path.display();
    Ok(if settings.text() == Some(&text) {
        format!("{title}: Beckon's hooks in {path} are up to date.")
    } else {
        settings.write(Some(&text))?;
        match settings
            .text()
            .map_or(0, |before| hooks::count(before, agent))
        {
            _ if agent.installation.plugin.is_some() => {
                format!("{title}: wrote Beckon's plugin to {path}.")
            }
            0 => format!(
                "{title}: added {} hooks to {path}.",
                agent.installation.hooks.len()
            ),
            _ => format!("{title}: updated Beckon's hooks in {path}."),
        }
    })
}

fn remove(agent: &Agent, path: &Path) -> anyhow::Result<String> {
    let settings = Settings::read(path)?;
    let title = agent.title;
    let path = path.display();
    let before = settings.text().unwrap_or_default();
    if agent.installation.plugin.is_some() {
        if !plugin::is_ours(before) {
            return Ok(format!("{title}: no plugin of Beckon's at {path}."));
        }
        return settings
            .write(None)
            .map(|()| format!("{title}: removed {path}."));
    }
    let after =
        hooks::remove(before, agent).map_err(|fault| settings.refusal(fault.line, &fault.cause))?;
    Ok(match hooks::count(before, agent) {
        0 => format!("{title}: no hooks of Beckon's in {path}."),
        count => {
            settings.write(after.as_deref())?;
            format!(
                "{title}: removed {count} hook{} from {path}.",
                if count == 1 { "" } else { "s" }
            )
        }
    })
}

/// One agent's broken settings do not keep the others from being done.
fn for_each(
    agents: &[&Agent],
    change: impl Fn(&Agent, &Path) -> anyhow::Result<String>,
) -> anyhow::Result<()> {
    let mut failures = Vec::new();
    for agent in agents {
        if let Err(error) = settings_path(agent).and_then(|path| say(&change(agent, &path)?)) {
            failures.push(format!("{error:#}"));
        }
    }
    failures.dedup();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn chosen(name: Option<&str>) -> anyhow::Result<Vec<&'static Agent>> {
    name.map_or_else(|| Ok(AGENTS.to_vec()), |name| Ok(vec![named(name)?]))
}

fn named(name: &str) -> anyhow::Result<&'static Agent> {
    let agent = AGENTS
        .iter()
        .copied()
        .find(|agent| agent.name.eq_ignore_ascii_case(name));
    agent.ok_or_else(|| {
        anyhow!(
            "no agent is called {name:?}; choose from: {}",
            Vec::from_iter(agent_names()).join(", ")
        )
    })
}

fn settings_path(agent: &Agent) -> anyhow::Result<PathBuf> {
    let path = own_start(None).settings_path(agent);
    path.with_context(|| {
        format!(
            "cannot tell where {} keeps its settings; set HOME",
            agent.title
        )
    })
}

pub fn is_any_present() -> bool {
    AGENTS.iter().any(|agent| is_present(agent))
}

/// Those that have no API for a user's turn, and so take a reply only under `run`.
pub fn typed_agents() -> impl Iterator<Item = &'static Agent> {
    AGENTS
        .iter()
        .copied()
        .filter(|agent| agent.attend.is_none() && agent.installation.plugin.is_none())
}

/// The files that `install` may write.
pub fn settings_paths() -> impl Iterator<Item = PathBuf> {
    AGENTS.iter().filter_map(|agent| settings_path(agent).ok())
}

pub fn is_bridge_on_path() -> bool {
    is_on_path(PROGRAM)
}

/// Whether that agent seems to be on this host.
pub fn is_present(agent: &Agent) -> bool {
    is_on_path(agent.name)
        || own_start(None)
            .settings_folder(agent)
            .is_some_and(|folder| folder.is_dir())
}

fn is_on_path(program: &str) -> bool {
    is_in(&env::var_os("PATH").unwrap_or_default(), Path::new(program))
}

fn is_in(search_path: &OsStr, program: &Path) -> bool {
    env::split_paths(search_path)
        .any(|folder| folder.is_absolute() && is_executable(&folder.join(program)))
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

fn launcher() -> Launcher {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    let binary = env::current_exe()
        .and_then(|binary| binary.canonicalize())
        .ok();
    Launcher::new(binary.as_deref(), home.as_deref(), is_on_path(PROGRAM))
}
