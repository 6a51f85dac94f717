//! The command line. Exit 0 is fine, 1 is a finding or a failure, and 2 is wrong usage. Nothing else imports it.

mod allowlist;
mod ask;
mod asking;
mod auto_approve;
mod doctor;
pub mod explain;
mod fleet;
mod jev;
mod launcher;
mod mcp;
mod membership;
mod notify;
mod preflight;
mod service;
mod setup;
mod status;
mod switches;
mod upgrade;
mod watch;

use crate::agents::install;
use crate::ipc::control;
use crate::sys::home::Home;
use crate::sys::log::complain;
use crate::sys::output::{put, say};
use crate::sys::runtime::block_on;
use crate::uplink::{self, joining};
use crate::{daemon, hook, wrapper};
use clap::builder::PossibleValuesParser;
use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use std::io::{ErrorKind, stdin, stdout};
use std::process::ExitCode;

/// Reports this host's coding agents to Beckon, and carries your answers back.
#[derive(Parser)]
#[command(name = "agent-bridge", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make or join a fleet, add the hooks, and page your phone, step by step
    Setup(setup::Command),
    #[command(flatten)]
    Membership(membership::Command),
    /// Follow, answer and steer every host from this terminal, once it is paired
    Fleet(fleet::Command),
    /// Add Beckon's hooks to an agent's settings; by default, to every agent found
    Install {
        #[arg(ignore_case = true, value_parser = PossibleValuesParser::new(install::agent_names()))]
        agent: Option<String>,
    },
    /// Take Beckon's hooks out again; with no agent named, also undo the rest of `setup`
    Uninstall {
        /// Only this agent's hooks
        #[arg(ignore_case = true, value_parser = PossibleValuesParser::new(install::agent_names()))]
        agent: Option<String>,
        /// Also delete ~/.beckon, with this host's keys, settings and runs
        #[arg(long, conflicts_with = "agent")]
        purge: bool,
    },
    /// Bring this host back after a reboot, with a systemd or launchd service
    Service {
        #[command(subcommand)]
        action: service::Command,
    },
    /// Install the build that the fleet's owners have published
    Upgrade {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Run any command as one of this host's runs
    Run(wrapper::Arguments),
    /// Ask a person, at the terminal and on their devices, and print the answer
    Ask(ask::Command),
    /// Page a person, with no question
    Notify(notify::Command),
    /// Offer `ask` and `notify` to an agent as MCP tools, on standard input and output
    Mcp,
    /// Let TypeSafe's Jev model say whether a quiet command waits on a question
    Jev {
        #[command(subcommand)]
        action: Option<jev::Command>,
    },
    /// List this host's runs, and say whether a block would reach anyone
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the runs as a live table, blocked first; `watch done` lists the finished ones
    Watch(watch::Arguments),
    /// Report spawns that are gone or stalled, and agents that were never registered
    Preflight(preflight::Arguments),
    /// Check hooks, daemon and the way to the relay, and name the first step that fails
    Doctor(doctor::Args),
    /// Print what a sandbox, proxy or firewall must allow
    Allowlist(allowlist::Args),
    /// Let devices with the steer grant message this host's runs, stop them, and use its launchers
    Steer {
        /// With neither, the setting is shown
        switch: Option<OnOff>,
    },
    /// Let owners and approvers read this host's conversations, changes and output; it is on by default
    Reading {
        /// With neither, the setting is shown
        switch: Option<OnOff>,
    },
    /// Declare what devices may start here
    Launcher {
        #[command(subcommand)]
        action: launcher::Command,
    },
    /// Pass shell commands that are proved read-only without asking
    AutoApprove(auto_approve::Command),
    /// Say what the guards and auto-approve make of a shell command here, and why
    Explain(explain::Command),
    /// Copy stdin to stdout as a phone would see it
    Redact {
        /// Also hide what is hidden in text read from a terminal
        #[arg(long)]
        terminal: bool,
    },
    /// Run the daemon in the foreground; hooks start it by themselves
    Daemon {
        /// If another daemon runs, wait and take its place, as a service does
        #[arg(long)]
        standby: bool,
        #[command(subcommand)]
        action: Option<DaemonAction>,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// What an agent runs on each event, with the payload on stdin
    Hook { agent: String },
}

#[derive(Subcommand)]
enum DaemonAction {
    /// End the daemon; after an upgrade, the new one takes its place
    Stop,
    /// End the daemon, and start a new one with this shell's variables
    Restart,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum OnOff {
    On,
    Off,
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    if matches!(command, Command::Run(_) | Command::Daemon { .. }) {
        // SAFETY: no thread has been started yet.
        unsafe { joining::hide_secrets() };
    }
    // The daemon says so in its log.
    if let Err(mistake) = crate::sys::log::level()
        && !matches!(command, Command::Daemon { action: None, .. })
    {
        complain(&mistake);
    }
    match run(command, &Home::locate()) {
        Ok(code) => code,
        // The reader has had enough, as `head` does.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            complain(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, home: &Home) -> anyhow::Result<ExitCode> {
    match command {
        Command::Fleet(command) => block_on(fleet::run(command, home))?,
        Command::Membership(command) => {
            let concerns_daemon = command.concerns_daemon(home);
            // It may fail after its change is made.
            let outcome = block_on(membership::run(command, home));
            if concerns_daemon && uplink::membership::exists(home) {
                control::reload(home).unwrap_or_else(|error| complain(&format!("{error:#}")));
            }
            outcome?;
        }
        Command::Install { agent } => {
            install::install(agent.map(|name| name.to_lowercase()).as_deref())?;
            explain::guards(home)?;
        }
        Command::Uninstall {
            agent: Some(name), ..
        } => install::uninstall(Some(&name.to_lowercase()))?,
        Command::Uninstall { agent: None, purge } => {
            let hooks = install::uninstall(None);
            setup::undo::undo(home, purge && hooks.is_ok()).and(hooks)?;
        }
        Command::Setup(command) => block_on(command.run(home))?,
        Command::Service { action } => service::command(action, home)?,
        Command::Upgrade { json } => upgrade::command(home, json)?,
        Command::Run(arguments) => return wrapper::run(arguments, home),
        Command::Ask(command) => ask::command(command, home)?,
        Command::Notify(command) => notify::command(command, home)?,
        Command::Mcp => block_on(mcp::serve(home))?,
        Command::Jev { action } => jev::command(action, home)?,
        Command::Status { json } => status::command(home, json)?,
        Command::Watch(arguments) => block_on(watch::command(home, arguments))?,
        Command::Preflight(arguments) => return preflight::command(home, arguments),
        Command::Doctor(args) => return Ok(doctor::command(args, home)),
        Command::Allowlist(args) => allowlist::run(args, home)?,
        Command::Steer { switch } => switches::steer(home, switch)?,
        Command::Reading { switch } => switches::reading(home, switch)?,
        Command::Launcher { action } => return launcher::command(action, home),
        Command::AutoApprove(command) => auto_approve::command(command, home)?,
        Command::Explain(command) => explain::command(command, home)?,
        Command::Redact { terminal } => {
            beckon_redact::filter(stdin().lock(), stdout().lock(), terminal)?
        }
        Command::Daemon {
            action: None,
            standby,
        } => block_on(daemon::run(home.clone(), standby))?,
        Command::Daemon {
            action: Some(DaemonAction::Stop),
            ..
        } => say(control::stop(home)?)?,
        Command::Daemon {
            action: Some(DaemonAction::Restart),
            ..
        } => {
            control::restart(home)?;
            say("A new daemon has started.")?;
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "agent-bridge", &mut script);
            put(&script)?;
        }
        Command::Hook { agent } => return Ok(hook::main(&[agent])),
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manuals_list_of_commands_is_written_from_these() {
        let command = Cli::command();
        command.clone().debug_assert();
        let options = clap_markdown::MarkdownOptions::new()
            .title("The commands of agent-bridge".into())
            .show_footer(false)
            .show_table_of_contents(false);
        let text =
            clap_markdown::help_markdown_command_custom(&command, &options).replace("###### ", "");
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference/commands.md");
        std::fs::write(
            path,
            format!(
                "<!-- Generated by `cargo test`. Do not edit. -->\n{}\n",
                text.trim_end()
            ),
        )
        .unwrap();
    }
}
