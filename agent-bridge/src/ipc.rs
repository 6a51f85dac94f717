//! The daemon's socket: what crosses it, one JSON object a line, and the blocking client. It takes
//! reports, queries and `stop`, and never an answer.

pub mod loopback;
mod start;

pub use start::detach;

use crate::doctor::{Check, Examination};
use crate::event::{Origin, Report, Steer};
use crate::home::{self, Home};
use crate::status::Status;
use crate::watch::overview;
use beckon_protocol::ids::Digest;
use beckon_protocol::request::Choice;
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

/// The largest ask, escaped twice, with room to spare.
pub const MAX_LINE_BYTES: usize = 4 * 1024 * 1024;
/// A socket's path must fit in 104 bytes on macOS, and 108 on Linux.
const MAX_SOCKET_PATH_BYTES: usize = 100;
/// How long a command waits for a daemon that has stopped responding.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// A report with a request in it gets `Taken`, and later `Answer` or `Released`. Closing the
    /// connection says that the wait is over. Any other report gets no response.
    Report(Box<Report>),
    /// Gets `Steer` if one is pending for this run, else `Released`.
    TakeSteer(Box<Origin>),
    /// Gets `Steer` when one can be delivered, or `Released`.
    Listen {
        origin: Box<Origin>,
        during_turns: bool,
    },
    /// Gets `Taken` if auto-approve was turned on for this very run, else `Released`.
    AutoApproves(Box<Origin>),
    /// Gets `Warning` if a block raised now would reach nobody, else `Released`.
    Reach,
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
    Steer(Steer),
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
    Ok(home::scratch().join(format!("{}.sock", Digest::of(path.as_os_str().as_encoded_bytes()))))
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

pub struct Client(BufReader<UnixStream>);

impl Client {
    /// Fails where no daemon runs, and where what listens might not be this user's.
    pub fn connect(home: &Home) -> io::Result<Self> {
        home::require_private(home.path())?;
        let stream = socket_path(home).and_then(UnixStream::connect).or_else(|error| {
            let confined = !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused);
            loopback::connect(home, confined)
        })?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn connect_or_start(home: &Home) -> io::Result<Self> {
        Self::connect(home).or_else(|_| start::start(home))
    }

    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        self.0.get_mut().write_all(&encode(request)?)
    }

    /// Whether the daemon has gone. Only for a connection that expects no response.
    pub fn is_closed(&self) -> bool {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        poll(&mut [PollFd::new(self.0.get_ref(), PollFlags::IN)], Some(&Timespec::default()))
            .is_ok_and(|ready| ready > 0)
    }

    pub fn call(&mut self, request: &Request) -> io::Result<Response> {
        self.send(request)?;
        self.receive()
    }

    /// The next response, however long it takes.
    pub fn wait(&mut self) -> io::Result<Response> {
        // macOS refuses this once the daemon has closed its end, with the response still there to be read.
        _ = self.0.get_ref().set_read_timeout(None);
        self.receive()
    }

    /// Fails with `UnexpectedEof` once the daemon has gone.
    pub fn receive(&mut self) -> io::Result<Response> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}
