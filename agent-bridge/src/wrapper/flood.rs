//! Moving a flood of output from pipe to pipe without copying it, which only Linux can do.

pub use system::{splice, widen};

/// The largest pipe that Linux gives to any user, and so the most that a command can leave behind.
pub const PIPE_BYTES: usize = 1024 * 1024;

#[cfg(target_os = "linux")]
mod system {
    use super::super::{seen::TAIL_BYTES, streams::wait_for_room};
    use super::PIPE_BYTES;
    use rustix::io::{Errno, Result, ioctl_fionread};
    use rustix::pipe::{self, SpliceFlags, fcntl_setpipe_size};
    use std::os::fd::{BorrowedFd, OwnedFd};
    use std::time::Duration;

    /// With less than this waiting, a short pause lets the pipe fill, which saves a wake-up for every write.
    const GATHER_BYTES: usize = 128 * 1024;
    const GATHER: Duration = Duration::from_micros(100);

    /// Large pipes come out of an allowance for each user, so only a flood gets them. Gives whether the
    /// system can splice.
    pub fn widen(source: &OwnedFd, sink: BorrowedFd) -> bool {
        _ = fcntl_setpipe_size(source, PIPE_BYTES);
        _ = fcntl_setpipe_size(sink, PIPE_BYTES);
        true
    }

    /// Moves all but the last bytes, which are left to be read if no more follow them.
    pub fn splice(source: &OwnedFd, sink: BorrowedFd) -> Result<usize> {
        let spare = || ioctl_fionread(source).map(|waiting| (waiting as usize).saturating_sub(TAIL_BYTES));
        if spare()? < GATHER_BYTES {
            std::thread::sleep(GATHER);
        }
        let len = spare()?;
        loop {
            match pipe::splice(source, None, sink, None, len, SpliceFlags::MOVE) {
                Err(Errno::AGAIN | Errno::INTR) => wait_for_room(sink),
                outcome => return outcome,
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::os::fd::{BorrowedFd, OwnedFd};

    pub fn widen(_: &OwnedFd, _: BorrowedFd) -> bool {
        false
    }

    pub fn splice(_: &OwnedFd, _: BorrowedFd) -> rustix::io::Result<usize> {
        Err(rustix::io::Errno::NOSYS)
    }
}
