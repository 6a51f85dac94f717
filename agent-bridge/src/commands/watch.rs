//! `agent-bridge watch`: the runs of this host and of this project's folder, as a live table. The daemon
//! does the paging, so that a block is paged once however many people and wrappers are watching.

mod screen;

use crate::ipc::overview::{Ask, Connection, Row};
use crate::sys::environment::variable;
use crate::sys::home::Home;
use crate::sys::output::{put, say, tame_json};
use crate::sys::runfiles::{Broken, Done, Folder, Root, timestamp};
use crate::sys::{clock, log};
use beckon_protocol::card::Exit;
use beckon_protocol::update::State;
use beckon_redact::text::{self, printable};
use beckon_tracker::exit_note;
use screen::Screen;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, IsTerminal};
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};

const POLL_IN_A_TERMINAL: Duration = Duration::from_secs(1);
/// Each poll adds a whole table to whatever reads the pipe.
const POLL_IN_A_PIPE: Duration = Duration::from_secs(10);
const POLL_SECONDS: std::ops::RangeInclusive<f64> = 0.01..=86_400.0;
const MAX_ID_CHARS: usize = 255;

#[derive(clap::Args)]
pub struct Arguments {
    /// List the ids of finished runs, and exit
    #[arg(ignore_case = true, value_parser = ["done"])]
    only: Option<String>,
    /// Print JSON, once
    #[arg(long)]
    json: bool,
    /// Print the table once, and exit
    #[arg(long)]
    once: bool,
    /// Seconds between two tables [default: 1 in a terminal, 10 in a pipe]
    #[arg(long, value_name = "SECONDS", env = "FLEET_POLL_SECONDS", value_parser = parse_poll)]
    poll: Option<Duration>,
}

/// An empty variable is as good as none, and stands as zero.
fn parse_poll(text: &str) -> Result<Duration, String> {
    let seconds = text
        .trim()
        .parse()
        .ok()
        .filter(|seconds| POLL_SECONDS.contains(seconds));
    let (least, most) = POLL_SECONDS.into_inner();
    let refusal =
        || format!("FLEET_POLL_SECONDS and --poll take a number of seconds from {least} to {most}");
    seconds
        .or(text.trim().is_empty().then_some(0.0))
        .map(Duration::from_secs_f64)
        .ok_or_else(refusal)
}

/// One look at everything.
#[derive(Default, serde::Serialize)]
struct Table {
    /// Blocked first, then whatever else needs a person soonest.
    runs: Vec<Row>,
    warnings: Vec<String>,
}

pub async fn command(
    home: &Home,
    Arguments {
        only,
        json,
        once,
        poll,
    }: Arguments,
) -> anyhow::Result<()> {
    let page_url = variable("FLEET_PAGE_URL").filter(|_| only.is_none());
    let ask = Ask {
        page_url,
        ..Ask::here()
    };
    let mut daemon = Connection::default();
    let mut warned = BTreeSet::new();
    if json || once || only.is_some() {
        let mut table = look(home, &ask, &mut daemon);
        table
            .runs
            .retain(|row| only.is_none() || row.state == State::Done);
        if json {
            return say(&tame_json(&serde_json::to_string_pretty(&table)?));
        }
        warn(&table, &mut warned);
        let ids = || {
            table
                .runs
                .iter()
                .map(|row| printable(&row.run_id) + "\n")
                .collect()
        };
        return put(if only.is_some() { ids() } else { plain(&table) }.as_bytes());
    }
    let poll = poll.filter(|poll| !poll.is_zero());
    if io::stdout().is_terminal() {
        return live(poll.unwrap_or(POLL_IN_A_TERMINAL), || {
            look(home, &ask, &mut daemon)
        })
        .await;
    }
    loop {
        let table = look(home, &ask, &mut daemon);
        warn(&table, &mut warned);
        put(plain(&table).as_bytes())?;
        tokio::time::sleep(poll.unwrap_or(POLL_IN_A_PIPE)).await;
    }
}

async fn live(poll: Duration, mut look: impl FnMut() -> Table) -> anyhow::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut resize = signal(SignalKind::window_change())?;
    let mut screen = Screen::default();
    let show = |text: &str| put(text.as_bytes());
    show(screen::OPEN)?;
    loop {
        let size = rustix::termios::tcgetwinsize(io::stdout())
            .ok()
            .filter(|size| size.ws_col > 0 && size.ws_row > 0);
        let (columns, rows) =
            size.map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()));
        show(&screen.frame(&look(), columns, rows, clock::now()))?;
        tokio::select! {
            () = tokio::time::sleep(poll) => {}
            _ = resize.recv() => {}
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
        }
    }
    show(screen::CLOSE)
}

/// The daemon knows live runs best. The files know finished ones, and are all there is without a daemon.
fn look(home: &Home, ask: &Ask, daemon: &mut Connection) -> Table {
    let mut table = match daemon.ask(home, ask) {
        Ok(overview) => Table {
            runs: overview.rows,
            warnings: overview.warnings,
        },
        Err(error) => Table {
            warnings: vec![format!("nothing is being paged: {error:#}")],
            ..Table::default()
        },
    };
    // Deleting a finished run's folder takes it off the table.
    table.runs.retain(|row| {
        row.state != State::Done || row.folder.as_ref().is_none_or(|folder| folder.exists())
    });
    let listed: HashMap<_, _> = table
        .runs
        .iter()
        .enumerate()
        .filter_map(|(at, row)| Some((row.folder.clone()?, at)))
        .collect();
    let project = Root::of_project(&ask.cwd).unwrap_or_else(|error| {
        table.warnings.push(format!("{error}, so it is not read"));
        None
    });
    for folder in project
        .iter()
        .chain([&Root::of_home(home)])
        .flat_map(Root::folders)
    {
        let (row, broken) = filed(&folder);
        table.warnings.extend(broken.iter().map(Broken::to_string));
        match (
            listed.get(folder.path()).map(|&at| &mut table.runs[at]),
            row,
        ) {
            (Some(known), Some(row)) if known.state == State::Done => {
                *known = Row {
                    name: known.name.clone(),
                    project: known.project.clone(),
                    parent: known.parent.clone(),
                    ..row
                };
            }
            (Some(known), Some(row)) if known.state == row.state => known.updated = row.updated,
            (None, Some(row)) => table.runs.push(row),
            _ => {}
        }
    }
    let mut said = BTreeSet::new();
    table
        .warnings
        .retain(|warning| said.insert(warning.clone()));
    table.runs.sort_by_cached_key(Row::rank);
    table
}

/// A run as its files have it.
fn filed(folder: &Folder) -> (Option<Row>, Vec<Broken>) {
    let reading = folder.reading();
    let row = reading.status.map(|status| {
        let killed = folder.has_lost_its_wrapper();
        let exit = if killed {
            Some(Exit::Gone)
        } else {
            reading.exit
        };
        Row {
            run_id: text::line(&folder.name(), MAX_ID_CHARS),
            state: if killed { State::Done } else { status.state },
            updated: status.updated,
            note: if killed {
                exit_note(Exit::Gone)
            } else {
                status.note
            },
            name: String::new(),
            project: String::new(),
            parent: None,
            pid: None,
            exit_code: exit.and_then(Done::code),
            folder: Some(folder.path().to_owned()),
        }
    });
    (row, reading.broken)
}

fn plain(table: &Table) -> String {
    let line = |id: &str, state: &str, updated: &str, note: &str| {
        printable(format!("{id:20} {state:8} {updated:20} {note}").trim_end()) + "\n"
    };
    let rows = table.runs.iter().map(|row| {
        line(
            &row.run_id,
            row.state.as_str(),
            &timestamp(row.updated),
            &row.note,
        )
    });
    [line("RUN_ID", "STATE", "UPDATED", "NOTE")]
        .into_iter()
        .chain(rows)
        .collect()
}

/// Says each thing once for as long as it lasts.
fn warn(table: &Table, warned: &mut BTreeSet<String>) {
    for warning in table
        .warnings
        .iter()
        .filter(|warning| !warned.contains(*warning))
    {
        log::warn(warning);
    }
    *warned = table.warnings.iter().cloned().collect();
}
