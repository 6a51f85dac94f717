//! The command line. Standard output is for the person; logs go to standard error.

use crate::admit::Admit;
use crate::config::Config;
use crate::server::Server;
use clap::{Parser, Subcommand};
use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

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
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging();
    let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from);
    match runtime.and_then(|runtime| runtime.block_on(run(cli.command))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("beckon-relay: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(config) => serve(*config).await,
        Command::Admit(admit) => admit.run().await,
    }
}

async fn serve(config: Config) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let server = Server::start(config).await?;
    let mut greeting = format!("Beckon's relay is listening on {}, as {}\n", server.address(), server.url());
    if let Some(link) = server.init_link() {
        greeting += &format!("\nMake your fleet with this line. It works once:\n\n  agent-bridge init '{link}'\n\n");
    }
    // A closed pipe is no reason to stop serving.
    _ = std::io::stdout().write_all(greeting.as_bytes());
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    server.stop().await
}

/// `BECKON_LOG` sets the level of the relay's own lines only: at their finer levels, libraries log
/// whole messages and tokens.
fn start_logging() {
    let level = std::env::var("BECKON_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(tracing::Level::INFO);
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("error,beckon_relay={level}")))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .init();
}
