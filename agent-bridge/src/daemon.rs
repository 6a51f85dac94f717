//! The daemon: the shell around the tracker. One thread takes reports from the socket, orders from the
//! relay and evidence from files, and carries out what follows.

mod answers;
mod arrivals;
mod awake;
mod counter;
mod effects;
mod guesses;
mod health;
mod hub;
mod joiner;
mod kept;
mod link;
mod lock;
mod orders;
mod probe;
mod publisher;
mod record_first;
mod refusals;
mod resend;
mod restore;
mod route;
mod saved;
mod sharing;
mod shells;
mod socket;
mod stillness;
mod supervisor;
mod transcript;
mod unconfirmed;
mod views;

use crate::ipc::{self, Request, Sender};
use crate::sys::home::Home;
use crate::sys::{clock, log, runfiles};
use crate::tracker::Process;
use crate::tracker::event::Report;
use crate::uplink::joining;
use beckon_protocol::card::Exit;
use beckon_protocol::ids::RunId;
use hub::Hub;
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
/// How long a stopping daemon waits for the relay to take its last word.
const LAST_WORD: Duration = Duration::from_secs(2);
const SWEEP_EVERY: Duration = Duration::from_secs(3600);
const MAX_DESCRIPTORS: u64 = 65_536;

enum Input {
    Report(socket::Peer, Box<Report>, Sender),
    Request(socket::Peer, Request),
    /// A connection to the socket has closed.
    Closed(u64),
    /// A process that was a run's is gone, and this is how, where the system says.
    Exited(RunId, Process, Option<Exit>),
    /// A request to the webhook has ended.
    Paged(supervisor::Attempt),
    /// The agent inside a wrapped run is gone.
    Left(RunId),
    /// An attempt to join by `BECKON_JOIN` has ended.
    Joined(Result<(), joiner::Unjoined>),
    Jev(guesses::Verdict),
}

/// Runs until it is told to stop.
pub async fn run(home: Home) -> anyhow::Result<()> {
    home.create()?;
    let mut lock = Lock::take(&home)?;
    ipc::remember_program();
    log::start_for_daemon(&home);
    allow_more_descriptors();

    let (sender, mut inputs) = mpsc::channel(BACKLOG);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut listener = socket::Listener::open(&home, sender.clone())?;
    _ = writeln!(io::stdout(), "Listening at {}", listener.place());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), pid = std::process::id(), "the daemon has started");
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
        if hub.inbox.owes_replies() {
            // An answer is written to its hook before the card and the reply are sealed.
            yield_now().await;
        }
        hub.carry_out();
        hub.send_replies();
        let wake = hub.time_to_wake();
        patience = if wake.is_zero() { patience - 1 } else { MAX_AHEAD };
        tokio::select! {
            Some(input) = inputs.recv() => match input {
                Input::Request(_, Request::Stop) => break "a command",
                input => hub.take(input),
            },
            event = hub.link.next_event() => hub.uplink_event(event),
            () = yield_now(), if hub.resend.is_under_way() => hub.publish_slice(),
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
    hub.stop();
    if time::timeout(LAST_WORD, hub.link.flush()).await.is_err() {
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
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || runfiles::sweep(&home, clock::now())).await {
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
    let until = Instant::now() + longest;
    while Instant::now() < until
        && let Ok(Some(input)) = time::timeout(pause, inputs.recv()).await
    {
        hub.take(input);
        hub.carry_out();
    }
}
