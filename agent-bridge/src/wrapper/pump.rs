//! Carries the command's output to where it was going, a thread for each stream, and keeps a copy of the
//! latest for the reporter. It never looks into the bytes, and in a flood it does not even copy them.

use super::console::Console;
use super::streams::{close_all_but, let_go};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, ioctl_fionread};
use std::io::{PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

/// More than any screen's redraws between two of the reporter's looks. Beyond it is a flood.
const MAX_UNREAD_BYTES: usize = 256 * 1024;
/// What is kept of a flood: enough for its last lines.
const TAIL_BYTES: usize = 4096;
/// The largest pipe that Linux gives to any user, and so the most that a command can leave behind.
const PIPE_BYTES: usize = 1024 * 1024;
const BUFFER_BYTES: usize = 128 * 1024;
/// In a flood, a pause this short lets the pipe fill, which saves a wake-up for every write.
const GATHER: Duration = Duration::from_micros(100);
/// A reader that takes this long over a command's last output may never take it.
const SLOW_READER: Duration = Duration::from_secs(2);
/// How many milliseconds a stop waits for the command's last words to be shown.
const CATCH_UP_TRIES: usize = 100;

/// What has passed since the reporter last looked.
#[derive(Default)]
pub struct Unread {
    /// Bytes before `bytes` that were not kept.
    pub skipped: u64,
    pub bytes: Vec<u8>,
    pub key_pressed: bool,
}

#[derive(Clone, Default)]
pub struct Seen(Arc<Mutex<Unread>>);

impl Seen {
    pub fn lock(&self) -> MutexGuard<'_, Unread> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives whether this is a flood.
    fn add(&self, skipped: usize, bytes: &[u8]) -> bool {
        let mut unread = self.lock();
        let is_flood = skipped > 0 || unread.skipped > 0 || unread.bytes.len() + bytes.len() > MAX_UNREAD_BYTES;
        let kept = if is_flood { &bytes[bytes.len().saturating_sub(TAIL_BYTES)..] } else { bytes };
        if skipped > 0 || kept.len() < bytes.len() || unread.bytes.len() + kept.len() > MAX_UNREAD_BYTES {
            unread.skipped += (unread.bytes.len() + skipped + bytes.len() - kept.len()) as u64;
            unread.bytes.clear();
        }
        unread.bytes.extend_from_slice(kept);
        is_flood
    }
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
    pub fn start(routes: Vec<Route>, seen: Seen, (stopped, stop): (PipeReader, PipeWriter)) -> Self {
        let (stopped, sources) = (Arc::new(stopped), routes.iter().map(|route| route.source.clone()).collect());
        let (still_open, left_open) = mpsc::channel();
        for route in routes {
            let (stopped, seen, still_open) = (stopped.clone(), seen.clone(), still_open.clone());
            thread::spawn(move || route.pump(Some(stopped.as_fd()), &seen).map(|route| still_open.send(route).is_ok()));
        }
        Self { left_open, sources, seen, stop }
    }

    pub fn seen(&self) -> Seen {
        self.seen.clone()
    }

    /// Gives what a stopped command wrote a moment to be shown, ahead of the shell's prompt.
    pub fn catch_up(&self) {
        for _ in 0..CATCH_UP_TRIES {
            let is_behind = self.sources.iter().any(|source| ioctl_fionread(source).is_ok_and(|bytes| bytes > 0));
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
        let mut splices = None;
        loop {
            // The sink is watched for its errors: a reader that has left must fail the command's next write.
            let mut watched =
                vec![PollFd::new(&self.source, PollFlags::IN), PollFd::new(&self.sink, PollFlags::empty())];
            watched.extend(stop.map(|stop| PollFd::from_borrowed_fd(stop, PollFlags::IN)));
            _ = poll(&mut watched, None);
            if watched[1].revents().intersects(PollFlags::ERR | PollFlags::HUP) {
                break;
            }
            let is_last = watched.get(2).is_some_and(|stop| !stop.revents().is_empty());
            if is_last {
                self.console.as_ref().inspect(|console| console.command_ended());
            }
            let mut budget = PIPE_BYTES + BUFFER_BYTES;
            let flow = loop {
                match self.carry(&mut buffer, seen, &mut splices) {
                    Flow::Moved(bytes) if bytes < budget => budget -= bytes,
                    flow => break flow,
                }
            };
            match flow {
                Flow::Closed => break,
                _ if is_last => return Some(self),
                _ => {}
            }
        }
        self.closes.iter().copied().chain([self.source.as_raw_fd()]).for_each(let_go);
        None
    }

    /// `splices` says whether a flood can be moved without copying, once there has been one.
    fn carry(&self, buffer: &mut [u8], seen: &Seen, splices: &mut Option<bool>) -> Flow {
        if *splices == Some(true) && seen.lock().skipped > 0 {
            match self.splice() {
                Ok(0) => {}
                Ok(moved) => {
                    seen.add(moved, &[]);
                    return Flow::Moved(moved);
                }
                Err(_) => *splices = Some(false),
            }
        }
        let bytes = match rustix::io::read(&self.source, &mut *buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return Flow::Empty,
            Ok(0) | Err(_) => return Flow::Closed,
            Ok(len) => &buffer[..len],
        };
        if seen.add(0, bytes) && splices.is_none() {
            *splices = Some(self.console.is_none() && self.widen());
        }
        let written = match &self.console {
            Some(console) => console.show(bytes, |bytes| write_all(self.sink, bytes)),
            None => write_all(self.sink, bytes),
        };
        match written {
            Ok(()) => return Flow::Moved(bytes.len()),
            Err(Errno::PIPE | Errno::IO | Errno::CONNRESET) => {}
            Err(error) => super::warn(&format!("cannot write the command's output: {error}")),
        }
        Flow::Closed
    }

    /// Large pipes come out of an allowance for each user, so only a flood gets them. Gives whether the
    /// sink can be spliced to: a file cannot, since other writers may share its offset.
    #[cfg(target_os = "linux")]
    fn widen(&self) -> bool {
        use rustix::fs::FileType;
        _ = rustix::pipe::fcntl_setpipe_size(&self.source, PIPE_BYTES);
        _ = rustix::pipe::fcntl_setpipe_size(self.sink, PIPE_BYTES);
        rustix::fs::fstat(self.sink).is_ok_and(|sink| FileType::from_raw_mode(sink.st_mode) != FileType::RegularFile)
    }

    /// Moves all but the last bytes, which are left to be read if no more follow them.
    #[cfg(target_os = "linux")]
    fn splice(&self) -> rustix::io::Result<usize> {
        let spare = || ioctl_fionread(&self.source).map(|waiting| (waiting as usize).saturating_sub(TAIL_BYTES));
        if spare()? < BUFFER_BYTES {
            thread::sleep(GATHER);
        }
        let len = spare()?;
        loop {
            match rustix::pipe::splice(&self.source, None, self.sink, None, len, rustix::pipe::SpliceFlags::MOVE) {
                Err(Errno::AGAIN | Errno::INTR) => wait_for_room(self.sink),
                outcome => return outcome,
            }
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn widen(&self) -> bool {
        false
    }

    #[cfg(not(target_os = "linux"))]
    fn splice(&self) -> rustix::io::Result<usize> {
        thread::sleep(GATHER);
        Err(Errno::NOSYS)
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

fn wait_for_room(sink: BorrowedFd) {
    _ = poll(&mut [PollFd::new(&sink, PollFlags::OUT)], None);
}
