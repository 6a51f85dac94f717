//! The daemon: the shell around the tracker. Its main thread takes reports from the socket, orders from the relay and
//! findings from other threads, and carries out what follows. It touches no file outside the bridge's home and the
//! agents' own settings.

mod answers;
mod audit;
mod awake;
mod cards;
mod counter;
mod guesses;
mod health;
mod hub;
mod input;
mod joiner;
mod kept;
mod link;
mod lock;
mod orders;
mod peers;
mod probe;
mod probes;
mod processes;
mod publisher;
mod readers;
mod refusals;
mod route;
mod saved;
mod settings;
mod sharing;
mod socket;
mod steer_flags;
mod supervisor;
mod unconfirmed;

use crate::ipc::{self, Request};
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use crate::sys::{clock, log, runfiles};
use crate::uplink::joining;
use hub::Hub;
use input::{Input, Inputs};
use lock::Lock;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::io::{self, Write};
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::yield_now;
use tokio::time::{self, Instant, MissedTickBehavior};

/// Reports waiting to be handled. Past it, the socket is simply read no faster.
const BACKLOG: usize = 256;
/// Inputs that may go ahead of overdue work, one after another.
const MAX_AHEAD: u32 = 16;
/// How often the daemon checks its own files and its health. A hook waits longer than this for a deleted socket.
const UPKEEP_EVERY: Duration = Duration::from_secs(2);
/// A stopping daemon reads what is already on its way, until a pause this long, and for this long at most.
const LAST_INPUTS: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(200));
/// And it waits this long at most for those to reach its runs' files and cards.
const LAST_WORK: Duration = Duration::from_secs(4);
/// How long a stopping daemon waits for the relay to take its last word.
const LAST_WORD: Duration = Duration::from_secs(2);
const STANDBY_POLL: Duration = Duration::from_secs(2);
const SWEEP_EVERY: Duration = Duration::from_secs(3600);
const MAX_DESCRIPTORS: u64 = 65_536;

/// Runs until it is told to stop. On `standby`, as a service is, it waits for any other daemon to end first.
pub async fn run(home: Home, standby: bool) -> anyhow::Result<()> {
    ipc::remember_program();
    let mut lock = loop {
        home.create()?;
        match Lock::take(&home) {
            Err(_) if standby => time::sleep(STANDBY_POLL).await,
            taken => break taken?,
        }
        // It has been upgraded, and the service starts the new program.
        if !ipc::is_program_current() {
            return Ok(());
        }
    };
    log::start_for_daemon(&home);
    allow_more_descriptors();

    let (sender, mut inputs) = Inputs::new(BACKLOG);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut listener = socket::Listener::open(&home, sender.clone())?;
    writeln!(io::stdout(), "Listening at {}", listener.place()).or_log("say where it listens");
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        pid = std::process::id(),
        "the daemon has started"
    );
    tokio::spawn(sweep_old_files(home.clone()));
    let mut hub = Hub::new(home, sender);
    if let Some(link) = joining::link_in_environment() {
        hub.join(link);
    }
    let mut upkeep = time::interval_at(Instant::now() + UPKEEP_EVERY, UPKEEP_EVERY);
    upkeep.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // How many more inputs may go ahead of work that is due.
    let mut patience = MAX_AHEAD;
    let cause = loop {
        if patience == 0 {
            hub.wake();
            patience = MAX_AHEAD;
        }
        if hub.owes_replies() {
            // An answer is written to its hook before the card and the reply are sealed.
            yield_now().await;
        }
        hub.pass_on_changes();
        let wake = hub.time_to_wake().min(UPKEEP_EVERY);
        patience = if wake.is_zero() {
            patience - 1
        } else {
            MAX_AHEAD
        };
        tokio::select! {
            Some(input) = inputs.recv() => match input {
                Input::Request(_, Request::Stop) => break "a command",
                input => hub.take(input),
            },
            event = hub.next_uplink_event() => hub.take_uplink_event(event),
            // What is overdue still lets the sockets go first.
            () = yield_now(), if wake.is_zero() => patience = 0,
            () = time::sleep(wake), if !wake.is_zero() => {
                if !lock.holds() {
                    return Ok(());
                }
                patience = 0;
            }
            _ = upkeep.tick() => {
                if !lock.holds() {
                    return Ok(());
                }
                listener.mend();
                hub.upkeep();
            }
            _ = terminate.recv() => break "SIGTERM",
            _ = interrupt.recv() => break "SIGINT",
        }
    };
    // A folder that was made anew is another daemon's, and so is the socket in it.
    if !lock.holds() {
        return Ok(());
    }
    listener.withdraw();
    take_last_inputs(&mut hub, &mut inputs).await;
    hub.save_all();
    if time::timeout(LAST_WORD, hub.flush()).await.is_err() {
        tracing::warn!("the relay has not confirmed this daemon's last updates");
    }
    // A confined hook may have had the port opened meanwhile.
    listener.withdraw();
    tracing::info!("the daemon has stopped, by {cause}");
    // The lock goes before any connection does, so whoever sees one close can start a daemon at once.
    drop(lock);
    Ok(())
}

/// On a thread of its own, since there may be thousands of folders.
async fn sweep_old_files(home: Home) {
    loop {
        let home = home.clone();
        if let Ok(Err(error)) =
            tokio::task::spawn_blocking(move || runfiles::sweep(&home, clock::now())).await
        {
            tracing::warn!("cannot note when old run folders were last deleted: {error}");
        }
        time::sleep(SWEEP_EVERY).await;
    }
}

/// Each run and each waiting hook holds descriptors.
fn allow_more_descriptors() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = Some(maximum.unwrap_or(u64::MAX).min(MAX_DESCRIPTORS));
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}

/// A hook that has written its report and gone will not send it again.
async fn take_last_inputs(hub: &mut Hub, inputs: &mut mpsc::Receiver<Input>) {
    let (pause, longest) = LAST_INPUTS;
    let began = Instant::now();
    loop {
        hub.wake();
        hub.pass_on_changes();
        let input = time::timeout(pause, inputs.recv()).await.ok().flatten();
        let has_had_enough = input.is_none() || began.elapsed() > longest;
        if let Some(input) = input {
            hub.take(input);
        }
        hub.pass_on_changes();
        if has_had_enough && hub.is_settled() || began.elapsed() > LAST_WORK {
            return;
        }
    }
}
