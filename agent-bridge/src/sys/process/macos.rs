//! Processes through `sysinfo`. The system is asked directly for what that lacks: a start time finer than a second, a
//! terminal, children without a scan, variables that follow a changed title, and word of an exit.

use super::{Process, ProcessExt, Stat, procargs};
use beckon_protocol::Millis;
use std::ffi::CStr;
use std::mem::{MaybeUninit, size_of, size_of_val};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::PathBuf;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use tokio::io::{Interest, unix::AsyncFd};

/// More children than an agent has at once.
const MAX_CHILDREN: usize = 1024;
/// The system's limit on arguments and environment together.
const MAX_ARGUMENT_BYTES: usize = 1024 * 1024;

/// The system refuses it for another user's process, so a line of ancestors ends at `sudo` or `login`.
fn info(pid: u32) -> Option<libc::proc_bsdinfo> {
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::zeroed();
    let size = size_of::<libc::proc_bsdinfo>() as i32;
    // SAFETY: the buffer is this flavor's struct and of the size given, and all zeroes is a valid value of it.
    unsafe {
        let written = libc::proc_pidinfo(
            pid as i32,
            libc::PROC_PIDTBSDINFO,
            0,
            info.as_mut_ptr().cast(),
            size,
        );
        (written == size).then(|| info.assume_init())
    }
}

fn read<T>(
    pid: u32,
    wanted: ProcessRefreshKind,
    pick: impl FnOnce(&sysinfo::Process) -> Option<T>,
) -> Option<T> {
    let pid = Pid::from_u32(pid);
    let mut system = System::new();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    pick(system.process(pid)?)
}

pub(super) fn stat(pid: u32) -> Option<Stat> {
    let info = info(pid)?;
    let start = info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec;
    Some(Stat {
        parent: info.pbi_ppid,
        start,
        zombie: info.pbi_status == libc::SZOMB,
        stopped: info.pbi_status == libc::SSTOP,
    })
}

/// Of a start time, which is in microseconds.
pub(super) fn wall_time(start: u64) -> Option<Millis> {
    Some(start / 1000)
}

pub fn children(pid: u32) -> Vec<u32> {
    let mut pids = [0_u32; MAX_CHILDREN];
    // SAFETY: the buffer is of the size given.
    let count = unsafe {
        libc::proc_listchildpids(
            pid as i32,
            pids.as_mut_ptr().cast(),
            size_of_val(&pids) as i32,
        )
    };
    pids.into_iter().take(count.max(0) as usize).collect()
}

/// This user's processes.
pub fn own() -> Vec<u32> {
    let user = rustix::process::geteuid().as_raw();
    let mut system = System::new();
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        false,
        ProcessRefreshKind::nothing(),
    );
    let pids = system.processes().keys().map(|pid| pid.as_u32());
    pids.filter(|&pid| info(pid).is_some_and(|info| info.pbi_uid == user))
        .collect()
}

/// There is only one.
pub fn namespace() -> Option<u64> {
    None
}

pub fn cwd(pid: u32) -> Option<PathBuf> {
    read(
        pid,
        ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always),
        |process| process.cwd().map(PathBuf::from),
    )
}

/// Not known here.
pub fn output_size(_: u32) -> Option<u64> {
    None
}

/// Not known here.
pub fn bytes_written(_: u32) -> Option<u64> {
    None
}

/// Not known here, so it might be.
pub fn may_be_reading_keys(_: u32) -> bool {
    true
}

pub fn command_line(pid: u32) -> Vec<String> {
    started_with(pid).0
}

pub(super) fn environment(pid: u32) -> Vec<String> {
    started_with(pid).1
}

/// Its arguments and its environment.
fn started_with(pid: u32) -> (Vec<String>, Vec<String>) {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid as i32];
    let mut bytes = vec![0_u8; MAX_ARGUMENT_BYTES];
    let mut len = MAX_ARGUMENT_BYTES;
    // SAFETY: `name` has three items, `bytes` has `len`, and nothing is set.
    let failed = unsafe {
        libc::sysctl(
            name.as_mut_ptr(),
            3,
            bytes.as_mut_ptr().cast(),
            &mut len,
            std::ptr::null_mut(),
            0,
        )
    };
    if failed == 0 {
        procargs::parse(&bytes[..len])
    } else {
        Default::default()
    }
}

/// The terminal device that controls a process.
pub fn terminal(pid: u32) -> Option<PathBuf> {
    let device = info(pid)?.e_tdev as libc::dev_t;
    // SAFETY: `devname` gives null or a string in a static buffer, which is copied at once.
    let name = unsafe {
        libc::devname(device, libc::S_IFCHR)
            .as_ref()
            .map(|name| CStr::from_ptr(name).to_owned())
    }?;
    Some(PathBuf::from("/dev").join(name.to_str().ok().filter(|name| name.starts_with("tty"))?))
}

/// The processor time that it has used, in its own code and in the kernel's.
pub fn cpu_time(pid: u32) -> Option<Millis> {
    read(pid, ProcessRefreshKind::nothing().with_cpu(), |process| {
        Some(process.accumulated_cpu_time())
    })
}

/// Returns when the process exits, or at once where the kernel will not say. Gives its wait status, if known.
pub(super) async fn exit_notice(process: Process) -> Option<i32> {
    let queue = watch_exit(process.pid)?;
    // SAFETY: the descriptor is owned, so it stays open and the same for as long as it is registered.
    let queue = unsafe { AsyncFd::register_with_interest(queue, Interest::READABLE) }.ok()?;
    if !process.is_alive() {
        return None;
    }
    _ = queue.readable().await;
    take_exit(queue.get_ref())
}

/// A queue that becomes readable when the process exits.
fn watch_exit(pid: u32) -> Option<OwnedFd> {
    // SAFETY: a new descriptor is nobody else's, all zeroes is a valid event, and one event is passed in.
    unsafe {
        let queue = Some(libc::kqueue())
            .filter(|&queue| queue >= 0)
            .map(|queue| OwnedFd::from_raw_fd(queue))?;
        let mut change: libc::kevent = std::mem::zeroed();
        change.ident = pid as usize;
        change.filter = libc::EVFILT_PROC;
        change.flags = libc::EV_ADD;
        change.fflags = libc::NOTE_EXIT | libc::NOTE_EXITSTATUS;
        let added = libc::kevent(
            queue.as_raw_fd(),
            &change,
            1,
            std::ptr::null_mut(),
            0,
            std::ptr::null(),
        );
        (added == 0).then_some(queue)
    }
}

fn take_exit(queue: &OwnedFd) -> Option<i32> {
    let at_once = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: all zeroes is a valid event, and there is room for the one that is asked for.
    unsafe {
        let mut event: libc::kevent = std::mem::zeroed();
        let count = libc::kevent(
            queue.as_raw_fd(),
            std::ptr::null(),
            0,
            &mut event,
            1,
            &at_once,
        );
        (count == 1 && event.fflags & libc::NOTE_EXITSTATUS != 0).then_some(event.data as i32)
    }
}
