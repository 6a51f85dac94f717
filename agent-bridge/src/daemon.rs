//! The daemon: the shell around the tracker. One thread takes reports from the socket, orders from the
//! relay and evidence from files, and carries out what follows.

mod arrivals;
mod effects;
mod guesses;
mod hub;
mod joiner;
mod kept;
mod link;
mod orders;
mod probe;
mod publisher;
mod resend;
mod saved;
mod socket;
mod supervisor;
mod transcript;
mod unconfirmed;
mod views;

use crate::clock;
use crate::fleet;
use crate::home::Home;
use crate::ipc::{Client, Request, Response};
use crate::process::Process;
use anyhow::{Context, bail};
use beckon_protocol::card::Exit;
use beckon_protocol::ids::RunId;
use hub::Hub;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::yield_now;

const LOCK: &str = "daemon.lock";
/// Reports waiting to be handled. Past it, the socket is simply read no faster.
const BACKLOG: usize = 256;
/// Inputs that may go ahead of overdue work, one after another.
const MAX_AHEAD: u32 = 16;
/// The longest sleep, after which the daemon checks that its folder is still there.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
/// How long a stopping daemon waits for the relay to take its last word.
const LAST_WORD: Duration = Duration::from_secs(2);

enum Input {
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
    Joined(Result<(), String>),
    Jev(guesses::Verdict),
}

/// Runs until it is told to stop.
pub async fn run(home: Home) -> anyhow::Result<()> {
    home.create()?;
    let lock = File::create(home.file(LOCK)).with_context(|| format!("cannot write in {}", home.path().display()))?;
    if lock.try_lock().is_err() {
        bail!("a daemon is already running for {}; `agent-bridge daemon stop` ends it", home.path().display());
    }
    let held = lock.metadata()?.ino();
    let has_lost_folder = || !home.file(LOCK).metadata().is_ok_and(|on_disk| on_disk.ino() == held);
    // Each run and each waiting hook holds a descriptor.
    let maximum = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: Some(maximum.unwrap_or(u64::MAX).min(65_536)), maximum });

    let (sender, mut inputs) = mpsc::channel(BACKLOG);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = socket::listen(&home, sender.clone())?;
    _ = writeln!(io::stdout(), "Listening at {}", listener.place());
    let join = |link| tokio::spawn(joiner::join(home.clone(), link, sender.clone()));
    let mut joining = fleet::link_in_environment().map(join);
    let mut hub = Hub::new(home.clone(), sender.clone());
    // How many more inputs may go ahead of work that is due.
    let mut patience = MAX_AHEAD;
    let _stopper = loop {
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
        let wake = hub.time_to_wake().min(LONGEST_SLEEP);
        patience = if wake.is_zero() { patience - 1 } else { MAX_AHEAD };
        tokio::select! {
            Some(input) = inputs.recv() => match input {
                Input::Request(peer, Request::Stop) => break Some(peer),
                Input::Request(_, Request::Join(link)) => {
                    joining = joining.filter(|task| !task.is_finished()).or_else(|| Some(join(link.0)));
                }
                Input::Request(peer, request) => hub.request(&peer, request),
                Input::Joined(outcome) => hub.link.joined(outcome, &home, clock::now()),
                Input::Closed(peer) => hub.closed(peer),
                Input::Paged(attempt) => hub.paged(attempt),
                Input::Exited(run, process, exit) => hub.process_exited(&run, process, exit),
                Input::Jev(verdict) => hub.tie_broken(verdict),
                Input::Left(run) => _ = hub.tracker.update(&run, |run| run.agent_left(clock::now())),
            },
            event = hub.link.next_event() => hub.uplink_event(event),
            () = yield_now(), if hub.resend.is_under_way() => hub.publish_slice(),
            // What is overdue still lets the sockets go first.
            () = yield_now(), if wake.is_zero() => patience = 0,
            () = tokio::time::sleep(wake), if !wake.is_zero() => {
                if has_lost_folder() {
                    break None;
                }
                patience = 0;
            }
            _ = terminate.recv() => break None,
            _ = interrupt.recv() => break None,
        }
    };
    if has_lost_folder() {
        if home.file(LOCK).exists() {
            // The folder was made anew, and the socket in it is another daemon's.
            std::mem::forget(listener);
        }
        return Ok(());
    }
    hub.stop();
    _ = tokio::time::timeout(LAST_WORD, hub.link.flush()).await;
    // The lock goes before the stopper's connection does, so a daemon started right after finds it free.
    drop((listener, lock));
    Ok(())
}

/// Ends the daemon, and returns once it has gone. Gives whether one was running.
pub fn stop(home: &Home) -> anyhow::Result<bool> {
    let Ok(mut daemon) = Client::connect(home) else { return Ok(false) };
    match daemon.call(&Request::Stop) {
        Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut) => {
            bail!("the daemon does not answer; end its process, `agent-bridge daemon`, with `kill -9`")
        }
        _ => Ok(true),
    }
}

/// Has the daemon take up a changed membership or configuration, and starts one if none runs.
pub fn reload(home: &Home) -> anyhow::Result<()> {
    match Client::connect_or_start(home)?.call(&Request::Reload) {
        Ok(Response::Taken) => Ok(()),
        _ => bail!("the change is saved, but the daemon has not taken it up; run `agent-bridge daemon stop`"),
    }
}
