//! `agent-bridge launcher`: what devices may start on this host.

use crate::agents::install;
use crate::agents::programs::agent_in;
use crate::launch::launchers::{self, Launcher};
use crate::launch::ticket::Ticket;
use crate::launch::tmux::Server;
use crate::sys::config::Config;
use crate::sys::environment::variable;
use crate::sys::home::Home;
use crate::sys::output::{say, tame_json};
use crate::{agents, wrapper};
use anyhow::{Context, bail, ensure};
use beckon_redact::text::printable;
use beckon_tracker::Project;
use clap::builder::PossibleValuesParser;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

const MAX_NAME_CHARS: usize = 40;
/// Kept with every launcher, beside the variable that moves its agent's folder.
const ALWAYS_KEPT: [&str; 3] = ["PATH", "SHELL", "LANG"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Let devices with the steer grant start an agent in a folder, and resume its runs there
    Add(Add),
    /// List the launchers
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a launcher; the runs that it started go on
    Remove { name: String },
    /// Bring up the terminal of a run that a device started; with no name, the only one or a list
    Attach { session: Option<String> },
    #[command(hide = true)]
    Exec { session: String, home: PathBuf },
}

#[derive(clap::Args)]
pub struct Add {
    #[arg(ignore_case = true, value_parser = PossibleValuesParser::new(install::agent_names()))]
    agent: String,
    /// Where it works; by default here
    folder: Option<PathBuf>,
    /// What devices call it; by default the folder's name and the agent's
    #[arg(long)]
    name: Option<String>,
    /// Save this variable of this shell's with it, where your login shell does not set it; may be given several times
    #[arg(long = "env", value_name = "NAME")]
    variables: Vec<String>,
    /// After `--`: options for the agent, or a whole command that starts it
    #[arg(last = true)]
    command: Vec<String>,
}

pub fn command(command: Command, home: &Home) -> anyhow::Result<ExitCode> {
    match command {
        Command::Add(arguments) => add(arguments, home)?,
        Command::List { json } => list(json, home)?,
        Command::Remove { name } => {
            launchers::change(home, |launchers| {
                let index = launchers.iter().position(|launcher| launcher.name == name);
                launchers.remove(
                    index.context("no launcher has that name; see `agent-bridge launcher list`")?,
                );
                Ok(())
            })?;
            say(&format!("Removed the launcher {name}."))?;
        }
        Command::Attach { session } => attach(session, home)?,
        Command::Exec { session, home } => return exec(&session, &Home::at(home)),
    }
    Ok(ExitCode::SUCCESS)
}

fn add(arguments: Add, home: &Home) -> anyhow::Result<()> {
    let agent = agents::find(&arguments.agent.to_lowercase()).context("that agent is not known")?;
    let given = arguments.folder.unwrap_or_else(|| ".".into());
    let folder = given.canonicalize().ok().filter(|folder| folder.is_dir());
    let folder =
        folder.with_context(|| format!("{} is no folder", printable(&given.to_string_lossy())))?;
    let mut command = arguments.command;
    if command.first().is_none_or(|first| first.starts_with('-')) {
        command.insert(0, agent.name.to_owned());
    }
    ensure!(
        is_installed(&command[0]),
        "{} is not on this shell's PATH; install it, or give its path after `--`",
        printable(&command[0])
    );
    ensure!(
        is_installed("tmux"),
        "tmux is not on this shell's PATH; install it, since devices start their runs in it"
    );
    if command[0].contains('/') {
        command[0] = std::path::absolute(&command[0])?
            .to_string_lossy()
            .into_owned();
    }
    let is_plain = |sign: char| sign.is_ascii_alphanumeric() || "-_.".contains(sign);
    let name = arguments.name.unwrap_or_else(|| {
        let project = Project::name_of(&folder).replace(|sign| !is_plain(sign), "-");
        format!(
            "{:.30}-{}",
            project.trim_start_matches(['-', '.']),
            agent.name
        )
        .trim_start_matches('-')
        .to_owned()
    });
    let is_name = name.len() <= MAX_NAME_CHARS
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(is_plain);
    ensure!(
        is_name,
        "a launcher's name is up to {MAX_NAME_CHARS} letters, digits, '-', '_' and '.', and starts with a letter or a digit"
    );
    let mut variables = BTreeMap::new();
    for name in ALWAYS_KEPT
        .into_iter()
        .chain([agent.installation.folder_variable])
    {
        variables.extend(variable(name).map(|value| (name.to_owned(), value)));
    }
    for name in arguments.variables {
        ensure!(
            !name.is_empty() && !name.contains('='),
            "--env takes a variable's name alone; set its value in this shell"
        );
        let value = variable(&name)
            .with_context(|| format!("{} is not set in this shell", printable(&name)))?;
        variables.insert(name, value);
    }
    let words: Vec<_> = command.iter().map(OsString::from).collect();
    let launcher = Launcher {
        name: name.clone(),
        agent: agent.name.to_owned(),
        command,
        folder: folder.clone(),
        variables,
    };
    launchers::change(home, |launchers| {
        if let Some(other) = launchers.iter().find(|other| other.name == name) {
            ensure!(
                other.folder == folder && other.agent == agent.name,
                "another launcher is called {name}; give this one a --name"
            );
        }
        launchers.retain(|other| other.name != name);
        launchers.push(launcher);
        Ok(())
    })?;
    say(&format!(
        "Added the launcher {name}: {} in {}.",
        agent.title,
        printable(&folder.to_string_lossy())
    ))?;
    say(
        "It runs with your login shell's variables. To save one that only this shell has, such as a key, add --env NAME.",
    )?;
    if agent_in(&words).is_none() {
        say(
            "Its command does not name the agent, so Beckon will not type at its prompt; see docs/reference/steering.md.",
        )?;
    }
    if !Config::in_force(home).config.steer {
        say("No device can use it until you run `agent-bridge steer on`.")?;
    }
    Ok(())
}

fn is_installed(program: &str) -> bool {
    if program.contains('/') {
        return std::path::Path::new(program).is_file();
    }
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join(program).is_file())
}

fn list(json: bool, home: &Home) -> anyhow::Result<()> {
    let launchers = launchers::load(home)?;
    if json {
        let row = |launcher: &Launcher| {
            let Launcher {
                name,
                agent,
                command,
                folder,
                variables,
            } = launcher;
            let variables: Vec<_> = variables.keys().collect();
            serde_json::json!({"name": name, "agent": agent, "folder": folder, "command": command, "variables": variables})
        };
        let rows: Vec<_> = launchers.iter().map(row).collect();
        return say(&tame_json(&format!(
            "{:#}",
            serde_json::json!({"launchers": rows})
        )));
    }
    if launchers.is_empty() {
        return say(
            "There are no launchers. In a project's folder, run `agent-bridge launcher add claude`.",
        );
    }
    let width = launchers
        .iter()
        .map(|launcher| launcher.name.len())
        .max()
        .unwrap_or(0);
    for Launcher {
        name,
        command,
        folder,
        ..
    } in &launchers
    {
        let command = beckon_redact::command_line(command);
        say(&printable(&format!(
            "{name:width$}  {}  {command}",
            folder.display()
        )))?;
    }
    Ok(())
}

fn attach(session: Option<String>, home: &Home) -> anyhow::Result<()> {
    let server = Server::at(home)?;
    let running = server.sessions()?;
    let session = match (session, &running[..]) {
        (_, []) => bail!("no run that a device started is open on this host"),
        (Some(session), _) if running.contains(&session) => session,
        (None, [only]) => only.clone(),
        _ => bail!("name one of these: {}", running.join(", ")),
    };
    Err(server
        .command()
        .args(["attach", "-t", &format!("={session}")])
        .exec())
    .context("cannot run tmux")
}

fn exec(session: &str, home: &Home) -> anyhow::Result<ExitCode> {
    let Ticket {
        command,
        folder,
        variables,
        launch,
    } = Ticket::take(home, session)?;
    std::env::set_current_dir(&folder).context("cannot enter the launcher's folder")?;
    // SAFETY: no thread has been started yet.
    unsafe {
        for name in ["BECKON_PROGRAM", "BECKON_SESSION", "BECKON_FOLDER"] {
            std::env::remove_var(name);
        }
        std::env::set_var("PWD", &folder);
        for (name, value) in variables {
            std::env::set_var(name, value);
        }
    }
    wrapper::run(wrapper::Arguments::launched(command, launch), home)
}
