//! Processes through `libproc` and `sysctl`.

use super::{Process, Stat, procargs};
use std::ffi::{CStr, OsString};
use std::mem::{MaybeUninit, size_of, size_of_val};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// More children than an agent has at once.
const MAX_CHILDREN: usize = 1024;
/// Above the system's limit on processes.
const MAX_PROCESSES: usize = 32 * 1024;
/// The system's limit on arguments and environment together.
const MAX_ARGUMENT_BYTES: usize = 1024 * 1024;

/// # Safety
/// `T` is the plain struct that `flavor` fills in.
unsafe fn query<T>(pid: u32, flavor: i32) -> Option<T> {
    let (mut answer, size) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as i32);
    // SAFETY: the buffer is of the size given, and all zeroes is a valid value of a plain struct.
    unsafe {
        let written = libc::proc_pidinfo(pid as i32, flavor, 0, answer.as_mut_ptr().cast(), size);
        (written == size).then(|| answer.assume_init())
    }
}

/// The system refuses it for another user's process, so a line of ancestors ends at `sudo` or `login`.
fn info(pid: u32) -> Option<libc::proc_bsdinfo> {
    // SAFETY: the struct is this flavor's.
    unsafe { query(pid, libc::PROC_PIDTBSDINFO) }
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

pub fn children(pid: u32) -> Vec<u32> {
    let mut pids = [0_u32; MAX_CHILDREN];
    // SAFETY: the buffer is of the size given.
    let count = unsafe { libc::proc_listchildpids(pid as i32, pids.as_mut_ptr().cast(), size_of_val(&pids) as i32) };
    pids.into_iter().take(count.max(0) as usize).collect()
}

/// This user's processes.
pub fn own() -> Vec<u32> {
    let (mut pids, user) = (vec![0_u32; MAX_PROCESSES], rustix::process::geteuid().as_raw());
    // SAFETY: the buffer is of the size given.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32) };
    pids.truncate(count.max(0) as usize);
    pids.retain(|&pid| info(pid).is_some_and(|info| info.pbi_uid == user));
    pids
}

pub fn cwd(pid: u32) -> Option<PathBuf> {
    // SAFETY: the struct is this flavor's.
    let info: libc::proc_vnodepathinfo = unsafe { query(pid, libc::PROC_PIDVNODEPATHINFO) }?;
    let path = info.pvi_cdir.vip_path.iter().flatten().map(|&byte| byte as u8).take_while(|&byte| byte != 0);
    Some(OsString::from_vec(path.collect()).into())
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
    let (mut bytes, mut len) = (vec![0_u8; MAX_ARGUMENT_BYTES], MAX_ARGUMENT_BYTES);
    // SAFETY: `name` has three items, `bytes` has `len`, and nothing is set.
    let failed =
        unsafe { libc::sysctl(name.as_mut_ptr(), 3, bytes.as_mut_ptr().cast(), &mut len, std::ptr::null_mut(), 0) };
    if failed == 0 { procargs::parse(&bytes[..len]) } else { Default::default() }
}

/// The terminal device that controls a process.
pub fn terminal(pid: u32) -> Option<PathBuf> {
    let device = info(pid)?.e_tdev as libc::dev_t;
    // SAFETY: `devname` gives null or a string in a static buffer, which is copied at once.
    let name = unsafe { libc::devname(device, libc::S_IFCHR).as_ref().map(|name| CStr::from_ptr(name).to_owned()) }?;
    Some(PathBuf::from("/dev").join(name.to_str().ok().filter(|name| name.starts_with("tty"))?))
}

/// Returns at once: exits are found by looking.
pub(super) async fn exit_notice(_: Process) {}
