//! The benchmarks. Each row starts its own servers on loopback, and prints its figures beside a baseline
//! from the same run. It needs Linux, and the release binaries beside it; scripts/bench sees to those.

mod baselines;
mod crowd;
mod device;
mod figures;
mod fleet;
mod host;
mod net;
mod relay;
mod rows;
mod server;

use anyhow::Context;
use clap::{Parser, ValueEnum};
use figures::Sheet;
use relay::Database;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::process::ExitCode;
use std::time::Duration;

/// Several times what the longest row takes.
const ROW_DEADLINE: Duration = Duration::from_secs(300);
/// Descriptors beyond one for each host: for signing in, and for files.
const SPARE_FILES: u64 = 2000;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Row {
    /// A hook's whole process, and the bridge's size
    Hook,
    /// From a report to the card, and from a tap to the reply
    Latency,
    /// The relay's memory for each idle host
    Memory,
    /// Latency under load, and then every host reconnecting at once
    Crowd,
    /// Latency while another fleet floods the relay
    Noisy,
    /// The idle daemon
    Idle,
    /// Opening a short conversation and a long one
    Reading,
    /// One update's cost with few runs and with many
    Runs,
    /// A day's events
    Day,
}

#[derive(Parser)]
struct Options {
    /// The rows to run [default: all]
    rows: Vec<Row>,
    /// Use only this database
    #[arg(long)]
    database: Option<Database>,
    /// How many hosts a crowd has, and how many runs a full host; the targets are for the default
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(200..=10_000))]
    size: u32,
}

fn main() -> ExitCode {
    match agent_bridge::sys::runtime::block_on(run(Options::parse())) {
        Ok(sheet) => sheet.finish(),
        Err(error) => {
            eprintln!("beckon-bench: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(options: Options) -> anyhow::Result<Sheet> {
    let (needed, maximum) = (
        u64::from(options.size) + SPARE_FILES,
        getrlimit(Resource::Nofile).maximum,
    );
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum.max(Some(needed)),
            maximum,
        },
    )
    .with_context(|| format!("cannot open {needed} files; raise `ulimit -Hn`, or lower --size"))?;
    let databases = options
        .database
        .as_ref()
        .map_or(Database::value_variants(), std::slice::from_ref);
    let rows = if options.rows.is_empty() {
        Row::value_variants()
    } else {
        &options.rows
    };
    let (mut sheet, size) = (Sheet::default(), options.size as usize);
    for row in rows {
        let measure = async {
            match row {
                Row::Hook => rows::hook::run(&mut sheet).await,
                Row::Latency => rows::latency::run(&mut sheet, databases).await,
                Row::Memory => rows::memory::run(&mut sheet, databases, size).await,
                Row::Crowd => rows::crowd::run(&mut sheet, databases, size).await,
                Row::Noisy => rows::noisy::run(&mut sheet, databases).await,
                Row::Idle => rows::idle::run(&mut sheet).await,
                Row::Reading => rows::reading::run(&mut sheet).await,
                Row::Runs => rows::runs::run(&mut sheet, databases, size).await,
                Row::Day => rows::day::run(&mut sheet, databases).await,
            }
        };
        // Dropping a row ends its servers, so an interrupt leaves none behind.
        let outcome = tokio::select! {
            outcome = tokio::time::timeout(ROW_DEADLINE, measure) => outcome,
            _ = tokio::signal::ctrl_c() => anyhow::bail!("interrupted"),
        };
        outcome
            .context("it took too long")
            .flatten()
            .with_context(|| format!("the row {row:?} failed"))?;
    }
    Ok(sheet)
}
