//! Processes through `/proc`.

use super::{Process, ProcessExt, Stat};
use beckon_protocol::Millis;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::fs;
use std::io::Read;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use tokio::io::{Interest, unix::AsyncFd};

/// Parts of the kernel's names for sleeps that no key ends.
const OTHER_SLEEPS: [&str; 7] = ["do_wait", "nanosleep", "futex", "pipe_read", "pipe_write", "sigsuspend", "pause"];
/// The unit of the times in `/proc`, whatever the kernel's own.
const TICKS_PER_SECOND: u64 = 100;

// Fields of `/proc/PID/stat`, as proc(5) numbers them.
const STATE: usize = 3;
const USER_TIME: usize = 14;
const SYSTEM_TIME: usize = 15;
const START_TIME: usize = 22;
const WAIT_CHANNEL: usize = 35;
const EXIT_STATUS: usize = 52;

pub(super) fn stat(pid: u32) -> Option<Stat> {
    let mut line = [0; 1024];
    let len = fs::File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut line).ok()?;
    // The name before these fields may itself hold spaces and brackets.
    let after_name = line[..len].rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
    let state = fields.next()?;
    let (zombie, stopped) = (matches!(state, "Z" | "X"), matches!(state, "T" | "t"));
    Some(Stat { zombie, stopped, parent: fields.next()?.parse().ok()?, start: fields.nth(17)?.parse().ok()? })
}

/// Of a start time, which counts ticks since the machine started.
pub(super) fn wall_time(start: u64) -> Option<Millis> {
    let seconds_up: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    let booted = crate::sys::clock::now().checked_sub((seconds_up * 1000.0) as Millis)?;
    Some(booted + start * 1000 / TICKS_PER_SECOND)
}

pub fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: Vec<_> = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    if lists.is_empty() {
        // Some kernels are built without those lists.
        let all = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        return all.filter(|&other| stat(other).is_some_and(|stat| stat.parent == pid)).collect();
    }
    lists.iter().flat_map(|list| list.split_ascii_whitespace()).filter_map(|child| child.parse().ok()).collect()
}

pub fn command_line(pid: u32) -> Vec<String> {
    words(pid, "cmdline")
}

pub(super) fn environment(pid: u32) -> Vec<String> {
    words(pid, "environ")
}

fn words(pid: u32, file: &str) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
}

/// This user's processes.
pub fn own() -> Vec<u32> {
    let (all, user) = (fs::read_dir("/proc").into_iter().flatten().flatten(), rustix::process::geteuid().as_raw());
    let own = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        (entry.metadata().ok()?.uid() == user).then_some(pid)
    };
    all.filter_map(own).collect()
}

/// Which PID namespace this process is in.
pub fn namespace() -> Option<u64> {
    fs::metadata("/proc/self/ns/pid").ok().map(|namespace| namespace.ino())
}

pub fn cwd(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

/// The size of the files that its stdout and stderr go to, if either goes to one.
pub fn output_size(pid: u32) -> Option<u64> {
    let file = |descriptor| fs::metadata(format!("/proc/{pid}/fd/{descriptor}")).ok().filter(|file| file.is_file());
    let mut files: Vec<_> = [1, 2].into_iter().filter_map(file).collect();
    files.dedup_by_key(|file| (file.dev(), file.ino()));
    files.iter().map(|file| file.len()).reduce(u64::saturating_add)
}

/// All that it has written, wherever to.
pub fn bytes_written(pid: u32) -> Option<u64> {
    let counts = fs::read_to_string(format!("/proc/{pid}/io")).ok()?;
    counts.lines().find_map(|line| line.strip_prefix("wchar: "))?.parse().ok()
}

/// The terminal device that a process reads its keys from.
pub fn terminal(pid: u32) -> Option<PathBuf> {
    let path = fs::read_link(format!("/proc/{pid}/fd/0")).ok()?;
    let name = path.to_str()?;
    (name.starts_with("/dev/pts/") || name.starts_with("/dev/tty") && name != "/dev/tty").then_some(path)
}

/// Whether one of its threads is in a sleep that a key could end.
pub fn may_be_reading_keys(pid: u32) -> bool {
    fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().any(|thread| {
        let read = |file| fs::read_to_string(thread.path().join(file)).unwrap_or_default();
        let in_other_sleep = || {
            let sleep = read("wchan");
            OTHER_SLEEPS.iter().any(|name| sleep.contains(name))
        };
        let sleeps = || read("stat").rsplit(')').next().is_some_and(|fields| fields.starts_with(" S"));
        // Asked twice, since it may fall asleep or wake between two reads.
        !in_other_sleep() && sleeps() && !in_other_sleep()
    })
}

/// The processor time that it has used, in its own code and in the kernel's.
pub fn cpu_time(pid: u32) -> Option<Millis> {
    let fields = StatFields::of(pid)?;
    let ticks = fields.number(USER_TIME)? + fields.number(SYSTEM_TIME)?;
    Some(ticks * 1000 / TICKS_PER_SECOND)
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
    let fields = StatFields::of(process.pid)?;
    // A kernel that hides the status writes 0 for it, as for a clean end. It then hides the wait channel too.
    let is_shown = fields.number(WAIT_CHANNEL)? != 0;
    if fields.text(STATE)? != "Z" || fields.number(START_TIME)? != process.start || !is_shown {
        return None;
    }
    fields.text(EXIT_STATUS)?.parse().ok()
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

/// The line in `/proc/PID/stat`, from after the process's name.
struct StatFields(String);

impl StatFields {
    fn of(pid: u32) -> Option<Self> {
        let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let after_name = line.rsplit(|&byte| byte == b')').next()?;
        Some(Self(String::from_utf8_lossy(after_name).into_owned()))
    }

    fn text(&self, field: usize) -> Option<&str> {
        self.0.split_ascii_whitespace().nth(field - STATE)
    }

    fn number(&self, field: usize) -> Option<u64> {
        self.text(field)?.parse().ok()
    }
}
