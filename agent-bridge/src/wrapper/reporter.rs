//! The wrapper's thread that talks to the daemon. Each connection is told everything afresh, so a daemon
//! that restarts loses nothing.

use super::screen::Screen;
use super::seen::Seen;
use crate::event::{Event, Report, Sight, Wrapped};
use crate::home::Home;
use crate::ipc::{Client, PendingLink, Request};
use crate::ledger::survey::Lineage;
use crate::{clock, fleet};
use beckon_protocol::card::Exit;
use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A daemon that has gone is given this long to be started by whoever stopped it.
const RESTART_AFTER: Duration = Duration::from_secs(3);
/// The longest that the wrapper's exit waits for a daemon that is still starting.
const LAST_WORD: Duration = Duration::from_secs(1);
/// The same where the daemon will die with its sandbox, and has to reach the relay first.
const LAST_WORD_TO_RELAY: Duration = Duration::from_secs(5);

pub struct Reporter {
    exit: Sender<Exit>,
    /// Closed when the thread has ended.
    done: Receiver<()>,
    patience: Duration,
}

impl Reporter {
    /// `may_vanish` says that the host is a sandbox, which may have only just joined and may end with this run.
    pub fn start(home: &Home, wrapped: Wrapped, seen: Seen, may_vanish: bool) -> Self {
        let ((exit, ended), (finished, done)) = (mpsc::channel(), mpsc::channel());
        let flushes = may_vanish || std::process::id() == 1;
        let (home, screen) = (home.clone(), Screen::new(clock::now()));
        let mut line =
            Line { home, wrapped, seen, screen, reloads: may_vanish, daemon: None, told: (0, None), lost: None };
        // Without a thread the run goes unreported, which is better than ending it.
        _ = std::thread::Builder::new().spawn(move || {
            let _finished = finished;
            line.wrapped.lineage = Lineage::of(line.wrapped.process, &line.home);
            line.run(&ended, flushes);
        });
        Self { exit, done, patience: if flushes { LAST_WORD_TO_RELAY } else { LAST_WORD } }
    }

    pub fn finish(self, exit: Exit) {
        _ = self.exit.send(exit);
        _ = self.done.recv_timeout(self.patience);
    }
}

struct Line {
    home: Home,
    wrapped: Wrapped,
    seen: Seen,
    screen: Screen,
    /// A daemon that is already running has yet to be told to read the membership.
    reloads: bool,
    daemon: Option<Client>,
    /// The progress and the sight that this connection has had.
    told: (u64, Option<Sight>),
    /// When a daemon was last lost, or could not be started.
    lost: Option<Instant>,
}

impl Line {
    fn run(&mut self, ended: &Receiver<Exit>, flushes: bool) {
        let exit = loop {
            _ = self.report(None);
            match ended.recv_timeout(LOOK_EVERY) {
                Ok(exit) => break exit,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        };
        if self.report(Some(exit)).is_ok() && flushes {
            _ = self.daemon.as_mut().map(|daemon| daemon.call(&Request::Flush));
        }
    }

    fn report(&mut self, exit: Option<Exit>) -> io::Result<()> {
        let (unread, now) = (std::mem::take(&mut *self.seen.lock()), clock::now());
        self.screen.read(unread.skipped, &unread.bytes, unread.key_pressed, now);
        if self.daemon.take_if(|daemon| daemon.is_closed()).is_some() {
            self.lost = Some(Instant::now());
        }
        let mut events = Vec::new();
        if self.daemon.is_none() {
            let mut daemon = self.connect(exit.is_some())?;
            // A daemon that someone else started has never seen the link.
            if let Some(link) = fleet::unused_link(&self.home) {
                daemon.send(&Request::Join(PendingLink(link)))?;
            }
            self.daemon = Some(daemon);
            self.told = (0, None);
            events.push(Event::Wrapped(Box::new(self.wrapped.clone())));
        }
        let bytes = self.screen.progress();
        // Nobody can type to a worker, so there is nothing to guess.
        let sight = (!self.wrapped.worker).then(|| self.screen.sight(now));
        events.extend((bytes != self.told.0).then_some(Event::Output { bytes }));
        events.extend(sight.clone().filter(|_| sight != self.told.1 && exit.is_none()).map(Event::Screen));
        events.extend(exit.map(|exit| Event::Exited { exit }));
        self.told = (bytes, sight);
        let Some(daemon) = self.daemon.as_mut().filter(|_| !events.is_empty()) else { return Ok(()) };
        let report = Report { origin: self.wrapped.origin(), at: now, events, ..Report::default() };
        daemon.send(&Request::Report(Box::new(report)))
    }

    fn connect(&mut self, is_last: bool) -> io::Result<Client> {
        // A folder that was deleted under a running command is not brought back.
        let starts = self.lost.is_none_or(|at| (is_last || at.elapsed() > RESTART_AFTER) && self.home.path().exists());
        if let Ok(mut daemon) = Client::connect(&self.home) {
            if std::mem::take(&mut self.reloads) {
                daemon.call(&Request::Reload)?;
            }
            return Ok(daemon);
        }
        if !starts {
            return Err(io::ErrorKind::NotConnected.into());
        }
        self.lost = Some(Instant::now());
        Client::connect_or_start(&self.home)
    }
}
