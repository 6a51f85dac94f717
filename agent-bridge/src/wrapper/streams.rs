//! What the command gets for stdin, stdout and stderr: a terminal where the wrapper has one, the very file
//! where it has a file, a pipe where it has anything else, and one for both outputs where they go to the same place.

use super::console::{Console, Role};
use super::inherited;
use super::output_file::OutputFile;
use super::pump::{Pumps, Route};
use super::seen::Seen;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::stdio::{dup2_stdin, stderr, stdin, stdout};
use rustix::termios::isatty;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;

pub struct Streams {
    console: Option<Arc<Console>>,
    routes: Vec<Route>,
    files: Vec<OutputFile>,
    seen: Seen,
    stop: (io::PipeReader, io::PipeWriter),
}

impl Streams {
    pub fn between(command: &mut Command, worker: bool) -> io::Result<Self> {
        let mut streams = Self {
            console: None,
            routes: Vec::new(),
            files: Vec::new(),
            seen: Seen::default(),
            stop: io::pipe()?,
        };
        let role = match !worker && isatty(stdin()) {
            true if is_same(stdin(), stdout()) => Role::Whole,
            true => Role::Screen,
            false => Role::ScreenAndKeys,
        };
        let merged = is_same(stdout(), stderr());
        let output = streams.route(if merged { &[1, 2] } else { &[1] }, stdout(), role)?;
        let errors = if merged {
            output.as_ref().map(OwnedFd::try_clone).transpose()?
        } else {
            streams.route(&[], stderr(), role)?
        };
        command.stdout(output.map_or_else(Stdio::inherit, Stdio::from));
        command.stderr(errors.map_or_else(Stdio::inherit, Stdio::from));
        if worker {
            command.stdin(Stdio::null());
        } else if let Some(terminal) = streams.own_session() {
            command.stdin(terminal.try_clone_to_owned()?);
        }
        let close = move || {
            inherited::restore_closed_streams(if worker { 1 } else { 0 });
            Ok(())
        };
        // SAFETY: `close` makes only system calls that are safe between fork and exec.
        unsafe { command.pre_exec(close) };
        Ok(streams)
    }

    /// Gives the command's end, or `None` where it gets the wrapper's own. A terminal that cannot be stood in for is left to the command, unread.
    fn route(
        &mut self,
        closes: &'static [RawFd],
        sink: BorrowedFd<'static>,
        role: Role,
    ) -> io::Result<Option<OwnedFd>> {
        let same_place = if closes.contains(&2) {
            vec![sink, stderr()]
        } else {
            vec![sink]
        };
        if let Some(file) = OutputFile::behind(&same_place) {
            self.files.push(file);
            return Ok(None);
        }
        // Its very first write must fail.
        if has_no_reader(sink) {
            return Ok(None);
        }
        if !isatty(sink) {
            let (reader, writer) = io::pipe()?;
            rustix::io::ioctl_fionbio(&reader, true)?;
            self.routes.push(Route {
                source: Arc::new(reader.into()),
                sink,
                closes,
                console: None,
            });
            return Ok(Some(writer.into()));
        }
        let console = self
            .console
            .is_none()
            .then(|| Console::open(sink, role, self.seen.clone()).ok())
            .flatten();
        let Some(console) = console.map(Arc::new) else {
            return Ok(None);
        };
        self.routes.push(Route {
            source: console.master(),
            sink,
            closes: &[],
            console: Some(console.clone()),
        });
        Ok(Some(
            self.console.insert(console).slave().try_clone_to_owned()?,
        ))
    }

    /// The terminal that is to control the command, where that is not the wrapper's own.
    pub fn own_session(&self) -> Option<BorrowedFd<'_>> {
        self.console
            .as_ref()
            .filter(|console| console.role == Role::Whole)
            .map(|console| console.slave())
    }

    /// Call it once the command has started. With `mirrors`, the console keeps a copy of its screen.
    pub fn start(self, mirrors: bool) -> (Option<Arc<Console>>, Pumps, Vec<OutputFile>) {
        if let Some(console) = self.console.as_ref().filter(|_| mirrors) {
            console.start_mirror();
        }
        // Whoever writes to stdin must find it closed once the command has closed it.
        _ = File::open("/dev/null").map(dup2_stdin);
        // So must whoever waits on another descriptor that was handed down, as for a word that it is ready.
        for fd in open_descriptors() {
            // SAFETY: it only asks, and takes no pointer. All of the wrapper's own are closed on exec.
            if fd > 2 && unsafe { libc::fcntl(fd, libc::F_GETFD) } == 0 {
                // SAFETY: nothing in this process owns it.
                unsafe { libc::close(fd) };
            }
        }
        (
            self.console,
            Pumps::start(self.routes, self.seen, self.stop),
            self.files,
        )
    }
}

fn is_same(one: BorrowedFd, other: BorrowedFd) -> bool {
    let identity = |fd| {
        rustix::fs::fstat(fd)
            .ok()
            .map(|file| (file.st_dev, file.st_ino))
    };
    identity(one).is_some() && identity(one) == identity(other)
}

fn has_no_reader(sink: BorrowedFd) -> bool {
    let mut watched = [PollFd::new(&sink, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())).is_ok()
        && watched[0]
            .revents()
            .intersects(PollFlags::ERR | PollFlags::HUP)
}

pub fn is_readable(device: &OwnedFd) -> bool {
    let mut watched = [PollFd::new(device, PollFlags::IN)];
    poll(&mut watched, Some(&Timespec::default())).is_ok()
        && watched[0].revents().contains(PollFlags::IN)
}

pub fn wait_for_room(sink: BorrowedFd) {
    _ = poll(&mut [PollFd::new(&sink, PollFlags::OUT)], None);
}

/// Lets go of what a descriptor is open on, and keeps its number from being used for something else.
pub fn let_go(fd: RawFd) {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        // SAFETY: `fd` stays open, so whatever owns it is still sound.
        unsafe { libc::dup2(null.as_raw_fd(), fd) };
    }
}

/// For a forked copy that never returns to the owners of these descriptors. While it holds a pipe, the
/// other end cannot tell that the command has closed it.
pub fn close_all_but(kept: &[RawFd]) {
    for fd in open_descriptors()
        .into_iter()
        .filter(|fd| !kept.contains(fd))
    {
        // SAFETY: nothing in this process uses it again.
        unsafe { libc::close(fd) };
    }
}

/// It may list some that are closed.
fn open_descriptors() -> Vec<RawFd> {
    match fs::read_dir("/proc/self/fd").or_else(|_| fs::read_dir("/dev/fd")) {
        Ok(entries) => entries
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .collect(),
        Err(_) => (0..1024).collect(),
    }
}
