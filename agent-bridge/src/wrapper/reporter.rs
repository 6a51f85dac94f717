//! The wrapper's thread that talks to the daemon. Each connection is told everything afresh, so a daemon
//! that restarts loses nothing.

use super::output_file::OutputFile;
use super::screen::Screen;
use super::seen::{Seen, Unread};
use crate::ipc::{self, Client, PendingLink, Request, Response, Role};
use crate::supervise::survey;
use crate::sys::clock;
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use crate::sys::log::complain;
use crate::uplink::joining;
use beckon_protocol::card::Exit;
use beckon_tracker::event::{Event, Report, Sight, Wrapped};
use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// The daemon redacts each tail that it is sent.
const TAIL_EVERY: Duration = Duration::from_secs(1);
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

/// Where the reporter finds what the command has written.
pub struct Output {
    /// What has passed through a pipe or a terminal.
    pub seen: Seen,
    pub files: Vec<OutputFile>,
    /// The command's parent.
    pub keeper: u32,
}

impl Output {
    fn take(&mut self) -> Unread {
        for file in &mut self.files {
            file.look(self.keeper, &self.seen);
        }
        std::mem::take(&mut *self.seen.lock())
    }
}

/// What the reporter does beside reporting.
#[derive(Clone, Copy)]
pub struct Duties {
    /// The host may end with this run, so the relay must have its end first.
    pub flushes: bool,
    /// The host may have only just joined, so a daemon that is already running is told to read the membership.
    pub reloads: bool,
    /// A dead link to the fleet gets a line on stderr.
    pub warns: bool,
}

impl Reporter {
    pub fn start(home: &Home, wrapped: Wrapped, output: Output, duties: Duties) -> Self {
        let (exit, ended) = mpsc::channel();
        let (finished, done) = mpsc::channel();
        let home = home.clone();
        let screen = Screen::new(clock::now());
        let mut line = Line {
            home,
            wrapped,
            output,
            screen,
            duties,
            daemon: None,
            link_watch: None,
            told: (0, None),
            told_tail: None,
            lost: None,
        };
        // Without a thread the run goes unreported, which is better than ending it.
        _ = std::thread::Builder::new().spawn(move || {
            let _finished = finished;
            ipc::remember_program();
            line.wrapped.lineage = survey::lineage(line.wrapped.process, &line.home);
            line.run(&ended);
        });
        Self {
            exit,
            done,
            patience: if duties.flushes {
                LAST_WORD_TO_RELAY
            } else {
                LAST_WORD
            },
        }
    }

    pub fn finish(self, exit: Exit) {
        self.exit.send(exit).or_log("report the exit");
        self.done
            .recv_timeout(self.patience)
            .or_log("wait for the last report");
    }
}

struct Line {
    home: Home,
    wrapped: Wrapped,
    output: Output,
    screen: Screen,
    /// Those that are yet to be done.
    duties: Duties,
    daemon: Option<Client>,
    /// A second connection, on which the daemon tells of a dead link.
    link_watch: Option<Client>,
    /// The progress and the sight that this connection has had.
    told: (u64, Option<Sight>),
    told_tail: Option<(Instant, String)>,
    /// When a daemon was last lost, or could not be started.
    lost: Option<Instant>,
}

impl Line {
    fn run(&mut self, ended: &Receiver<Exit>) {
        let exit = loop {
            _ = self.report(None);
            self.warn_of_dead_link();
            match ended.recv_timeout(LOOK_EVERY) {
                Ok(exit) => break exit,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        };
        if self.report(Some(exit)).is_ok() && self.duties.flushes {
            _ = self
                .daemon
                .as_mut()
                .map(|daemon| daemon.call(&Request::Flush));
        }
        self.warn_of_dead_link();
    }

    fn watch_link(&self) -> io::Result<Client> {
        let mut daemon = Client::connect(&self.home)?;
        daemon.send(&Request::AwaitDeadLink)?;
        Ok(daemon)
    }

    fn warn_of_dead_link(&mut self) {
        let Some(mut daemon) = self
            .link_watch
            .take_if(|daemon| daemon.has_news(Duration::ZERO))
        else {
            return;
        };
        if let Ok(Response::Warning(why)) = daemon.receive() {
            complain(&format!("nothing is paged or waits for a device: {why}"));
            self.duties.warns = false;
        }
    }

    fn report(&mut self, exit: Option<Exit>) -> io::Result<()> {
        let unread = self.output.take();
        let now = clock::now();
        self.screen
            .read(unread.skipped, &unread.bytes, unread.key_pressed, now);
        // Nothing is ever said on this connection, so any news is its end.
        if self
            .daemon
            .take_if(|daemon| daemon.has_news(Duration::ZERO))
            .is_some()
        {
            self.lost = Some(Instant::now());
        }
        let mut events = Vec::new();
        if self.daemon.is_none() {
            let mut daemon = self.connect(exit.is_some())?;
            // A daemon that someone else started has never seen the link.
            if let Some(link) = joining::unused_link(&self.home) {
                daemon.send(&Request::Join(PendingLink(link)))?;
            }
            if self.duties.warns {
                self.link_watch = self.watch_link().ok();
            }
            self.daemon = Some(daemon);
            self.told = (0, None);
            self.told_tail = None;
            events.push(Event::Wrapped(Box::new(self.wrapped.clone())));
        }
        let bytes = self.screen.progress();
        // Nobody can type to a worker, so there is nothing to guess.
        let sight = (!self.wrapped.worker).then(|| self.screen.sight(now));
        events.extend((bytes != self.told.0).then_some(Event::Output { bytes }));
        events.extend(
            sight
                .clone()
                .filter(|_| sight != self.told.1 && exit.is_none())
                .map(Event::Screen),
        );
        events.extend(self.new_tail(exit).map(|text| Event::Tail { text }));
        events.extend(exit.map(|exit| Event::Exited { exit }));
        self.told = (bytes, sight);
        let Some(daemon) = self.daemon.as_mut().filter(|_| !events.is_empty()) else {
            return Ok(());
        };
        let report = Report {
            origin: self.wrapped.origin(),
            at: now,
            job: events
                .iter()
                .any(|event| matches!(event, Event::Wrapped(_)))
                .then(crate::sys::ci::job)
                .flatten(),
            events,
            ..Report::default()
        };
        // Half a line may have gone, so only a new connection can go on.
        daemon.report(&report, Role::Wrapper).inspect_err(|_| {
            self.daemon = None;
            self.lost = Some(Instant::now());
        })
    }

    /// An agent's screen is no output to read, unless it has failed on it.
    fn new_tail(&mut self, exit: Option<Exit>) -> Option<String> {
        let is_due = match exit {
            Some(Exit::Code { code: 0 }) | None if self.wrapped.types_for.is_some() => false,
            Some(_) => true,
            None => self
                .told_tail
                .as_ref()
                .is_none_or(|(at, _)| at.elapsed() >= TAIL_EVERY),
        };
        let told = self.told_tail.as_ref().map_or("", |(_, tail)| tail);
        let tail = is_due
            .then(|| match exit {
                Some(Exit::Code { code: 0 }) | None => self.screen.tail(),
                Some(_) => self.output.seen.with_last_errors(self.screen.tail()),
            })
            .filter(|tail| tail != told)?;
        self.told_tail = Some((Instant::now(), tail.clone()));
        Some(tail)
    }

    fn connect(&mut self, is_last: bool) -> io::Result<Client> {
        // A folder that was deleted under a running command is not brought back.
        let starts = self.lost.is_none_or(|at| {
            (is_last || at.elapsed() > RESTART_AFTER) && self.home.path().exists()
        });
        if let Ok(mut daemon) = Client::connect(&self.home) {
            if std::mem::take(&mut self.duties.reloads) {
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
