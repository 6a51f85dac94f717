//! The daemon's socket: what crosses it, one JSON object a line, and the blocking client. It takes
//! reports, queries and `stop`, and never an answer.

pub mod checks;
pub mod control;
mod environment;
pub mod loopback;
pub mod overview;
mod peer;
mod report;
mod start;
pub mod status;
mod waiter;

pub use environment::keep_own_variables;
pub use peer::require_own_user;
pub use report::{Role, Sender};
pub use start::{detach, is_program_current, program_path, remember_program};
pub use waiter::{Unanswerable, Waiter, wait_in};

use crate::sys::home::{self, Home};
use crate::sys::log::OrLog;
use beckon_protocol::Millis;
use beckon_protocol::ids::Digest;
use beckon_protocol::order::Order;
use beckon_protocol::request::Choice;
use beckon_protocol::signed::Signed;
use beckon_tracker::event::{Asked, Carrier, Keystroke, Origin, Prompt, Report, Steer, Subagent};
use checks::{Check, Examination};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};
use status::Status;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Held by the daemon for as long as it runs.
pub const DAEMON_LOCK: &str = "daemon.lock";
/// The largest ask, escaped twice, with room to spare.
pub const MAX_LINE_BYTES: usize = 4 * 1024 * 1024;
/// A socket's path must fit in 104 bytes on macOS, and 108 on Linux.
const MAX_SOCKET_PATH_BYTES: usize = 100;
/// How long a command waits for a daemon that has stopped responding.
const PATIENCE: Duration = Duration::from_secs(10);
/// One stretch of a wait that has no end of its own.
const LONG_WAIT: Duration = Duration::from_secs(3600);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// A report with a request in it gets `Taken`, and later `Answer`, `Released`, or `Warning` if the link is dead.
    /// Closing the connection says that the wait is over. Any other report gets no response.
    Report(Box<Report>),
    /// Gets `Steer` if this run has one that the hook can carry, else `Released`.
    Carry {
        origin: Box<Origin>,
        carrier: Carrier,
    },
    /// Gets `Steer` when one can be delivered, or `Released`.
    Listen {
        origin: Box<Origin>,
        during_turns: bool,
    },
    /// Gets `Press` if the wrapper is to do something at its agent's prompt, else `Released`.
    AtPrompt {
        origin: Box<Origin>,
        prompt: Prompt,
    },
    /// Gets `Taken` if auto-approve was turned on for this very run, else `Released`.
    AutoApproves(Box<Origin>),
    /// Gets `Taken` once the pass's audit record is on the disk, else `Released`.
    RecordPass(Box<Pass>),
    /// Gets `Warning` if a block raised now would reach nobody, else `Released`.
    Reach,
    /// Gets `Warning` if ever the link to the fleet is dead, so that no wait for a device has any point.
    AwaitDeadLink,
    Status,
    /// Gets `Overview`.
    Watch(overview::Ask),
    /// Gets `Checks`, of the daemon's own way to the relay.
    Doctor(Examination),
    /// The membership or the configuration has changed. Gets `Taken`.
    Reload,
    /// A `BECKON_JOIN` that has not worked yet, for the daemon to keep trying. Gets no response.
    Join(PendingLink),
    /// Gets `Taken` once the relay has everything so far, or is found to be out of reach.
    Flush,
    /// The connection closes as the daemon exits.
    Stop,
}

/// A command that auto-approve would let run.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pass {
    pub origin: Origin,
    pub at: Millis,
    pub subagent: Option<Subagent>,
    pub asked: Asked,
}

#[derive(Serialize, Deserialize)]
pub struct PendingLink(pub String);

impl std::fmt::Debug for PendingLink {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("PendingLink(secret)")
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Taken,
    /// From a device, verified.
    Answer(Choice),
    /// The device's own order, for the answer that follows.
    Receipt(Signed<Order>),
    Steer(Steer),
    Press(Keystroke),
    Warning(String),
    /// There is nothing, and nothing will come.
    Released,
    Status(Box<Status>),
    Overview(Box<overview::Overview>),
    Checks(Vec<Check>),
}

pub fn socket_path(home: &Home) -> io::Result<PathBuf> {
    let path = home.file("daemon.sock");
    if path.as_os_str().len() <= MAX_SOCKET_PATH_BYTES {
        return Ok(path);
    }
    home::create_private(&home::scratch())?;
    Ok(home::scratch().join(format!(
        "{}.sock",
        Digest::of(path.as_os_str().as_encoded_bytes())
    )))
}

/// While this file exists, a steer is pending for that run. Hooks look for it, which spares all the
/// others a wait for the daemon.
pub fn steer_flag(home: &Home, origin: &Origin) -> PathBuf {
    home.file(&format!("steer-{}", Digest::of(origin.key.as_bytes())))
}

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// Whether there is something to read within that time. The other end's closing counts.
pub fn is_readable(stream: impl AsFd, within: Duration) -> bool {
    let start = Instant::now();
    loop {
        let left = Timespec::try_from(within.saturating_sub(start.elapsed())).unwrap_or_default();
        match poll(&mut [PollFd::new(&stream, PollFlags::IN)], Some(&left)) {
            Err(rustix::io::Errno::INTR) => {}
            ready => return ready.is_ok_and(|ready| ready > 0),
        }
    }
}

pub struct Client(BufReader<UnixStream>);

impl Client {
    /// Fails where no daemon runs, and where what listens might not be this user's.
    pub fn connect(home: &Home) -> io::Result<Self> {
        home.require_private()?;
        let stream = match socket_path(home).and_then(UnixStream::connect) {
            Ok(stream) => {
                require_own_user(&stream)?;
                stream
            }
            Err(error) => {
                let confined = !matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused
                );
                loopback::connect(home, confined)?
            }
        };
        // macOS refuses these once the daemon has closed its end, and then nothing blocks.
        stream
            .set_read_timeout(Some(PATIENCE))
            .or_log("limit a wait for the daemon");
        stream
            .set_write_timeout(Some(PATIENCE))
            .or_log("limit a write to the daemon");
        Ok(Self(BufReader::new(stream)))
    }

    /// As [`Self::connect`], but it waits for a daemon that runs and has no socket just now. Gives `None` where
    /// no daemon runs.
    pub fn find(home: &Home) -> io::Result<Option<Self>> {
        if home.path().exists() {
            home.require_private()?;
        }
        start::find(home, Instant::now() + start::START_LIMIT)
    }

    pub fn connect_or_start(home: &Home) -> io::Result<Self> {
        Self::connect(home).or_else(|_| start::start(home))
    }

    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        self.0.get_mut().write_all(&encode(request)?)
    }

    pub fn report(&mut self, report: &Report, role: Role) -> io::Result<()> {
        self.0.get_mut().write_all(&report::line(report, role)?)
    }

    /// Whether a response comes, or the daemon goes, within that time.
    pub fn has_news(&self, within: Duration) -> bool {
        !self.0.buffer().is_empty() || is_readable(self.0.get_ref(), within)
    }

    pub fn call(&mut self, request: &Request) -> io::Result<Response> {
        self.send(request)?;
        self.receive()
    }

    /// The next response, however long it takes.
    pub fn wait(&mut self) -> io::Result<Response> {
        while !self.has_news(LONG_WAIT) {}
        self.receive()
    }

    /// Fails with `UnexpectedEof` once the daemon has gone.
    pub fn receive(&mut self) -> io::Result<Response> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}
