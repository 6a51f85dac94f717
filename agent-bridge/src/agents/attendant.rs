//! An attendant: a process beside one run whose agent takes answers through an API, and not from a
//! hook. This file starts it and carries its words to the daemon and back. It knows no agent's API.

use crate::agents::Agent;
use crate::ipc::{self, Client, Request, Response, Role, Waiter};
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use crate::sys::{clock, log};
use beckon_protocol::ids::{Digest, RequestId};
use beckon_protocol::request::Choice;
use beckon_tracker::event::{Event, Origin, Report, Steer, Subagent};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use tokio::sync::mpsc;

pub const FLAG: &str = "--attend";
/// An attendant is ready within milliseconds. This is the longest that a hung API holds a hook up.
const START_LIMIT: Timespec = Timespec {
    tv_sec: 2,
    tv_nsec: 0,
};

/// What devices say to a run.
pub enum Word {
    Answer(RequestId, Choice),
    /// Listening is over, with a steer or with none.
    Steer(Option<Steer>),
}

pub struct Attendant {
    pub origin: Origin,
    pub words: mpsc::UnboundedReceiver<Word>,
    home: Home,
    sender: mpsc::UnboundedSender<Word>,
}

/// Whether the run has an attendant, after starting one if it should.
pub fn ensure(home: &Home, report: &Report) -> io::Result<bool> {
    home.create()?;
    let path = lock_path(home, &report.origin);
    let begins = |event: &Event| matches!(event, Event::Prompted { .. } | Event::Asked(_));
    let may_start = report.subagent.is_none() && report.events.iter().any(begins);
    let lock = File::options()
        .write(true)
        .create(may_start)
        .truncate(false)
        .open(&path)?;
    if lock.try_lock().is_err() {
        return Ok(true);
    } else if !may_start {
        return Ok(false);
    }
    let mut command = Command::new(std::env::current_exe()?);
    command.args([
        "hook",
        &report.origin.agent,
        FLAG,
        &serde_json::to_string(&report.origin)?,
    ]);
    // As its stdin, the lock is held for exactly as long as the attendant lives.
    command
        .stdin(lock)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .current_dir("/");
    ipc::keep_own_variables(&mut command, home);
    // SAFETY: `detach` makes only system calls that are safe between fork and exec.
    let mut child = unsafe { command.pre_exec(ipc::detach) }.spawn()?;
    child.wait()?;
    let Some(mut output) = child.stdout else {
        return Ok(false);
    };
    Ok(poll(
        &mut [PollFd::new(&output, PollFlags::IN)],
        Some(&START_LIMIT),
    )? > 0
        && output.read(&mut [0])? > 0)
}

/// The attendant's process.
pub fn main(home: Home, agent: &Agent, origin: &str) {
    let Some(attend) = agent.attend else { return };
    let Ok(origin) = serde_json::from_str::<Origin>(origin) else {
        return;
    };
    log::start_for_hook(&home);
    ipc::remember_program();
    let lock = lock_path(&home, &origin);
    let (sender, words) = mpsc::unbounded_channel();
    attend(Attendant {
        origin,
        words,
        home,
        sender,
    });
    fs::remove_file(lock).or_log("remove an attendant's lock");
}

fn lock_path(home: &Home, origin: &Origin) -> PathBuf {
    home.file(&format!(
        "attendant-{}.lock",
        Digest::of(origin.key.as_bytes())
    ))
}

impl Attendant {
    /// Lets the hook that started it go on.
    pub fn ready(&self) {
        _ = writeln!(io::stdout());
    }

    /// If the event is a request, a device's answer to it comes as a word.
    pub fn report(&self, event: Event, subagent: Option<Subagent>) -> io::Result<()> {
        let request = match &event {
            Event::Asked(asked) if asked.wait > 0 => Some(asked.id.clone()),
            _ => None,
        };
        let origin = self.origin.clone();
        let events = vec![event];
        let report = Report {
            origin,
            at: clock::now(),
            subagent,
            events,
            ..Report::default()
        };
        let sent = match request {
            Some(request) => self.ask(request, report),
            None => Client::connect_or_start(&self.home)
                .and_then(|mut daemon| daemon.report(&report, Role::Other)),
        };
        sent.inspect_err(|error| tracing::warn!("an attendant has not reached the daemon: {error}"))
    }

    pub fn has_steer_pending(&self) -> bool {
        ipc::steer_flag(&self.home, &self.origin).exists()
    }

    /// Unless this fails, exactly one [`Word::Steer`] follows.
    pub fn listen(&self) -> io::Result<()> {
        let mut daemon = Client::connect(&self.home)?;
        daemon.send(&Request::Listen {
            origin: Box::new(self.origin.clone()),
            during_turns: true,
        })?;
        self.await_word(move || match daemon.wait() {
            Ok(Response::Steer(steer)) => Some(Word::Steer(Some(steer))),
            _ => Some(Word::Steer(None)),
        })
    }

    fn ask(&self, request: RequestId, report: Report) -> io::Result<()> {
        let waiter = Waiter::ask(&self.home, report, Role::Other).map_err(io::Error::other)?;
        self.await_word(move || match waiter.answer() {
            Ok(choice) => Some(Word::Answer(request, choice?)),
            Err(why) => {
                tracing::warn!("an attendant has stopped waiting, since {why}");
                None
            }
        })
    }

    fn await_word(&self, word: impl FnOnce() -> Option<Word> + Send + 'static) -> io::Result<()> {
        let sender = self.sender.clone();
        std::thread::Builder::new()
            .spawn(move || word().map(|word| sender.send(word)))
            .map(drop)
    }
}
