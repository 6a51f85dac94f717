//! Processes through `/proc`.

use super::{Process, ProcessExt, Stat};
use beckon_protocol::Millis;
use procfs::{Current, FromRead};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use tokio::io::{Interest, unix::AsyncFd};

/// Parts of the kernel's names for sleeps that no key ends.
const OTHER_SLEEPS: [&str; 7] = [
    "do_wait",
    "nanosleep",
    "futex",
    "pipe_read",
    "pipe_write",
    "sigsuspend",
    "pause",
];

fn open(pid: u32) -> Option<procfs::process::Process> {
    procfs::process::Process::new(pid.try_into().ok()?).ok()
}

fn all() -> impl Iterator<Item = procfs::process::Process> {
    procfs::process::all_processes()
        .into_iter()
        .flatten()
        .flatten()
}

fn status(pid: u32) -> Option<procfs::process::Stat> {
    procfs::process::Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

fn millis(ticks: u64) -> Millis {
    ticks * 1000 / procfs::ticks_per_second()
}

pub(super) fn stat(pid: u32) -> Option<Stat> {
    let status = status(pid)?;
    Some(Stat {
        parent: status.ppid.cast_unsigned(),
        start: status.starttime,
        zombie: matches!(status.state, 'Z' | 'X'),
        stopped: matches!(status.state, 'T' | 't'),
    })
}

/// Of a start time, which counts ticks since the machine started.
pub(super) fn wall_time(start: u64) -> Option<Millis> {
    let up = procfs::Uptime::current()
        .ok()?
        .uptime_duration()
        .as_millis() as Millis;
    Some(crate::sys::clock::now().checked_sub(up)? + millis(start))
}

pub fn children(pid: u32) -> Vec<u32> {
    let Some(threads) = open(pid).and_then(|process| process.tasks().ok()) else {
        return Vec::new();
    };
    let lists: Vec<_> = threads
        .flatten()
        .filter_map(|thread| thread.children().ok())
        .collect();
    if lists.is_empty() {
        // Some kernels are built without those lists.
        let pids = all().map(|other| other.pid.cast_unsigned());
        return pids
            .filter(|&other| stat(other).is_some_and(|stat| stat.parent == pid))
            .collect();
    }
    lists.concat()
}

pub fn command_line(pid: u32) -> Vec<String> {
    words(pid, "cmdline")
}

pub(super) fn environment(pid: u32) -> Vec<String> {
    words(pid, "environ")
}

/// The library would drop an empty argument, and refuse a list that is not UTF-8.
fn words(pid: u32, file: &str) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes)
        .split_terminator('\0')
        .map(str::to_owned)
        .collect()
}

/// This user's processes.
pub fn own() -> Vec<u32> {
    let user = rustix::process::geteuid().as_raw();
    let own = all().filter(|process| process.uid().is_ok_and(|owner| owner == user));
    own.map(|process| process.pid.cast_unsigned()).collect()
}

/// Which PID namespace this process is in.
pub fn namespace() -> Option<u64> {
    fs::metadata("/proc/self/ns/pid")
        .ok()
        .map(|namespace| namespace.ino())
}

pub fn cwd(pid: u32) -> Option<PathBuf> {
    open(pid)?.cwd().ok()
}

/// The size of the files that its stdout and stderr go to, if either goes to one.
pub fn output_size(pid: u32) -> Option<u64> {
    let file = |descriptor| {
        fs::metadata(format!("/proc/{pid}/fd/{descriptor}"))
            .ok()
            .filter(|file| file.is_file())
    };
    let mut files: Vec<_> = [1, 2].into_iter().filter_map(file).collect();
    files.dedup_by_key(|file| (file.dev(), file.ino()));
    files
        .iter()
        .map(|file| file.len())
        .reduce(u64::saturating_add)
}

/// All that it has written, wherever to.
pub fn bytes_written(pid: u32) -> Option<u64> {
    Some(open(pid)?.io().ok()?.wchar)
}

/// The terminal device that a process reads its keys from.
pub fn terminal(pid: u32) -> Option<PathBuf> {
    let path = fs::read_link(format!("/proc/{pid}/fd/0")).ok()?;
    let name = path.to_str()?;
    (name.starts_with("/dev/pts/") || name.starts_with("/dev/tty") && name != "/dev/tty")
        .then_some(path)
}

/// Whether one of its threads is in a sleep that a key could end.
pub fn may_be_reading_keys(pid: u32) -> bool {
    let Some(threads) = open(pid).and_then(|process| process.tasks().ok()) else {
        return false;
    };
    threads.flatten().any(|thread| {
        let in_other_sleep = || {
            let sleep = fs::read_to_string(format!("/proc/{pid}/task/{}/wchan", thread.tid))
                .unwrap_or_default();
            OTHER_SLEEPS.iter().any(|name| sleep.contains(name))
        };
        let sleeps = || thread.stat().is_ok_and(|status| status.state == 'S');
        // Asked twice, since it may fall asleep or wake between two reads.
        !in_other_sleep() && sleeps() && !in_other_sleep()
    })
}

/// The processor time that it has used, in its own code and in the kernel's.
pub fn cpu_time(pid: u32) -> Option<Millis> {
    let status = status(pid)?;
    Some(millis(status.utime + status.stime))
}

/// Returns when the process exits, or at once where the kernel will not say. Gives its wait status, if known.
pub(super) async fn exit_notice(process: Process) -> Option<i32> {
    let handle = pidfd_open(Pid::from_raw(process.pid as i32)?, PidfdFlags::NONBLOCK).ok()?;
    // SAFETY: the descriptor is owned, so it stays open and the same for as long as it is registered.
    let handle = unsafe { AsyncFd::register_with_interest(handle, Interest::READABLE) }.ok()?;
    if !process.is_alive() {
        return status_of_zombie(process);
    }
    _ = handle.readable().await;
    status_of_zombie(process).or_else(|| status_of_reaped(handle.get_ref()))
}

fn status_of_zombie(process: Process) -> Option<i32> {
    let status = status(process.pid)?;
    // A kernel that hides the status writes 0 for it, as for a clean end. It then hides the wait channel too.
    let is_shown = status.wchan != 0;
    status
        .exit_code
        .filter(|_| status.state == 'Z' && status.starttime == process.start && is_shown)
}

/// From Linux 6.15, a process's descriptor keeps its status after its parent has collected it.
fn status_of_reaped(handle: &OwnedFd) -> Option<i32> {
    // SAFETY: all zeroes is a valid value of this plain struct, and it is the one that the request fills in.
    let info = unsafe {
        let mut info: libc::pidfd_info = std::mem::zeroed();
        info.mask = libc::PIDFD_INFO_EXIT.into();
        (libc::ioctl(handle.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info) == 0).then_some(info)?
    };
    (info.mask & u64::from(libc::PIDFD_INFO_EXIT) != 0).then_some(info.exit_code)
}
