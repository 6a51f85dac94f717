//! Carries the command's output to where it was going, a thread for each stream, and keeps a copy of the
//! latest for the reporter. It never looks into the bytes.

use super::console::Console;
use super::seen::Seen;
use super::streams::{close_all_but, is_readable, let_go, wait_for_room};
use crate::sys::log::complain;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use std::io::{PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

const BUFFER_BYTES: usize = 128 * 1024;
/// The largest pipe that Linux gives to any user, and so the most that a command can leave behind.
const PIPE_BYTES: usize = 1024 * 1024;
/// A reader that takes this long over a command's last output may never take it.
const SLOW_READER: Duration = Duration::from_secs(2);
/// How many milliseconds a stop waits for the command's last words to be shown.
const CATCH_UP_TRIES: usize = 100;

static HAS_LOST_OUTPUT: AtomicBool = AtomicBool::new(false);

/// Whether a write has failed, as to a full device, that the command took to have worked.
pub fn has_lost_output() -> bool {
    HAS_LOST_OUTPUT.load(Ordering::Relaxed)
}

pub struct Route {
    /// It does not block.
    pub source: Arc<OwnedFd>,
    pub sink: BorrowedFd<'static>,
    /// The wrapper's own descriptors, to be closed when the command closes this stream.
    pub closes: &'static [RawFd],
    pub console: Option<Arc<Console>>,
}

pub struct Pumps {
    /// Closed when every thread has ended.
    left_open: Receiver<Route>,
    sources: Vec<Arc<OwnedFd>>,
    seen: Seen,
    /// Closed when the command has ended.
    stop: PipeWriter,
}

/// Streams that the command's own children still hold open.
pub struct Leftovers(Vec<Route>);

impl Pumps {
    pub fn start(
        routes: Vec<Route>,
        seen: Seen,
        (stopped, stop): (PipeReader, PipeWriter),
    ) -> Self {
        let stopped = Arc::new(stopped);
        let sources = routes.iter().map(|route| route.source.clone()).collect();
        let (still_open, left_open) = mpsc::channel();
        for route in routes {
            let stopped = stopped.clone();
            let seen = seen.clone();
            let still_open = still_open.clone();
            thread::spawn(move || {
                route
                    .pump(Some(stopped.as_fd()), &seen)
                    .map(|route| still_open.send(route).is_ok())
            });
        }
        Self {
            left_open,
            sources,
            seen,
            stop,
        }
    }

    pub fn seen(&self) -> Seen {
        self.seen.clone()
    }

    /// Gives what a stopped command wrote a moment to be shown, ahead of the shell's prompt.
    pub fn catch_up(&self) {
        for _ in 0..CATCH_UP_TRIES {
            let is_behind = self.sources.iter().any(|source| is_readable(source));
            thread::sleep(Duration::from_millis(1));
            if !is_behind {
                return;
            }
        }
    }

    /// Returns once all that the command wrote has been passed on, or a slow reader is `given_up` on.
    pub fn finish(self, mut given_up: impl FnMut() -> bool) -> Leftovers {
        drop(self.stop);
        let mut open = Vec::new();
        loop {
            match self.left_open.recv_timeout(SLOW_READER) {
                Ok(route) => open.push(route),
                Err(RecvTimeoutError::Timeout) if !given_up() => {}
                Err(_) => return Leftovers(open),
            }
        }
    }
}

impl Leftovers {
    /// Leaves a process behind for each, so that the wrapper ends with the command and nothing is lost.
    pub fn linger(self) {
        for mut route in self.0 {
            // SAFETY: the copy takes no lock that another thread could hold, but for the allocator's,
            // which the C library makes safe.
            if unsafe { libc::fork() } == 0 {
                std::mem::forget(route.console.take());
                close_all_but(&[route.source.as_raw_fd(), route.sink.as_raw_fd()]);
                _ = rustix::process::setsid();
                _ = rustix::process::chdir("/");
                route.pump(None, &Seen::default());
                // SAFETY: it only exits.
                unsafe { libc::_exit(0) }
            }
        }
    }
}

enum Flow {
    Moved(usize),
    Empty,
    Closed,
}

impl Route {
    /// Runs until the stream ends or `stop` is readable. Gives itself back if the stream is still open.
    fn pump(self, stop: Option<BorrowedFd>, seen: &Seen) -> Option<Self> {
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            // The sink is watched for its errors: a reader that has left must fail the command's next write.
            let mut watched = vec![
                PollFd::new(&self.source, PollFlags::IN),
                PollFd::new(&self.sink, PollFlags::empty()),
            ];
            watched.extend(stop.map(|stop| PollFd::from_borrowed_fd(stop, PollFlags::IN)));
            _ = poll(&mut watched, None);
            if watched[1]
                .revents()
                .intersects(PollFlags::ERR | PollFlags::HUP)
            {
                break;
            }
            let is_last = watched
                .get(2)
                .is_some_and(|stop| !stop.revents().is_empty());
            let mut flow = self.drain(&mut buffer, seen);
            if let Some(console) = self
                .console
                .as_ref()
                .filter(|_| is_last && !matches!(flow, Flow::Closed))
            {
                console.command_ended();
                flow = self.drain(&mut buffer, seen);
            }
            match flow {
                Flow::Closed => break,
                _ if is_last => return Some(self),
                _ => {}
            }
        }
        self.closes
            .iter()
            .copied()
            .chain([self.source.as_raw_fd()])
            .for_each(let_go);
        None
    }

    /// Carries what is waiting, but no more than an ended command can have left: its children may never stop.
    fn drain(&self, buffer: &mut [u8], seen: &Seen) -> Flow {
        let mut budget = PIPE_BYTES + BUFFER_BYTES;
        loop {
            match self.carry(buffer, seen) {
                Flow::Moved(bytes) if bytes < budget => budget -= bytes,
                flow => return flow,
            }
        }
    }

    fn carry(&self, buffer: &mut [u8], seen: &Seen) -> Flow {
        let bytes = match rustix::io::read(&self.source, &mut *buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return Flow::Empty,
            Ok(0) | Err(_) => return Flow::Closed,
            Ok(len) => &buffer[..len],
        };
        seen.add(0, bytes);
        if self.sink.as_raw_fd() == libc::STDERR_FILENO && self.console.is_none() {
            seen.add_errors(bytes);
        }
        let written = match &self.console {
            Some(console) => console.show(bytes, |bytes| write_all(self.sink, bytes)),
            None => write_all(self.sink, bytes),
        };
        match written {
            Ok(()) => return Flow::Moved(bytes.len()),
            Err(Errno::PIPE | Errno::CONNRESET) => {}
            // A terminal has hung up.
            Err(Errno::IO) => {}
            Err(error) => {
                HAS_LOST_OUTPUT.store(true, Ordering::Relaxed);
                complain(&format!("cannot write the command's output: {error}"));
            }
        }
        Flow::Closed
    }
}

fn write_all(sink: BorrowedFd, mut bytes: &[u8]) -> rustix::io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(sink, bytes) {
            Ok(len) => bytes = &bytes[len..],
            // Whoever shares the sink may have made it non-blocking.
            Err(Errno::AGAIN | Errno::INTR) => wait_for_room(sink),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
