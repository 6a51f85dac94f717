//! The command line. Standard output is for the person; logs go to standard error.

use crate::config::logging::{self, LogFormat};
use crate::config::{Config, Storage, variables, without_blank_variable};
use crate::ops::admit::Admit;
use crate::ops::backup::{Backup, Restore};
use crate::ops::demo::Demo;
use crate::ops::export_app::ExportApp;
use crate::ops::fleets::Fleets;
use crate::ops::health::Health;
use crate::ops::output::say;
use crate::server::Server;
use crate::store::name_damage;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use std::io::Write;
use std::process::ExitCode;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;

/// Beckon's relay: it tells your phone which coding agent needs you, and carries your answer back.
#[derive(Parser)]
#[command(name = "beckon-relay", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the relay
    Serve(Box<Config>),
    /// Print a line that makes another fleet on this relay
    Admit(Admit),
    /// List the fleets on this relay, or remove one
    Fleets(Fleets),
    /// Save all that the relay has stored; it may be serving meanwhile
    Backup(Backup),
    /// Fill a stopped relay's database, SQLite or PostgreSQL, from a backup of either
    Restore(Restore),
    /// Exit 0 if the relay on this machine is healthy
    Health(Health),
    /// Write the web app as static files, to serve it from an origin of its own
    ExportApp(ExportApp),
    /// Show a made-up fleet, for a first look with no agent
    Demo(Demo),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn storage(&self) -> Storage {
        match self {
            Self::Serve(config) => config.storage.clone(),
            Self::Admit(Admit { storage, .. })
            | Self::Fleets(Fleets { storage, .. })
            | Self::Backup(Backup { storage, .. })
            | Self::Restore(Restore { storage, .. }) => storage.clone(),
            Self::Health(_) | Self::ExportApp(_) | Self::Demo(_) | Self::Completions { .. } => {
                Storage::default()
            }
        }
    }
}

pub fn main() -> ExitCode {
    let grammar =
        Cli::command().mut_subcommands(|command| command.mut_args(without_blank_variable));
    let cli = Cli::from_arg_matches(&grammar.get_matches()).unwrap_or_else(|error| error.exit());
    let (format, level) = match &cli.command {
        Command::Serve(config) => (config.log_format, Level::INFO),
        _ => (LogFormat::Text, Level::WARN),
    };
    logging::start(format, level);
    let storage = cli.command.storage();
    let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from);
    match runtime.and_then(|runtime| runtime.block_on(run(cli.command))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let error = name_damage(&storage, error);
            match format {
                LogFormat::Text => {
                    writeln!(std::io::stderr(), "beckon-relay: {error}").ok();
                }
                LogFormat::Json => tracing::error!("{error}"),
            }
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> anyhow::Result<()> {
    if matches!(
        command,
        Command::Serve(_)
            | Command::Admit(_)
            | Command::Fleets(_)
            | Command::Backup(_)
            | Command::Restore(_)
    ) {
        variables::refuse_misspelt()?;
    }
    match command {
        Command::Serve(config) => serve(*config).await,
        Command::Admit(admit) => admit.run().await,
        Command::Fleets(fleets) => fleets.run().await,
        Command::Backup(backup) => backup.run().await,
        Command::Restore(restore) => restore.run().await,
        Command::Health(health) => health.run().await,
        Command::ExportApp(export) => export.run(),
        Command::Demo(demo) => demo.run(stop_signal()?).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "beckon-relay", &mut script);
            say(String::from_utf8(script)?.trim_end())
        }
    }
}

async fn serve(config: Config) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let format = config.log_format;
    let database = config.storage.name();
    let server = Server::start(config).await?;
    let mut greeting = String::new();
    match format {
        LogFormat::Text => {
            greeting += &format!(
                "Beckon's relay is listening on {}, as {}\n",
                server.address(),
                server.url()
            )
        }
        LogFormat::Json => {
            tracing::info!(address = %server.address(), url = server.url(), "the relay is listening")
        }
    }
    if let Some(link) = server.init_link() {
        greeting += &format!(
            "\nThere is no fleet in {database}. If you have one, check --data or --database-url.\n"
        );
        greeting += &format!(
            "\nMake your fleet with this line, in another terminal. It works once, for a day:\n\n  agent-bridge setup '{link}'\n\n\
             A script that wants only the fleet runs this in its place:\n\n  agent-bridge init '{link}'\n\n"
        );
    }
    // A closed pipe is no reason to stop serving.
    _ = std::io::stdout().write_all(greeting.as_bytes());
    stop.await;
    tracing::info!("the relay is stopping");
    server.stop().await
}

/// Listens for SIGTERM and Ctrl-C from now on, and not only once it is awaited.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manuals_list_of_commands_is_written_from_these() {
        let command = Cli::command();
        command.clone().debug_assert();
        let options = clap_markdown::MarkdownOptions::new()
            .title("The commands of beckon-relay".into())
            .show_footer(false)
            .show_table_of_contents(false);
        let text =
            clap_markdown::help_markdown_command_custom(&command, &options).replace("###### ", "");
        let path = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../docs/reference/relay-commands.md"
        );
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
